"""A results folder, looked up by commit."""

import collections
import contextlib
import datetime
import functools
import os
import re
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gpukit.errors import ArgumentError, SetupError
from gpukit.report import drift
from gpukit.report.ancestry import Ancestry, ordered
from gpukit.report.archive import results_in
from gpukit.report.git import commit_named, git
from gpukit.report.measures import measure_of
from gpukit.report.model import Result
from gpukit.report.project import repositories
from gpukit.report.results import (
    FORMAT,
    heading,
    leader,
    load,
    parameter_names,
    read_benchmarks,
    result_files,
    result_paths,
    results_of,
    skipping,
    still_current,
    unit_of,
)

MIN_PREFIX = 4
MAX_LISTED = 20


def read_results(folder: str | os.PathLike[str]) -> list[Result]:
    """The results in an asv results folder or a packed snapshot, without those of workloads that have changed since."""
    with results_in(folder) as unpacked:
        results = [result for _, found in result_files(result_paths(unpacked)) for result in found]
        return ordered(still_current(results, read_benchmarks(unpacked / "benchmarks.json")), repositories(folder))


def environment_of(path: Path) -> tuple[str, str]:
    """Equal for the result files of one machine and environment. asv names them `MACHINE/COMMIT-ENVIRONMENT.json`."""
    return path.parent.name, path.stem.partition("-")[2]


