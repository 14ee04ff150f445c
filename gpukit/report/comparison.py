"""Two commits, case by case: is it slower, is that real, and why."""

import collections
import functools
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from gpukit.errors import ArgumentError
from gpukit.report.drift import Step
from gpukit.report.measures import EXIT_STATUS, measure_of
from gpukit.report.model import Result
from gpukit.report.parameters import labels
from gpukit.report.verdicts import Change, Rules, Verdict, judge, may_be_change, state

MAX_NAMED_CASES = 3
"""A command that settles more cases of a benchmark names the whole benchmark."""

_NOTED = {"driver": "driver", "toolkit": "toolkit", "python": "Python", "cpu": "CPU", "machine": "machine"}

Benchmarks = Mapping[str, Mapping[str, Any]]
History = Callable[[Sequence[tuple[Result, Result]]], Iterable[Sequence[Step]]]
"""Gives, for each base and head, the steps of their case before the earlier of the two."""


@dataclass(frozen=True)
class Section:
    """The cases of one machine and environment, findings first."""

    title: str
    notes: tuple[str, ...]
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class Comparison:
    """Two commits compared, by hash. `working_tree` says that the head is no commit of the project's.

    `tags` has each side's tag, if it was named by one. The `notes` hold for all sections.
    """

    base: str
    head: str
    sections: tuple[Section, ...]
    working_tree: bool = False
    tags: tuple[str | None, str | None] = (None, None)
    notes: tuple[str, ...] = ()

    @property
    def changes(self) -> list[Change]:
        return [change for section in self.sections for change in section.changes]

    @property
    def has_findings(self) -> bool:
        return any(change.is_finding for change in self.changes)

    @property
    def names(self) -> tuple[str, str]:
        """The names of the base and the head, for people."""
        return self.tags[0] or self.base[:8], "working tree" if self.working_tree else self.tags[1] or self.head[:8]

    def only(self, wanted: Callable[[Change], bool]) -> Self:
        sections = (replace(own, changes=tuple(filter(wanted, own.changes))) for own in self.sections)
        return replace(self, sections=tuple(own for own in sections if own.changes))

    def revised(self, revise: Callable[[Change], Change]) -> Self:
        """Return the comparison with each change replaced, and sorted again."""
        changes = [sorted(map(revise, own.changes), key=lambda change: change.importance) for own in self.sections]
        sections = (replace(old, changes=tuple(new)) for old, new in zip(self.sections, changes, strict=True))
        return replace(self, sections=tuple(sections))

    @property
    def why_empty(self) -> str | None:
        """Why nothing was compared, unless something was. A failure that is new or mended counts as compared."""
        uncompared = (Verdict.NEW, Verdict.REMOVED, Verdict.NOT_MEASURED)
        idle = (*uncompared, Verdict.SKIPPED, Verdict.STOPPED, Verdict.FAILED, Verdict.CHANGED)
        if any(change.verdict not in idle for change in self.changes):
            return None
        common = [change for change in self.changes if change.verdict not in uncompared]
        if not common:
            return "no case has a value on both {} and {}".format(*self.names)
        words = {Verdict.FAILED: "fails on both commits", Verdict.CHANGED: "has another workload"}
        how = " or ".join(dict.fromkeys(words.get(change.verdict, "was skipped") for change in common))
        reasons = collections.Counter(c.head.record.reason for c in common if c.head and c.head.record.reason)
        return f"every case {how}" + "".join(f" ({reason})" for reason, _ in reasons.most_common(1))

    def settling(self, changes: Sequence[Change]) -> list[str]:
        """The command for a paired run of the undecided among `changes`, in pieces; none if there are none."""
        undecided = collections.defaultdict(list)
        for change in changes:
            if change.verdict.is_undecided and change.head and not (change.peer or change.pairs):
                undecided[change.head.benchmark].append(change.head.label)
        patterns = [
            pattern
            for name, cases in undecided.items()
            for pattern in (
                [f"^{_literal(name)}\\("] if len(cases) > MAX_NAMED_CASES else (f"^{_literal(case)}$" for case in cases)
            )
        ]
        command = shlex.join(["gpukit", "compare", *self.names, "--run"])
        return [command, *(f"--bench {_quoted(pattern)}" for pattern in dict.fromkeys(patterns))] if patterns else []


def sections_of(
    before: Sequence[Result],
    after: Sequence[Result],
    benchmarks: Benchmarks,
    rules: Rules,
    history: History | None = None,
) -> tuple[Section, ...]:
    """Judge each pair of runs. `benchmarks` is asv's list."""
    runs = list(_matching_runs(before, after))
    changes = [list(_changes(old, new, benchmarks)) for old, new in runs]
    flat = [change for section in changes for change in section]
    judged = iter(judge(_with_steps(flat, rules, history) if history else flat, rules))
    gpus = collections.Counter((new or old)[0].gpu for old, new in runs)
    return tuple(
        Section(
            _title((new or old)[0], gpus),
            notes(old[0], new[0]) if old and new else (f"Only {(new or old)[0].commit[:8]} has results here.",),
            tuple(sorted((next(judged) for _ in section), key=lambda change: change.importance)),
        )
        for (old, new), section in zip(runs, changes, strict=True)
    )


