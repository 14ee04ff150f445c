"""A comparison, and a case's kernels, as lines that fit a terminal."""

import collections
import itertools
import textwrap
from collections.abc import Iterator, Sequence

from gpukit.bench.quantities import counted
from gpukit.report import tables
from gpukit.report.attribution import Cause, cause, signed
from gpukit.report.comparison import Comparison
from gpukit.report.means import GROUP, Mean, means
from gpukit.report.verdicts import Change, Verdict

MAX_KERNEL_NAME = 32
MAX_IDLE_ROWS = 12
"""Where more cases did not run for the same reason, only their benchmarks are named."""

MAX_PATTERNS = 12
"""Beside folded cases, a command that would need more patterns to settle them runs all."""

_Why = tuple[Cause, tuple[str, ...]]


def comparison_lines(comparison: Comparison, width: int, *, everything: bool = False) -> Iterator[str]:
    """Lead with the means and the changes by size. Many other cases are only counted, unless `everything` is set."""
    hidden = 0
    for section in comparison.sections:
        yield from wrapped("{}: {} → {}".format(section.title, *comparison.names), width)
        for note in (*comparison.notes, *section.notes):
            yield from wrapped(note, width)
        yield from _mean_lines(means(section.changes), width)
        shown, rest = (section.changes, ()) if everything else tables.folded(section)
        hidden += len(rest)
        for (why, origins), changes in _with_one_cause(shown, comparison):
            yield ""
            yield from _rows(changes, width)
            yield from _cause_lines(why, width)
            yield from (line for origin in origins for line in wrapped(origin, width, "    ", " " * 6))
        yield ""
    yield from wrapped(tables.summary(comparison.changes), width)
    if hidden:
        yield from wrapped(f"--all also lists the {hidden:,} other cases.", width)
    if command := comparison.settling(comparison.changes):
        yield from ("", "To settle the undecided cases, time both commits in turns:")
        yield from _continued(command[:1] if hidden and len(command) > MAX_PATTERNS else command, width)


def _with_one_cause(changes: Sequence[Change], comparison: Comparison) -> Iterator[tuple[_Why, list[Change]]]:
    """Group cases so that a cause is said once. Changes keep their order, so only neighbours among them join."""

    def why(change: Change) -> _Why:
        return cause(change), tuple(tables.origin_lines(change, comparison))

    for (verdict, *_), alike in itertools.groupby(changes, lambda own: (own.verdict, own.is_finding, own.waived)):
        if verdict.is_change:
            yield from ((key, list(own)) for key, own in itertools.groupby(alike, why))
        else:
            groups = collections.defaultdict[_Why, list[Change]](list)
            for change in alike:
                groups[why(change)].append(change)
            yield from groups.items()


def _mean_lines(found: Sequence[Mean], width: int) -> Iterator[str]:
    if found:
        yield from ("", "Geometric mean of the times:")
    names = [f"{'    ' if mean.kind == GROUP else '  '}{mean.name}" for mean in found]
    column = min(max(map(len, names), default=0), width // 2)
    for name, mean in zip(names, found, strict=True):
        yield from wrapped(f"{name:{column}}  {tables.percent(mean.ratio):>6}  {counted(mean.cases, 'case')}", width)


def wrapped(text: str, width: int, first: str = "", later: str = "    ") -> list[str]:
    return textwrap.wrap(text, width, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def _rows(changes: Sequence[Change], width: int) -> Iterator[str]:
    verdict = changes[0].verdict
    if verdict in (Verdict.SKIPPED, Verdict.NOT_MEASURED) and len(changes) > MAX_IDLE_ROWS:
        names = dict.fromkeys(change.label.partition("(")[0].rpartition(".")[0] or change.label for change in changes)
        yield from wrapped(f"{verdict}  {counted(len(changes), 'case')} of {', '.join(names)}", width)
        return
    starts, figures = [f"{tables.verdict(change)}  {change.label}" for change in changes], list(map(_figures, changes))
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
