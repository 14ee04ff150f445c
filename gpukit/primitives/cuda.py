"""Launches the primitives that read their input once."""

from pathlib import Path
from typing import Any

import numpy as np

from gpukit.primitives import operators, tuning
from gpukit.primitives.bins import EvenBins
from gpukit.primitives.operators import Function, Reduction
from gpukit.primitives.tuning import Tiling
from gpukit.runtime import Call, Constant, Device, DeviceArray, Kernel, KernelFamily, Launch, cached_plan, ceil_div

DType = np.dtype[Any]

KERNELS = KernelFamily(Path(__file__).with_name("kernels"), options={"histogram": ["--fmad=false"]})


def kernel(name: str, shape: Tiling, **constants: Constant) -> Kernel:
    return KERNELS(name, **{key.upper(): value for key, value in shape._asdict().items()}, **constants)


def reduction_kernel(
    name: str, shape: Tiling, elements: DType, reduction: Reduction, exclusive: bool = False, offset: Any = np.int64
) -> Kernel:
    return kernel(
        name,
        shape,
        In=elements,
        Item=reduction.item,
        Offset=np.dtype(offset),
        TRANSFORM=reduction.transform.expression,
        OPERATOR=reduction.expression,
        IDENTITY=f"{reduction.identity_bits}ull",
        COMMUTES=reduction.commutes,
        ROUNDS=reduction.rounds,
        INDEXED=reduction.indexed,
        INTEGERS_ONLY=reduction.integers_only,
        EXCLUSIVE=exclusive,
    )


def scan(call: Call, x: DeviceArray, out: DeviceArray, reduction: Reduction, exclusive: bool) -> None:
    # Moving the tiles would change how floats are rounded.
    start = 0 if reduction.rounds else out.pointer // out.dtype.itemsize % tuning.VECTOR_BYTES
    launch, misalignment, state_bytes = plan_scan(call.gpu, x.dtype, x.size, start, reduction, exclusive)
    launch(call, (x, out, x.size, misalignment, call.tile_state(state_bytes)))


@cached_plan
def plan_scan(
    gpu: Device, elements: DType, n: int, start: int, reduction: Reduction, exclusive: bool
) -> tuple[Launch, int, int]:
    """Return the launch, the elements that the output starts past a whole vector, and the bytes of tile state."""
    shape = tuning.streaming("scan", max(elements.itemsize, reduction.item.itemsize), n <= tuning.SMALL)
    tiles = shape.tiles(n + (misalignment := start % shape.vector_width))
    launch = reduction_kernel("scan", shape, elements, reduction, exclusive).prepare(grid=tiles, block=shape.threads)
    return launch, misalignment, _state_bytes(tiles, _value_bytes(reduction))


def reduce(call: Call, x: DeviceArray, out: DeviceArray, reduction: Reduction) -> None:
    launch, steps, state_bytes = _plan_reduce(call.gpu, x.dtype, x.size, reduction)
    launch(call, (x, out, x.size, steps, call.tile_state(state_bytes)))


@cached_plan
def _plan_reduce(gpu: Device, elements: DType, n: int, reduction: Reduction) -> tuple[Launch, int, int]:
    shape = tuning.streaming("reduce", elements.itemsize, n <= tuning.SMALL)
    steps = ceil_div(shape.tiles(n), tuning.REDUCE_BLOCKS)
    blocks = ceil_div(shape.tiles(n), steps)
    launch = reduction_kernel("reduce", shape, elements, reduction).prepare(grid=blocks, block=shape.threads)
    return launch, steps, _state_bytes(blocks, _value_bytes(reduction))


def segmented_reduce(call: Call, x: DeviceArray, offsets: DeviceArray, out: DeviceArray, reduction: Reduction) -> None:
    launch, state_bytes = _plan_segmented(call.gpu, x.dtype, x.size, offsets.dtype, reduction)
    launch(call, (x, offsets, out, x.size, out.size, call.tile_state(state_bytes)))


@cached_plan
def _plan_segmented(gpu: Device, elements: DType, n: int, offset: DType, reduction: Reduction) -> tuple[Launch, int]:
    shape = tuning.streaming("segmented_reduce", elements.itemsize, False)
    compiled = reduction_kernel("segmented_reduce", shape, elements, reduction, offset=offset)
    value_bytes = _value_bytes(reduction) + max(reduction.result.itemsize, 4)
    return compiled.prepare(grid=shape.tiles(n), block=shape.threads), _state_bytes(shape.tiles(n), value_bytes)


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
        reduce(call, tested, count, counting)
        if out.overlaps(x):  # those that are not kept move forward, over elements still to be read
            x, source = call.scratch(x.shape, x.dtype), x
            call.copy(x.pointer, source.pointer, x.nbytes)
    flag_type = flags.dtype if flags else None
    launch, state_bytes = _plan_select(call.gpu, x.dtype, x.size, flag_type, predicate.expression, partition)
    launch(call, (x, tested, out, count, x.size, call.tile_state(state_bytes)))


