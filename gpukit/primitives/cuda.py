"""Launches the primitives that read their input once."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpukit.primitives import operators, tiling
from gpukit.primitives.bins import EvenBins
from gpukit.primitives.operators import Fold, Function
from gpukit.primitives.tiling import Tiling, launcher
from gpukit.runtime import Call, DeviceArray, Kernel, device

DType = np.dtype[Any]

LEDGER_HEADER = 128
"""The bytes before a ledger's slots, as in ledger.cuh. A slot takes 8 bytes for every 4 of its value."""

REDUCE_BLOCKS = 4096
"""More would even out the multiprocessors' shares, but leave the last block more totals to fold."""

COUNTER_BYTES = 48 * 1024
"""The shared memory for a histogram's counters."""


def scan(call: Call, x: DeviceArray, out: DeviceArray, fold: Fold, exclusive: bool) -> None:
    ready_scan(call, x, out, fold, exclusive)()


def ready_scan(call: Call, x: DeviceArray, out: DeviceArray, fold: Fold, exclusive: bool) -> Callable[[], None]:
    """A scan that is compiled and has its scratch, so that only its launch is left."""
    shape = tiling.streaming("scan", max(x.dtype.itemsize, out.dtype.itemsize), x.size <= tiling.SMALL)
    # Moving the tiles would change how floats are rounded.
    early = 0 if fold.rounds else out.pointer // out.dtype.itemsize % shape.pack
    tiles, kernel = shape.tiles(x.size + early), fold_kernel("scan", shape, x.dtype, fold, exclusive)
    arguments = x.pointer, out.pointer, x.size, early, _ledger(call, tiles, _bytes(fold))
    return functools.partial(launcher(kernel, tiles, shape.threads), call, arguments)