class Store:
    """Any asv results folder, or a packed snapshot. Its repository gives names such as `HEAD`, and the order.

    A file is read when its commit is asked for.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        if not self.folder.exists():
            raise SetupError(f"there is no results folder at {self.folder}; `asv run` or `gpukit import` makes one")
        unpacked = (stack := contextlib.ExitStack()).enter_context(results_in(folder))
        weakref.finalize(self, stack.close)
        self.benchmarks = read_benchmarks(unpacked / "benchmarks.json")
        # The start of each file's commit, as far as its name tells.
        self._starts = {path: _start_in(path.name) for path in result_paths(unpacked)}
        self._read: dict[Path, list[Result]] = {}

    def results(self, commit: str, machine: str | None = None) -> list[Result]:
        """Return the results of a commit, given by a hash or its start, or by any name that git knows."""
        resolved = self.resolve(commit)
        found = self._starting(resolved)[resolved]
        if chosen := [result for result in found if machine in (None, result.machine)]:
            return chosen
        machines = ", ".join(sorted({result.machine for result in found}))
        raise ArgumentError(f"{commit} has no results from the machine {machine}, only from {machines}")

    def resolve(self, name: str) -> str:
        matches = list(self._starting(name)) if len(name) >= MIN_PREFIX else []
        if len(matches) > 1:
            raise ArgumentError(f"{name} is ambiguous; it starts each of these:{self._listing(name)}")
        commit = matches[0] if matches else self.ask_git(name)
        if not (commit and commit in self._starting(commit)):
            known = f"these have:{listed}" if (listed := self._listing("")) else "nor has any commit"
            raise ArgumentError(f"{name} has no results in {self.folder}; {known}")
        return commit

    def has(self, commit: str) -> bool:
        """Say whether a commit, by its full hash, has results."""
        return commit in self._starting(commit)

    @functools.cached_property
    def files(self) -> dict[str, list[Path]]:
        """The result files of each commit."""
        found = collections.defaultdict(list)
        for path, (commit, _) in self._headings.items():
            found[commit].append(path)
        return dict(found)

    def ancestry(self, others: Iterable[str] = ()) -> Ancestry:
        """Order the commits that have results, together with `others`."""
        self._headings |= {
            path: (found[0].commit, found[0].committed_at) for path, found in self._read.items() if found
        }
        return Ancestry(dict.fromkeys(others, 0.0) | dict(self._headings.values()), repositories(self.folder))

    def ask_git(self, name: str) -> str:
        """Return the commit that git knows by this name, with or without results. It is empty if there is none."""
        return next(filter(None, (commit_named(folder, name) for folder in repositories(self.folder))), "")

    def repository(self, commit: str) -> Path | None:
        """Return a folder in which git knows this name."""
        return next((folder for folder in repositories(self.folder) if commit_named(folder, commit)), None)

    def read(self, path: Path, benchmarks: set[str] | None = None) -> list[Result]:
        """Return the results in one of `files`. It has at least those of `benchmarks`, or by default all."""
        if benchmarks is not None and path not in self._read:
            return _some_results(path, benchmarks)
        self._load([path])
        return self._read[path]

    def unit(self, result: Result) -> str:
        return unit_of(result.benchmark, self.benchmarks)

    def parameter_names(self, result: Result) -> list[str]:
        return parameter_names(result, self.benchmarks)

    def steps(self, pairs: Sequence[tuple[Result, Result]]) -> list[list[drift.Step]]:
        """Return, for each pair of this store's results, its case's steps in the window that ends at the earlier."""
        if not pairs:
            return []
        ancestry = self.ancestry()
        sources = {id(result): path for path, found in self._read.items() for result in found}
        earlier = [min(pair, key=lambda result: ancestry.rank(result.commit)) for pair in pairs]
        by_file = collections.defaultdict(list)
        for result in earlier:
            by_file[sources[id(result)]].append(result)
        found, ranks = {}, {path: ancestry.rank(commit) for path, (commit, _) in self._headings.items()}
        for last, wanted in by_file.items():
            own = [
                path for path in ranks if environment_of(path) == environment_of(last) and ranks[path] <= ranks[last]
            ]
            found[last] = self._steps_in(sorted(own, key=ranks.__getitem__)[-drift.WINDOW :], wanted)
        return [found[sources[id(result)]][result.line] for result in earlier]

    def _steps_in(self, paths: Sequence[Path], wanted: Sequence[Result]) -> Mapping[object, list[drift.Step]]:
        measures = {result.line: measure_of(result.benchmark, self.benchmarks) for result in wanted}
        steps: dict[object, list[drift.Step]] = {line: [] for line in measures}
        names, latest = {result.benchmark for result in wanted}, dict[object, Result]()
        for path in paths if len(paths) > drift.LEAST_STEPS else ():
            for new in self.read(path, names):
                if new.number and (line := new.line) in steps:
                    if line in latest and (step := drift.step(latest[line], new, measures[line])):
                        steps[line].append(step)
                    latest[line] = new
        return steps

    def _load(self, paths: Sequence[Path]) -> None:
        unread = [path for path in paths if path not in self._read]
        self._read |= {path: [] for path in unread} | dict(result_files(unread))

    def _starting(self, start: str) -> dict[str, list[Result]]:
        """Return the results of each commit that starts so."""
        start = start.lower()
        paths = [path for path, own in self._starts.items() if own.startswith(start) or start.startswith(own)]
        self._load(paths)
        found = collections.defaultdict[str, list[Result]](list)
        for results in filter(None, map(self._read.get, paths)):
            if results[0].commit.lower().startswith(start):
                found[results[0].commit] += results
        return dict(found)

    @functools.cached_property
    def _headings(self) -> dict[Path, tuple[str, float]]:
        """Each file's commit. Only if git does not know that is the file opened, and its date given."""
        asked = "".join(f"{start}^{{commit}}\n" for start in self._starts.values())
        answers = (git(place, "cat-file", "--batch-check", stdin=asked) or "" for place in repositories(self.folder))
        lines = next((answer for answer in answers if " commit " in answer), "").splitlines()
        found = {
            path: (line.split()[0], 0.0) for path, line in zip(self._starts, lines, strict=False) if " commit " in line
        }
        return found | self._opened(path for path in self._starts if path not in found)

    def _opened(self, paths: Iterable[Path]) -> dict[Path, tuple[str, float]]:
        found = {}
        for path in paths:
            with contextlib.suppress(OSError, ValueError):  # a damaged file is named when its commit is asked for
                found[path] = heading(path)
        return found

    def _listing(self, start: str) -> str:
        """List the newest commits that start so, with their dates and machines."""
        headings = self._opened(path for path in self._starts if self._read.get(path, True))
        dates, machines = dict(headings.values()), collections.defaultdict(set)
        for path, (commit, _) in headings.items():
            if commit.lower().startswith(start.lower()):
                machines[commit].add(path.parent.name)
        newest = sorted(machines, key=Ancestry(dates, repositories(self.folder)).rank, reverse=True)
        lines = [
            f"{commit[:12]}  {timestamp(dates[commit])[:10]}  {', '.join(sorted(machines[commit]))}"
            for commit in newest[:MAX_LISTED]
        ]
        if len(newest) > MAX_LISTED:
            lines.append(f"and {len(newest) - MAX_LISTED:,} older ones")
        return "".join(f"\n  {line}" for line in lines)


def _start_in(name: str) -> str:
    return found[1] if (found := re.match(r"([0-9a-f]{8,64})-", name)) else ""


def _some_results(path: Path, benchmarks: set[str]) -> list[Result]:
    """Read these benchmarks from a file, with the times and series that belong to them."""
    with skipping(path):
        document = load(path, FORMAT)
        if isinstance(rows := document.get("results"), dict):
            leaders = {leader(name, rows) for name in benchmarks & rows.keys()}
            document["results"] = {name: row for name, row in rows.items() if leader(name, rows) in leaders}
        return results_of(document, path)
    return []


def timestamp(milliseconds: float) -> str:
    return datetime.datetime.fromtimestamp(milliseconds // 1000, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
