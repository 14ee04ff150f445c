"""Copies between a strided device array and a dense one, for the kernels that need their arrays contiguous."""

import math
from pathlib import Path

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.runtime.array import DeviceArray
from gpukit.runtime.call import Call
from gpukit.runtime.driver import Device
from gpukit.runtime.function import Launch
from gpukit.runtime.launch import KernelFamily, cached_plan, ceil_div

MAX_AXES, THREADS = 16, 256
KERNELS = KernelFamily(Path(__file__).with_name("kernels"), MAX_AXES=MAX_AXES)


def copy_strided(call: Call, dense: DeviceArray, strided: DeviceArray, gathers: bool) -> None:
    """Copy from `strided` to `dense` if it `gathers`, and otherwise back."""
    word = math.gcd(8, strided.dtype.itemsize, strided.pointer, *strided.strides)
    launch, count, axes = _plan(call.gpu, (*strided.shape, strided.dtype.itemsize // word), (*strided.strides, word))
    launch(call, (dense.pointer, strided.pointer, strided.nbytes // word, count, axes, gathers))


@cached_plan
def _plan(gpu: Device, shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[Launch, int, bytes]:
    axes = [(length, stride) for length, stride in zip(shape, strides, strict=True) if length != 1][::-1]
    if len(axes) > MAX_AXES:
        raise ArgumentError(f"an array that is not contiguous may have {MAX_AXES} axes, and this has the shape {shape}")
    table = np.array(axes + [(1, 0)] * (MAX_AXES - len(axes)), np.int64).T
    kernel = KERNELS("copy_strided", Word=np.dtype(f"u{strides[-1]}"))
    return kernel.prepare(grid=ceil_div(math.prod(shape), THREADS), block=THREADS), len(axes), table.tobytes()
