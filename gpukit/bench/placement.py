"""Sets of the same inputs at different places in memory.

A short kernel's time depends on which 2 MiB pages its arrays get. Sets that follow each other at an even number of
pages share the low bits of their addresses, and so much of their luck. At an odd number, they go through all of them.
"""

import contextlib
import math
import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from .driver import api, use_context

PAGE = 2**21

GAP_PAGES = 8
"""Enough that the driver does not put a gap in some small hole elsewhere."""

PLACEMENTS = 16
"""So many sets even out the luck of a short kernel."""

PADS = 16

Prepared = TypeVar("Prepared")


def spread(prepare: Callable[[], Prepared], count: int, seconds: float = math.inf) -> list[Prepared]:
    """The results of `count` calls of `prepare`; or of fewer, after `seconds` or a quarter of the free memory."""
    use_context()
    deadline = time.perf_counter() + seconds
    cu, prepared, gaps = api(), list[Prepared](), []
    at_first = free = cu.cuMemGetInfo()[1]
    try:
        while len(prepared) < count and free > 0.75 * at_first and time.perf_counter() < deadline:
            prepared.append(prepare())
            pages = (free - cu.cuMemGetInfo()[1]) // PAGE
            status, gap = cu.cuMemAlloc((GAP_PAGES + (pages + 1) % 2) * PAGE)
            if status:
                break
            gaps.append(gap)
            free = cu.cuMemGetInfo()[1]
    finally:
        for gap in gaps:
            cu.cuMemFree(gap)
    return prepared


@contextlib.contextmanager
def scattered() -> Iterator[None]:
    """Leave pads and holes of random sizes in device memory, so that the same allocations land elsewhere each time.

    The pads take at most 128 MiB. The small one moves the arrays that the driver packs into a shared page.
    """
    use_context()
    cu, rng = api(), random.SystemRandom()  # the benchmark may have seeded the module's generator
    sizes = [512 * rng.randint(1, 1024), *(PAGE * rng.randint(1, GAP_PAGES) for _ in range(PADS - 1))]
    pads = [pad for status, pad in map(cu.cuMemAlloc, sizes) if not status]
    for hole in rng.sample(pads[1:], len(pads) // 2):
        pads.remove(hole)
        cu.cuMemFree(hole)
    try:
        yield
    finally:
        for pad in pads:
            cu.cuMemFree(pad)
