"""Chooses how to sort, and launches the sorts that stay on the chip. Longer rows take the passes of cuda_radix.py."""

import itertools
from typing import NamedTuple

from gpukit.primitives import cuda_radix, tuning
from gpukit.primitives.cuda import KERNELS, DType, kernel, pair_constants
from gpukit.primitives.cuda_radix import Pair, Rows
from gpukit.primitives.order import RADIX, Order
from gpukit.primitives.tuning import Tiling
from gpukit.runtime import Call, Device, Kernel, Launch, cached_plan, ceil_div

LEAST_BITS, LISTING_BYTES, SPAN_BYTES = 2, 128, 24
"""As in listing.cuh."""


class Cuts(NamedTuple):
    """The address of `size` int64 that never fall. Of the parts that they cut keys into, the first `segments` count."""

    pointer: int
    size: int
    segments: int


def sort(call: Call, rows: Rows, order: Order, payload: int, source: Pair, target: Pair) -> None:
    """Sort each row's keys, with `payload` bytes each. Each target is its source, or else apart from it."""
    if rows.n and not _on_chip(call, rows, order, payload, source, target, False):
        _by_passes(call, rows, order, payload, source, target)


def argsort(call: Call, rows: Rows, order: Order, keys: int, keys_out: int, out: int) -> None:
    """Write the keys' int64 indices in their rows to `out`, and the sorted keys too unless `keys_out` is 0."""
    if not rows.n or _on_chip(call, rows, order, 8, (keys, 0), (keys_out, out), True):
        return
    # Indices travel in 32 bits if they can. Until the last pass fills it, `out` is a place for them or for the keys.
    passes, key_bytes, index = len(order.shifts), rows.n * order.dtype.itemsize, 4 if rows.length <= 2**32 else 8
    spare = (call.reserve(key_bytes), call.reserve(rows.n * index)) if passes > 1 or keys == keys_out else (0, 0)
    other = (keys_out, out) if keys_out else (out, call.reserve(rows.n * index * (passes > 2)))
    if keys == keys_out and passes % 2:
        call.copy(spare[0], keys, key_bytes)
        keys = spare[0]
    places = [(keys, 0), *(other if (passes - i) % 2 else spare for i in range(passes - 1)), (keys_out, 0)]
    cuda_radix.sweep(call, rows, order, index, places, out)


def sort_segments(call: Call, n: int, cuts: Cuts, order: Order, payload: int, source: Pair, target: Pair) -> None:
    """Sort segments among `n` keys, the short ones on the chip. Only the device knows their lengths."""
    if not n:
        return
    lister, short, bits, rows, tile, sizes = _plan_segments(call.gpu, n, cuts.segments, order, payload)
    listing, lists, spans = call.reserve_each(*sizes)
    call.clear(listing, LISTING_BYTES)
    lister(call, (*cuts, n, 1 << bits, tile, listing, lists, spans))
    if rows.height:
        _by_passes(call, rows, order, payload, source, target, (listing, spans))
    short(call, (*source, *target, n, cuts.segments, *order.bits, order.flip, order.last, listing, lists))


