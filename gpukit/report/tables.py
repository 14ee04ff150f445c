"""A comparison as rows of text, as Markdown for a pull request, and as JSON."""

import collections
import math
import re
from typing import Any

from gpukit.report.comparison import Change, Comparison, Section, Verdict
from gpukit.report.export import spread_record, state
from gpukit.report.quantities import quantity
from gpukit.report.results import Result

FORMAT = 1

MAX_MARKDOWN_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment. The rest is for whatever is posted around the table."""

MAX_CELL = 300

# An underscore within a word is plain text already. A dollar starts GitHub's mathematics, and a colon its emoji.
_SPECIAL = re.compile(r"[|`<>&*\[\]\\~$@#:]|(?<![^\W_])_|_(?![^\W_])")


def headings(comparison: Comparison) -> tuple[str, ...]:
    current, previous = f"Current: {comparison.head[:8]}", f"Previous: {comparison.base[:8]}"
    return "Benchmark suite", current, previous, "Ratio", "Verdict", "Cause"


def cells(change: Change) -> tuple[str, ...]:
    ratio = "" if change.ratio is None else f"{change.ratio:.3f}" if math.isfinite(change.ratio) else "∞"
    values = (_value(result, change.unit) for result in (change.head, change.base))
    return change.label, *values, ratio, change.verdict.value, ", ".join(change.causes)


def summary(comparison: Comparison) -> str:
    counts = collections.Counter(change.verdict for section in comparison.sections for change in section.changes)
    return ", ".join(f"{verdict}: {counts[verdict]:,}" for verdict in Verdict if counts[verdict]).capitalize()


def markdown(comparison: Comparison) -> str:
    """If it would be too long for a comment, the least important rows give way to a count of them."""
    ranked = sorted(
        (change.verdict.rank, number, place)
        for number, section in enumerate(comparison.sections)
        for place, change in enumerate(section.changes)
    )
    tables: dict[int, list[str]] = {}
    room, shown = MAX_MARKDOWN_BYTES - 1000, 0
    for _, number, place in ranked:
        section = comparison.sections[number]
        lines = [*([] if number in tables else _opening(comparison, section)), _row(section.changes[place])]
        room -= sum(len(line.encode()) + 1 for line in lines)
        if room < 0:
            break
        tables.setdefault(number, []).extend(lines)
        shown += 1
    lines = [summary(comparison), *(line for number in sorted(tables) for line in tables[number])]
    if shown < len(ranked):
        lines += ["", f"{len(ranked) - shown:,} more rows do not fit here; `gpukit compare` prints them all."]
    return "\n".join(lines) + "\n"


def as_json(comparison: Comparison) -> dict[str, Any]:
    rows = [_record(change, section) for section in comparison.sections for change in section.changes]
    notes = [note for section in comparison.sections for note in section.notes]
    return {"version": FORMAT, "base": comparison.base, "head": comparison.head, "notes": notes, "rows": rows}


def escape(text: str) -> str:
    """Text that stays text in a line or table cell of GitHub's Markdown."""
    text = text if len(text) <= MAX_CELL else text[:MAX_CELL] + "…"
    return _SPECIAL.sub(lambda special: f"&#{ord(special[0])};", "".join(c if c.isprintable() else " " for c in text))


def _opening(comparison: Comparison, section: Section) -> list[str]:
    # In <code>, GitHub makes no mentions or links.
    notes = [line for note in section.notes for line in (f"<code>{escape(note)}</code>", "")]
    head = " | ".join(re.sub(r"(?<=: ).*", lambda sha: escape(sha[0]), name) for name in headings(comparison))
    return ["", f"#### <code>{escape(section.title)}</code>", "", *notes, f"| {head} |", "|---|--:|--:|--:|---|---|"]


def _row(change: Change) -> str:
    name, current, previous, ratio, verdict, cause = map(escape, cells(change))
    verdict = f"**{verdict}**" if change.verdict.is_finding else verdict
    return f"| <code>{name}</code> | {current} | {previous} | {ratio} | {verdict} | {cause} |"


def _value(result: Result | None, unit: str) -> str:
    if result is None:
        return ""
    if result.value is None or result.skipped:
        return state(result)
    half = (result.spread.q75 - result.spread.q25) / 2 if result.spread and result.spread.samples > 1 else math.nan
    return quantity(result.value, unit) + (f" ± {half / result.value:.1%}" if result.value and half >= 0 else "")


def _record(change: Change, section: Section) -> dict[str, Any]:
    def side(result: Result | None) -> dict[str, Any] | None:
        if result is None:
            return None
        value = None if result.skipped else result.value
        return {"state": state(result), "value": value, "spread": spread_record(result), "series": dict(result.series)}

    return {
        "name": change.label,
        "on": section.title,
        "unit": change.unit,
        "current": side(change.head),
        "previous": side(change.base),
        "ratio": change.ratio if change.ratio is not None and math.isfinite(change.ratio) else None,
        "p": change.p,
        "verdict": change.verdict.value,
        "finding": change.verdict.is_finding,
        "causes": list(change.causes),
    }
