"""A results folder, looked up by commit."""

import collections
import datetime
import functools
import os
from pathlib import Path

from gpukit.errors import ArgumentError, SetupError
from gpukit.report.ancestry import ordered
from gpukit.report.archive import results_in
from gpukit.report.model import Result, lines
from gpukit.report.project import commit_named, repositories
from gpukit.report.results import parameter_names, read_benchmarks, result_files, unit_of

MIN_PREFIX = 4
MAX_LISTED = 20


class Store:
    """Any asv results folder, or a packed snapshot. Its repository gives names such as `HEAD`, and the order."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        if not self.folder.exists():
            raise SetupError(f"there is no results folder at {self.folder}; `asv run` or `gpukit import` makes one")
        self._commits: dict[str, list[Result]] = collections.defaultdict(list)
        with results_in(folder) as folder:
            self.benchmarks = read_benchmarks(folder / "benchmarks.json")
            results = [result for _, found in result_files(folder) for result in found]
        for result in ordered(results, repositories(self.folder)):
            self._commits[result.commit].append(result)

    @functools.cached_property
    def histories(self) -> dict[object, list[Result]]:
        return lines(result for results in self._commits.values() for result in results)

    def results(self, commit: str, machine: str | None = None) -> list[Result]:
        """Return the results of a commit, given by a hash or its start, or by any name that git knows."""
        found = self._commits[self.resolve(commit)]
        if chosen := [result for result in found if machine in (None, result.machine)]:
            return chosen
        machines = ", ".join(sorted({result.machine for result in found}))
        raise ArgumentError(f"{commit} has no results from the machine {machine}, only from {machines}")

    def resolve(self, name: str) -> str:
        matches = [c for c in self._commits if len(name) >= MIN_PREFIX and c.lower().startswith(name.lower())]
        if len(matches) > 1:
            raise ArgumentError(f"{name} is ambiguous; it starts each of these:{self._listing(matches)}")
        commit = matches[0] if matches else self._ask_git(name)
        if commit not in self._commits:
            known = f"these have:{self._listing(list(self._commits))}" if self._commits else "nor has any commit"
            raise ArgumentError(f"{name} has no results in {self.folder}; {known}")
        return commit

    def unit(self, result: Result) -> str:
        return unit_of(result, self.benchmarks)

    def parameter_names(self, result: Result) -> list[str]:
        return parameter_names(result, self.benchmarks)

    def _ask_git(self, name: str) -> str:
        return next(filter(None, (commit_named(folder, name) for folder in repositories(self.folder))), "")

    def _listing(self, commits: list[str]) -> str:
        newest = sorted(commits, key=lambda commit: self._commits[commit][0].age, reverse=True)
        lines = [
            f"{commit[:12]}  {timestamp(self._commits[commit][0].committed_at)[:10]}  "
            + ", ".join(sorted({result.machine for result in self._commits[commit]}))
            for commit in newest[:MAX_LISTED]
        ]
        if len(newest) > MAX_LISTED:
            lines.append(f"and {len(newest) - MAX_LISTED:,} older ones")
        return "".join(f"\n  {line}" for line in lines)


def timestamp(milliseconds: float) -> str:
    return datetime.datetime.fromtimestamp(milliseconds // 1000, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
