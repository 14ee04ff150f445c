"""Compares two commits by their stored results. A tag that has none takes those of its nearest ancestors."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpukit.bench.quantities import counted
from gpukit.bench.series import is_series
from gpukit.errors import ArgumentError
from gpukit.report.blame import blamed
from gpukit.report.comparison import Comparison, sections_of
from gpukit.report.model import Result
from gpukit.report.parameters import compiled
from gpukit.report.project import Project
from gpukit.report.store import Store, environment_of
from gpukit.report.verdicts import Rules

NAMED_ANCESTORS = 4


@dataclass(frozen=True)
class Side:
    """A commit and its `results`, which may be its ancestors'. `tag` is the name by which it was asked for."""

    commit: str
    results: Sequence[Result]
    tag: str | None = None

    @property
    def name(self) -> str:
        return self.tag or self.commit[:8]


def compare(
    store: Store,
    base: str,
    head: str,
    machine: str | None = None,
    thresholds: Mapping[str, float] | None = None,
    peers: Sequence[str] = (),
    *,
    bench: Sequence[str] = (),
    project: Project | None = None,
) -> Comparison:
    """Compare two commits. `thresholds` maps patterns of case names to the least change that counts.

    Cases that match one of the patterns in `peers` are never findings. With `bench`, only the cases count in whose
    names one of those is found. The `project` says which files are code, and which slowdowns are ignored.
    """
    sides = side_of(store, base, machine), side_of(store, head, machine)
    return compare_sides(store, *sides, Rules(thresholds or {}, peers), bench, project)


def compare_sides(
    store: Store, base: Side, head: Side, rules: Rules, bench: Sequence[str] = (), project: Project | None = None
) -> Comparison:
    before, after = _matching(base.results, bench), _matching(_since(base, head, store), bench)
    if not (before and after):
        raise ArgumentError(f"no case of {(head if before else base).name} matches {' or '.join(bench)}")
    notes = filter(None, [_stand_ins(base, before), _stand_ins(head, after)])
    sections = sections_of(before, after, store.benchmarks, rules, store.steps)
    comparison = Comparison(base.commit, head.commit, sections, tags=(base.tag, head.tag), notes=tuple(notes))
    return blamed(comparison, rules, project, store, whole=not bench)


def side_of(store: Store, name: str, machine: str | None = None) -> Side:
    tag = name.removeprefix("refs/").removeprefix("tags/")
    tagged = "" if any(sign in tag for sign in "~^@") else store.ask_git(f"refs/tags/{tag}")
    if tagged and not store.has(tagged) and (found := nearest(store, tagged, machine)):
        return Side(tagged, found, tag)
    results = store.results(name, machine)
    return Side(results[0].commit, results, tag if tagged == results[0].commit else None)


def nearest(store: Store, commit: str, machine: str | None = None) -> list[Result]:
    """Return each case's result on the commit, or else on its nearest ancestor whose run included the case.

    For each GPU model, the nearest commit decides the machines and environments. An older commit adds only cases that
    the suite still has.
    """
    ancestry, found = store.ancestry([commit]), dict[object, Result]()
    listed = {name for name in store.benchmarks if not is_series(name, store.benchmarks)}
    missing: dict[tuple[str, str], set[str]] = {}  # for each machine and environment, benchmarks that lack a case
    deciding: dict[str, str] = {}
    for ancestor in sorted(store.files, key=ancestry.rank, reverse=True):
        for path in store.files[ancestor] if ancestry.precedes(ancestor, commit) else ():
            if (place := environment_of(path)) not in missing:
                own = [result for result in store.read(path) if machine in (None, result.machine)]
                own = own if own and deciding.setdefault(own[0].gpu or own[0].machine, ancestor) == ancestor else []
                missing[place] = set(listed) if own else set()
            elif missing[place] and any(result.selected for result in store.read(path, missing[place])):
                own = [result for result in store.read(path) if result.benchmark in missing[place]]
            else:
                continue
            for result in own:
                if result.line not in found or (result.selected and not found[result.line].selected):
                    found[result.line] = result
            lacking = {result.benchmark for result in own if not found[result.line].selected}
            missing[place] -= {result.benchmark for result in own} - lacking
    return list(found.values())


def _matching(results: Sequence[Result], bench: Sequence[str]) -> Sequence[Result]:
    if not bench:
        return results
    wanted = compiled(bench)
    return [result for result in results if any(p.search(result.label) or p.search(result.case) for p in wanted)]


def _since(base: Side, head: Side, store: Store) -> Sequence[Result]:
    """Return the head's results without those that stand in from the base or before it, which show no change."""
    if all(result.commit == head.commit for result in head.results):
        return head.results
    ancestry, shared = store.ancestry([base.commit, head.commit]), set(map(id, base.results))
    forward = ancestry.precedes(base.commit, head.commit)
    own = [
        r for r in head.results if id(r) not in shared and not (forward and ancestry.precedes(r.commit, base.commit))
    ]
    if not own:
        raise ArgumentError(f"no commit between {base.name} and {head.name} has results")
    return own


def _stand_ins(side: Side, results: Sequence[Result]) -> str | None:
    counts = collections.Counter(result.commit for result in results if result.selected)
    if counts.keys() <= {side.commit}:
        return None
    named = [f"{commit[:8]} for {counted(count, 'case')}" for commit, count in counts.most_common(NAMED_ANCESTORS)]
    named += [f"and {counted(len(counts) - len(named), 'other')}"] * (len(counts) > len(named))
    return f"{side.name} has no results, so each case has that of its nearest measured ancestor: {', '.join(named)}."
