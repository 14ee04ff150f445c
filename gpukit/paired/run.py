"""A paired run from start to end: build both sides, and take pairs of each case until it is decided."""

import contextlib
import dataclasses
import itertools
import random
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from gpukit.bench.machine import describe
from gpukit.errors import SetupError
from gpukit.paired import documents
from gpukit.paired.cases import Case, Pair, choose
from gpukit.paired.environments import Side, SideBuilder
from gpukit.paired.pairing import Pairing
from gpukit.report import drift
from gpukit.report.causes import disturbances
from gpukit.report.comparison import Comparison, sections_of
from gpukit.report.merging import Document, merge_benchmarks, merge_into
from gpukit.report.model import Result
from gpukit.report.project import Project, git
from gpukit.report.quantities import counted
from gpukit.report.results import results_of
from gpukit.report.verdicts import PAIRED_LEAST, Change, Rules, Verdict

USUAL_PAIRS, MAX_PAIRS, MAX_SECONDS = 20, 60, 120.0
"""A case gets the first many pairs at most. One that by then still looks twice as far off as counts is just noisy,
and goes on to the other two limits."""

PATIENT_PAIRS, HASTY_PAIRS, PATIENT_SECONDS = 10, 3, 20.0
"""A case that shows no sign of a change is left inconclusive after the first many pairs, or after the second many if
they have taken this long."""

RETRIES = 2
"""A disturbed pair is taken again. After so many in a row the disturbance is steady, and falls on both sides alike."""


@dataclass(frozen=True)
class _Environment:
    sides: tuple[Side, Side]
    cases: list[Case]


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
        self._machine, self._occasion, self._started_at = describe(), secrets.token_hex(4), int(time.time() * 1000)
        self._environments: list[_Environment] = []
        self._benchmarks: dict[str, Any] = {}
        self._disturbed = 0

    def measure(self) -> None:
        """Measure until all is decided. After an interruption, `comparison` has what was measured so far."""
        folder = self._project.root / ".asv" / "paired"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        with _locked(folder), contextlib.chdir(self._project.root):
            builder = SideBuilder(self._project, folder, self._report)
            for sides in builder.sides(*map(builder.resolve, self._names)):
                suite = builder.discover(sides[1])
                self._benchmarks |= suite._all_benchmarks
                self._environments.append(_Environment(sides, choose(suite, self._bench)))
                self._measure(self._environments[-1])

    def comparison(self) -> Comparison | None:
        """Return the comparison so far, or None until a case has been measured."""
        before, after = self._results()
        if not (before and after):
            return None
        base, head = before[0].commit, after[0].commit
        sections, notes = sections_of(before, after, self._benchmarks, self._rules), self._notes(base, head)
        noted = tuple(dataclasses.replace(section, notes=notes) for section in sections)
        return Comparison(base, head, noted, working_tree=self._names[1] is None)

    def save(self, folder: Path) -> None:
        """Write asv results, on which `gpukit compare` gives the same verdicts."""
        folder.mkdir(parents=True, exist_ok=True)
        merge_into(folder, (document for side in self._documents() for document in side if document["results"]))
        merge_benchmarks(folder, self._benchmarks, current=True)

    def _measure(self, environment: _Environment) -> None:
        pairing = Pairing(environment.sides, self._project.config.get("default_benchmark_timeout", 60.0))
        work = [(case, list(case.benchmarks), False) for case in environment.cases]
        with contextlib.closing(pairing):
            for number in itertools.count(1):
                if not work:
                    return
                for place, (case, methods, disassemble) in enumerate(_shuffled(work), 1):
                    self._report(f"Pair {number}, case {place} of {len(work)}: {case.label}")
                    start = time.monotonic()
                    case.pairs.append(self._undisturbed(pairing, case, methods, disassemble))
                    case.seconds += time.monotonic() - start
                pairing.renew()
                work = list(self._undecided(environment))

    def _undisturbed(self, pairing: Pairing, case: Case, methods: list[str], disassemble: bool) -> Pair:
        while True:
            pair = pairing.measure(case, methods, disassemble=disassemble)
            found = [words for reading in pair.readings for words in disturbances(reading.series)]
            if any(reading.series for reading in pair.readings):
                self._disturbed = self._disturbed + 1 if found else 0
            if not found or self._disturbed > RETRIES:
                return pair
            self._report(f"Disturbed ({found[0]}), so measuring again: {case.label}")
            pairing.renew()

    def _undecided(self, environment: _Environment) -> Iterator[tuple[Case, list[str], bool]]:
        """List each case with the methods that need another pair, and whether that is only to disassemble."""
        before, after = self._results()
        name = environment.sides[1].environment.name
        changes = {
            (change.head.benchmark, change.head.params): change
            for section in sections_of(before, after, self._benchmarks, self._rules)
            for change in section.changes
            if change.head and change.head.environment == name
        }
        for case in environment.cases:
            own = {method: changes[benchmark["name"], case.params] for method, benchmark in case.benchmarks.items()}
            if methods := [method for method, change in own.items() if _needs_more(change, case)]:
                first = own[methods[0]]
                changed = bool(first.base and first.head and not drift.same_code(first.base, first.head))
                yield case, methods, changed and len(case.pairs) == 1

    def _results(self) -> list[list[Result]]:
        return [[result for document in side for result in results_of(document)] for side in self._documents()]

    def _documents(self) -> list[list[Document]]:
        about = self._machine, self._occasion, self._started_at
        return [
            [documents.document(n, each.sides[n], each.cases, *about) for each in self._environments] for n in (0, 1)
        ]

    def _notes(self, base: str, head: str) -> tuple[str, ...]:
        cases = [case for environment in self._environments for case in environment.cases]
        notes = []
        if git(self._project.repository, "diff", "--name-only", base, head, "--", str(self._project.suite)):
            notes.append("The benchmarks differ between the two. Both sides ran those of the working tree.")
        if missing := sum(not case.pairs for case in cases):
            notes.append(f"The run ended before it reached {counted(missing, 'case')}.")
        if alone := [
            case.label for case in cases if case.alone and all(r.output is None for r in case.pairs[-1].readings)
        ]:
            notes.append(f"Whole processes took turns, since two at once failed, for {', '.join(alone)}.")
        return tuple(notes)


def _needs_more(change: Change, case: Case) -> bool:
    """A peer gets one pair, since the commit has not changed it."""
    if not change.verdict.is_undecided or change.peer or len(case.pairs) >= MAX_PAIRS:
        return False
    if len(case.pairs) >= USUAL_PAIRS:
        least = PAIRED_LEAST[change.measure.noise(*filter(None, (change.base, change.head)))]
        return (
            case.seconds < MAX_SECONDS
            and drift.distance(change.ratio or 1) > 2 * least
            and change.verdict is Verdict.UNCONFIRMED
        )
    enough = PATIENT_PAIRS if case.seconds < PATIENT_SECONDS else HASTY_PAIRS
    return change.verdict is Verdict.UNCONFIRMED or len(case.pairs) < enough


def _shuffled(work: list[tuple[Case, list[str], bool]]) -> Iterator[tuple[Case, list[str], bool]]:
    """Shuffle the cases within each class, whose cases may share their processes."""
    for _, group in itertools.groupby(work, lambda item: item[0].owner):
        items = list(group)
        yield from random.sample(items, len(items))


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        held = filelock.FileLock(folder / "lock").acquire(timeout=0)
    except filelock.Timeout:
        raise SetupError(f"another paired run is using {folder}") from None
    with held:
        yield