def reduce(call: Call, x: DeviceArray, out: DeviceArray, fold: Fold) -> None:
    shape = tiling.streaming("reduce", x.dtype.itemsize, x.size <= tiling.SMALL)
    steps = -(-shape.tiles(x.size) // REDUCE_BLOCKS)
    blocks = -(-shape.tiles(x.size) // steps)
    launch = launcher(fold_kernel("reduce", shape, x.dtype, fold), blocks, shape.threads)
    launch(call, (x.pointer, out.pointer, x.size, steps, _ledger(call, blocks, _bytes(fold))))


def segmented_reduce(call: Call, x: DeviceArray, offsets: DeviceArray, out: DeviceArray, fold: Fold) -> None:
    shape = tiling.streaming("segmented_reduce", x.dtype.itemsize, False)
    tiles, kernel = shape.tiles(x.size), fold_kernel("segmented_reduce", shape, x.dtype, fold, offset=offsets.dtype)
    ledger = _ledger(call, tiles, _bytes(fold) + max(fold.result.itemsize, 4))
    launcher(kernel, tiles, shape.threads)(call, (x.pointer, offsets.pointer, out.pointer, x.size, out.size, ledger))


def fold_kernel(
    name: str, shape: Tiling, elements: DType, fold: Fold, exclusive: bool = False, offset: DType | type = np.int64
) -> Kernel:
    return tiling.kernel(
        name,
        shape,
        In=elements,
        Item=fold.item,
        Offset=np.dtype(offset),
        TRANSFORM=fold.transform.expression,
        OPERATOR=fold.expression,
        IDENTITY=f"{fold.identity_bits}ull",
        COMMUTES=fold.commutes,
        ROUNDS=fold.rounds,
        INDEXED=fold.indexed,
        INTEGERS_ONLY=fold.integers_only,
        EXCLUSIVE=exclusive,
    )


def select(
    call: Call,
    x: DeviceArray,
    flags: DeviceArray | None,
    predicate: Function,
    out: DeviceArray,
    count: DeviceArray,
    partition: bool,
) -> None:
    """With `flags`, the predicate is applied to them."""
    tested = flags or x
    if partition:
        reduce(call, tested, count, _counting(predicate.expression))
        if out.overlaps(x):  # those that are not kept move forward, over elements still to be read
            x, source = call.scratch(x.shape, x.dtype), x
            call.copy(x.pointer, source.pointer, x.nbytes)
    shape = tiling.streaming("select_items", max(x.dtype.itemsize, tested.dtype.itemsize), x.size <= tiling.SMALL)
    tiles, counter = shape.tiles(x.size), _count_type(x.size)
    kernel = select_kernel(shape, x.dtype, flags.dtype if flags else None, predicate.expression, partition, counter)
    arguments = x.pointer, tested.pointer, out.pointer, count.pointer, x.size, _ledger(call, tiles, counter.itemsize)
    launcher(kernel, tiles, shape.threads, shape.size * x.dtype.itemsize)(call, arguments)


def select_kernel(
    shape: Tiling, elements: DType, flags: DType | None, predicate: str, partition: bool, counter: DType
) -> Kernel:
    # Flagged elements are only moved, so all types of one size share a kernel.
    types = (elements, elements) if flags is None else (np.dtype(f"u{elements.itemsize}"), flags)
    return tiling.kernel(
        "select_items",
        shape,
        In=types[0],
        Flag=types[1],
        Count=counter,
        FLAGGED=flags is not None,
        PREDICATE=predicate,
        PARTITION=partition,
    )


def run_length_encode(
    call: Call, x: DeviceArray, values: DeviceArray, lengths: DeviceArray, count: DeviceArray
) -> None:
    shape = tiling.streaming("run_length_encode", x.dtype.itemsize, x.size <= tiling.SMALL)
    tiles, counter = shape.tiles(x.size), _count_type(x.size)
    kernel = tiling.kernel("run_length_encode", shape, In=x.dtype, Count=counter)
    ledger = _ledger(call, tiles, 2 * counter.itemsize)
    launch = launcher(kernel, tiles, shape.threads, shape.size * (x.dtype.itemsize + 2))
    launch(call, (x.pointer, values.pointer, lengths.pointer, count.pointer, x.size, ledger))


def histogram(call: Call, x: DeviceArray, bins: EvenBins | DeviceArray, out: DeviceArray) -> None:
    shape = tiling.streaming("histogram", x.dtype.itemsize, x.size <= tiling.SMALL)
    slots = 256 if x.dtype.itemsize == 1 else out.size + 1
    copies = tiling.counter_copies(slots, COUNTER_BYTES)
    if isinstance(bins, EvenBins):
        kernel = histogram_kernel(shape, x.dtype, bins.step.dtype, bins.scale.dtype, True, copies)
        edges: tuple[Any, ...] = (0, bins.first, bins.last, bins.step, bins.scale, bins.margin)
    else:
        kernel = histogram_kernel(shape, x.dtype, bins.dtype, np.result_type(x.dtype, bins.dtype), False, copies)
        edges = (bins.pointer, 0, 0, 0, 0, 0)
    if not copies:
        call.clear(out.pointer, out.nbytes)
    blocks = striding_grid(shape, x.size)
    launch = launcher(kernel, blocks, shape.threads, 4 * slots * copies)
    launch(call, (x.pointer, x.size, out.pointer, out.size, *edges, _ledger(call, blocks, 4)))


def histogram_kernel(shape: Tiling, elements: DType, step: DType, edge: DType, even: bool, copies: int) -> Kernel:
    return tiling.kernel("histogram", shape, In=elements, Step=step, Edge=edge, EVEN=even, COPIES=copies)


def striding_grid(shape: Tiling, n: int) -> int:
    """The blocks that fill the GPU once; or more, where a block's 32-bit counters could overflow."""
    return max(min(shape.tiles(n), shape.blocks * device().multiprocessors), -(-n // 2**31))


@functools.lru_cache(256)
def _counting(predicate: str) -> Fold:
    return operators.fold("add", f"bool(({predicate}))", np.dtype(np.int64), np.int64, on_cpu=False, indexed=False)


def _count_type(n: int) -> DType:
    return np.dtype(np.uint32 if n < 2**32 else np.uint64)


def _bytes(fold: Fold) -> int:
    return 16 if fold.indexed else max(fold.item.itemsize, 4)


def _ledger(call: Call, slots: int, value_bytes: int) -> int:
    return call.ledger(LEDGER_HEADER + slots * 2 * value_bytes)
