"""Launches a sort: one kernel for a small input, and otherwise a count of the digits and a pass for each."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukit.primitives import tiling
from gpukit.primitives.cuda import striding_grid
from gpukit.primitives.tiling import Tiling, launcher
from gpukit.runtime import Call, DeviceArray, Kernel, device

DIGIT_BITS, RADIX = 8, 256

RING = 512
"""The look-back's slots. With fewer than there are running blocks, some wait for one."""

NARROW = 2**30
"""Below this many keys, a position and its two flags fit in 32 bits."""

LARGE_TILES = 3 * 2**20
"""From this many keys, the longer runs that large tiles write outweigh their longer tail."""

SHORTCUT_KEYS = range(2**10, 2**32)
"""With more keys, their upper halves cannot nearly all differ."""

PROGRESS_BYTES = 128
"""Room for `Progress` in shortcut.cuh."""

Pair = tuple[int, int]
"""The addresses of keys and of their payloads."""


@dataclass(frozen=True)
class Order:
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


def sort(call: Call, inputs: Sequence[DeviceArray], outputs: Sequence[DeviceArray], order: Order) -> None:
    """Each is the keys, and then any values."""
    n, payload = inputs[0].size, inputs[1].dtype.itemsize if inputs[1:] else 0
    if not n:
        return
    if shape := _at_once(n, order, payload):
        _sort_small(call, shape, n, order, payload, _pair(inputs), _pair(outputs))
        return
    # The passes go back and forth so as to end in the output. If the first would then write what it reads, it reads
    # a copy.
    passes, source = len(order.shifts), list(inputs)
    in_place = [out.overlaps(array) for array, out in zip(inputs, outputs, strict=True)]
    spare = [call.scratch(array.shape, array.dtype) for array in inputs if passes > 1 or any(in_place)]
    for i, array in enumerate(inputs):
        if passes % 2 and in_place[i]:
            call.copy(spare[i].pointer, array.pointer, array.nbytes)
            source[i] = spare[i]
    targets = [_pair(outputs if (passes - i) % 2 else spare) for i in range(passes)]
    # If the shortcut fails, the sort starts again from the input, so it must have moved all of that or none.
    shortcut = order.bits == (0, 64) and n in SHORTCUT_KEYS and len(set(in_place)) == 1
    _sweep(call, n, order, payload, [_pair(source), *targets], shortcut=shortcut)


def argsort(call: Call, keys: DeviceArray, out: DeviceArray, order: Order) -> None:
    n, passes = keys.size, len(order.shifts)
    if not n:
        return
    if shape := _at_once(n, order, 8):
        moved = call.scratch(keys.shape, keys.dtype)
        _sort_small(call, shape, n, order, 8, (keys.pointer, 0), (moved.pointer, out.pointer), indices=True)
        return
    # Indices travel in 32 bits if they can. Until the last pass fills it, `out` is one of the two places for the keys.
    index = np.dtype(np.uint32 if n <= 2**32 else np.uint64)
    places: list[Pair] = []
    if passes > 1:
        places.append((call.scratch(keys.shape, keys.dtype).pointer, call.scratch(keys.shape, index).pointer))
    if passes > 2:
        places.append((out.pointer, call.scratch(keys.shape, index).pointer))
    targets = [places[(passes - i) % 2] for i in range(passes - 1)]
    _sweep(call, n, order, index.itemsize, [(keys.pointer, 0), *targets, (0, 0)], out.pointer)


def _pair(arrays: Sequence[DeviceArray]) -> Pair:
    return arrays[0].pointer, arrays[1].pointer if arrays[1:] else 0


def _at_once(n: int, order: Order, payload: int) -> Tiling | None:
    """The tiling for one launch, if each multiprocessor can hold a tile."""
    gpu = device()
    for shape in tiling.sorting_at_once():
        fits = tiling.sorting_shared(shape, order.dtype.itemsize + payload) <= gpu.max_shared_bytes
        if fits and shape.tiles(n) <= gpu.multiprocessors:
            return shape
    return None


