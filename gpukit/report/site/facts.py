"""The current figures, from which the manual's bars and plots are made."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpukit.bench.quantities import duration
from gpukit.report.comparison import Benchmarks
from gpukit.report.model import Result
from gpukit.report.project import Project
from gpukit.report.scoreboard import Row, histories, newest_rows
from gpukit.report.site.links import Links
from gpukit.report.targets import Board


@dataclass(frozen=True)
class Facts:
    """A project, with at least the newest result of each of its cases."""

    project: Project
    results: Sequence[Result]
    benchmarks: Benchmarks = field(default_factory=dict)

    @functools.cached_property
    def board(self) -> Board:
        return self.project.board

    @functools.cached_property
    def history(self) -> dict[tuple[str, str], list[Result]]:
        return histories(self.results)

    @functools.cached_property
    def _rows(self) -> list[Row]:
        return newest_rows(self.board.targets, self.history)

    def rows(self, prefix: str) -> list[Row]:
        return [row for row in self._rows if row.id.startswith(prefix)]

    def result(self, row: Row, *, peer: bool = False) -> Result | None:
        """The one that a row's time, or its peer's, comes from."""
        [target] = (target for target in self.board.targets if target.id == row.id)
        case, commit = (target.peer_case, row.peer_commit) if peer else (target.case, row.commit)
        return next((r for r in reversed(self.history.get((row.machine, case or ""), [])) if r.commit == commit), None)

    def newest_time(self, case: str, links: Links) -> str:
        """Return a case's newest time as a link to its history, from the scoreboard's GPU if that has one."""
        found = [history[-1] for (_, label), history in self.history.items() if label == case]
        result = max(found, key=lambda result: result.gpu == self.board.stated_for, default=None)
        seconds = (result.seconds or 0) if result else 0
        return links.case(result, duration(seconds)) if result and seconds > 0 else "not measured"
