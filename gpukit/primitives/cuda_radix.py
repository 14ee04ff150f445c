"""Launches a radix sort: a count of the digits, and a pass for each."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpukit.primitives import tuning
from gpukit.primitives.cuda import DType, kernel, key_constants, pair_constants, unsigned
from gpukit.primitives.order import RADIX, Order
from gpukit.primitives.tuning import Tiling
from gpukit.runtime import Call, Constant, Device, Kernel, Launch, cached_plan

NARROW = 2**30
"""Below this many keys, a position and its two flags fit in 32 bits."""

PROGRESS_BYTES = 128
"""Room for `Progress` in high_bits_sort.cuh."""

Pair = tuple[int, int]
"""The addresses of keys and of their payloads."""


class Rows(NamedTuple):
    """`height` rows of `length` keys. If they are `listed`, they are at most so many, among `length` keys in all."""

    length: int
    height: int = 1
    listed: bool = False

    @property
    def n(self) -> int:
        return self.length if self.listed else self.length * self.height

    @property
    def flat(self) -> bool:
        return self.height == 1 and not self.listed

    @property
    def constants(self) -> dict[str, Any]:
        """Those of spans.cuh."""
        return {"EVEN": not (self.flat or self.listed), "LISTED": self.listed}


def sweep(
    call: Call,
    rows: Rows,
    order: Order,
    payload: int,
    places: Sequence[Pair],
    indices: int = 0,
    high_bits: bool = False,
    listing: Pair = (0, 0),
) -> None:
    """Move the keys in pass i from `places[i]` to the next. With `indices`, the last pass writes the payloads there."""
    count, sort_pass, fixup, tile, sizes = _plan(call.gpu, rows, order, payload, bool(indices), high_bits)
    shifts, flip, last, launches = order.shifts, order.flip, order.last, itertools.count()
    progress, totals, ring, table = itertools.accumulate(sizes[:-1], initial=call.reserve(sum(sizes), zeroed=True))
    spans = rows.length, rows.height, *listing
    count(call, (places[0][0], *order.bits, flip, totals, progress, sizes[-1] // 8, table, tile, *spans))

    def passes(first: int) -> None:
        for i, digit in enumerate(range(first, len(shifts))):
            arrays = *places[i], *places[i + 1], indices if digit == len(shifts) - 1 else 0
            bits = shifts[first], shifts[digit], order.bits[1], flip, last
            counts = totals + digit * RADIX * 8, len(shifts) * RADIX
            sort_pass(call, (*arrays, next(launches), *bits, *counts, progress, ring, *spans))

    if fixup:
        passes(len(shifts) // 2)
        fixup(call, (*places[-1], rows.n, flip, progress))
    passes(0)


@cached_plan
def _plan(
    gpu: Device, rows: Rows, order: Order, payload: int, indices: bool, high_bits: bool
) -> tuple[Launch, Launch, Launch | None, int, tuple[int, ...]]:
    """Return the launches, a tile's keys, and the bytes of the progress, the totals, the ring and the sample."""
    keys, n, passes, position = order.dtype, rows.n, len(order.shifts), 4 if rows.n < NARROW else 8

    def prepare(compiled: Kernel, shape: Tiling, shared: int = 0, pdl: bool = True) -> Launch:
        grid = shape.striding_grid(n if rows.flat else n + rows.height * shape.size, gpu)
        return compiled.prepare(grid=grid, block=shape.threads, shared=shared, pdl=pdl)

    shape, copies = tuning.digit_counts(keys.itemsize, passes * RADIX, rows.flat, gpu.max_shared_bytes)
    count = prepare(count_kernel(shape, keys, passes, copies, rows), shape, 4 * passes * RADIX * copies, False)
    shape, bare = pass_shape(gpu, rows, order, payload), not payload and order.whole
    options = {"BARE": bare, "HIGH_BITS_SORT": high_bits, "RING": tuning.RING} | rows.constants
    compiled = tile_kernel("sort_pass", shape, keys, payload, position, indices, **options)
    sort_pass = prepare(compiled, shape, tuning.sorting_shared(shape, keys.itemsize + payload))
    # Its blocks have fixed shares, so they must not start early, on whichever multiprocessors fall idle first.
    fixup = prepare(fixup_kernel(keys, payload), tuning.FIXUP_TIES, pdl=False) if high_bits else None
    totals, ring = rows.height * passes * RADIX * 8, tuning.RING * (4 + RADIX * position)
    return count, sort_pass, fixup, shape.size, (PROGRESS_BYTES, totals, ring, 16 * math.isqrt(n) * high_bits)


def pass_shape(gpu: Device, rows: Rows, order: Order, payload: int) -> Tiling:
    small, large = (tuning.sorting(order.dtype.itemsize, payload, each, gpu.max_shared_bytes) for each in (True, False))
    if rows.listed:
        return small
    return min(large, small, key=lambda shape: tuning.pass_cost(shape, rows.length, rows.height, gpu))


def count_kernel(shape: Tiling, keys: DType, passes: int, copies: int, rows: Rows) -> Kernel:
    return kernel("count_digits", shape, **key_constants(keys), PASSES=passes, COPIES=copies, **rows.constants)


def fixup_kernel(keys: DType, payload: int) -> Kernel:
    return kernel("fixup_ties", tuning.FIXUP_TIES, **pair_constants(keys, payload))


def tile_kernel(
    name: str, shape: Tiling, keys: DType, payload: int, position: int, indices: bool, **more: Constant
) -> Kernel:
    """Return a kernel that is built on sort_tile.cuh. `payload` and `position` are in bytes."""
    return kernel(name, shape, **pair_constants(keys, payload), Position=unsigned(position), INDICES=indices, **more)
