"""Launches scans and reductions: of a whole array, of its rows or segments, and down its columns."""

import math
from typing import Any

from gpukit.primitives import tuning
from gpukit.primitives.axes import Axes
from gpukit.primitives.checks import INT64
from gpukit.primitives.cuda import DType, kernel, state_bytes
from gpukit.primitives.operators import Reduction
from gpukit.primitives.tuning import Tiling
from gpukit.runtime import Call, Constant, Device, DeviceArray, Kernel, Launch, cached_plan, ceil_div


def reduction_kernel(
    name: str, shape: Tiling, elements: DType, reduction: Reduction, exclusive: bool = False, **more: Constant
) -> Kernel:
    return kernel(
        name,
        shape,
        In=elements,
        Item=reduction.item,
        Out=reduction.result,
        TRANSFORM=reduction.transform.expression,
        OPERATOR=reduction.expression,
        IDENTITY=f"{reduction.identity_bits}ull",
        COMMUTES=reduction.commutes,
        ROUNDS=reduction.rounds,
        INDEXED=reduction.indexed,
        INTEGERS_ONLY=reduction.integers_only,
        EXCLUSIVE=exclusive,
        **more,
    )


def scan_along(call: Call, x: DeviceArray, out: DeviceArray, axes: Axes, reduction: Reduction, exclusive: bool) -> None:
    if axes.rows == 1 or not x.size:
        scan(call, x, out, reduction, exclusive)
    elif axes.inner > 1:
        _columns(call, x, out, axes, reduction, True, exclusive)
    else:
        launch, state = _plan_segmented_scan(call.gpu, x.dtype, x.size, None, reduction, exclusive)
        launch(call, (x, None, out, x.size, axes.rows, axes.length, call.tile_state(state)))


def reduce_along(call: Call, x: DeviceArray, out: DeviceArray, axes: Axes, reduction: Reduction) -> None:
    if not axes.rows:
        return
    if axes.rows == 1:
        reduce(call, x, out, reduction)
    elif axes.inner > 1 or not axes.length:
        _columns(call, x, out, axes, reduction, False, False)
    elif reduction.commutes:
        launch, parts, steps, state = _plan_reduce_rows(call.gpu, x.dtype, axes.rows, axes.length, reduction)
        launch(call, (x, out, axes.rows, axes.length, parts, steps, call.tile_state(state)))
    else:
        launch, state = _plan_segmented_reduce(call.gpu, x.dtype, x.size, None, reduction)
        launch(call, (x, None, out, x.size, axes.rows, axes.length, None, call.tile_state(state)))


def scan(call: Call, x: DeviceArray, out: DeviceArray, reduction: Reduction, exclusive: bool) -> None:
    # Moving the tiles would change how floats are rounded.
    start = 0 if reduction.rounds else out.pointer // out.dtype.itemsize % tuning.VECTOR_BYTES
    launch, misalignment, state = plan_scan(call.gpu, x.dtype, x.size, start, reduction, exclusive)
    launch(call, (x, out, x.size, misalignment, call.tile_state(state)))


@cached_plan
def plan_scan(
    gpu: Device, elements: DType, n: int, start: int, reduction: Reduction, exclusive: bool
) -> tuple[Launch, int, int]:
    """Return the launch, the elements that the output starts past a whole vector, and the bytes of tile state."""
    shape = _scan_shape(elements, n, reduction)
    tiles = shape.tiles(n + (misalignment := start % shape.vector_width))
    launch = reduction_kernel("scan", shape, elements, reduction, exclusive).prepare(grid=tiles, block=shape.threads)
    return launch, misalignment, state_bytes(tiles, reduction.value_bytes)


def _scan_shape(elements: DType, n: int, reduction: Reduction) -> Tiling:
    return tuning.streaming("scan", max(elements.itemsize, reduction.result.itemsize), n <= tuning.SMALL)


def reduce(call: Call, x: DeviceArray, out: DeviceArray, reduction: Reduction) -> None:
    launch, steps, state = _plan_reduce(call.gpu, x.dtype, x.size, reduction)
    launch(call, (x, out, x.size, steps, call.tile_state(state)))


@cached_plan
def _plan_reduce(gpu: Device, elements: DType, n: int, reduction: Reduction) -> tuple[Launch, int, int]:
    shape = tuning.streaming("reduce", elements.itemsize, n <= tuning.SMALL)
    steps = ceil_div(shape.tiles(n), tuning.REDUCE_BLOCKS)
    blocks = ceil_div(shape.tiles(n), steps)
    launch = reduction_kernel("reduce", shape, elements, reduction).prepare(grid=blocks, block=shape.threads)
    return launch, steps, state_bytes(blocks, reduction.value_bytes)


