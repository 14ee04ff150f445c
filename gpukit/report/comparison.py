"""Two commits, case by case: is it slower, is that real, and why."""

import collections
import enum
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from gpukit.errors import ArgumentError
from gpukit.report import noise
from gpukit.report.causes import causes, disturbances
from gpukit.report.results import Result
from gpukit.report.store import Store

FALSE_ALARMS = 0.01
"""The most that a comparison of a commit with itself may raise, however many cases it has."""

_NOTED = {"driver": "driver", "toolkit": "toolkit", "python": "Python", "cpu": "CPU", "machine": "machine"}


class Verdict(enum.StrEnum):
    """In the order of the table."""

    SLOWER = "slower"
    WORSE = "worse"
    NEWLY_FAILING = "newly failing"
    FASTER = "faster"
    BETTER = "better"
    FIXED = "fixed"
    FAILED = "still failing"
    NEW = "new"
    REMOVED = "removed"
    CHANGED = "workload changed"
    TOO_FEW = "too few samples"
    SAME = "no change"
    SKIPPED = "skipped"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)

    @property
    def is_finding(self) -> bool:
        return self in (Verdict.SLOWER, Verdict.WORSE, Verdict.NEWLY_FAILING)


@dataclass(frozen=True)
class Change:
    """One case. `ratio` is head over base. `p` is adjusted for the number of cases."""

    label: str
    unit: str
    base: Result | None
    head: Result | None
    verdict: Verdict
    ratio: float | None = None
    p: float | None = None
    causes: tuple[str, ...] = ()

    @property
    def importance(self) -> tuple[int, float, bool, str]:
        """Sorts findings first, and large changes before small ones."""
        ratio = self.ratio if self.ratio and self.verdict not in (Verdict.SAME, Verdict.TOO_FEW) else 1
        return self.verdict.rank, -max(ratio, 1 / ratio), not self.causes, self.label


@dataclass(frozen=True)
class Section:
    """The cases of one machine and environment, findings first."""

    title: str
    notes: tuple[str, ...]
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class Comparison:
    base: str
    head: str
    sections: tuple[Section, ...]

    @property
    def has_findings(self) -> bool:
        return any(change.verdict.is_finding for section in self.sections for change in section.changes)


def compare(
    store: Store, base: str, head: str, machine: str | None = None, thresholds: Mapping[str, float] | None = None
) -> Comparison:
    """`thresholds` maps patterns of benchmark names to the least change that counts, in place of the usual one."""
    before, after = store.results(base, machine), store.results(head, machine)
    runs = list(_matching_runs(before, after))
    changes = [[between(old, new, store.unit) for old, new in _matching_cases(*run)] for run in runs]
    judged = iter(judge([change for section in changes for change in section], thresholds or {}))
    gpus = collections.Counter(new[0].gpu for _, new in runs)
    sections = (
        Section(
            gpu if (gpu := new[0].gpu) and gpus[gpu] == 1 else f"{new[0].machine}, {new[0].environment}".strip(", "),
            notes(old[0], new[0]),
            tuple(sorted((next(judged) for _ in section), key=lambda change: change.importance)),
        )
        for (old, new), section in zip(runs, changes, strict=True)
    )
    return Comparison(before[0].commit, after[0].commit, tuple(sections))


def judge(changes: Sequence[Change], thresholds: Mapping[str, float]) -> list[Change]:
    """Give a verdict on those that have two values. One is a change if it is both significant and large enough."""
    from scipy.stats import false_discovery_control

    differences = {
        i: noise.difference(change.base, change.head)
        for i, change in enumerate(changes)
        if change.verdict is Verdict.SAME and change.base and change.head
    }
    tested = {i: difference.p for i, difference in differences.items() if difference.p is not None}
    adjusted = dict(zip(tested, false_discovery_control(list(tested.values())).tolist(), strict=True)) if tested else {}
    judged = list(changes)
    for i, difference in differences.items():
        change, p = changes[i], adjusted.get(i)
        chosen = (least for pattern, least in thresholds.items() if re.match(pattern, change.label))
        least = max(chosen, default=difference.threshold)
        verdict = Verdict.TOO_FEW if p is None else Verdict.SAME
        if p is not None and p < FALSE_ALARMS and not 1 / (1 + least) < difference.ratio < 1 + least:
            up, down = (Verdict.SLOWER, Verdict.FASTER) if change.unit == "seconds" else (Verdict.WORSE, Verdict.BETTER)
            verdict = up if difference.ratio > 1 else down
        judged[i] = replace(change, verdict=verdict, ratio=difference.ratio, p=p)
    return judged


def _matching_runs(base: list[Result], head: list[Result]) -> Iterator[tuple[list[Result], list[Result]]]:
    """Those of the same machine and environment; failing that, of the same machine; then of the same GPU model."""
    before, after = _runs(base), _runs(head)
    likeness = {
        (i, j): (old[0].machine == new[0].machine, old[0].environment == new[0].environment)
        for i, old in enumerate(before)
        for j, new in enumerate(after)
        if old[0].gpu == new[0].gpu and (old[0].gpu or old[0].machine == new[0].machine)
    }
    if not likeness:
        old, new = (" and ".join(sorted({r.gpu or r.machine for r in results})) for results in (base, head))
        raise ArgumentError(
            f"different GPUs or machines do not compare: {base[0].commit[:8]} ran on {old}, "
            f"and {head[0].commit[:8]} on {new}"
        )
    taken: list[tuple[int, int]] = []
    for i, j in sorted(likeness, key=likeness.__getitem__, reverse=True):
        if all(i != other_i and j != other_j for other_i, other_j in taken):
            taken.append((i, j))
            yield before[i], after[j]


def _runs(results: list[Result]) -> list[list[Result]]:
    runs = collections.defaultdict(list)
    for result in results:
        runs[result.machine, result.environment].append(result)
    return list(runs.values())


def _matching_cases(base: list[Result], head: list[Result]) -> Iterator[tuple[Result | None, Result | None]]:
    before, after = ({result.case: result for result in results} for results in (base, head))
    return ((before.get(case), after.get(case)) for case in after | before)


def between(base: Result | None, head: Result | None, unit: Callable[[Result], str]) -> Change:
    """One case's change, yet to be judged."""
    either = head or base
    assert either
    found = causes(base.series, head.series) if base and head else []
    for side, result in [("current", head), ("previous", base)]:
        if result and (disturbed := disturbances(result.series)):
            found.append(f"{side} run disturbed ({', '.join(disturbed)})")
    return Change(either.label, unit(either), base, head, _state(base, head), causes=tuple(found))


def _state(base: Result | None, head: Result | None) -> Verdict:
    """SAME stands for any pair of values, until they are judged."""
    if head is None:
        return Verdict.REMOVED
    if head.value is None:
        return Verdict.FAILED if base and base.value is None else Verdict.NEWLY_FAILING
    if head.skipped:
        return Verdict.SKIPPED
    if base is None or base.skipped:
        return Verdict.NEW
    if base.value is None:
        return Verdict.FIXED
    return Verdict.SAME if base.version == head.version or None in (base.version, head.version) else Verdict.CHANGED


def notes(base: Result, head: Result) -> tuple[str, ...]:
    """A sentence for each thing that changed besides the commit."""
    values = {name: [result.setting.get(key, "none") for result in (base, head)] for key, name in _NOTED.items()}
    values["environment"] = [base.environment, head.environment]
    return tuple(f"The {name} changed from {old} to {new}." for name, (old, new) in values.items() if old != new)
