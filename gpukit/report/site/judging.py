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
from gpukit.report.causes import disturbances
from gpukit.report.comparison import Benchmarks, notes
from gpukit.report.measures import Measure, measure_of
from gpukit.report.merging import Document
from gpukit.report.model import Result
from gpukit.report.site import steps
from gpukit.report.site.gathering import Skipping, Source
from gpukit.report.site.rows import Row, row_of
from gpukit.report.site.timeline import DISTURBED, POINT_WIDTH, STATE, VALUE, Line, Run, State, Timeline
from gpukit.report.verdicts import Change, Rules, judge, may_be_change, state

HELD_RUNS = 8
"""The results of this many files stay in memory, and each case's last. Any other is read again when it is needed."""

_UNPUBLISHED = ("samples", "profile")
"""These columns are large, and a profile holds local paths."""

Results = dict[tuple[object, ...], Result]


class Judge:
    """Brings `timeline` up to `sources`, which are its result files, oldest first."""

    def __init__(
        self, timeline: Timeline, sources: Sequence[Source], ancestry: Ancestry, benchmarks: Benchmarks, rules: Rules
    ) -> None:
        self.timeline, self._sources, self._ancestry = timeline, sources, ancestry
        self._rules, self._threshold = rules, functools.cache(rules.threshold)
        self._measure = functools.cache(lambda benchmark: measure_of(benchmark, benchmarks))
        self._held = collections.OrderedDict[int, Results]()
        self._last: dict[tuple[object, ...], tuple[int, Result]] = {}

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

    def result(self, run: int, key: tuple[object, ...]) -> Result:
        """Return the result of a line, by its key, in one of its runs."""
        if (last := self._last.get(key)) and last[0] == run:
            return last[1]
        if run not in self._held:
            with _warnings(shown=False):  # they were given when it was added
                self._hold(run, self._sources[run].read(lambda _: contextlib.suppress(OSError, ValueError))[-1])
        self._held.move_to_end(run)
        return self._held[run][key]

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
            measure = self._measure(head.benchmark)
            self._note_step(line, number, head, measure)
            self._note_code(line, number, head, is_ancestor)
            for base_run in _bases(line, head, is_ancestor):
                if may_be_change(base := self.result(base_run, key), head, measure, self._threshold(head.label)):
                    window = steps.window(line.steps, base_run)
                    candidates.append(Change(head.label, measure, base, head, state(base, head), window))
            line.append(number, head)
            self._last[key] = number, head
        for change in judge(candidates, self._rules):
            if change.is_own_change and (old := change.base) and (new := change.head):
                row: Row = row_of(change) | {"run": number, "base": old.commit, "values": [old.number, new.number]}
                row["causes"] += [note.rstrip(".") for note in notes(old, new)]
                self.timeline.lines[new.line].changes.append(row)

    def _note_step(self, line: Line, run: int, head: Result, measure: Measure) -> None:
        for place in _newest_first(line) if head.number else ():
            if abs(line.points[place + VALUE]) > 0:
                if step := drift.step(self.result(last := int(line.points[place]), line.key), head, measure):
                    steps.append(line.steps, last, run, step)
                return

    def _note_code(self, line: Line, run: int, head: Result, is_ancestor: Callable[[int], bool]) -> None:
        for place in _newest_first(line) if head.record.kernels and head.number is not None else ():
            if line.points[place + STATE] == State.TRACED and is_ancestor(last := int(line.points[place])):
                if changed := _code_changes(self.result(last, line.key), head):
                    line.marks.append({"run": run, "causes": changed})
                return


def _newest_first(line: Line) -> range:
    """The places at which the rows of its points start."""
    return range(len(line.points) - POINT_WIDTH, -1, -POINT_WIDTH)


def _bases(line: Line, head: Result, is_ancestor: Callable[[int], bool]) -> list[int]:
    """Return the runs that a result is judged against.

    The first is the nearest ancestor that ran the case. A change could hide behind a run that failed or was disturbed,
    so after one of those, a number is also judged against the nearest number that was not disturbed.
    """
    found, points = list[int](), line.points
    for place in _newest_first(line):
        own = points[place + STATE]
        sound = own <= State.NUMBER and not points[place + DISTURBED]
        if (sound if found else head.skipped or own != State.SKIPPED) and is_ancestor(run := int(points[place])):
            found.append(run)
            if sound or head.number is None or disturbances(head.series):
                break
    return found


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