@cached_plan
def _plan_segments(
    gpu: Device, n: int, segments: int, order: Order, payload: int
) -> tuple[Launch, Launch, int, Rows, int, tuple[int, int, int]]:
    """Return the launches, the bits of the longest short segment, a bound on the long ones, their tile, and sizes."""
    longest = tuning.longest_row(order.dtype.itemsize, gpu.max_shared_bytes)
    bits, rows = longest.bit_length() - 1, Rows(n, min(segments, n // (longest + 1)), listed=True)
    shape, shared = tuning.row_sort(longest, order.dtype.itemsize, payload)
    tiles = min(segments, ceil_div(2 * n + (min(segments, n) << LEAST_BITS), shape.size) + bits)
    compiled = rows_kernel(shape, bits, order.dtype, payload, False, True)
    short = compiled.prepare(grid=tiles, block=shape.threads, shared=shared, pdl=True)
    lister = KERNELS("list_segments").prepare(grid=ceil_div(segments, 256), block=256)
    entries = min(segments, n) + sum(min(segments, n >> below) for below in range(LEAST_BITS, bits))
    tile = cuda_radix.pass_shape(gpu, rows, order, payload).size
    return lister, short, bits, rows, tile, (LISTING_BYTES, 8 * entries, SPAN_BYTES * (n // tile + rows.height))


def _by_passes(
    call: Call, rows: Rows, order: Order, payload: int, source: Pair, target: Pair, listing: Pair = (0, 0)
) -> None:
    # The passes go back and forth so as to end in the target. If the first would then write what it reads, it reads
    # a copy.
    passes, sizes, first = len(order.shifts), (rows.n * order.dtype.itemsize, rows.n * payload), list(source)
    in_place = [source[i] == target[i] for i in range(1 + bool(payload))]
    spare = (call.reserve(sizes[0]), call.reserve(sizes[1])) if passes > 1 or any(in_place) else (0, 0)
    for i in itertools.compress(range(2), in_place if passes % 2 else ()):
        call.copy(spare[i], source[i], sizes[i])
        first[i] = spare[i]
    places = [(first[0], first[1]), *(target if (passes - i) % 2 else spare for i in range(passes))]
    # If the high-bits sort fails, the sort starts again from the input, so it must have moved all of that or none.
    high_bits = order.bits == (0, 64) and rows.flat and rows.n in tuning.HIGH_BITS_KEYS and len(set(in_place)) == 1
    cuda_radix.sweep(call, rows, order, payload, places, high_bits=high_bits, listing=listing)


def _on_chip(call: Call, rows: Rows, order: Order, payload: int, source: Pair, target: Pair, indices: bool) -> bool:
    """Sort in one launch if the rows are short enough, and say whether they were."""
    if not rows.flat:
        if short := _plan_rows(call.gpu, rows, order, payload, indices):
            short[0](call, (*source, *target, *short[1], None, None))
        return short is not None
    if small := _plan_small(call.gpu, rows.n, order, payload, indices):
        launch, key_bits, count_bytes = small
        keys_out = target[0] or call.reserve(rows.n * order.dtype.itemsize)
        launch(call, (*source, keys_out, target[1], rows.n, *key_bits, call.reserve(count_bytes)))
    return small is not None


@cached_plan
def _plan_small(
    gpu: Device, n: int, order: Order, payload: int, indices: bool
) -> tuple[Launch, tuple[int, ...], int] | None:
    for shape in tuning.SINGLE_LAUNCH_SORTS:
        tiles, shared = shape.tiles(n), tuning.sorting_shared(shape, order.dtype.itemsize + payload)
        if shared <= gpu.max_shared_bytes and tiles <= gpu.multiprocessors:
            compiled = cuda_radix.tile_kernel("sort_small", shape, order.dtype, payload, 4, indices)
            launch = compiled.prepare(grid=tiles, block=shape.threads, shared=shared, cooperative=tiles > 1)
            return launch, (*order.bits, order.flip, order.last), tiles * RADIX * 2
    return None


@cached_plan
def _plan_rows(
    gpu: Device, rows: Rows, order: Order, payload: int, indices: bool
) -> tuple[Launch, tuple[int, ...]] | None:
    if rows.length > tuning.longest_row(order.dtype.itemsize, gpu.max_shared_bytes):
        return None
    bits = (rows.length - 1).bit_length()
    shape, shared = tuning.row_sort(1 << bits, order.dtype.itemsize, 0 if indices else payload)
    compiled = rows_kernel(shape, bits, order.dtype, payload, indices, False)
    launch = compiled.prepare(grid=shape.tiles(rows.height << bits), block=shape.threads, shared=shared)
    return launch, (rows.length, rows.height, *order.bits, order.flip, order.last)


def rows_kernel(shape: Tiling, bits: int, keys: DType, payload: int, indices: bool, listed: bool) -> Kernel:
    return kernel("sort_rows", shape, **pair_constants(keys, payload), BITS=bits, INDICES=indices, LISTED=listed)
