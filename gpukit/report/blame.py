"""What git adds to a comparison: the commits that each change came from, and the slowdowns that they accept."""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace

from gpukit.report import culprits, trailers
from gpukit.report.ancestry import Ancestry
from gpukit.report.comparison import Comparison
from gpukit.report.model import Origin, Result
from gpukit.report.origins import Locator, waived
from gpukit.report.project import Project
from gpukit.report.store import Store
from gpukit.report.verdicts import Change, Rules
from gpukit.report.waivers import Waivers, lies_in


def blamed(
    comparison: Comparison, rules: Rules, project: Project | None, store: Store | None = None, *, whole: bool = False
) -> Comparison:
    """Give each change its origins, if it has none, and give those their culprits and waivers.

    The results in `store` narrow the origins, and the `project` says which files are a case's code. Only if the
    comparison has the `whole` suite can it tell that a trailer names no case.
    """
    changes = [change for change in comparison.changes if change.is_own_change]
    if not changes:
        return comparison
    repository = store.repository(comparison.head) if store else project.repository if project else None
    waivers = trailers.read_waivers(repository, [comparison.head], project)
    sides = [side for change in changes for side in (change.base, change.head) if side]
    ends = [end for change in changes for origin in change.origins for end in (origin.base, origin.head)]
    ends += [end for side in sides for end in (side.commit, *side.record.slower_since)]
    known = {comparison.base, comparison.head, *ends, *waivers.commits}
    ancestry = store.ancestry(known) if store else Ancestry(dict.fromkeys(known, 0), filter(None, [repository]))
    benchmarks, machines = {side.benchmark for side in sides}, {side.machine for side in sides}

    @functools.cache
    def results(commit: str) -> dict[object, Result]:
        assert store
        paths = (path for path in store.files[commit] if path.parent.name in machines)
        return {result.line: result for path in paths for result in store.read(path, benchmarks)}

    locator = Locator(rules, ancestry, store.files if store else (), results)
    comparison = waived(locator.located(comparison, lambda change: not change.origins), waivers, ancestry)
    if project or repository:
        comparison = _with_culprits(comparison, project or Project.assumed(repository or "."), ancestry)
    notes = _idle_trailers(comparison, waivers, ancestry, whole) if comparison.has_findings else ()
    return replace(comparison, notes=tuple(dict.fromkeys([*comparison.notes, *notes])))


def _with_culprits(comparison: Comparison, project: Project, ancestry: Ancestry) -> Comparison:
    """Name culprits only where the base is an ancestor. Otherwise the change may come from the base's own commits."""
    origins = ((change.label, own.base, own.head) for change in comparison.changes for own in change.origins)
    asked = [(label, base, head) for label, base, head in origins if ancestry.precedes(base, head)]
    ranges = dict(zip(asked, culprits.narrowed(project, ancestry, asked), strict=True))
    subjects = culprits.subjects(project.repository, (own for span in set(ranges.values()) for own in span.culprits))

    @functools.cache
    def named(span: culprits.Range | None) -> tuple[tuple[str, str], ...] | None:
        return tuple((commit, subjects.get(commit, "")) for commit in span.culprits) if span else None

    def revise(change: Change) -> Change:
        found = (replace(own, culprits=named(ranges.get((change.label, own.base, own.head)))) for own in change.origins)
        return replace(change, origins=tuple(found)) if change.origins else change

    return comparison.revised(revise)


def _idle_trailers(comparison: Comparison, waivers: Waivers, ancestry: Ancestry, whole: bool) -> Iterator[str]:
    """Point out the range's trailers that are mistyped, since their author will wonder at the finding."""
    span, labels = Origin(comparison.base, comparison.head), [change.label for change in comparison.changes]
    for commit, text in waivers.unread:
        if lies_in(commit, span, ancestry):
            yield f"{commit[:8]} accepts nothing, since its trailer '{text}' lacks the form '{trailers.FORM}'."
    for waiver in waivers.waivers if whole else ():
        within = waiver.reason and waiver.commit and lies_in(waiver.commit, span, ancestry)
        if within and not any(map(re.compile(waiver.pattern).match, labels)):
            yield f"The trailer of {str(waiver.commit)[:8]} for '{waiver.reason}' names none of these cases."
