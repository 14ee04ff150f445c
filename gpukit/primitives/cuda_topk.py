"""Launches a top-k: in registers for short rows, through the best of each chunk for long ones, or as a whole sort."""

from typing import NamedTuple

from gpukit.primitives import cuda_sort, tuning
from gpukit.primitives.checks import INT64
from gpukit.primitives.cuda import DType, kernel, key_constants, unsigned
from gpukit.primitives.cuda_radix import Rows
from gpukit.primitives.order import Order
from gpukit.primitives.tuning import Tiling
from gpukit.runtime import Call, Device, DeviceArray, Kernel, Launch, cached_plan, ceil_div
from gpukit.runtime.driver import WARP
from gpukit.runtime.strided import copy_strided


def topk(
    call: Call, x: DeviceArray, rows: Rows, k: int, order: Order, sorts: bool, values: DeviceArray, indices: DeviceArray
) -> None:
    if not values.size:
        return
    if launch := _plan_registers(call.gpu, rows, k, x.dtype):
        launch(call, (x, values, indices, rows.height, rows.length, k, order.flip))
    elif tuning.selects(rows.length, rows.height, k):
        _through_chunks(call, x, rows, k, order, sorts, values, indices)
    else:
        whole = call.columns(x.size, x.dtype, INT64)
        cuda_sort.argsort(call, rows, order, x.pointer, whole[0].pointer, whole[1].pointer)
        for array, result in zip(whole, (values, indices), strict=True):
            strides = rows.length * array.dtype.itemsize, array.dtype.itemsize
            copy_strided(call, result, DeviceArray(array.pointer, (rows.height, k), array.dtype, strides, None), True)


@cached_plan
def _plan_registers(gpu: Device, rows: Rows, k: int, keys: DType) -> Launch | None:
    if not (found := tuning.top_in_registers(rows.length, rows.height, k, keys.itemsize)):
        return None
    shape, kept, lanes = found
    compiled = kernel("top_in_registers", shape, **key_constants(keys), KEPT=kept, LANES=lanes)
    return compiled.prepare(grid=ceil_div(rows.height * lanes, shape.threads), block=shape.threads)


class _Chunks(NamedTuple):
    """`levels` has the launch and the entries in a row of each level above the keys. `spills` is `room`, or 0."""

    levels: list[tuple[Launch, int]]
    pick: Launch
    shift: int
    room: int
    spills: int
    sorts: bool


def _through_chunks(
    call: Call, x: DeviceArray, rows: Rows, k: int, order: Order, sorts: bool, values: DeviceArray, indices: DeviceArray
) -> None:
    plan, size = _plan_chunks(call.gpu, rows, k, order), x.dtype.itemsize
    spill, best = call.reserve_each(rows.height * plan.spills, rows.height * size * sum(n for _, n in plan.levels))
    source, target, length, flip = x.pointer, best, rows.length, order.flip
    for launch, entries in plan.levels:
        launch(call, (source, target, rows.height, length, plan.shift, flip))
        source, target, length, flip = target, target + rows.height * entries * size, entries, 0
    search = rows.length, k, len(plan.levels), plan.shift, order.flip, sorts and plan.sorts
    plan.pick(call, (x, best, values, indices, *search, spill, plan.room))
    if sorts and not plan.sorts:
        pair = values.pointer, indices.pointer
        cuda_sort.sort(call, Rows(k, rows.height), order, 8, pair, pair)


@cached_plan
def _plan_chunks(gpu: Device, rows: Rows, k: int, order: Order) -> _Chunks:
    keys, largest, size = order.dtype, order.descending, order.dtype.itemsize
    shape, shift = tuning.streaming("chunk_best", size, False), tuning.chunk_shift(rows.length, k, size)
    levels: list[tuple[Launch, int]] = []
    length = rows.length
    while length > max(k << shift, tuning.TOP_LEVEL):
        warps = rows.height * ceil_div(length, shape.size // shape.threads * WARP)
        launch = chunk_kernel(shape, keys, largest).prepare(
            grid=ceil_div(warps * WARP, shape.threads), block=shape.threads, pdl=bool(levels)
        )
        length, keys, largest = ceil_div(length, 1 << shift), unsigned(size), False
        levels.append((launch, length))
    most = max(length, k << shift if levels else 0)
    room, shape = 16 * k + ceil_div(most, 16) * 16 * (size + 2), tuning.top_in_chunks(most, rows.height, gpu)
    fits = room + 2048 * size <= gpu.max_shared_bytes
    pick = kernel("top_in_chunks", shape, **key_constants(order.dtype), IN_SHARED=fits).prepare(
        grid=rows.height, block=shape.threads, shared=room * fits, pdl=bool(levels)
    )
    return _Chunks(levels, pick, shift, room, 0 if fits else room, k <= min(shape.threads, tuning.RANKED_BY_COUNTING))


def chunk_kernel(shape: Tiling, keys: DType, largest: bool) -> Kernel:
    elements = unsigned(1) if keys.kind == "b" else keys
    return kernel("chunk_best", shape, **key_constants(keys), In=elements, LARGEST=largest)
