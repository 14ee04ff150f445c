"""A comparison as GitHub's Markdown, for a comment, an issue or release notes."""

import math
import re
from collections.abc import Iterator

from gpukit.bench.quantities import counted
from gpukit.report import tables
from gpukit.report.attribution import cause
from gpukit.report.comparison import Comparison, Section
from gpukit.report.means import GROUP, means
from gpukit.report.verdicts import Change

MAX_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment. The rest is for whatever is posted around the tables."""

MAX_CELL, MAX_COMMAND_BYTES, MAX_NOTES = 600, 4000, 10

# An underscore within a word is plain text already. A dollar starts GitHub's mathematics, and a colon its emoji.
_SPECIAL = re.compile(r"[|`<>&*\[\]\\~$@#:]|(?<![^\W_])_|_(?![^\W_])")


def markdown(comparison: Comparison) -> str:
    """Lead with the means, give the changes by size, and fold the rest away.

    To fit a comment, the least important rows give way to their count.
    """
    top, end = [tables.summary(comparison.changes), *_paragraphs(comparison.notes)], list(_ending(comparison))
    parts = [tables.folded(section) for section in comparison.sections]
    ranked = sorted(
        (fold, change.importance[:2], number, place)
        for number, own in enumerate(parts)
        for fold in (0, 1)
        for place, change in enumerate(own[fold])
    )
    rows: dict[int, tuple[list[str], list[str]]] = {}
    openings = [list(_opening(comparison, section)) for section in comparison.sections]
    room, shown = MAX_BYTES - 500 - _size([*top, *end]), 0
    for fold, _, number, place in ranked:
        row = _row(parts[number][fold][place], comparison)
        frame = [] if number in rows else [*openings[number], *_tables(comparison, [""], [""])]
        if (room := room - _size([row, *frame])) < 0:
            break
        rows.setdefault(number, ([], []))[fold].append(row)
        shown += 1
    lines = [line for number in sorted(rows) for line in (*openings[number], *_tables(comparison, *rows[number]))]
    if shown < len(ranked):
        lines += ["", f"{len(ranked) - shown:,} more rows do not fit here; `gpukit compare --all` prints them all."]
    return "\n".join([*top, *lines, *end]) + "\n"


def escape(text: str) -> str:
    """Text that stays text in a line or table cell of GitHub's Markdown."""
    text = text if len(text) <= MAX_CELL else text[:MAX_CELL] + "…"
    return _SPECIAL.sub(lambda special: f"&#{ord(special[0])};", tables.on_one_line(text))


def code(text: str) -> str:
    """Escape text that a user wrote. In <code>, GitHub also makes no mentions or links."""
    return f"<code>{escape(text)}</code>"


def _opening(comparison: Comparison, section: Section) -> Iterator[str]:
    previous, current = map(escape, comparison.names)
    yield from ("", f"#### {code(section.title)}", *_paragraphs(section.notes))
    if found := means(section.changes):
        yield from ("", f"| Geometric mean | Cases | Time from {previous} to {current} |", "|---|--:|--:|")
    for mean in found:
        name = code(mean.name) if mean.kind == GROUP else f"**{mean.name}**"
        yield f"| {name} | {mean.cases:,} | {tables.percent(mean.ratio)} |"


def _tables(comparison: Comparison, shown: list[str], folded: list[str]) -> Iterator[str]:
    previous, current = map(escape, comparison.names)
    columns = f"Benchmark suite | Current: {current} | Previous: {previous} | Ratio | Verdict | Cause"
    head = ["", f"| {columns} |", "|---|--:|--:|--:|---|---|"]
    if shown:
        yield from (*head, *shown)
    if folded:
        yield from ("", f"<details><summary>{counted(len(folded), 'other case')}</summary>", *head, *folded)
        yield from ("", "</details>")


def _ending(comparison: Comparison) -> Iterator[str]:
    if pieces := list(map(escape, comparison.settling(comparison.changes))):
        command = " ".join(pieces) if _size(pieces) <= MAX_COMMAND_BYTES else pieces[0]
        yield from ("", "<details><summary>To settle the undecided cases</summary>", "", f"<code>{command}</code>")
        yield from ("", "</details>")
    if reason := comparison.why_empty:
        yield from ("", f"Nothing was compared: {code(reason)}")


def _row(change: Change, comparison: Comparison) -> str:
    ratio = "" if change.ratio is None else f"{change.ratio:.3f}" if math.isfinite(change.ratio) else "∞"
    ratio += " ({:.3f} to {:.3f})".format(*change.interval) if change.interval else ""
    current, previous = (escape(tables.value(side, change.unit)) for side in (change.head, change.base))
    verdict = f"**{change.verdict}**" if change.is_finding else tables.verdict(change)
    why = "<br>".join(map(code, [*cause(change).lines, *tables.origin_lines(change, comparison)]))
    return f"| {code(change.label)} | {current} | {previous} | {ratio} | {verdict} | {why} |"


def _paragraphs(notes: tuple[str, ...]) -> list[str]:
    return [line for note in notes[:MAX_NOTES] for line in ("", code(note))]


def _size(lines: list[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)
