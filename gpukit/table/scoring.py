"""How a strategy scores the keys that a call uses."""

import enum
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Scoring:
    rule: Rule
    stamp: int = 0

    @property
    def counts(self) -> bool:
        return self.rule in (Rule.COUNT, Rule.COUNT_IN_EPOCH)


UNTOUCHED, AS_GIVEN = Scoring(Rule.KEEP), Scoring(Rule.GIVEN)


@dataclass
class Clock:
    """A table's time, which never runs back: the kernels count on a use not lowering a score.

    A call is one instant. All the places of a hot key then write the same score, and need no atomic.
    """

    strategy: str
    epoch: int = 0
    ticks: int = 0

    @property
    def now(self) -> int:
        return self.epoch << 32 | min(self.ticks, MAX_TICK) if self.strategy == "epoch_lru" else self.ticks

    def tick(self, scores_given: bool = False) -> Scoring:
        self.ticks += 1
        if self.strategy == "custom":
            return AS_GIVEN if scores_given else UNTOUCHED
        if self.strategy.endswith("lru"):
            return Scoring(Rule.STAMP, self.now)
        return Scoring(Rule.COUNT) if self.strategy == "lfu" else Scoring(Rule.COUNT_IN_EPOCH, self.epoch << 32)
