"""A comparison as JSON, and the words for its figures."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from gpukit.bench.quantities import quantity
from gpukit.report.attribution import cause
from gpukit.report.comparison import Comparison, Section
from gpukit.report.means import means
from gpukit.report.model import Origin, Result
from gpukit.report.verdicts import Change

FORMAT = 1

MAX_VALUE = 40
NAMED_CULPRITS = 4

MAX_UNFOLDED = 12
"""Where more cases than this did not change, text and Markdown fold them away."""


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


def verdict(change: Change) -> str:
    return ", ".join(filter(None, [change.verdict.value, change.waived]))


def summary(changes: Sequence[Change]) -> str:
    """Count the verdicts. A slowdown that is waived, and a peer's change, count apart."""
    counts = collections.Counter(
        (change.peer and change.verdict.is_change, change.verdict.rank, change.waived or "", change.verdict.value)
        for change in changes
    )
    return ", ".join(
        f"{'peers ' * peer}{word}{waived and f' but {waived}'}: {count:,}"
        for (peer, _, waived, word), count in sorted(counts.items())
    ).capitalize()


def folded(section: Section) -> tuple[Sequence[Change], Sequence[Change]]:
    """Split a section into the cases to show and those to fold away."""
    rest = [change for change in section.changes if not change.is_own_change]
    if len(rest) <= MAX_UNFOLDED:
        return section.changes, []
    return [change for change in section.changes if change.is_own_change], rest


def origin_lines(change: Change, comparison: Comparison) -> list[str]:
    """Say which commits a change came from, as far as that adds anything, and what waives it."""
    lines = []
    for origin in change.origins:
        span, culprits = f"{origin.base[:8]}..{origin.head[:8]}", origin.culprits
        whole = (origin.base, origin.head) == (comparison.base, comparison.head)
        if culprits is None or (whole and comparison.working_tree):
            source = "" if whole else span
        elif len(culprits) == 1:
            source = f"{culprits[0][0][:8]} {culprits[0][1]}".strip()
        elif culprits:
            named = ", ".join(commit[:8] for commit, _ in culprits) if len(culprits) <= NAMED_CULPRITS else ""
            source = f"one of {len(culprits):,} commits in {span}" + (named and f": {named}")
        else:
            source = f"{span}, where no commit touched its code"
        size = percent(origin.ratio) if len(change.origins) > 1 or origin.bisected else ""
        lines += [f"{size} {'bisected to' if origin.bisected else 'from'} {source}".strip()] * bool(source)
        lines += [str(origin.waiver)] if origin.waiver else []
    return lines


def as_json(comparison: Comparison) -> dict[str, Any]:
    rows = [_record(comparison, change, section) for section in comparison.sections for change in section.changes]
    notes = [*comparison.notes, *(note for section in comparison.sections for note in section.notes)]
    averages = [
        {"on": section.title} | dataclasses.asdict(mean)
        for section in comparison.sections
        for mean in means(section.changes)
    ]
    commits = {"base": comparison.base, "head": comparison.head}
    return {"version": FORMAT, **commits, "notes": notes, "means": averages, "rows": rows}


def _record(comparison: Comparison, change: Change, section: Section) -> dict[str, Any]:
    def side(result: Result | None) -> dict[str, Any] | None:
        if result is None or not result.selected:
            return None
        figures = {"value": result.number, "spread": spread_record(result), "series": dict(result.series)}
        pairs = list(result.record.pairs) if change.pairs else []
        return {"state": state(result), **figures, "pairs": pairs, "commit": result.commit}

    why = cause(change)
    return {
        "name": change.label,
        "on": section.title,
        "unit": change.unit,
        "current": side(change.head),
        "previous": side(change.base),
        "ratio": _finite(change.ratio),
        "interval": change.interval,
        "p": change.p,
        "verdict": change.verdict.value,
        "finding": change.is_finding,
        "peer": change.peer,
        "waived": change.waived,
        "origins": list(map(_origin_record, change.origins)),
        "causes": why.lines,
        "parts": list(map(dataclasses.asdict, why.parts)),
        "settle": " ".join(comparison.settling([change])) or None,
    }


def _origin_record(origin: Origin) -> dict[str, Any]:
    waiver = origin.waiver
    return {
        "base": origin.base,
        "head": origin.head,
        "ratio": _finite(origin.ratio),
        "culprits": None if origin.culprits is None else [commit for commit, _ in origin.culprits],
        "bisected": origin.bisected,
        "waiver": waiver and {"kind": waiver.word, "commit": waiver.commit, "reason": waiver.reason},
    }


def _finite(ratio: float | None) -> float | None:
    return ratio if ratio is not None and math.isfinite(ratio) else None


def on_one_line(text: str) -> str:
    """Replace control characters by spaces, since neither a Markdown cell nor XML can hold them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
