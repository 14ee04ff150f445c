"""What the pages are made from, and the links that lead from them into asv's graphs."""

import functools
import urllib.parse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from gpukit.bench.quantities import duration
from gpukit.report.model import Result
from gpukit.report.project import Project
from gpukit.report.results import parameter_names
from gpukit.report.scoreboard import Row, histories, newest_rows
from gpukit.report.targets import Board, read_board

GRAPHS = "asv/index.html"


@dataclass(frozen=True)
class Facts:
    """A project's results, with asv's list of `benchmarks`."""

    project: Project
    results: Sequence[Result]
    benchmarks: Mapping[str, Mapping[str, Any]]

    @functools.cached_property
    def board(self) -> Board:
        return read_board(self.project.targets) if self.project.targets.exists() else Board([])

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

    def graph(self, result: Result, root: str, text: str) -> str:
        """Make `text` a link to its case's history. `root` leads from the page to the top of the site."""
        if result.benchmark not in self.benchmarks:  # asv draws only those that its last run found
            return escape(text)
        names = (f"p-{name}" for name in parameter_names(result, self.benchmarks))
        query = urllib.parse.urlencode([("machine", result.machine), *zip(names, result.short_params, strict=True)])
        address = f"{root}{GRAPHS}#{urllib.parse.quote(result.benchmark, safe='')}?{query}"
        return f'<a href="{escape(address)}">{escape(text)}</a>'

    def newest_time(self, case: str, root: str) -> str:
        """Return a case's newest time as a link to its history, from the scoreboard's GPU if that has one."""
        found = [history[-1] for (_, label), history in self.history.items() if label == case]
        result = max(found, key=lambda result: result.gpu == self.board.stated_for, default=None)
        seconds = (result.seconds or 0) if result else 0
        return self.graph(result, root, duration(seconds)) if result and seconds > 0 else "not measured"

    def subject(self, commit: str) -> str | None:
        return self.project.git("log", "-1", "--format=%s", "--end-of-options", commit, "--")

    def span(self, base: str, head: str) -> list[str]:
        """A hash, a space and a subject for each commit after `base` up to `head`; none if git does not know them."""
        listed = self.project.git("log", "--format=%H %s", "--end-of-options", f"{base}..{head}", "--")
        return listed.split("\n") if listed else []

    def commit(self, commit: str) -> str:
        """Return a short hash as HTML, which is a link if asv's configuration says where commits are shown."""
        shown, address = f"<code>{escape(commit[:8])}</code>", str(self.project.config.get("show_commit_url"))
        if address.startswith(("https://", "http://")):
            return f'<a href="{escape(address + urllib.parse.quote(commit))}">{shown}</a>'
        return shown