def _with_steps(changes: Sequence[Change], rules: Rules, history: History) -> list[Change]:
    """Ask the history only about the cases whose verdict it can decide, since that means reading more files."""
    asked = {
        i: (change.base, change.head)
        for i, change in enumerate(changes)
        if change.verdict is Verdict.SAME and change.base and change.head and not change.pairs
        if may_be_change(change.base, change.head, change.measure, rules.threshold(change.label))
    }
    steps = dict(zip(asked, history(list(asked.values())), strict=True))
    return [replace(change, steps=steps[i]) if i in steps else change for i, change in enumerate(changes)]


def _title(result: Result, gpus: Mapping[str | None, int]) -> str:
    """Name a section by its GPU, unless another section has the same."""
    return result.gpu if result.gpu and gpus[result.gpu] == 1 else f"{result.machine}, {result.environment}".strip(", ")


def _matching_runs(base: Sequence[Result], head: Sequence[Result]) -> Iterator[tuple[list[Result], list[Result]]]:
    """Match runs by machine and environment; failing that, by machine; and then by GPU model.

    A run that is left over comes with an empty one.
    """
    before, after = _runs(base), _runs(head)
    likeness = {
        (i, j): (old[0].machine == new[0].machine, old[0].environment == new[0].environment)
        for i, old in before.items()
        for j, new in after.items()
        if old[0].gpu == new[0].gpu and (old[0].gpu or old[0].machine == new[0].machine)
    }
    if not likeness:
        old, new = (" and ".join(sorted({r.gpu or r.machine for r in results})) for results in (base, head))
        raise ArgumentError(
            f"different GPUs or machines do not compare: {base[0].commit[:8]} ran on {old}, "
            f"and {head[0].commit[:8]} on {new}"
        )
    for i, j in sorted(likeness, key=likeness.__getitem__, reverse=True):
        if i in before and j in after:
            yield before.pop(i), after.pop(j)
    yield from (([], run) for run in after.values())
    yield from ((run, []) for run in before.values())


def _runs(results: Sequence[Result]) -> dict[tuple[str, str], list[Result]]:
    runs = collections.defaultdict(list)
    for result in results:
        runs[result.machine, result.environment].append(result)
    return dict(runs)


def _changes(base: list[Result], head: list[Result], benchmarks: Benchmarks) -> Iterator[Change]:
    is_listed = _listing(benchmarks)
    before, after = ({(result.benchmark, result.params): result for result in results} for results in (base, head))
    cases = {
        key: result
        for key, result in (after | before | after).items()
        if result.selected or (key in before and before[key].selected)
    }
    for key, label in labels(cases).items():
        old, new, either = before.get(key), after.get(key), cases[key]
        verdict = state(old, new, listed=is_listed(either))
        measure = measure_of(either.benchmark, benchmarks)
        if not (measure.unit == EXIT_STATUS and verdict is Verdict.SAME and old and new and old.value == new.value):
            yield Change(label, measure, old, new, verdict)


def _listing(benchmarks: Benchmarks) -> Callable[[Result], bool]:
    """Return a test of whether the suite still lists a case. Without a list, nothing shows that one was removed."""

    @functools.cache
    def axes(name: str) -> list[set[str]] | None:
        listed = benchmarks[name].get("params")
        if not isinstance(listed, list):
            return None
        return [set(map(str, axis)) if isinstance(axis, list) else set() for axis in listed]

    def is_listed(result: Result) -> bool:
        if result.benchmark not in benchmarks:
            return not benchmarks
        if (known := axes(result.benchmark)) is None:
            return True
        return len(known) == len(result.params) and all(map(set.__contains__, known, result.params))

    return is_listed


def notes(base: Result, head: Result) -> tuple[str, ...]:
    """A sentence for each thing that changed besides the commit."""
    values = {name: [result.setting.get(key, "none") for result in (base, head)] for key, name in _NOTED.items()}
    values["environment"] = [base.environment, head.environment]
    return tuple(f"The {name} changed from {old} to {new}." for name, (old, new) in values.items() if old != new)


def _literal(text: str) -> str:
    return re.escape(text).replace("\\ ", " ")


def _quoted(pattern: str) -> str:
    """Quote for the shell. Many cases have single quotes, so double ones are used where that is safe."""
    plain = "'" in pattern and not re.search(r'["`!]|\\\\|\$.|\\\$', pattern)
    return f'"{pattern}"' if plain else shlex.quote(pattern)
