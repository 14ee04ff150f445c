"""Extends a timeline file by file, and judges each result against its case's result on the nearest ancestor."""

import collections
import contextlib
import functools
import json
import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gpukit.report import drift, kernel_changes
from gpukit.report.ancestry import Ancestry
from gpukit.report.comparison import Benchmarks, notes
from gpukit.report.measures import Measure, measure_of
from gpukit.report.merging import Document
from gpukit.report.model import Result
from gpukit.report.site import steps
from gpukit.report.site.gathering import Skipping, Source
from gpukit.report.site.rows import Row, row_of
from gpukit.report.site.timeline import POINT_WIDTH, Line, Run, State, Timeline
from gpukit.report.verdicts import Change, Rules, judge, may_be_change, state

HELD_RUNS = 8
"""The results of this many files stay in memory. Those of any other are read again when they are needed."""

_UNPUBLISHED = ("samples", "profile")
"""These columns are large, and a profile holds local paths."""

Results = dict[tuple[object, ...], Result]


class Judge:
    """Brings `timeline` up to `sources`, which are its result files, oldest first."""

    def __init__(
        self, timeline: Timeline, sources: Sequence[Source], ancestry: Ancestry, benchmarks: Benchmarks, rules: Rules
    ) -> None:
        self.timeline, self._sources, self._ancestry = timeline, sources, ancestry
        self._benchmarks, self._rules = benchmarks, rules
        self._threshold = functools.cache(rules.threshold)
        self._measures: dict[str, Measure] = {}
        self._held = collections.OrderedDict[int, Results]()

    def extend(self, skipping_file: Skipping, advance: Callable[[], None]) -> None:
        """Keep the runs at the start whose files are unchanged, and add the rest. `advance` is called for each."""
        runs = self.timeline.runs
        same = [
            (run.digest, run.known) == (source.digest, self._ancestry.knows(source.commit))
            for run, source in zip(runs, self._sources, strict=False)
        ]
        self.timeline.truncate([*same, False].index(False))
        for number, source in enumerate(self._sources):
            if number == len(runs):
                self._add(source, skipping_file)
            elif runs[number].faulty:
                source.read(skipping_file)  # for its warnings
            advance()

    def results(self, run: int) -> Results:
        """Return a run's results by line."""
        if run not in self._held:
            with _warnings(shown=False):  # they were given when it was added
                self._hold(run, self._sources[run].read(lambda _: contextlib.suppress(OSError, ValueError))[-1])
        self._held.move_to_end(run)
        return self._held[run]

    def _hold(self, run: int, results: Sequence[Result]) -> None:
        self._held[run] = {result.line: result for result in results if result.selected}
        if len(self._held) > HELD_RUNS:
            self._held.popitem(last=False)

    def _add(self, source: Source, skipping_file: Skipping) -> None:
        with _warnings(shown=True) as given:
            path, document, found = source.read(skipping_file)
        number = len(self.timeline.runs)
        run = Run(source.digest, source.commit, self._ancestry.knows(source.commit), faulty=bool(given) or not found)
        self.timeline.runs.append(run)
        if not found:
            return
        variables = stated.items() if isinstance(stated := document.get("env_vars"), dict) else ()
        run.setting = document["params"] | {f"env-{name}": value for name, value in variables}
        run.cases, run.packed = sum(result.selected and not result.skipped for result in found), _packed(path, document)
        self._hold(number, found)
        is_ancestor = functools.cache(lambda run: self._ancestry.leads_to(self._sources[run].commit, source.commit))
        candidates = []
        for key, head in self._held[number].items():
            if not (line := self.timeline.lines.get(key)):
                line = self.timeline.lines[key] = Line(
                    head.machine, head.gpu, head.environment, head.benchmark, head.params
                )
            if change := self._compare(line, number, head, is_ancestor):
                candidates.append(change)
            line.append(number, head)
        for change in judge(candidates, self._rules):
            if change.verdict.is_change and not change.peer and (base := change.base) and (after := change.head):
                row: Row = row_of(change) | {"run": number, "base": base.commit, "values": [base.number, after.number]}
                row["causes"] += [note.rstrip(".") for note in notes(base, after)]
                self.timeline.lines[after.line].changes.append(row)

    def _compare(self, line: Line, run: int, head: Result, is_ancestor: Callable[[int], bool]) -> Change | None:
        """Note a new result's step and machine code in its line. Return its change if that needs a verdict."""
        key, points = line.key, line.points
        if not (measure := self._measures.get(head.benchmark)):
            measure = self._measures[head.benchmark] = measure_of(head.benchmark, self._benchmarks)
        earlier = range(len(points) - POINT_WIDTH, -1, -POINT_WIDTH)
        for place in earlier if head.number else ():
            if abs(points[place + 1]) > 0:
                if step := drift.step(self.results(last := int(points[place]))[key], head, measure):
                    steps.append(line.steps, last, run, step)
                break
        for place in earlier if head.record.kernels and head.number is not None else ():
            if points[place + 4] == State.TRACED and is_ancestor(last := int(points[place])):
                if changed := _code_changes(self.results(last)[key], head):
                    line.marks.append({"run": run, "causes": changed})
                break
        for place in earlier:
            if (head.skipped or points[place + 4] != State.SKIPPED) and is_ancestor(last := int(points[place])):
                base = self.results(last)[key]
                break
        else:
            return None
        if not may_be_change(base, head, measure, self._threshold(head.label)):
            return None
        return Change(head.label, measure, base, head, state(base, head), steps.window(line.steps, last))


def _code_changes(base: Result, head: Result) -> list[str]:
    """Say for each kernel how its machine code changed, if the call runs other code than before."""
    old, new = base.record.kernels, head.record.kernels
    if not (old and new) or not all(kernel.is_known for kernel in (*old, *new)):
        return []
    if {kernel.code for kernel in old} - {None} == {kernel.code for kernel in new} - {None}:
        return []
    return [f"{part.name}: {part.what}" for part in kernel_changes.parts(old, new) if part.what != kernel_changes.SAME]


def _packed(path: Path, document: Document) -> bytes:
    """Return the site's copy of a result file."""
    places = [place for place, name in enumerate(document["result_columns"]) if name in _UNPUBLISHED]
    rows = (row for row in document["results"].values() if isinstance(row, list))
    filled = [(row, place) for row in rows for place in places if place < len(row) and row[place]]
    for row, place in filled:
        row[place] = None
    return zlib.compress(json.dumps(document).encode() if filled else path.read_bytes(), 1)


@contextlib.contextmanager
def _warnings(*, shown: bool) -> Iterator[list[logging.LogRecord]]:
    """Collect the warnings about result files that are logged within the block."""
    given, log = list[logging.LogRecord](), logging.getLogger("gpukit.report.results")

    def note(record: logging.LogRecord) -> bool:
        given.append(record)
        return shown

    log.addFilter(note)
    try:
        yield given
    finally:
        log.removeFilter(note)
