"""Launches the control kernel; control.ptx says what it is for."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .driver import api, check
from .timer import Timer

# These are part of what is stored: with other values, old and new results would not compare.
_BLOCKS, _THREADS, _BYTES_EACH, _ROUNDS = 128, 256, 16, 200


@functools.cache
def _loaded(context: int) -> tuple[Any, int]:
    cu = api()
    module = check(cu.cuModuleLoadData(Path(__file__).with_name("control.ptx").read_bytes() + b"\0"))
    values = check(cu.cuMemAlloc(_BLOCKS * _THREADS * _BYTES_EACH))
    return check(cu.cuModuleGetFunction(module, b"control")), int(values)


def launcher(stream: int) -> Callable[[], object]:
    cu = api()
    kernel, values = _loaded(int(check(cu.cuCtxGetCurrent())))
    arguments = (values, _ROUNDS), (ctypes.c_uint64, ctypes.c_uint32)
    return lambda: check(cu.cuLaunchKernel(kernel, _BLOCKS, 1, 1, _THREADS, 1, 1, 0, stream, arguments, 0))


def timer(stream: int) -> Timer:
    launch = launcher(stream)
    launch()
    return Timer(launch, stream)
