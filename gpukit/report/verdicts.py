"""The verdict on each case: by the drift between occasions for stored results, or by the pairs of a paired run."""

import enum
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpukit.report import drift, sequential
from gpukit.report.causes import disturbances
from gpukit.report.measures import Measure, Noise
from gpukit.report.model import Origin, Result

FALSE_DISCOVERIES = 0.01
"""The rate over the cases of a paired run. With nothing changed, it is the chance of any false alarm."""

LEAST = {Noise.DEVICE: 0.01, Noise.HOST: 0.05, Noise.NONE: 0.05}
"""The least change that counts between stored results. They have no change if they agree more closely."""

PAIRED_LEAST = {Noise.DEVICE: 0.005, Noise.HOST: 0.05, Noise.NONE: 0.05}
"""The least change that counts in a paired run. A case has no change once twice this is ruled out."""

LEAST_DEVIATION = {Noise.DEVICE: 0.0025, Noise.HOST: 0.01, Noise.NONE: 0.01}
"""Between pairs. Without it, a time that falls into two clusters by luck would look certain after three pairs."""

SAME_CODE_WEIGHT = 0.1
"""The same machine code and launches are evidence that nothing changed, so a change needs ten times as much."""

INTERVAL_ERROR = 0.1
"""Each end of a paired interval is wrong in 5% of runs at most."""


class Verdict(enum.StrEnum):
    """The outcomes of comparing a case, in the order of the table."""

    SLOWER = "slower"
    WORSE = "worse"
    NEWLY_FAILING = "newly failing"
    STOPPED = "no longer runs"
    FLIPPED = "flipped"
    FASTER = "faster"
    BETTER = "better"
    FIXED = "fixed"
    UNCONFIRMED = "unconfirmed"
    INCONCLUSIVE = "inconclusive"
    DIFFERENT = "different"
    FAILED = "still failing"
    NEW = "new"
    REMOVED = "removed"
    CHANGED = "workload changed"
    TOO_FEW = "too few samples"
    SMALL = "below threshold"
    SAME = "no change"
    SKIPPED = "skipped"
    NOT_MEASURED = "not measured"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def is_finding(self) -> bool:
        return self.rank <= Verdict.FLIPPED.rank

    @property
    def is_change(self) -> bool:
        return self.rank <= Verdict.FIXED.rank

    @property
    def is_slowdown(self) -> bool:
        return self in (Verdict.SLOWER, Verdict.WORSE)

    @property
    def is_undecided(self) -> bool:
        return self in (Verdict.UNCONFIRMED, Verdict.INCONCLUSIVE, Verdict.TOO_FEW)


_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}


@dataclass(frozen=True)
class Rules:
    """Patterns of case names: `thresholds` has the least change that counts, and `peers` are others' code."""

    thresholds: Mapping[str, float] = field(default_factory=dict)
    peers: Sequence[str] = ()

    def threshold(self, label: str) -> float | None:
        return max((least for pattern, least in self.thresholds.items() if re.match(pattern, label)), default=None)

    def is_peer(self, label: str) -> bool:
        return any(re.match(pattern, label) for pattern in self.peers)