@cached_plan
def _plan_select(
    gpu: Device, elements: DType, n: int, flags: DType | None, predicate: str, partition: bool
) -> tuple[Launch, int]:
    widest = max(elements.itemsize, 0 if flags is None else flags.itemsize)
    shape, counter = tuning.streaming("select_items", widest, n <= tuning.SMALL), _count_type(n)
    compiled = select_kernel(shape, elements, flags, predicate, partition, counter)
    launch = compiled.prepare(grid=shape.tiles(n), block=shape.threads, shared=shape.size * elements.itemsize)
    return launch, _state_bytes(shape.tiles(n), counter.itemsize)


def select_kernel(
    shape: Tiling, elements: DType, flags: DType | None, predicate: str, partition: bool, counter: DType
) -> Kernel:
    # Flagged elements are only moved, so all types of one size share a kernel.
    moved, tested = (elements, elements) if flags is None else (np.dtype(f"u{elements.itemsize}"), flags)
    options: dict[str, Constant] = {"FLAGGED": flags is not None, "PREDICATE": predicate, "PARTITION": partition}
    return kernel("select_items", shape, In=moved, Flag=tested, Count=counter, **options)


def run_length_encode(
    call: Call, x: DeviceArray, values: DeviceArray, lengths: DeviceArray, count: DeviceArray
) -> None:
    launch, state_bytes = _plan_runs(call.gpu, x.dtype, x.size)
    launch(call, (x, values, lengths, count, x.size, call.tile_state(state_bytes)))


@cached_plan
def _plan_runs(gpu: Device, elements: DType, n: int) -> tuple[Launch, int]:
    shape, counter = tuning.streaming("run_length_encode", elements.itemsize, n <= tuning.SMALL), _count_type(n)
    compiled = kernel("run_length_encode", shape, In=elements, Count=counter)
    launch = compiled.prepare(grid=shape.tiles(n), block=shape.threads, shared=shape.size * (elements.itemsize + 2))
    return launch, _state_bytes(shape.tiles(n), 2 * counter.itemsize)


def histogram(call: Call, x: DeviceArray, bins: EvenBins | DeviceArray, out: DeviceArray) -> None:
    if isinstance(bins, EvenBins):
        types = bins.step.dtype, bins.scale.dtype, True
        edges: tuple[Any, ...] = (None, bins.first, bins.last, bins.step, bins.scale, bins.margin)
    else:
        types, edges = (bins.dtype, np.result_type(x.dtype, bins.dtype), False), (bins, 0, 0, 0, 0, 0)
    launch, in_shared, state_bytes = _plan_histogram(call.gpu, x.dtype, x.size, out.size, *types)
    if not in_shared:
        call.clear(out.pointer, out.nbytes)
    launch(call, (x, x.size, out, out.size, *edges, call.tile_state(state_bytes)))


@cached_plan
def _plan_histogram(
    gpu: Device, elements: DType, n: int, bins: int, step: DType, edge: DType, even: bool
) -> tuple[Launch, bool, int]:
    shape = tuning.streaming("histogram", elements.itemsize, n <= tuning.SMALL)
    slots = 256 if elements.itemsize == 1 else bins + 1
    copies, blocks = tuning.counter_copies(slots, tuning.COUNTER_BYTES), shape.striding_grid(n, gpu)
    compiled = kernel("histogram", shape, In=elements, Step=step, Edge=edge, EVEN=even, COPIES=copies)
    launch = compiled.prepare(grid=blocks, block=shape.threads, shared=4 * slots * copies)
    return launch, copies > 0, _state_bytes(blocks, 4)


def _count_type(n: int) -> DType:
    return np.dtype(np.uint32 if n < 2**32 else np.uint64)


def _value_bytes(reduction: Reduction) -> int:
    return 16 if reduction.indexed else max(reduction.item.itemsize, 4)


def _state_bytes(slots: int, value_bytes: int) -> int:
    """Return the size of what tile_state.cuh lays out: a header, and 8 bytes for every 4 of a value."""
    return 128 + slots * 2 * value_bytes
