"""A comparison, and a case's kernels, as lines that fit a terminal."""

import collections
import itertools
import textwrap
from collections.abc import Iterator, Sequence

from gpukit.bench.quantities import counted
from gpukit.report import tables
from gpukit.report.attribution import Cause, cause, signed
from gpukit.report.comparison import Comparison
from gpukit.report.verdicts import Change, Verdict

MAX_KERNEL_NAME = 32
MAX_IDLE_ROWS = 12
"""Where more cases did not run for the same reason, only their benchmarks are named."""


def comparison_lines(comparison: Comparison, width: int) -> Iterator[str]:
    for section in comparison.sections:
        yield from wrapped("{}: {} → {}".format(section.title, *comparison.names), width)
        for note in section.notes:
            yield from wrapped(note, width)
        rows = [(change, cause(change)) for change in section.changes]
        for _, alike in itertools.groupby(rows, lambda row: (row[0].verdict, row[0].is_finding)):
            groups = collections.defaultdict[Cause, list[Change]](list)  # cases with one cause have it said once
            for change, why in alike:
                groups[why].append(change)
            for why, changes in groups.items():
                yield ""
                yield from _rows(changes, width)
                yield from _cause_lines(why, width)
        yield ""
    yield from wrapped(tables.summary(comparison), width)
    if command := comparison.settling(comparison.changes):
        yield from ("", "To settle the undecided cases, time both commits in turns:")
        yield from _continued(command, width)


def wrapped(text: str, width: int, first: str = "", later: str = "    ") -> list[str]:
    return textwrap.wrap(text, width, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def _rows(changes: Sequence[Change], width: int) -> Iterator[str]:
    verdict = changes[0].verdict
    if verdict in (Verdict.SKIPPED, Verdict.NOT_MEASURED) and len(changes) > MAX_IDLE_ROWS:
        names = dict.fromkeys(change.label.partition("(")[0].rpartition(".")[0] or change.label for change in changes)
        yield from wrapped(f"{verdict}  {counted(len(changes), 'case')} of {', '.join(names)}", width)
        return
    starts, figures = [f"{verdict}  {change.label}" for change in changes], list(map(_figures, changes))
    room = width - max(map(len, figures)) - 2
    column = max((len(start) for start in starts if len(start) <= room), default=0)
    for start, figure in zip(starts, figures, strict=True):
        if len(line := f"{start:{column}}  {figure}".rstrip()) <= width:
            yield line
        else:
            yield from wrapped(start, width)
            yield from wrapped(figure, width, " " * 8, " " * 8)


def _figures(change: Change) -> str:
    values = [
        tables.value(side, change.unit, spread=False) for side in (change.base, change.head) if side and side.selected
    ]
    details = [*filter(None, [tables.interval(change)]), *([counted(change.pairs, "pair")] if change.pairs else [])]
    shown = " → ".join(values) if change.verdict not in (Verdict.SKIPPED, Verdict.FAILED) else ""
    return "  ".join(filter(None, [shown, tables.percent(change.ratio), f"({', '.join(details)})" if details else ""]))


def _cause_lines(why: Cause, width: int) -> Iterator[str]:
    column = max((len(part.name) for part in why.parts if len(part.name) <= MAX_KERNEL_NAME), default=0)
    for part in why.parts:
        fits = len(part.name) <= column
        if not fits:
            yield from wrapped(part.name, width, "    ", " " * 6)
        start = f"    {part.name if fits else '':{column}}  {signed(part.seconds):>9}  "
        yield from wrapped(part.what, width, start, " " * min(len(start), width // 2)) or [start.rstrip()]
    yield from wrapped("; ".join(why.notes), width, "    ")


def _continued(pieces: Sequence[str], width: int) -> Iterator[str]:
    """A shell command, broken between its pieces."""
    line = f"  {pieces[0]}"
    for piece in pieces[1:]:
        if len(line) + len(piece) + 3 > width:
            yield f"{line} \\"
            line = "   "
        line += f" {piece}"
    yield line