@dataclass(frozen=True)
class Change:
    """One case. `ratio` is head over base. `steps` show its drift before the earlier result.

    A paired run gives the ratio an `interval`, and `p`, which is adjusted for the number of cases. `doubt` says why a
    verdict is undecided, and `origins` are the ranges of commits that a change came from, oldest first.
    """

    label: str
    measure: Measure
    base: Result | None
    head: Result | None
    verdict: Verdict
    steps: Sequence[drift.Step] = ()
    peer: bool = False
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    p: float | None = None
    doubt: str | None = None
    origins: tuple[Origin, ...] = ()

    @property
    def unit(self) -> str:
        return self.measure.unit

    @property
    def is_finding(self) -> bool:
        return self.verdict.is_finding and not (self.peer or self.waived)

    @property
    def is_own_change(self) -> bool:
        return self.verdict.is_change and not self.peer

    @property
    def waived(self) -> str | None:
        """`accepted` or `ignored`, if every origin of a slowdown has a waiver."""
        words = [origin.waiver.word for origin in self.origins if origin.waiver]
        return min(words) if words and len(words) == len(self.origins) else None

    @property
    def looks_worse(self) -> bool:
        return self.ratio is not None and self.ratio != 1 and _direction(self, self.ratio).is_slowdown

    @property
    def pairs(self) -> int:
        """How many pairs of processes measured it; none for stored results."""
        if not (self.base and self.head) or self.base.record.occasion != self.head.record.occasion:
            return 0
        return len(self.base.record.pairs) if len(self.base.record.pairs) == len(self.head.record.pairs) else 0

    @property
    def importance(self) -> tuple[bool, int, float, str]:
        """Sorts findings first, and large changes before small ones."""
        sized = self.ratio is not None and self.verdict.rank <= Verdict.INCONCLUSIVE.rank
        return not self.is_finding, self.verdict.rank, -drift.distance(self.ratio or 0) if sized else 0, self.label


def state(base: Result | None, head: Result | None, *, listed: bool = True) -> Verdict:
    """SAME stands for any two values, until they are judged. `listed` says whether the suite still has the case."""
    base = base if base and base.selected else None
    if head is None or not head.selected:
        return Verdict.NOT_MEASURED if listed else Verdict.REMOVED
    if head.value is None:
        return Verdict.FAILED if base and base.value is None else Verdict.NEWLY_FAILING
    if head.skipped:
        return Verdict.STOPPED if base and not base.skipped else Verdict.SKIPPED
    if base is None or base.skipped:
        return Verdict.NEW
    if base.value is None:
        return Verdict.FIXED
    return Verdict.SAME if base.version == head.version or None in (base.version, head.version) else Verdict.CHANGED


def may_be_change(base: Result, head: Result, measure: Measure, threshold: float | None) -> bool:
    """Say quickly whether a case's verdict could be a change. Only then do its `steps` matter."""
    if (verdict := state(base, head)) is not Verdict.SAME:
        return verdict.is_change
    if isinstance(head.value, bool) or head.record.pairs:
        return True
    noise = measure.noise(base, head)
    least = max(LEAST[noise] if threshold is None else threshold, drift.LEAST_DRIFT[noise])
    return drift.distance(drift.ratio(base, head, noise)) >= math.log1p(least)


def judge(changes: Sequence[Change], rules: Rules) -> list[Change]:
    """Give a verdict on those that have two values."""
    judged = [replace(change, peer=rules.is_peer(change.label)) for change in changes]
    valued = [i for i, change in enumerate(judged) if change.verdict is Verdict.SAME]
    tests = {i: test for i in valued if (test := _PairedTest.of(judged[i], rules))}
    found = sequential.discoveries({i: test.evidence for i, test in tests.items()}, FALSE_DISCOVERIES)
    for i in valued:
        judged[i] = tests[i].verdict(i in found, len(tests)) if i in tests else _stored(judged[i], rules)
    return judged


def _direction(change: Change, ratio: float) -> Verdict:
    worse = (ratio > 1) != change.measure.higher_is_better
    if change.measure.is_time and not change.measure.higher_is_better:
        return Verdict.SLOWER if worse else Verdict.FASTER
    return Verdict.WORSE if worse else Verdict.BETTER


