"""Narrows each change of a comparison to its commit, by paired runs of ever shorter ranges."""

import collections
import functools
import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace

from gpukit.errors import ArgumentError
from gpukit.paired.environments import BuildError
from gpukit.paired.run import PairedRun, patterns_of
from gpukit.report.blame import blamed
from gpukit.report.comparison import Comparison
from gpukit.report.culprits import Code
from gpukit.report.git import git
from gpukit.report.measures import Noise
from gpukit.report.model import Origin, Result
from gpukit.report.project import Project
from gpukit.report.store import Store
from gpukit.report.verdicts import PAIRED_LEAST, Change, Rules, Verdict

LEAST_REST = 0.2
"""A further commit is looked for if those found leave this share of a change unexplained."""

_Fingerprint = tuple[str, ...]


@dataclass(frozen=True)
class _Trial:
    """Asks for a paired run. It can stop at its first pair if the head has one of these fingerprints."""

    base: str
    head: str
    fingerprints: tuple[_Fingerprint, ...] = ()


_Steps = Generator[_Trial, Change | None, list[Origin]]
"""A search is sent each trial's verdict, which is None if a side did not build."""


class Bisection:
    """The kernel records in `store` can stand in for a trial. `report` gets a line of progress for each step."""

    def __init__(
        self,
        project: Project,
        comparison: Comparison,
        rules: Rules,
        store: Store | None = None,
        report: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._project, self._comparison, self._rules, self._report = project, comparison, rules, report
        history, self._notes = _History(project, store), list[str]()
        self._searches = [
            _Search(change, change.head, origin, history)
            for change in comparison.changes
            for origin in change.origins
            if change.head and len(origin.culprits or ()) > 1
        ]
        if any(origin.culprits is None for change in comparison.changes for origin in change.origins):
            self._notes.append("Only a range that git knows, and whose base is an ancestor of its head, is bisected.")

    def measure(self) -> None:
        """Run the trials. Cases that ask for the same range share its builds and processes."""
        steps = {search: search.steps() for search in self._searches}
        waiting: dict[_Search, _Trial] = {}

        def advance(search: _Search, verdict: Change | None) -> None:
            try:
                waiting[search] = steps[search].send(verdict)
            except StopIteration as end:
                search.found = end.value

        for search in steps:
            advance(search, None)
        while waiting:
            [(ends, _)] = collections.Counter((own.base, own.head) for own in waiting.values()).most_common(1)
            due = {search: waiting.pop(search) for search, own in list(waiting.items()) if (own.base, own.head) == ends}
            verdicts = self._run(*ends, due)
            for search in due:
                alike = [own for own in verdicts if own.head and own.head.case == search.result.case]
                alike.sort(key=lambda own: not own.head or own.head.environment != search.result.environment)
                advance(search, next(iter(alike), None))

    def comparison(self) -> Comparison:
        """Return the comparison with the origins that have been found so far."""
        found = {(id(search.change), search.origin): search.found for search in self._searches}

        def revise(change: Change) -> Change:
            origins = (own for origin in change.origins for own in found.get((id(change), origin)) or [origin])
            return replace(change, origins=tuple(origins))

        notes = [*self._comparison.notes, *self._notes, *filter(None, (search.note for search in self._searches))]
        return blamed(replace(self._comparison.revised(revise), notes=tuple(notes)), self._rules, self._project)

    def _run(self, base: str, head: str, due: dict["_Search", _Trial]) -> list[Change]:
        known = {search.result.case: trial.fingerprints for search, trial in due.items()}

        def settled(change: Change) -> bool:
            return bool(change.head and change.head.record.fingerprint in known.get(change.head.case, ()))

        def report(step: str) -> None:
            self._report(f"Bisecting {base[:8]}..{head[:8]}. {step}")

        run = PairedRun(self._project, base, head, patterns_of(own.change for own in due), self._rules, report, settled)
        try:
            run.take_pairs()
        except (BuildError, ArgumentError) as error:  # or the suite no longer has these cases
            self._notes.append(f"{base[:8]}..{head[:8]} was skipped: {str(error).splitlines()[0]}")
        return run.changes()


class _History:
    """What git and the stored results say of the commits of a range."""

    def __init__(self, project: Project, store: Store | None) -> None:
        self._code, self._store = Code(project), store
        self._differs = functools.cache(self._code.differs)

    def candidates(self, base: str, head: str, label: str) -> list[str]:
        """Follow first parents from `head` back to `base`, and return the commits that changed a case's code."""
        listing = git(self._code.top, "rev-list", "--parents", "--ancestry-path", f"{base}..{head}") or ""
        parents = {commit: own for commit, *own in map(str.split, listing.splitlines())}
        found, commit, paths = [], head, self._code.paths_of(label)
        while commit in parents:
            parent = next(own for own in parents[commit] if own in parents or own == base)
            found += [commit] * self._differs(parent, commit, paths)
            commit = parent
        return found[::-1]

    def merged(self, base: str, merge: str) -> Iterator[tuple[str, str]]:
        """Yield the fork and the tip of each branch that `merge` added to `base`."""
        parents = (git(self._code.top, "rev-parse", f"{merge}^@") or "").split()
        followed = next((parent for parent in parents if self.has(parent, base)), None)
        for parent in parents:
            if parent != followed and (fork := git(self._code.top, "merge-base", base, parent)) not in (None, parent):
                yield str(fork), parent

    def has(self, commit: str | None, ancestor: str) -> bool:
        """Say whether a commit has `ancestor` in its history. None stands for every commit to come."""
        return commit is None or git(self._code.top, "merge-base", "--is-ancestor", ancestor, commit) is not None

    def fingerprint(self, commit: str, like: Result) -> _Fingerprint | None:
        paths = self._store.files.get(commit, []) if self._store else []
        stored = (result for path in paths if self._store for result in self._store.read(path, {like.benchmark}))
        return next((own.record.fingerprint for own in stored if (own.case, own.gpu) == (like.case, like.gpu)), None)


@dataclass(eq=False)
class _Search:
    """The search within one origin of one change. `result` is the change's head."""

    change: Change
    result: Result
    origin: Origin
    history: _History
    found: list[Origin] = field(default_factory=list)
    note: str | None = None

    def steps(self) -> _Steps:
        origin = self.origin
        paired = self.change.pairs and len(self.change.origins) == 1
        whole = self.change if paired else (yield _Trial(origin.base, origin.head))
        if not (whole and whole.base and whole.head and self._shows(whole)):
            verdict = whole.verdict if whole else Verdict.NOT_MEASURED
            span = f"{origin.base[:8]}..{origin.head[:8]}"
            self.note = f"{self.change.label} is not bisected, since a paired run of {span} says '{verdict}'."
            return []
        ends = tuple(filter(None, dict.fromkeys(side.record.fingerprint for side in (whole.base, whole.head))))
        on_device = whole.measure.noise(whole.base, whole.head) is Noise.DEVICE
        if len(ends) == 2 and on_device:
            found = yield from self._within(origin.base, origin.head, whole.ratio, ends)
            # The same code can also be slower, by its arguments. Then only the times can tell.
            if found and not self._leaves(whole.ratio, math.prod(own.ratio or 1 for own in found)):
                return self._waived_as_before(found)
        found = yield from self._within(origin.base, origin.head, whole.ratio, ())
        return self._waived_as_before(found or [Origin(origin.base, origin.head, whole.ratio, bisected=True)])

    def _within(self, base: str, head: str, ratio: float | None, ends: tuple[_Fingerprint, ...]) -> _Steps:
        """Search a range that a paired run has shown to change by `ratio`."""
        return (yield from self._among(base, self.history.candidates(base, head, self.change.label), ratio, ends, True))

    def _among(
        self, base: str, commits: list[str], ratio: float | None, ends: tuple[_Fingerprint, ...], shown: bool
    ) -> _Steps:
        """Search `commits`, which follow `base`. `shown` says that a trial of just that range has shown the change.

        `ends` has the fingerprints before and after the change. A commit with one of them needs no verdict.
        """
        while len(commits) > 1:
            half = len(commits) // 2
            middle, trial = commits[half - 1], None
            if (fingerprint := self.history.fingerprint(middle, self.result) if ends else None) not in ends:
                trial = yield _Trial(base, middle, ends)
                fingerprint = trial.head.record.fingerprint if trial and trial.head else None
            if ends and fingerprint == ends[1]:
                commits, shown = commits[:half], False
            elif fingerprint not in ends and (trial is None or (trial.ratio is None and ratio is not None)):
                commits = commits[: half - 1] + commits[half:]  # it does not build, or the case does not run there
            elif trial and fingerprint not in ends and self._shows(trial):
                earlier = yield from self._among(base, commits[:half], trial.ratio, ends, True)
                earlier = earlier or [Origin(base, middle, trial.ratio, bisected=True)]
                if not (ratio and trial.ratio and self._leaves(ratio, trial.ratio)):
                    return earlier
                return earlier + (yield from self._among(middle, commits[half:], ratio / trial.ratio, ends, False))
            else:
                base, commits, shown = middle, commits[half:], False
        if commits and not shown:
            trial = yield _Trial(base, commits[0])
            commits, ratio = (commits, trial.ratio) if trial and self._shows(trial) else ([], None)
        return (yield from self._into_merge(base, commits[0], ratio, ends)) if commits else []

    def _into_merge(self, base: str, commit: str, ratio: float | None, ends: tuple[_Fingerprint, ...]) -> _Steps:
        """Go on within a merged branch that shows the change by itself. Any other commit is the answer."""
        for fork, tip in self.history.merged(base, commit):
            trial = yield _Trial(fork, tip)
            if trial and self._shows(trial) and (found := (yield from self._within(fork, tip, trial.ratio, ends))):
                return found
        return [Origin(base, commit, ratio, bisected=True)]

    def _shows(self, trial: Change) -> bool:
        return trial.verdict is self.change.verdict

    def _leaves(self, whole: float | None, part: float) -> bool:
        """Say whether a part leaves enough of the whole change to be another commit's."""
        if not (whole and 0 < whole < math.inf and 0 < part < math.inf):
            return False
        rest = math.log(whole / part) * math.copysign(1, math.log(whole))
        return rest > max(LEAST_REST * abs(math.log(whole)), PAIRED_LEAST[self.change.measure.noise(self.result)])

    def _waived_as_before(self, found: list[Origin]) -> list[Origin]:
        """A waiver of the whole range still holds for the parts that its commit has in its history."""
        waiver = self.origin.waiver
        return [
            replace(own, waiver=waiver) if waiver and self.history.has(waiver.commit, own.head) else own
            for own in found
        ]
