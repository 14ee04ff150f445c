"""When to stop taking samples, and in which order several things take turns."""

import gc
import math
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

Turn = TypeVar("Turn")

Z_99 = 2.576

BATCH = 100
"""Samples between two looks at the estimate. Fewer would end a run on a lucky streak."""


@dataclass(frozen=True)
class Budget:
    """Take `least` samples, then go on until `most`, until `seconds` have passed, or until the median settles."""

    least: int
    most: int
    seconds: float


def median_interval(ordered: Sequence[float]) -> tuple[float, float]:
    """Return the median's 99% confidence interval, from the order statistics of sorted samples."""
    n = len(ordered)
    outside = max(math.floor((n - Z_99 * math.sqrt(n)) / 2), 0)
    return ordered[outside], ordered[n - 1 - outside]


def settled(samples: Sequence[float], tolerance: float) -> bool:
    """Whether the median's interval is within `tolerance` of it."""
    low, high = median_interval(ordered := sorted(samples))
    return high - low <= 2 * tolerance * ordered[len(ordered) // 2]


def next_order(last: list[Turn], rounds: int) -> list[Turn]:
    """Return the order of turns after so many `rounds`. Every second one undoes the last, which cancels a drift."""
    return last[::-1] if rounds % 2 else random.SystemRandom().sample(last, len(last))  # a user may seed the module's


def collect(
    take: Callable[[], float], budget: Budget, tolerance: float, between: Callable[[], object] = lambda: None
) -> list[float]:
    """Sample within the budget, calling `between` after each batch and at the end. No sample is dropped."""
    samples: list[float] = []
    deadline, collecting = time.perf_counter() + budget.seconds, gc.isenabled()
    gc.disable()  # a collection behind the closed gate could free device memory, which waits for the GPU
    try:
        while len(samples) < max(budget.least, 1) or (len(samples) < budget.most and time.perf_counter() < deadline):
            samples.append(take())
            gc.collect(0)
            if len(samples) % BATCH == 0:
                between()
                if len(samples) >= max(budget.least, 2 * BATCH) and settled(samples, tolerance):
                    return samples
        between()
        return samples
    finally:
        if collecting:
            gc.enable()
