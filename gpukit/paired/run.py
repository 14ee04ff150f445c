"""A paired run from start to end: build both sides, and take pairs of each case until it is decided."""

import contextlib
import dataclasses
import functools
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from gpukit.bench.machine import describe
from gpukit.errors import SetupError
from gpukit.paired.command_rounds import CommandRounds
from gpukit.paired.environments import SideBuilder
from gpukit.paired.rounds import Occasion, Rounds
from gpukit.paired.suite_rounds import SuiteRounds
from gpukit.report.comparison import Comparison, sections_of
from gpukit.report.merging import Document, merge_benchmarks, merge_into
from gpukit.report.model import Result
from gpukit.report.parameters import Case
from gpukit.report.project import Project
from gpukit.report.results import results_of
from gpukit.report.verdicts import Change, Rules


class PairedRun:
    """Times `base` and `head`, which are names that git knows; without `head`, the working tree.

    `bench` has regular expressions for the cases, and `report` gets a line of progress for each step.
    """

    def __init__(
        self,
        project: Project,
        base: str,
        head: str | None = None,
        bench: Sequence[str] = (),
        rules: Rules | None = None,
        report: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._project, self._names, self._bench, self._report = project, (base, head), bench, report
        self._rules = rules or Rules(project.thresholds, project.peers)
        self._occasion = Occasion(secrets.token_hex(4), describe(), int(time.time() * 1000))
        self._rounds: list[Rounds] = []

    def measure(self) -> None:
        """Measure until all is decided. After an interruption, `comparison` has what was measured so far."""
        project, folder = self._project, self._project.root / ".asv" / "paired"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        with _locked(folder), contextlib.chdir(project.root):
            has_command, builder = bool(project.command), SideBuilder(project, folder, self._report)
            for sides in builder.sides(*map(builder.resolve, self._names)):
                if has_command:
                    self._rounds.append(CommandRounds(project, sides, self._bench))
                else:
                    self._rounds.append(SuiteRounds(project, sides, builder.discover(sides[1]), self._bench))
                self._rounds[-1].measure(functools.partial(self._changes, sides[1].environment.name), self._report)

    def comparison(self) -> Comparison | None:
        """Return the comparison so far, or None until a case has been measured."""
        before, after = self._results()
        if not (before and after):
            return None
        notes = tuple(dict.fromkeys(note for rounds in self._rounds for note in rounds.notes()))
        sections = sections_of(before, after, self._benchmarks, self._rules)
        noted = tuple(dataclasses.replace(section, notes=notes) for section in sections)
        return Comparison(before[0].commit, after[0].commit, noted, working_tree=self._names[1] is None)

    def save(self, folder: Path) -> None:
        """Write asv results, on which `gpukit compare` gives the same verdicts."""
        folder.mkdir(parents=True, exist_ok=True)
        merge_into(folder, (document for side in self._documents() for document in side if document["results"]))
        merge_benchmarks(folder, self._benchmarks, current=True)

    @property
    def _benchmarks(self) -> dict[str, Any]:
        return {name: entry for rounds in self._rounds for name, entry in rounds.benchmarks.items()}

    def _changes(self, environment: str) -> dict[Case, Change]:
        before, after = self._results()
        return {
            (change.head.benchmark, change.head.params): change
            for section in sections_of(before, after, self._benchmarks, self._rules)
            for change in section.changes
            if change.head and change.head.environment == environment
        }

    def _results(self) -> list[list[Result]]:
        return [[result for document in side for result in results_of(document)] for side in self._documents()]

    def _documents(self) -> list[list[Document]]:
        return [[rounds.document(number, self._occasion) for rounds in self._rounds] for number in (0, 1)]


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        held = filelock.FileLock(folder / "lock").acquire(timeout=0)
    except filelock.Timeout:
        raise SetupError(f"another paired run is using {folder}") from None
    with held:
        yield
