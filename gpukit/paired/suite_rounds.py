"""The pairs of asv's suite. Each case has its own, in processes that take short turns."""

import contextlib
import itertools
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gpukit.bench.quantities import counted
from gpukit.paired import documents
from gpukit.paired.cases import Case, Pair, choose
from gpukit.paired.environments import Side
from gpukit.paired.pairing import Pairing
from gpukit.paired.rounds import Judge, Occasion, Rounds
from gpukit.paired.stopping import needs_more
from gpukit.report import drift
from gpukit.report.causes import disturbances
from gpukit.report.git import git
from gpukit.report.merging import Document
from gpukit.report.project import Project

RETRIES = 2
"""A disturbed pair is taken again. After so many in a row the disturbance is steady, and falls on both sides alike."""

_Work = tuple[Case, list[str], bool]
"""A case, the methods that need another pair, and whether to disassemble its kernels."""


class SuiteRounds(Rounds):
    def __init__(self, project: Project, sides: tuple[Side, Side], suite: Any, bench: Sequence[str]) -> None:
        self._project, self.sides, self.benchmarks = project, sides, suite._all_benchmarks
        self._cases, self._disturbed = choose(suite, bench), 0

    def measure(self, judge: Judge, report: Callable[[str], None]) -> None:
        pairing = Pairing(self.sides, self._project.config.get("default_benchmark_timeout", 60.0))
        work = [(case, list(case.benchmarks), False) for case in self._cases]
        with contextlib.closing(pairing):
            for number in itertools.count(1):
                if not work:
                    return
                for place, (case, methods, disassemble) in enumerate(_shuffled(work), 1):
                    report(f"Pair {number}, case {place} of {len(work)}: {case.label}")
                    start = time.monotonic()
                    case.pairs.append(self._undisturbed(pairing, (case, methods, disassemble), report))
                    case.seconds += time.monotonic() - start
                pairing.renew()
                work = list(self._undecided(judge))

    def document(self, number: int, occasion: Occasion) -> Document:
        return documents.document(number, self.sides[number], self._cases, occasion)

    def notes(self) -> list[str]:
        notes, commits = [], (side.commit for side in self.sides)
        if git(self._project.repository, "diff", "--name-only", *commits, "--", str(self._project.suite)):
            notes.append("The benchmarks differ between the two. Both sides ran those of the working tree.")
        if missing := sum(not case.pairs for case in self._cases):
            notes.append(f"The run ended before it reached {counted(missing, 'case')}.")
        if alone := [c.label for c in self._cases if c.alone and all(r.output is None for r in c.pairs[-1].readings)]:
            notes.append(f"Whole processes took turns, since two at once failed, for {', '.join(alone)}.")
        return notes

    def _undisturbed(self, pairing: Pairing, work: _Work, report: Callable[[str], None]) -> Pair:
        case, methods, disassemble = work
        while True:
            pair = pairing.measure(case, methods, disassemble=disassemble)
            found = [words for reading in pair.readings for words in disturbances(reading.series)]
            if any(reading.series for reading in pair.readings):
                self._disturbed = self._disturbed + 1 if found else 0
            if not found or self._disturbed > RETRIES:
                return pair
            report(f"Disturbed ({found[0]}), so measuring again: {case.label}")
            pairing.renew()

    def _undecided(self, judge: Judge) -> Iterator[_Work]:
        changes = judge()
        for case in self._cases:
            own = {method: changes[benchmark["name"], case.params] for method, benchmark in case.benchmarks.items()}
            if methods := [method for method in own if needs_more(own[method], len(case.pairs), case.seconds)]:
                first = own[methods[0]]
                changed = bool(first.base and first.head and not drift.same_code(first.base, first.head))
                yield case, methods, changed and len(case.pairs) == 1


def _shuffled(work: list[_Work]) -> Iterator[_Work]:
    """Shuffle the cases within each class, whose cases may share their processes."""
    for _, group in itertools.groupby(work, lambda item: item[0].owner):
        items = list(group)
        yield from random.sample(items, len(items))
