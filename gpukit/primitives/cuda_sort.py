"""Launches a sort: one kernel for a small input, and otherwise a count of the digits and a pass for each."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpukit.primitives import tuning
from gpukit.primitives.cuda import kernel
from gpukit.primitives.tuning import Tiling
from gpukit.runtime import Call, Device, DeviceArray, Kernel, Launch, cached_plan

DIGIT_BITS, RADIX = 8, 256

NARROW = 2**30
"""Below this many keys, a position and its two flags fit in 32 bits."""

PROGRESS_BYTES = 128
"""Room for `Progress` in high_bits_sort.cuh."""

Pair = tuple[int, int]
"""The addresses of keys and of their payloads."""


class Order(NamedTuple):
    """How keys of type `dtype` are to be sorted."""

    dtype: np.dtype[Any]
    descending: bool
    bits: tuple[int, int]

    @property
    def shifts(self) -> range:
        return range(*self.bits, DIGIT_BITS)

    @property
    def whole(self) -> bool:
        return self.bits == (0, 8 * self.dtype.itemsize)

    @property
    def flip(self) -> int:
        """The bits to invert, so that unsigned ascending order is this order."""
        sign = 1 << (8 * self.dtype.itemsize - 1)
        return (sign if self.dtype.kind == "i" else 0) ^ (2 * sign - 1 if self.descending else 0)

    @property
    def last(self) -> int:
        """The bits of a key that none sorts after."""
        if self.dtype.kind == "f":
            return int(np.array(-np.inf if self.descending else np.nan, self.dtype).view(f"u{self.dtype.itemsize}"))
        return self.flip ^ ((1 << 8 * self.dtype.itemsize) - 1)


def sort(call: Call, n: int, order: Order, payload: int, source: Pair, target: Pair) -> None:
    """Sort keys with `payload` bytes each. Each target is its source, or else apart from it."""
    if not n or _sort_small(call, n, order, payload, source, target, False):
        return
    # The passes go back and forth so as to end in the target. If the first would then write what it reads, it reads
    # a copy.
    passes, sizes, first = len(order.shifts), (n * order.dtype.itemsize, n * payload), list(source)
    in_place = [source[i] == target[i] for i in range(1 + bool(payload))]
    spare = (call.reserve(sizes[0]), call.reserve(sizes[1])) if passes > 1 or any(in_place) else (0, 0)
    for i in itertools.compress(range(2), in_place if passes % 2 else ()):
        call.copy(spare[i], source[i], sizes[i])
        first[i] = spare[i]
    places = [(first[0], first[1]), *(target if (passes - i) % 2 else spare for i in range(passes))]
    # If the high-bits sort fails, the sort starts again from the input, so it must have moved all of that or none.
    high_bits = order.bits == (0, 64) and n in tuning.HIGH_BITS_KEYS and len(set(in_place)) == 1
    _sweep(call, n, order, payload, places, high_bits=high_bits)


def argsort(call: Call, keys: DeviceArray, out: DeviceArray, order: Order) -> None:
    n, passes = keys.size, len(order.shifts)
    if not n:
        return
    if _plan_small(call.gpu, n, order, 8, True):
        _sort_small(call, n, order, 8, (keys.pointer, 0), (call.reserve(keys.nbytes), out.pointer), True)
        return
    # Indices travel in 32 bits if they can. Until the last pass fills it, `out` is one of the two places for the keys.
    index = 4 if n <= 2**32 else 8
    places: list[Pair] = []
    if passes > 1:
        places.append((call.reserve(keys.nbytes), call.reserve(n * index)))
    if passes > 2:
        places.append((out.pointer, call.reserve(n * index)))
    targets = [places[(passes - i) % 2] for i in range(passes - 1)]
    _sweep(call, n, order, index, [(keys.pointer, 0), *targets, (0, 0)], out.pointer)


def _sort_small(call: Call, n: int, order: Order, payload: int, source: Pair, target: Pair, indices: bool) -> bool:
    """Sort in one launch if the keys are few enough, and say whether they were."""
    if plan := _plan_small(call.gpu, n, order, payload, indices):
        launch, key_bits, count_bytes = plan
        launch(call, (*source, *target, n, *key_bits, call.reserve(count_bytes)))
    return plan is not None


@cached_plan
def _plan_small(
    gpu: Device, n: int, order: Order, payload: int, indices: bool
) -> tuple[Launch, tuple[int, ...], int] | None:
    for shape in tuning.SINGLE_LAUNCH_SORTS:
        tiles, shared = shape.tiles(n), tuning.sorting_shared(shape, order.dtype.itemsize + payload)
        if shared <= gpu.max_shared_bytes and tiles <= gpu.multiprocessors:
            compiled = tile_kernel("sort_small", shape, order.dtype, payload, 4, indices)
            launch = compiled.prepare(grid=tiles, block=shape.threads, shared=shared, cooperative=tiles > 1)
            return launch, (*order.bits, order.flip, order.last), tiles * RADIX * 2
    return None


def _sweep(
    call: Call, n: int, order: Order, payload: int, places: Sequence[Pair], indices: int = 0, high_bits: bool = False
) -> None:
    """Move the keys in pass i from `places[i]` to the next. With `indices`, the last pass writes only those."""
    count, sort_pass, fixup, sizes = _plan_sweep(call.gpu, n, order, payload, bool(indices), high_bits)
    shifts, flip, last, launches = order.shifts, order.flip, order.last, itertools.count()
    progress, totals, ring, table = itertools.accumulate(sizes[:-1], initial=call.reserve(sum(sizes), zeroed=True))
    count(call, (places[0][0], n, *order.bits, flip, totals, progress, sizes[-1] // 8, table))

    def sweep(first: int) -> None:
        for i, digit in enumerate(range(first, len(shifts))):
            arrays = *places[i], *places[i + 1], indices if digit == len(shifts) - 1 else 0
            bits = shifts[first], shifts[digit], order.bits[1], flip, last
            sort_pass(call, (*arrays, n, next(launches), *bits, totals + digit * RADIX * 8, progress, ring))

    if fixup:
        sweep(len(shifts) // 2)
        fixup(call, (*places[-1], n, flip, progress))
    sweep(0)


@cached_plan
def _plan_sweep(
    gpu: Device, n: int, order: Order, payload: int, indices: bool, high_bits: bool
) -> tuple[Launch, Launch, Launch | None, tuple[int, ...]]:
    """Return the three launches, and the bytes of the progress, the digits' totals, the ring and the sample."""
    keys, passes, position = order.dtype, len(order.shifts), 4 if n < NARROW else 8

    def prepare(compiled: Kernel, shape: Tiling, shared: int = 0) -> Launch:
        return compiled.prepare(grid=shape.striding_grid(n, gpu), block=shape.threads, shared=shared)

    shape = tuning.streaming("count_digits", keys.itemsize, False)
    copies = tuning.counter_copies(passes * RADIX, gpu.max_shared_bytes // shape.min_blocks_per_sm)
    count = prepare(count_kernel(shape, keys, passes, copies), shape, 4 * passes * RADIX * copies)
    shape = tuning.sorting(keys.itemsize, payload, n < tuning.LARGE_TILES, gpu.max_shared_bytes)
    compiled = tile_kernel("sort_pass", shape, keys, payload, position, indices, not payload and order.whole, high_bits)
    sort_pass = prepare(compiled, shape, tuning.sorting_shared(shape, keys.itemsize + payload))
    fixup = prepare(fixup_kernel(keys, payload), tuning.FIXUP_TIES) if high_bits else None
    sizes = PROGRESS_BYTES, passes * RADIX * 8, tuning.RING * (4 + RADIX * position), 16 * math.isqrt(n) * high_bits
    return count, sort_pass, fixup, sizes


def count_kernel(shape: Tiling, keys: np.dtype[Any], passes: int, copies: int) -> Kernel:
    return kernel(
        "count_digits", shape, Key=_unsigned(keys.itemsize), FLOATING=keys.kind == "f", PASSES=passes, COPIES=copies
    )


def fixup_kernel(keys: np.dtype[Any], payload: int) -> Kernel:
    return kernel(
        "fixup_ties",
        tuning.FIXUP_TIES,
        Key=_unsigned(8),
        Payload=_unsigned(payload or 1),
        FLOATING=keys.kind == "f",
        PAIRS=payload > 0,
    )


def tile_kernel(
    name: str,
    shape: Tiling,
    keys: np.dtype[Any],
    payload: int,
    position: int,
    indices: bool,
    bare: bool = False,
    high_bits: bool = False,
) -> Kernel:
    """Return a kernel on tiles. `payload` and `position` are in bytes. `bare` keys are alone, and all bits count."""
    return kernel(
        name,
        shape,
        Key=_unsigned(keys.itemsize),
        Payload=_unsigned(payload or 1),
        Position=_unsigned(position),
        FLOATING=keys.kind == "f",
        PAIRS=payload > 0,
        INDICES=indices,
        BARE=bare,
        HIGH_BITS_SORT=high_bits,
        RING=tuning.RING,
    )


def _unsigned(size: int) -> np.dtype[Any]:
    return np.dtype(f"u{size}")
