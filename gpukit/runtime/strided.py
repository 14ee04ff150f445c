"""Copies between a strided device array and a dense one, for the kernels that need their arrays contiguous."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.runtime.array import DeviceArray
from gpukit.runtime.call import Call
from gpukit.runtime.driver import Device
from gpukit.runtime.function import Launch
from gpukit.runtime.launch import KernelFamily, cached_plan, ceil_div

MAX_AXES, THREADS, SIDE = 16, 256, 64
KERNELS = KernelFamily(Path(__file__).with_name("kernels"), MAX_AXES=MAX_AXES, THREADS=THREADS, SIDE=SIDE)


def copy_strided(call: Call, dense: DeviceArray, strided: DeviceArray, gathers: bool) -> None:
    """Copy from `strided` to `dense` if it `gathers`, and otherwise back."""
    word = math.gcd(8, strided.dtype.itemsize, strided.pointer, *strided.strides)
    launch, layout = _plan(call.gpu, (*strided.shape, strided.dtype.itemsize // word), (*strided.strides, word))
    launch(call, (dense.pointer, strided.pointer, *layout, gathers))


@cached_plan
def _plan(gpu: Device, shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[Launch, tuple[Any, ...]]:
    axes, word = _merged(shape, strides), strides[-1]
    if len(axes) > MAX_AXES:
        raise ArgumentError(f"an array that is not contiguous may have {MAX_AXES} axes, and this has the shape {shape}")
    table = axes + [(1, 0)] * (MAX_AXES - len(axes))
    (columns, pitch), (rows, step), (matrices, gap) = table[:3]
    if len(axes) <= 3 and step == word and min(rows, columns) >= SIDE // 4:
        tiles = matrices * ceil_div(rows, SIDE) * ceil_div(columns, SIDE)
        launch = KERNELS("copy_transposed", Word=np.dtype(f"u{word}")).prepare(grid=tiles, block=THREADS)
        return launch, (rows, columns, pitch // word, gap // word)
    n = math.prod(shape)
    launch = KERNELS("copy_strided", Word=np.dtype(f"u{word}")).prepare(grid=ceil_div(n, THREADS), block=THREADS)
    return launch, (n, len(axes), np.array(table, np.int64).T.tobytes())


def _merged(shape: tuple[int, ...], strides: tuple[int, ...]) -> list[tuple[int, int]]:
    """Return the lengths and strides from the last axis to the first, with neighbours that run on joined."""
    axes: list[tuple[int, int]] = []
    for length, stride in zip(shape[::-1], strides[::-1], strict=True):
        if axes and stride == axes[-1][0] * axes[-1][1]:
            axes[-1] = length * axes[-1][0], axes[-1][1]
        elif length != 1:
            axes.append((length, stride))
    return axes
