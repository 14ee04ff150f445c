"""Where between two commits each change came in, and whether it is waived there. This also runs in the browser."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from gpukit.report.ancestry import Ancestry
from gpukit.report.causes import disturbances
from gpukit.report.comparison import Comparison
from gpukit.report.model import Origin, Result
from gpukit.report.verdicts import Change, Rules, Verdict, judge, state
from gpukit.report.waivers import Waivers

SAMPLED = 32
"""Of a longer range, only so many results are read, and then those of the parts in which the case changed."""


@dataclass(frozen=True)
class Locator:
    """Finds origins among the `measured` commits. `results` gives a commit's results by their `line`."""

    rules: Rules
    ancestry: Ancestry
    measured: Collection[str]
    results: Callable[[str], Mapping[object, Result]]

    def located(self, comparison: Comparison, wanted: Callable[[Change], bool]) -> Comparison:
        """Give origins to the `wanted` among the project's own changes."""
        paths: dict[tuple[str, str], list[str]] = {}

        def revise(change: Change) -> Change:
            if not (change.is_own_change and change.base and change.head and wanted(change)):
                return change
            if change.pairs:
                return replace(change, origins=_paired_origins(change))
            if (ends := (change.base.commit, change.head.commit)) not in paths:
                paths[ends] = self.ancestry.path(*ends, self.measured)
            found = self._steps(change, change.base, change.head, paths[ends], change.ratio)
            return replace(change, origins=tuple(found))

        return comparison.revised(revise)

    def _steps(
        self, change: Change, base: Result, head: Result, between: Sequence[str], ratio: float | None
    ) -> list[Origin]:
        """Return the narrowest ranges that show the change's verdict, without those that a later one undid."""
        stride = math.ceil(len(between) / SAMPLED) or 1
        parts = (between[start : start + stride] for start in range(0, len(between), stride))
        points = [base, *filter(None, (self._first(change, part) for part in parts)), head]
        steps, start = list[tuple[Result, Result, float | None]](), 0
        for end, new in enumerate(points[1:], 1):
            # The second finds a slow creep, in which no one step is a change.
            verdicts = (self._judged(change, points[place], new).verdict for place in (end - 1, start))
            if (verdict := next((own for own in verdicts if own.is_change), None)) is change.verdict:
                judged = (self._judged(change, old, new) for old in reversed(points[start:end]))
                step = next(own for own in judged if own.verdict is verdict)
                steps.append((step.base or base, new, step.ratio))
            elif verdict:
                steps = [step for step in steps if self._judged(change, step[0], new).verdict is change.verdict]
            start = end if verdict else start
        found, places = [], {commit: place for place, commit in enumerate(between)}
        for old, new, size in steps:
            inner = between[places.get(old.commit, -1) + 1 : places.get(new.commit, len(between))]
            closer = stride > 1 and len(inner) < len(between)
            found += self._steps(change, old, new, inner, size) if closer else [Origin(old.commit, new.commit, size)]
        return found or [Origin(base.commit, head.commit, ratio)]

    def _first(self, change: Change, commits: Sequence[str]) -> Result | None:
        """Return the case's first result on these commits that can tell on which side of the change it lies."""
        ends = [side for side in (change.head, change.base) if side]
        for found in map(self.results, commits):
            for result in filter(None, (found.get(side.line) for side in ends)):
                sound = result.number is not None and not disturbances(result.series)
                alike = state(ends[0], result) is Verdict.SAME
                if (sound and alike) if change.ratio is not None else result.selected:
                    return result
        return None

    def _judged(self, change: Change, old: Result, new: Result) -> Change:
        return judge([Change(change.label, change.measure, old, new, state(old, new), change.steps)], self.rules)[0]


def _paired_origins(change: Change) -> tuple[Origin, ...]:
    """Return a paired run's whole range; or its two parts, if the case got slower again after it was accepted."""
    assert change.base
    assert change.head
    base, head, ratio = change.base.commit, change.head.commit, change.ratio
    for middle, later in change.head.record.slower_since.items():
        return Origin(base, middle, ratio / later if ratio and later else None), Origin(middle, head, later)
    return (Origin(base, head, ratio),)


def waived(comparison: Comparison, waivers: Waivers, ancestry: Ancestry) -> Comparison:
    """Give each origin of a slowdown its waiver, if it has none yet."""
    slowdowns = [(own.label, origin) for own in comparison.changes if own.verdict.is_slowdown for origin in own.origins]
    found = waivers.of(slowdowns, ancestry)

    def revise(change: Change) -> Change:
        if not (change.verdict.is_slowdown and change.origins):
            return change
        origins = (replace(own, waiver=own.waiver or found.get((change.label, own))) for own in change.origins)
        return replace(change, origins=tuple(origins))

    return comparison.revised(revise)
