"""Which slowdowns are accepted by a trailer, or ignored by asv's configuration. This also runs in the browser."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from gpukit.report.ancestry import Ancestry
from gpukit.report.model import Origin, Waiver

Slowdown = tuple[str, Origin]
"""A case's name, and a range in which it got slower."""


@dataclass(frozen=True)
class Waivers:
    """A history's waivers, newest first. `branches` has the tips of asv's, which a pattern can name after an `@`.

    `unread` has each trailer that could not be read, with its commit.
    """

    waivers: Sequence[Waiver] = ()
    branches: Mapping[str, str] = field(default_factory=dict)
    unread: Sequence[tuple[str, str]] = ()

    @property
    def commits(self) -> set[str]:
        """The commits that an Ancestry must have been made for, besides the ends of the slowdowns."""
        own = {waiver.commit for waiver in self.waivers if waiver.commit}
        return own | set(self.branches.values()) | {commit for commit, _ in self.unread}

    def may_cover(self, label: str) -> bool:
        names = [label, *(f"{label}@{branch}" for branch in self.branches)]
        return any(_matches(waiver.pattern, name) for waiver in self.waivers for name in names)

    def up_to(self, head: str, ancestry: Ancestry) -> Self:
        """Leave out the trailers that are not in the history of `head`."""
        own = [w for w in self.waivers if w.reason is None or ancestry.precedes(str(w.commit), head)]
        return replace(self, waivers=own)

    def of(self, slowdowns: Sequence[Slowdown], ancestry: Ancestry) -> dict[Slowdown, Waiver]:
        """Return the waiver of each slowdown that has one. Of several, the newest trailer counts."""
        found: dict[Slowdown, Waiver] = {}
        for waiver in sorted(self.waivers, key=lambda waiver: waiver.reason is None):
            if waiver.reason is None:
                covered = [slowdown for slowdown in slowdowns if self._ignores(waiver, *slowdown, ancestry)]
            else:
                covered = _accepted(waiver, slowdowns, ancestry)
            for slowdown in covered:
                found.setdefault(slowdown, waiver)
        return found

    def _ignores(self, waiver: Waiver, label: str, origin: Origin, ancestry: Ancestry) -> bool:
        on = (f"{label}@{branch}" for branch, tip in self.branches.items() if ancestry.precedes(origin.head, tip))
        if not any(_matches(waiver.pattern, name) for name in (label, *on)):
            return False
        first = waiver.commit
        return first is None or ancestry.precedes(origin.head, first) or lies_in(first, origin, ancestry)


def lies_in(commit: str, origin: Origin, ancestry: Ancestry) -> bool:
    return ancestry.precedes(commit, origin.head) and not ancestry.leads_to(commit, origin.base)


def _accepted(waiver: Waiver, slowdowns: Sequence[Slowdown], ancestry: Ancestry) -> list[Slowdown]:
    """Return the slowdowns whose range has the trailer; failing that, the latest before it."""
    commit = str(waiver.commit)
    named = [(label, origin) for label, origin in slowdowns if _matches(waiver.pattern, label)]
    within = [(label, origin) for label, origin in named if lies_in(commit, origin, ancestry)]
    earlier = [(label, origin) for label, origin in named if ancestry.precedes(origin.head, commit)]
    if within or not (waiver.reaches_back and earlier):
        return within
    _, latest = max(earlier, key=lambda own: (ancestry.rank(own[1].head), ancestry.rank(own[1].base)))
    return [(label, origin) for label, origin in earlier if not ancestry.precedes(origin.head, latest.base)]


@functools.lru_cache(maxsize=2**16)
def _matches(pattern: str, label: str) -> bool:
    return bool(re.match(pattern, label))