def _sort_small(
    call: Call, shape: Tiling, n: int, order: Order, payload: int, source: Pair, target: Pair, indices: bool = False
) -> None:
    tiles, kernel = shape.tiles(n), tile_kernel("sort_small", shape, order.dtype, payload, 4, indices)
    counts = call.scratch((tiles, RADIX), np.uint16)
    shared = tiling.sorting_shared(shape, order.dtype.itemsize + payload)
    launch = launcher(kernel, tiles, shape.threads, shared, cooperative=tiles > 1)
    launch(call, (*source, *target, n, *order.bits, order.flip, order.last, counts.pointer))


def _sweep(
    call: Call, n: int, order: Order, payload: int, places: Sequence[Pair], indices: int = 0, shortcut: bool = False
) -> None:
    """Pass i moves the keys from `places[i]` to the next. With `indices`, the last pass writes only those."""
    gpu, passes, position = device(), len(order.shifts), 4 if n < NARROW else 8
    samples = 2 * math.isqrt(n) * shortcut
    sizes = PROGRESS_BYTES, passes * RADIX * 8, RING * (4 + RADIX * position), 8 * samples
    state = call.scratch((sum(sizes),), np.uint8, zeroed=True)
    progress, totals, ring, table = itertools.accumulate(sizes[:-1], initial=state.pointer)

    shape = tiling.streaming("count_digits", order.dtype.itemsize, False)
    copies = tiling.counter_copies(passes * RADIX, gpu.max_shared_bytes // shape.blocks)
    kernel = count_kernel(shape, order.dtype, passes, copies)
    launch = launcher(kernel, striding_grid(shape, n), shape.threads, 4 * passes * RADIX * copies)
    launch(call, (places[0][0], n, *order.bits, order.flip, totals, progress, samples, table))

    shape = tiling.sorting(order.dtype.itemsize, payload, n < LARGE_TILES, gpu.max_shared_bytes)
    bare = not payload and order.whole
    kernel = tile_kernel("sort_pass", shape, order.dtype, payload, position, bool(indices), bare, shortcut)
    shared = tiling.sorting_shared(shape, order.dtype.itemsize + payload)
    launch, launches = launcher(kernel, striding_grid(shape, n), shape.threads, shared), itertools.count()

    def sweep(first: int) -> None:
        for i, digit in enumerate(range(first, passes)):
            arrays = *places[i], *places[i + 1], indices if digit == passes - 1 else 0
            bits = order.shifts[first], order.shifts[digit], order.bits[1], order.flip, order.last
            launch(call, (*arrays, n, next(launches), *bits, totals + digit * RADIX * 8, progress, ring))

    if shortcut:
        sweep(passes // 2)
        mending = tiling.mending()
        mend = launcher(mend_kernel(mending, order.dtype, payload), striding_grid(mending, n), mending.threads)
        mend(call, (*places[-1], n, order.flip, progress))
    sweep(0)


def count_kernel(shape: Tiling, keys: np.dtype[Any], passes: int, copies: int) -> Kernel:
    return tiling.kernel(
        "count_digits", shape, Key=_unsigned(keys.itemsize), FLOATING=keys.kind == "f", PASSES=passes, COPIES=copies
    )


def mend_kernel(shape: Tiling, keys: np.dtype[Any], payload: int) -> Kernel:
    return tiling.kernel(
        "mend", shape, Key=_unsigned(8), Payload=_unsigned(payload or 1), FLOATING=keys.kind == "f", PAIRS=payload > 0
    )


def tile_kernel(
    name: str,
    shape: Tiling,
    keys: np.dtype[Any],
    payload: int,
    position: int,
    indices: bool,
    bare: bool = False,
    shortcut: bool = False,
) -> Kernel:
    """`payload` and `position` are sizes in bytes. `bare` keys have no payload and are sorted on all their bits."""
    return tiling.kernel(
        name,
        shape,
        Key=_unsigned(keys.itemsize),
        Payload=_unsigned(payload or 1),
        Position=_unsigned(position),
        FLOATING=keys.kind == "f",
        PAIRS=payload > 0,
        INDICES=indices,
        BARE=bare,
        SHORTCUT=shortcut,
        RING=RING,
    )


@functools.cache
def _unsigned(size: int) -> np.dtype[Any]:
    return np.dtype(f"u{size}")
