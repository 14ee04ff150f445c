"""The little of the CUDA driver that timing needs, through cuda-bindings: no PyCUDA and no nvcc."""

import ctypes
import functools
import importlib
from pathlib import Path
from typing import Any

from .machine import find_gpu


class OutOfMemoryError(RuntimeError, MemoryError):
    """The GPU has too little free memory to time anything."""


def api() -> Any:
    return importlib.import_module("cuda.bindings.driver")


def check(reply: tuple[Any, ...]) -> Any:
    """A driver call's value, if it has one. Its failure is a RuntimeError."""
    if reply[0]:
        if reply[0].name == "CUDA_ERROR_OUT_OF_MEMORY":
            raise OutOfMemoryError("out of GPU memory: the timer needs twice the L2 cache's size free, and a few MiB")
        raise RuntimeError(f"the CUDA driver reports {reply[0].name}")
    return reply[-1]


def elapsed_seconds(start: Any, stop: Any) -> float:
    """Between two events. cuda-bindings 13 has only the second version of this call, which needs CUDA 12.8's driver."""
    milliseconds = ctypes.c_float()
    events = ctypes.c_void_p(int(start)), ctypes.c_void_p(int(stop))
    check((api().CUresult(_library().cuEventElapsedTime(ctypes.byref(milliseconds), *events)),))
    return milliseconds.value / 1000


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def mapped_files() -> str:
    """The kernel's list of what this process has mapped, which names every loaded library."""
    return Path("/proc/self/maps").read_text(errors="replace")


def missing_gpu() -> str | None:
    """Why nothing can be timed on a GPU here, or None if it can. This starts the driver."""
    try:
        find_gpu()
        api()
    except LookupError as error:
        return str(error)
    except ImportError:
        return "cuda-bindings is not installed; install it, or under asv add it to the matrix in asv.conf.json"
    return None


def use_context() -> Any:
    """Keep the current context, or else make the first GPU's primary one current. Returns its device."""
    cu = api()
    check(cu.cuInit(0))
    if not int(check(cu.cuCtxGetCurrent())):
        check(cu.cuCtxSetCurrent(check(cu.cuDevicePrimaryCtxRetain(check(cu.cuDeviceGet(0))))))
    return check(cu.cuCtxGetDevice())
