"""Launches the primitives that keep some of their input: selection, runs, and the distinct elements."""

import numpy as np

from gpukit.primitives import cuda_scan, cuda_sort, operators, tuning
from gpukit.primitives.cuda import DType, kernel, key_constants, state_bytes, unsigned
from gpukit.primitives.operators import Function
from gpukit.primitives.order import Order
from gpukit.primitives.tuning import Tiling
from gpukit.runtime import Call, Constant, Device, DeviceArray, Kernel, Launch, cached_plan

EMPTY_BYTE = 0xA5
"""It fills an empty slot. The one key of such bytes gets no slot, so it must not be a common one, as 0 and -1 are."""

BUCKET_BYTES = 32


def select(
    call: Call,
    x: DeviceArray,
    flags: DeviceArray | None,
    predicate: Function,
    out: DeviceArray,
    count: DeviceArray,
    partition: bool,
) -> None:
    """Keep the elements for which the predicate holds: of their flags if there are any, and else of themselves."""
    tested = flags or x
    if partition:
        counting = operators.reduction_for("add", f"bool(({predicate.expression}))", count.dtype, count.dtype, False)
        cuda_scan.reduce(call, tested, count, counting)
        if out.overlaps(x):  # those that are not kept move forward, over elements still to be read
            x, source = call.scratch(x.shape, x.dtype), x
            call.copy(x.pointer, source.pointer, x.nbytes)
    flag_type = flags.dtype if flags else None
    launch, state = _plan_select(call.gpu, x.dtype, x.size, flag_type, predicate.expression, partition)
    launch(call, (x, tested, out, count, x.size, call.tile_state(state)))


@cached_plan
def _plan_select(
    gpu: Device, elements: DType, n: int, flags: DType | None, predicate: str, partition: bool
) -> tuple[Launch, int]:
    widest = max(elements.itemsize, 0 if flags is None else flags.itemsize)
    shape, counter = tuning.streaming("select_items", widest, n <= tuning.SMALL), _count_type(n)
    compiled = select_kernel(shape, elements, flags, predicate, partition, counter)
    launch = compiled.prepare(grid=shape.tiles(n), block=shape.threads, shared=shape.size * elements.itemsize)
    return launch, state_bytes(shape.tiles(n), counter.itemsize)


def select_kernel(
    shape: Tiling, elements: DType, flags: DType | None, predicate: str, partition: bool, counter: DType
) -> Kernel:
    # Flagged elements are only moved, so all types of one size share a kernel.
    moved, tested = (elements, elements) if flags is None else (unsigned(elements.itemsize), flags)
    options: dict[str, Constant] = {"FLAGGED": flags is not None, "PREDICATE": predicate, "PARTITION": partition}
    return kernel("select_items", shape, In=moved, Flag=tested, Count=counter, **options)


def run_length_encode(
    call: Call, x: DeviceArray, values: DeviceArray, lengths: DeviceArray, count: DeviceArray, starts: bool = False
) -> None:
    """With `starts`, `lengths` gets the runs' offsets instead."""
    launch, state = _plan_runs(call.gpu, x.dtype, x.size, starts)
    launch(call, (x, values, lengths, count, x.size, call.tile_state(state)))


@cached_plan
def _plan_runs(gpu: Device, elements: DType, n: int, starts: bool) -> tuple[Launch, int]:
    shape, counter = tuning.streaming("run_length_encode", elements.itemsize, n <= tuning.SMALL), _count_type(n)
    compiled = kernel("run_length_encode", shape, In=elements, Count=counter, STARTS=starts)
    launch = compiled.prepare(grid=shape.tiles(n), block=shape.threads, shared=shape.size * (elements.itemsize + 2))
    return launch, state_bytes(shape.tiles(n), 2 * counter.itemsize)


def unique(
    call: Call,
    x: DeviceArray,
    values: DeviceArray,
    inverse: DeviceArray | None,
    counts: DeviceArray | None,
    count: DeviceArray,
) -> None:
    """Drop most repeats in a hash table, sort what is left, and number its runs."""
    n, size = x.size, x.dtype.itemsize
    if not n:
        return call.clear(count.pointer, count.nbytes)
    drop, number, fill, buckets, index, state = _plan_unique(call.gpu, x.dtype, n, bool(inverse), bool(counts))
    payload = index if inverse or counts else 0
    slot_bytes = buckets * BUCKET_BYTES // max(size, 4) * payload
    sizes = buckets * BUCKET_BYTES, n * size, n * payload, n * index * bool(inverse), 8, slot_bytes
    table, keys, origins, slots, listed, of_slot = call.reserve_each(*sizes)
    call.clear(table, sizes[0], EMPTY_BYTE)
    call.clear(listed, of_slot + slot_bytes - listed if counts else 8)
    drop(call, (x, n, table, buckets, keys, origins, listed, slots, of_slot))
    pair = keys, payload and origins
    cuda_sort.sort_segments(call, n, cuda_sort.Cuts(listed, 1, 1), Order.of(x.dtype), payload, pair, pair)
    number(call, (keys, origins, listed, n, of_slot, values, inverse, counts, count, call.tile_state(state)))
    if fill:
        fill(call, (slots, of_slot, inverse, n))


@cached_plan
def _plan_unique(
    gpu: Device, elements: DType, n: int, inverse: bool, counts: bool
) -> tuple[Launch, Launch, Launch | None, int, int, int]:
    """Return the launches, the buckets of the table, and the bytes of an origin and of the tile state."""
    slots = tuning.unique_slots(n, elements.itemsize)
    index, buckets = _count_type(n + slots + 1), slots * max(elements.itemsize, 4) // BUCKET_BYTES
    dropping, numbering, filling = tuning.unique(max(elements.itemsize, index.itemsize))
    drop, number, fill = unique_kernels(elements, index, inverse, counts)
    return (
        drop.prepare(grid=dropping.striding_grid(n, gpu), block=dropping.threads),
        number.prepare(grid=numbering.tiles(n), block=numbering.threads),
        fill.prepare(grid=filling.tiles(n), block=filling.threads) if inverse else None,
        buckets,
        index.itemsize,
        state_bytes(numbering.tiles(n), index.itemsize),
    )


def unique_kernels(elements: DType, index: DType, inverse: bool, counts: bool) -> tuple[Kernel, Kernel, Kernel]:
    size, slot = elements.itemsize, unsigned(max(elements.itemsize, 4))
    dropping, numbering, filling = tuning.unique(max(size, index.itemsize))
    options: dict[str, Constant] = {"Index": index, "INVERSE": inverse, "COUNTS": counts}
    return (
        kernel("drop_repeats", dropping, **key_constants(elements), Slot=slot, EMPTY_BYTE=EMPTY_BYTE, **options),
        kernel("number_runs", numbering, In=unsigned(size), **options),
        kernel("fill_inverse", filling, Index=index),
    )


def _count_type(n: int) -> DType:
    return np.dtype(np.uint32 if n < 2**32 else np.uint64)
