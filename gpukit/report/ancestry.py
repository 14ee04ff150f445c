"""The order of the commits that have results. asv stores the author's date, which a rebase leaves out of order."""

import bisect
import collections
import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from gpukit.report.git import git
from gpukit.report.model import Result


class Ancestry:
    """Orders commits, by the repositories of `places` or else by their stored `dates`, in milliseconds.

    A commit comes after its ancestors. One that git does not know, as in a shallow clone, is placed by its date.
    Where there is no git, the `listing` of another Ancestry of the same commits replaces the `places`.
    """

    def __init__(self, dates: Mapping[str, float], places: Iterable[Path] = (), listing: str = "") -> None:
        hashes = "".join(f"{commit}\n" for commit in dates if re.fullmatch(r"[0-9a-f]{40,64}", commit))
        walk = ["rev-list", "--ignore-missing", "--date-order", "--reverse", "--timestamp", "--parents", "--stdin"]
        listings = (git(place, *walk, stdin=hashes) for place in places) if hashes else ()
        self.listing = next(filter(None, listings), listing)
        self._parents: dict[str, list[str]] = {}  # of every commit on the way, oldest first
        self.dates = dict(dates)
        """The stored dates, and those of the commits between them."""
        self._bits: dict[str, int] = {}
        committed = []
        for seconds, commit, *parents in map(str.split, self.listing.splitlines()):
            self._parents[commit] = parents
            self.dates.setdefault(commit, 1000 * int(seconds))
            if commit in dates:
                self._bits[commit] = 1 << len(self._bits)
                committed.append(1000 * int(seconds))
        self._descendants = collections.defaultdict(int, self._bits)  # with the commit itself, as a sum of those bits
        for commit, parents in reversed(self._parents.items()):
            for parent in parents:
                self._descendants[parent] |= self._descendants[commit]
        reached = list(itertools.accumulate(committed, max))
        keys = {commit: (bisect.bisect(reached, date), 0, date) for commit, date in dates.items()}
        keys |= {commit: (place, 1, 0) for place, commit in enumerate(self._bits)}
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys.values())))}
        self.order = {commit: ranks[key] for commit, key in keys.items()}

    def knows(self, commit: str) -> bool:
        return commit in self._parents

    def rank(self, commit: str) -> tuple[int, str]:
        """Sorts the commits with results, and has no ties."""
        return self.order[commit], commit

    def sequence(self) -> list[str]:
        """List the commits with results and all their ancestors, oldest first."""
        listed, walk = [], iter(self._parents)
        for commit in sorted(self.order, key=self.rank):
            listed += [*itertools.takewhile(commit.__ne__, walk if self.knows(commit) else ()), commit]
        return listed

    def leads_to(self, earlier: str, later: str) -> bool:
        """Say whether `earlier` may be `later` or an ancestor of it, as it may if git does not know both."""
        if earlier not in self._parents or later not in self._bits:
            return True
        return bool(self._descendants[earlier] & self._bits[later])

    def precedes(self, earlier: str, later: str) -> bool:
        """Say whether `earlier` is known to be `later` or an ancestor of it."""
        return earlier in self._parents and later in self._bits and self.leads_to(earlier, later)

    def path(self, base: str, head: str, among: Iterable[str]) -> list[str]:
        """Choose commits between two, oldest first, each an ancestor of the next. Of two branches, the newer counts."""
        found = [head]
        for commit in sorted(set(among) - {base, head}, key=self.rank, reverse=True):
            if self.precedes(base, commit) and self.precedes(commit, found[-1]):
                found.append(commit)
        return found[:0:-1]

    def between(self, base: str, head: str) -> set[str] | None:
        """Return the commits of git's range `base..head`, or None if git does not know both ends."""
        if not (self.knows(base) and self.knows(head)):
            return None
        found, waiting = set(), [head]
        while waiting:
            if (commit := waiting.pop()) not in found and not self.leads_to(commit, base):
                found.add(commit)
                waiting += self._parents[commit]
        return found


def ancestry_of(results: Iterable[Result], places: Iterable[Path]) -> Ancestry:
    return Ancestry({result.commit: result.committed_at for result in results}, places)


def ordered(results: list[Result], places: Iterable[Path]) -> list[Result]:
    """The same results with their `order`, from the first of these folders whose repository knows any of them."""
    order = ancestry_of(results, places).order
    return [replace(result, order=order[result.commit]) for result in results]
