"""All that the site knows of a project's results: its timelines, and the commits that they cover."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gpukit.bench.quantities import counted
from gpukit.report.ancestry import Ancestry
from gpukit.report.comparison import Benchmarks
from gpukit.report.culprits import subjects
from gpukit.report.git import git, tip_of
from gpukit.report.model import Result
from gpukit.report.project import Project
from gpukit.report.results import read_benchmarks, skipping_files
from gpukit.report.site import cache, gathering
from gpukit.report.site.judging import Judge
from gpukit.report.site.timeline import Line, Run, State, Timeline
from gpukit.report.store import environment_of
from gpukit.report.trailers import read_waivers
from gpukit.report.waivers import Waivers

Progress = Callable[[str], None]


@dataclass
class Commit:
    """A commit that has results. `number` is its place among those, and `revision` its place among all commits.

    It is on those of asv's `branches` whose history has it. One that is tagged, or unknown to git, is on them all.
    """

    hash: str
    number: int
    revision: int
    date: float
    branches: list[str]
    tags: list[str]
    runs: list[Run] = field(default_factory=list)


class History:
    """Made by `read`. `commits` are oldest first, and `lacks` has a sentence for each thing that git could not tell."""

    def __init__(self, project: Project, benchmarks: Benchmarks, ancestry: Ancestry, judges: Sequence[Judge]) -> None:
        self.project, self.benchmarks, self.ancestry, self._judges = project, benchmarks, ancestry, judges
        self.rules, self.timelines = project.rules, [judge.timeline for judge in judges]
        self.branches = project.branches
        self.revisions = {commit: revision for revision, commit in enumerate(ancestry.sequence())}
        self.tags = {tag: commit for tag, commit in self._tags() if commit in self.revisions}
        self.lacks: list[str] = []
        self.commits = self._commits()
        self.subjects: dict[str, str] = {}
        self.read_subjects(self.commits)

    @classmethod
    def read(
        cls, project: Project, scratch: Path, others: Sequence[Path] = (), progress: Progress = lambda _: None
    ) -> Self:
        """Read the project's results and `others`. `scratch` is a new folder, which must outlive the history."""
        paths = gathering.gather([project.results, project.local_results], scratch, others)
        benchmarks, rules = read_benchmarks(scratch / "benchmarks.json"), project.rules
        with skipping_files(sum(map(len, paths))) as skipping_file:
            sources = list(gathering.sources(paths, skipping_file))
            ancestry = Ancestry({source.commit: source.date for source in sources}, [project.repository])
            groups = collections.defaultdict(list)
            for source in sorted(sources, key=lambda source: ancestry.rank(source.commit)):
                groups["/".join(environment_of(source.paths[0]))].append(source)
            # A verdict also depends on these.
            measures = {name: [entry.get("unit"), entry.get("higher_is_better")] for name, entry in benchmarks.items()}
            key = cache.key_of(measures, vars(rules), _is_shallow(project))
            timelines = cache.load(project.site_cache, key)
            timelines = {name: timelines.get(name) or Timeline() for name in sorted(groups)}
            judges = [Judge(own, groups[name], ancestry, benchmarks, rules) for name, own in timelines.items()]
            done = itertools.count(1)
            for judge in judges:
                judge.extend(skipping_file, lambda: progress(f"Reading results: {next(done) / len(sources):.0%}"))
        if sources:
            cache.save(project.site_cache, key, timelines)
        return cls(project, benchmarks, ancestry, judges)

    def lines(self) -> Iterator[tuple[Timeline, Line]]:
        return ((timeline, line) for timeline in self.timelines for line in timeline.lines.values())

    def place(self, line: Line) -> str:
        """Name where a line was measured: by its GPU, and as far as that is needed by its machine and environment."""
        return self._places[line.gpu or line.machine, line.machine, line.environment]

    @functools.cached_property
    def _places(self) -> dict[tuple[str, str, str], str]:
        places = {(line.gpu or line.machine, line.machine, line.environment) for _, line in self.lines()}
        names = {}
        for name, machine, environment in places:
            others = [other[1:] for other in places if other[0] == name]
            words = [name, *[machine] * any(other != machine for other, _ in others)]
            words += [environment] * any(other[0] == machine and other[1] != environment for other in others)
            names[name, machine, environment] = ", ".join(dict.fromkeys(filter(None, words)))
        return names

    def points(self, line: Line, *, series: bool = False) -> NDArray[np.void]:
        """Return a line's points, or its series, without those of a workload that has changed since."""
        return line.current(self.benchmarks.get(line.benchmark, {}).get("version"), series=series)

    @functools.cached_property
    def newest(self) -> list[Result]:
        """The results that current figures can come from: each case's last of every kind, and the peers beside them."""
        wanted = collections.defaultdict[tuple[Judge, int], list[Line]](list)
        for judge in self._judges:
            for line in judge.timeline.lines.values():
                points = self.points(line)
                kinds = [points["value"] > 0, *(points["state"] <= state for state in State)]
                for run in {int(run) for kind in kinds for run in points["run"][kind][-1:]}:
                    wanted[judge, run].append(line)
        commits = {judge.timeline.runs[run].commit for judge, run in wanted}
        for judge in self._judges:
            runs = [number for number, run in enumerate(judge.timeline.runs) if run.commit in commits]
            for line in (line for line in judge.timeline.lines.values() if self.rules.is_peer(line.label)):
                for run in np.intersect1d(self.points(line)["run"], runs):
                    wanted[judge, int(run)].append(line)
        found = {(run, line.key): judge.result(run, line.key) for (judge, run), own in wanted.items() for line in own}
        return [replace(result, order=self.ancestry.order[result.commit]) for result in found.values()]

    @functools.cached_property
    def waivers(self) -> Waivers:
        tips = (tip_of(self.project.repository, branch) or "" for branch in ("HEAD", *self.branches))
        return read_waivers(self.project.repository, [*tips, *self.commits], self.project)

    @functools.cached_property
    def waiver_ancestry(self) -> Ancestry:
        """It also has the commits of the waivers, which need no results."""
        return Ancestry(dict.fromkeys([*self.commits, *sorted(self.waivers.commits)], 0), [self.project.repository])

    def read_subjects(self, commits: Iterable[str]) -> None:
        """Add to `subjects` those of these commits that git knows."""
        self.subjects |= subjects(self.project.repository, filter(self.ancestry.knows, commits))

    def _tags(self) -> Iterator[tuple[str, str]]:
        fields = "--format=%(refname:lstrip=2) %(objectname) %(*objectname)"
        for line in (git(self.project.repository, "for-each-ref", fields, "refs/tags") or "").splitlines():
            yield line.split(" ")[0], line.split()[-1]

    def _commits(self) -> dict[str, Commit]:
        members = {branch: self._members(branch) for branch in self.branches}
        tags, found = collections.defaultdict(list), dict[str, Commit]()
        for tag, commit in self.tags.items():
            tags[commit].append(tag)
        runs = (run for timeline in self.timelines for run in timeline.runs if run.packed)
        for run in sorted(runs, key=lambda run: self.revisions[run.commit]):
            if (name := run.commit) not in found:
                on = [branch for branch in self.branches if name in members[branch]]
                on = on or (self.branches if tags[name] or not self.ancestry.knows(name) else [])
                found[name] = Commit(name, len(found), self.revisions[name], self.ancestry.dates[name], on, tags[name])
            found[name].runs.append(run)
        if unknown := sum(not self.ancestry.knows(name) for name in found):
            advice = "; run `git fetch --unshallow`" if _is_shallow(self.project) else ""
            self.lacks.append(
                f"git does not know {counted(unknown, 'commit')} with results, so the site places those by date and "
                f"cannot name the commits behind their changes{advice}."
            )
        if outside := sum(not commit.branches for commit in found.values()):
            self.lacks.append(
                f"The graphs and the list of changes leave out {counted(outside, 'commit')} outside the history of "
                f"{' or '.join(self.branches)}; `branches` in asv's configuration can name others."
            )
        return found

    def _members(self, branch: str) -> set[str]:
        """Return the commits in a branch's history, or in that of HEAD if the clone lacks the branch."""
        tip = tip_of(self.project.repository, branch) or "HEAD"
        return set((git(self.project.repository, "rev-list", tip, "--") or "").split())


def _is_shallow(project: Project) -> bool:
    return git(project.repository, "rev-parse", "--is-shallow-repository") == "true"
