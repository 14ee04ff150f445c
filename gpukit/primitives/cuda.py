"""The primitives' kernels by variant, and what their launches share. Those of histograms and searches are here too."""

from pathlib import Path
from typing import Any

import numpy as np

from gpukit.primitives import tuning
from gpukit.primitives.bins import EvenBins
from gpukit.primitives.tuning import Tiling
from gpukit.runtime import Call, Constant, Device, DeviceArray, Kernel, KernelFamily, Launch, cached_plan
from gpukit.runtime.dtypes import is_float, widened

DType = np.dtype[Any]

KERNELS = KernelFamily(Path(__file__).with_name("kernels"), options={"histogram": ["--fmad=false"]})


def kernel(name: str, shape: Tiling, **constants: Constant) -> Kernel:
    return KERNELS(name, **{key.upper(): value for key, value in shape._asdict().items()}, **constants)


def unsigned(size: int) -> DType:
    return np.dtype(f"u{size}")


def key_constants(keys: DType) -> dict[str, Any]:
    """Return the constants of digits.cuh."""
    bits = unsigned(keys.itemsize)
    return {"Key": bits, "INFINITY_BITS": int(np.array(np.inf, keys).view(bits)) if is_float(keys) else 0}


def pair_constants(keys: DType, payload: int) -> dict[str, Any]:
    """Return those of a sort's kernel, for keys with `payload` bytes each."""
    return key_constants(keys) | {"Payload": unsigned(payload or 1), "PAIRS": payload > 0}


def state_bytes(slots: int, value_bytes: int) -> int:
    """Return the size of what tile_state.cuh lays out: a header, and 8 bytes for every 4 of a value."""
    return 128 + slots * 2 * value_bytes


def histogram(call: Call, x: DeviceArray, bins: EvenBins | DeviceArray, out: DeviceArray) -> None:
    if isinstance(bins, EvenBins):
        types = bins.step.dtype, bins.scale.dtype, True
        edges: tuple[Any, ...] = (None, bins.first, bins.last, bins.step, bins.scale, bins.margin)
    else:
        types = bins.dtype, np.result_type(widened(x.dtype), widened(bins.dtype)), False
        edges = bins, 0, 0, 0, 0, 0
    launch, in_shared, state = _plan_histogram(call.gpu, x.dtype, x.size, out.size, *types)
    if not in_shared:
        call.clear(out.pointer, out.nbytes)
    launch(call, (x, x.size, out, out.size, *edges, call.tile_state(state)))


@cached_plan
def _plan_histogram(
    gpu: Device, elements: DType, n: int, bins: int, step: DType, edge: DType, even: bool
) -> tuple[Launch, bool, int]:
    shape = tuning.streaming("histogram", elements.itemsize, n <= tuning.SMALL)
    slots = 256 if elements.itemsize == 1 else bins + 1
    copies, blocks = tuning.counter_copies(slots, tuning.COUNTER_BYTES), shape.striding_grid(n, gpu)
    compiled = kernel("histogram", shape, In=elements, Stored=step, Edge=edge, EVEN=even, COPIES=copies)
    launch = compiled.prepare(grid=blocks, block=shape.threads, shared=4 * slots * copies)
    return launch, copies > 0, state_bytes(blocks, 4)


def searchsorted(call: Call, a: DeviceArray, x: DeviceArray, out: DeviceArray, right: bool) -> None:
    if x.size:
        launch, levels = _plan_search(call.gpu, a.dtype, x.dtype, x.size, right)
        launch(call, (a, a.size, min(levels, (a.size // 2).bit_length()), x, out, x.size))


@cached_plan
def _plan_search(gpu: Device, sorted_type: DType, elements: DType, n: int, right: bool) -> tuple[Launch, int]:
    """Return the launch, and the levels of its tree."""
    common = np.result_type(widened(sorted_type), widened(elements))
    shape, levels = tuning.search(n, common.itemsize, gpu)
    compiled = kernel("search_sorted", shape, Sorted=sorted_type, In=elements, Common=common, RIGHT=right)
    grid = shape.striding_grid(n, gpu)
    return compiled.prepare(grid=grid, block=shape.threads, shared=common.itemsize << levels), levels
