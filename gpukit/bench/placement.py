"""Sets of the same inputs at different places in memory.

A short kernel's time depends on which 2 MiB pages its arrays get. Sets that follow each other at an even number of
pages share the low bits of their addresses, and so much of their luck. At an odd number, they go through all of them.
"""

from collections.abc import Callable
from typing import TypeVar

from .driver import api, use_context

PAGE = 2**21

GAP_PAGES = 8
"""Enough that the driver does not put a gap in some small hole elsewhere."""

Prepared = TypeVar("Prepared")


def spread(prepare: Callable[[], Prepared], count: int) -> list[Prepared]:
    """The results of `count` calls of `prepare`; or of fewer, once they have taken a quarter of the free memory."""
    use_context()
    cu, prepared, gaps = api(), list[Prepared](), []
    at_first = free = cu.cuMemGetInfo()[1]
    try:
        while len(prepared) < count and free > 0.75 * at_first:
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
