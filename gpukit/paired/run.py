"""A paired run from start to end: build both sides, and take pairs of each case until it is decided."""

import collections
import contextlib
import dataclasses
import functools
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from gpukit.bench import records
from gpukit.bench.machine import describe
from gpukit.errors import SetupError
from gpukit.paired.command_rounds import CommandRounds
from gpukit.paired.environments import SideBuilder
from gpukit.paired.rounds import Occasion, Rounds
from gpukit.paired.suite_rounds import SuiteRounds
from gpukit.report.blame import blamed
from gpukit.report.comparison import Comparison, sections_of
from gpukit.report.culprits import Code
from gpukit.report.git import git
from gpukit.report.merging import Document, merge_benchmarks, merge_into
from gpukit.report.model import Result
from gpukit.report.parameters import Case
from gpukit.report.project import Project
from gpukit.report.results import results_of
from gpukit.report.verdicts import Change, Rules, Verdict

MAX_RATIO = 1e9
"""A record holds only finite numbers, and a count can rise from zero."""


class PairedRun:
    """Times `base` and `head`, which are names that git knows; without `head`, the working tree.

    `bench` has regular expressions for the cases, and `report` gets a line of progress for each step. A case
    that is `settled` gets no further pair, whatever its verdict.
    """

    def __init__(
        self,
        project: Project,
        base: str,
        head: str | None = None,
        bench: Sequence[str] = (),
        rules: Rules | None = None,
        report: Callable[[str], None] = lambda _: None,
        settled: Callable[[Change], bool] = lambda _: False,
    ) -> None:
        self._project, self._names, self._bench, self._report = project, (base, head), bench, report
        self._rules = rules or project.rules
        self._occasion = Occasion(secrets.token_hex(4), describe(), int(time.time() * 1000))
        self._rounds: list[Rounds] = []
        self._settled = settled
        self._slower_since: dict[tuple[str, str, tuple[str, ...]], dict[str, float]] = {}

    def measure(self) -> None:
        """Measure until all is decided. After an interruption, `comparison` has what was measured so far."""
        self.take_pairs()
        if comparison := self.comparison():
            self._check_waived(comparison)

    def take_pairs(self) -> None:
        """Measure the two sides, without asking git what they accept."""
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
        comparison = Comparison(before[0].commit, after[0].commit, noted, working_tree=self._names[1] is None)
        return blamed(comparison, self._rules, self._project, whole=not self._bench)

    def changes(self) -> list[Change]:
        """Return the bare verdicts so far."""
        sides = self._results()
        sections = sections_of(sides[0], sides[1], self._benchmarks, self._rules) if all(sides) else ()
        return [change for section in sections for change in section.changes]

    def save(self, folder: Path) -> None:
        """Write asv results, on which `gpukit compare` gives the same verdicts."""
        folder.mkdir(parents=True, exist_ok=True)
        merge_into(folder, (document for side in self._documents() for document in side if document["results"]))
        merge_benchmarks(folder, self._benchmarks, current=True)

    @property
    def _benchmarks(self) -> dict[str, Any]:
        return {name: entry for rounds in self._rounds for name, entry in rounds.benchmarks.items()}

    def _check_waived(self, comparison: Comparison) -> None:
        """Time the head against each commit that accepted a slowdown, so that a later one does not pass with it."""
        code, later = Code(self._project), collections.defaultdict[str, list[Change]](list)
        joined = functools.cache(lambda commit: _first_with(self._project, commit, comparison.base, comparison.head))
        differs = functools.cache(lambda commit: code.differs(commit, comparison.head, code.paths))
        for change in comparison.changes:
            waiver = change.origins[0].waiver if change.waived else None
            if waiver and waiver.commit and (commit := joined(waiver.commit)) and differs(commit):
                later[commit].append(change)
        for commit, changes in later.items():
            self._report(f"Looking for a further slowdown since {commit[:8]}")
            again = PairedRun(self._project, commit, comparison.head, patterns_of(changes), self._rules, self._report)
            again.take_pairs()
            for change in again.changes():
                if change.verdict.is_slowdown and (head := change.head):
                    ratio = min(max(change.ratio or 0, -MAX_RATIO), MAX_RATIO)
                    self._slower_since[head.environment, head.benchmark, head.params] = {commit: ratio}

    def _changes(self, environment: str) -> dict[Case, Change]:
        return {
            (change.head.benchmark, change.head.params): (
                dataclasses.replace(change, verdict=Verdict.SAME) if self._settled(change) else change
            )
            for change in self.changes()
            if change.head and change.head.environment == environment
        }

    def _results(self) -> list[list[Result]]:
        return [[result for document in side for result in results_of(document)] for side in self._documents()]

    def _documents(self) -> list[list[Document]]:
        base, head = ([rounds.document(number, self._occasion) for rounds in self._rounds] for number in (0, 1))
        return [base, list(map(self._with_later_slowdowns, head)) if self._slower_since else head]

    def _with_later_slowdowns(self, document: Document) -> Document:
        columns, places = records.unpack(document), collections.Counter[str]()
        for result in results_of(document):
            if since := self._slower_since.get((result.environment, result.benchmark, result.params)):
                column, place = columns[result.benchmark], places[result.benchmark]
                column[place] = (column[place] or {}) | {"slower_since": since}
            places[result.benchmark] += 1
        return document | {records.KEY: records.pack(columns)}


def patterns_of(changes: Iterable[Change]) -> list[str]:
    """Return the patterns that choose just these cases."""
    return list(dict.fromkeys(f"^{re.escape(change.head.case)}$" for change in changes if change.head))


def _first_with(project: Project, commit: str, base: str, head: str) -> str | None:
    """Return the earliest commit before `head` that has both `commit` and `base` in its history."""
    listing = "rev-list", "--ancestry-path", "--topo-order", "--reverse"
    after_commit, after_base = (
        (git(project.repository, *listing, f"{c}..{head}") or "").split() for c in (commit, base)
    )
    return next(filter(set(after_base).__contains__, [commit, *after_commit]), None)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        held = filelock.FileLock(folder / "lock").acquire(timeout=0)
    except filelock.Timeout:
        raise SetupError(f"another paired run is using {folder}") from None
    with held:
        yield
