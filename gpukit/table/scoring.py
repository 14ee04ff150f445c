"""How a strategy scores the keys that a call uses."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

STRATEGIES = ("lru", "lfu", "epoch_lru", "epoch_lfu", "custom")
HIGHEST = 2**64 - 1
MAX_EPOCH = MAX_TICK = 2**32 - 1

MAX_USES = 2**31 - 1
"""Where the count of epoch_lfu stops. It leaves room for all the keys of a call to be added before it is cut back."""


class Rule(enum.IntEnum):
    KEEP = enum.auto()
    STAMP = enum.auto()  # the score becomes the stamp
    COUNT = enum.auto()  # each use adds one
    COUNT_IN_EPOCH = enum.auto()  # each use adds one to the lower half, and the upper half becomes the stamp's
    GIVEN = enum.auto()  # the score comes with the key


class Scoring(NamedTuple):
    """How one call scores its keys, and whether it `ticks` the clock."""

    rule: Rule
    stamp: int = 0
    ticks: bool = False

    @property
    def counts(self) -> bool:
        return self.rule in (Rule.COUNT, Rule.COUNT_IN_EPOCH)


UNTOUCHED, AS_GIVEN = Scoring(Rule.KEEP), Scoring(Rule.GIVEN)


@dataclass
class Clock:
    """A table's time, which never runs back: the kernels count on a use not lowering a score.

    A call is one instant. All the occurrences of a hot key then write the same score, and need no atomic.
    """

    strategy: str
    epoch: int = 0
    ticks: int = 0

    @property
    def now(self) -> int:
        return self.epoch << 32 | min(self.ticks, MAX_TICK) if self.strategy == "epoch_lru" else self.ticks

    def tick(self, scores_given: bool = False) -> Scoring:
        """Advance by one call, and return its scoring. kernels/tick.cu does the same on the device."""
        self.ticks += 1
        if self.strategy in ("lru", "epoch_lru"):
            return Scoring(Rule.STAMP, self.now, True)
        if self.strategy == "custom":
            return Scoring(Rule.GIVEN if scores_given else Rule.KEEP, 0, True)
        return Scoring(Rule.COUNT if self.strategy == "lfu" else Rule.COUNT_IN_EPOCH, self.epoch << 32, True)