@cached_plan
def _plan_reduce_rows(
    gpu: Device, elements: DType, rows: int, length: int, reduction: Reduction
) -> tuple[Launch, int, int, int]:
    shape, lanes = tuning.row_reduction(elements.itemsize, rows, length)
    blocks, steps = ceil_div(rows * lanes, shape.threads), ceil_div(length, lanes * shape.rows * shape.vector_width)
    parts, steps = _parts(steps, blocks if lanes == shape.threads else tuning.PARTS)
    compiled = reduction_kernel("reduce_rows", shape, elements, reduction, LANES=lanes)
    state = state_bytes(blocks * parts if parts > 1 else 0, reduction.value_bytes)
    return compiled.prepare(grid=blocks * parts, block=shape.threads), parts, steps, state


def _parts(steps: int, blocks: int) -> tuple[int, int]:
    """Cut the steps of each of so many blocks into parts that fill the GPU. Return the parts, and the steps of each."""
    each = ceil_div(steps, max(tuning.PARTS // blocks, 1))
    return ceil_div(steps, each), each


def segmented_scan(
    call: Call, x: DeviceArray, offsets: DeviceArray, out: DeviceArray, reduction: Reduction, exclusive: bool
) -> None:
    launch, state = _plan_segmented_scan(call.gpu, x.dtype, x.size, offsets.dtype, reduction, exclusive)
    launch(call, (x, offsets, out, x.size, offsets.size - 1, 0, call.tile_state(state)))


@cached_plan
def _plan_segmented_scan(
    gpu: Device, elements: DType, n: int, offset: DType | None, reduction: Reduction, exclusive: bool
) -> tuple[Launch, int]:
    shape = _scan_shape(elements, n, reduction)
    compiled = reduction_kernel("segmented_scan", shape, elements, reduction, exclusive, **segment_constants(offset))
    tiles = shape.tiles(n)
    return compiled.prepare(grid=tiles, block=shape.threads), state_bytes(tiles, reduction.value_bytes)


def segmented_reduce(
    call: Call, x: DeviceArray, offsets: DeviceArray, out: DeviceArray, reduction: Reduction, count: Any = None
) -> None:
    """Reduce as many segments as `out` has elements, or as the device's `count` says."""
    launch, state = _plan_segmented_reduce(call.gpu, x.dtype, x.size, offsets.dtype, reduction)
    launch(call, (x, offsets, out, x.size, out.size, 0, count, call.tile_state(state)))


@cached_plan
def _plan_segmented_reduce(
    gpu: Device, elements: DType, n: int, offset: DType | None, reduction: Reduction
) -> tuple[Launch, int]:
    shape = tuning.streaming("segmented_reduce", elements.itemsize, False)
    compiled = reduction_kernel("segmented_reduce", shape, elements, reduction, **segment_constants(offset))
    tiles = shape.tiles(n)
    return compiled.prepare(grid=tiles, block=shape.threads), state_bytes(tiles, reduction.value_bytes)


def segment_constants(offset: DType | None) -> dict[str, Any]:
    """Return the constants of segments.cuh, for offsets of this type or for even rows."""
    return {"EVEN": offset is None, "Offset": INT64 if offset is None else offset}


def _columns(
    call: Call, x: DeviceArray, out: DeviceArray, axes: Axes, reduction: Reduction, scans: bool, exclusive: bool
) -> None:
    starts = x.pointer // x.dtype.itemsize, out.pointer // out.dtype.itemsize if scans else 0
    aligned = math.gcd(axes.inner, tuning.VECTOR_BYTES, *starts)
    launch, layout, state = _plan_columns(call.gpu, x.dtype, axes, aligned, reduction, scans, exclusive)
    launch(call, (x, out, axes.rows, axes.length, axes.inner, *layout, call.tile_state(state)))


@cached_plan
def _plan_columns(
    gpu: Device, elements: DType, axes: Axes, aligned: int, reduction: Reduction, scans: bool, exclusive: bool
) -> tuple[Launch, tuple[int, int, int], int]:
    """Arrays that are less `aligned` only narrow the vectors. The rows are shared out as before, and round alike."""
    widest = max(elements.itemsize, reduction.result.itemsize * scans)
    shape, lanes = tuning.columns(widest, reduction.value_bytes, axes.inner, axes.rows, axes.length, scans)
    depth = shape.threads // lanes * shape.rows
    parts, steps = max(ceil_div(axes.length, depth), 1), 1
    if not scans:
        parts, steps = _parts(parts, ceil_div(axes.rows, lanes * shape.vector_width))
    shape = shape._replace(vector_width=min(shape.vector_width, aligned))
    strips = ceil_div(axes.rows, lanes * shape.vector_width)
    in_order = scans and axes.outer == 1 and parts > 1 and strips <= shape.prefetch_distance
    compiled = reduction_kernel("columns", shape, elements, reduction, exclusive, LANES=lanes, SCANS=scans)
    slots = strips * lanes * shape.vector_width * parts if parts > 1 else 0
    layout = parts, steps, ceil_div(depth * axes.inner, strips) if in_order else 0
    return compiled.prepare(grid=strips * parts, block=shape.threads), layout, state_bytes(slots, reduction.value_bytes)
