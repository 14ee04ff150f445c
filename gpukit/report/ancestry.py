"""The order of the commits that have results. asv stores the author's date, which a rebase leaves out of order."""

import bisect
import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from gpukit.report.model import Result
from gpukit.report.project import git


class Ancestry:
    """Orders commits, by the repositories of `places` or else by their stored `dates`, in milliseconds.

    A commit comes after its ancestors. One that git does not know, as in a shallow clone, is placed by its date.
    """

    def __init__(self, dates: Mapping[str, float], places: Iterable[Path] = ()) -> None:
        hashes = "".join(f"{commit}\n" for commit in dates if re.fullmatch(r"[0-9a-f]{40,64}", commit))
        walk = ["rev-list", "--ignore-missing", "--date-order", "--reverse", "--timestamp", "--parents", "--stdin"]
        listings = (git(place, *walk, stdin=hashes) for place in places) if hashes else ()
        self._bits: dict[str, int] = {}
        self._ancestors: dict[str, int] = {}  # of every commit on the way, as a sum of those bits
        committed = []
        for seconds, commit, *parents in map(str.split, next(filter(None, listings), "").splitlines()):
            self._ancestors[commit] = 0
            for parent in parents:
                self._ancestors[commit] |= self._ancestors.get(parent, 0) | self._bits.get(parent, 0)
            if commit in dates:
                self._bits[commit] = 1 << len(self._bits)
                committed.append(1000 * int(seconds))
        reached = list(itertools.accumulate(committed, max))
        keys = {commit: (bisect.bisect(reached, date), 0, date) for commit, date in dates.items()}
        keys |= {commit: (place, 1, 0) for place, commit in enumerate(self._bits)}
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys.values())))}
        self.order = {commit: ranks[key] for commit, key in keys.items()}

    def leads_to(self, earlier: str, later: str) -> bool:
        """Say whether `earlier` may be an ancestor of `later`, as it may if git does not know both."""
        if earlier not in self._bits or later not in self._bits:
            return True
        return bool(self._ancestors[later] & self._bits[earlier])


def ancestry_of(results: Iterable[Result], places: Iterable[Path]) -> Ancestry:
    return Ancestry({result.commit: result.committed_at for result in results}, places)


def ordered(results: list[Result], places: Iterable[Path]) -> list[Result]:
    """The same results with their `order`, from the first of these folders whose repository knows any of them."""
    order = ancestry_of(results, places).order
    return [replace(result, order=order[result.commit]) for result in results]
