"""A comparison as Markdown for a pull request and as JSON, and the words for its figures."""

import collections
import dataclasses
import math
import re
from typing import Any

from gpukit.bench.quantities import quantity
from gpukit.report.attribution import cause
from gpukit.report.comparison import Comparison, Section
from gpukit.report.model import Result
from gpukit.report.verdicts import Change, Verdict

FORMAT = 1

MAX_MARKDOWN_BYTES = 60_000
"""GitHub takes 65,536 characters in a comment. The rest is for whatever is posted around the table."""

MAX_CELL, MAX_VALUE, MAX_COMMAND_BYTES = 600, 40, 4000

# An underscore within a word is plain text already. A dollar starts GitHub's mathematics, and a colon its emoji.
_SPECIAL = re.compile(r"[|`<>&*\[\]\\~$@#:]|(?<![^\W_])_|_(?![^\W_])")


def percent(ratio: float | None) -> str:
    """A change as a share of the base."""
    if ratio is None or not math.isfinite(ratio):
        return ""
    return f"{ratio - 1:+,.{1 if abs(ratio - 1) < 0.1 else 0}%}" if abs(ratio) < 1e6 else f"{ratio:.2g} times"


def interval(change: Change) -> str:
    return " to ".join(map(percent, change.interval or ()))


def state(result: Result) -> str:
    return "failed" if result.value is None else "skipped" if result.skipped else "ok"


def spread_record(result: Result) -> dict[str, Any] | None:
    if result.spread is None:
        return None
    return {key: value if math.isfinite(value) else None for key, value in dataclasses.asdict(result.spread).items()}


def value(result: Result | None, unit: str, *, spread: bool = True) -> str:
    if result is None or not result.selected:
        return ""
    if result.text is not None:
        return result.text if len(result.text) <= MAX_VALUE else result.text[:MAX_VALUE] + "…"
    if result.value is None or result.skipped:
        return state(result)
    if isinstance(result.value, bool) or math.isinf(result.value):
        return str(result.value)
    half = (result.spread.q75 - result.spread.q25) / 2 if result.spread and result.spread.samples > 1 else math.nan
    return quantity(result.value, unit) + (
        f" ± {half / abs(result.value):.1%}" if spread and result.value and half >= 0 else ""
    )


def summary(comparison: Comparison) -> str:
    counts = collections.Counter(change.verdict for change in comparison.changes)
    return ", ".join(f"{verdict}: {counts[verdict]:,}" for verdict in Verdict if counts[verdict]).capitalize()


def markdown(comparison: Comparison) -> str:
    """Write a comparison as Markdown. To fit a comment, the least important rows give way to their count."""
    ranked = sorted(
        (change.importance[:2], number, place)
        for number, section in enumerate(comparison.sections)
        for place, change in enumerate(section.changes)
    )
    tables: dict[int, list[str]] = {}
    pieces = list(map(escape, comparison.settling(comparison.changes)))
    command = " ".join(pieces)
    if len(command.encode()) > MAX_COMMAND_BYTES:
        command = pieces[0]
    room, shown = MAX_MARKDOWN_BYTES - 1000 - len(command.encode()), 0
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
    if command:
        lines += ["", f"To settle the undecided cases: <code>{command}</code>"]
    if reason := comparison.why_empty:
        lines += ["", f"Nothing was compared: <code>{escape(reason)}</code>"]
    return "\n".join(lines) + "\n"


def as_json(comparison: Comparison) -> dict[str, Any]:
    rows = [_record(comparison, change, section) for section in comparison.sections for change in section.changes]
    notes = [note for section in comparison.sections for note in section.notes]
    return {"version": FORMAT, "base": comparison.base, "head": comparison.head, "notes": notes, "rows": rows}


def escape(text: str) -> str:
    """Text that stays text in a line or table cell of GitHub's Markdown."""
    text = text if len(text) <= MAX_CELL else text[:MAX_CELL] + "…"
    return _SPECIAL.sub(lambda special: f"&#{ord(special[0])};", on_one_line(text))


def _opening(comparison: Comparison, section: Section) -> list[str]:
    # In <code>, GitHub makes no mentions or links.
    notes = [line for note in section.notes for line in (f"<code>{escape(note)}</code>", "")]
    previous, current = map(escape, comparison.names)
    head = f"Benchmark suite | Current: {current} | Previous: {previous} | Ratio | Verdict | Cause"
    return ["", f"#### <code>{escape(section.title)}</code>", "", *notes, f"| {head} |", "|---|--:|--:|--:|---|---|"]


def _row(change: Change) -> str:
    ratio = "" if change.ratio is None else f"{change.ratio:.3f}" if math.isfinite(change.ratio) else "∞"
    ratio += " ({:.3f} to {:.3f})".format(*change.interval) if change.interval else ""
    current, previous = (escape(value(side, change.unit)) for side in (change.head, change.base))
    verdict = f"**{change.verdict}**" if change.is_finding else change.verdict
    why = "<br>".join(f"<code>{escape(line)}</code>" for line in cause(change).lines)
    return f"| <code>{escape(change.label)}</code> | {current} | {previous} | {ratio} | {verdict} | {why} |"


def _record(comparison: Comparison, change: Change, section: Section) -> dict[str, Any]:
    def side(result: Result | None) -> dict[str, Any] | None:
        if result is None or not result.selected:
            return None
        figures = {"value": result.number, "spread": spread_record(result), "series": dict(result.series)}
        return {"state": state(result), **figures, "pairs": list(result.record.pairs) if change.pairs else []}

    why = cause(change)
    return {
        "name": change.label,
        "on": section.title,
        "unit": change.unit,
        "current": side(change.head),
        "previous": side(change.base),
        "ratio": change.ratio if change.ratio is not None and math.isfinite(change.ratio) else None,
        "interval": change.interval,
        "p": change.p,
        "verdict": change.verdict.value,
        "finding": change.is_finding,
        "peer": change.peer,
        "causes": why.lines,
        "parts": list(map(dataclasses.asdict, why.parts)),
        "settle": " ".join(comparison.settling([change])) or None,
    }


def on_one_line(text: str) -> str:
    """Replace control characters by spaces, since neither a Markdown cell nor XML can hold them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