def _stored(change: Change, rules: Rules) -> Change:
    base, head = change.base, change.head
    assert base
    assert head
    if base.text is not None or head.text is not None:
        return replace(change, verdict=Verdict.SAME if base.text == head.text else Verdict.DIFFERENT)
    if isinstance(base.value, bool) and isinstance(head.value, bool) and not change.measure.declared:
        return replace(change, verdict=Verdict.SAME if base.value == head.value else Verdict.FLIPPED)
    noise = change.measure.noise(base, head)
    ratio, threshold = drift.ratio(base, head, noise), rules.threshold(change.label)
    apart, error = drift.distance(ratio), math.hypot(*map(drift.sampling_error, (base, head)))
    usual = math.log1p(LEAST[noise])
    least = usual if threshold is None else math.log1p(threshold)
    samples = min(result.spread.samples or math.inf if result.spread else 0 for result in (base, head))
    before, after = (disturbances(result.series) for result in (base, head))

    def verdict(verdict: Verdict, doubt: str | None = None) -> Change:
        return replace(change, verdict=verdict, ratio=ratio, doubt=doubt)

    changed = apart >= least and apart - error > drift.allowance(base, head, noise, change.steps, peer=change.peer)
    if samples == 1 or (not samples and change.measure.is_time and not changed):
        return verdict(Verdict.TOO_FEW, "a time needs several samples")
    if apart + error <= (0 if noise is Noise.NONE and not samples else min(least, usual)) and before == after:
        return verdict(Verdict.SAME)
    if before or after:
        return verdict(Verdict.INCONCLUSIVE)
    if change.pairs and (change.pairs == 1 or any(len(set(side.record.pairs)) > 1 for side in (base, head))):
        return verdict(Verdict.INCONCLUSIVE, "too few pairs agree")  # zero or less, so it has no logarithm
    if changed:
        return verdict(_direction(change, ratio))
    if apart + error < least:
        return verdict(Verdict.SMALL)
    if apart > error and apart >= min(least, usual):
        return verdict(Verdict.UNCONFIRMED, "within the drift between runs")
    return verdict(Verdict.INCONCLUSIVE, "the samples do not rule out a change")


@dataclass(frozen=True)
class _PairedTest:
    """The sequential test of the pairs' log ratios. `usual` and `least` are logarithms too."""

    change: Change
    summary: sequential.Summary
    usual: float
    least: float
    same_code: bool
    error: float

    @classmethod
    def of(cls, change: Change, rules: Rules) -> "_PairedTest | None":
        """Make the test, or return None for stored results and for a size or count that all pairs agree on."""
        base, head = change.base, change.head
        if not (base and head and change.pairs) or min(base.record.pairs + head.record.pairs) <= 0:
            return None
        noise, threshold = change.measure.noise(base, head), rules.threshold(change.label)
        if noise is Noise.NONE and all(len(set(side.record.pairs)) == 1 for side in (base, head)):
            return None
        logs = [math.log(new) - math.log(old) for old, new in zip(base.record.pairs, head.record.pairs, strict=True)]
        summary = sequential.Summary.of(logs, LEAST_DEVIATION[noise])
        usual, least = (
            math.log1p(PAIRED_LEAST[noise]),
            math.log1p(PAIRED_LEAST[noise] if threshold is None else threshold),
        )
        return cls(change, summary, usual, least, drift.same_code(base, head), head.record.error)

    @property
    def evidence(self) -> float:
        if abs(self.summary.mean) < self.least:
            return -math.inf
        return self.summary.log_e_value + (math.log(SAME_CODE_WEIGHT) if self.same_code else 0)

    def verdict(self, discovered: bool, cases: int) -> Change:
        mean, width = self.summary.mean, self.summary.half_width(INTERVAL_ERROR)
        usual, doubt = min(self.usual, self.least), None
        if discovered:
            verdict = _direction(self.change, math.exp(mean))
        elif abs(mean) + width < 2 * usual or (self.same_code and abs(mean) + self.error < usual):
            verdict = Verdict.SAME
        elif abs(mean) + width < self.least:
            verdict = Verdict.SMALL
        elif abs(mean) >= self.least:
            verdict, doubt = Verdict.UNCONFIRMED, "too few pairs agree"
        else:
            verdict, doubt = Verdict.INCONCLUSIVE, "too few pairs agree to rule out a change"
        interval = (math.exp(mean - width), math.exp(mean + width)) if width < 10 else None
        p = math.exp(min(math.log(cases) - self.summary.log_e_value, 0))
        return replace(self.change, verdict=verdict, ratio=math.exp(mean), interval=interval, p=p, doubt=doubt)
