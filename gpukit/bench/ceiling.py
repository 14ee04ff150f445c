"""The most that this card can do, measured by the same timer as the benchmarks."""

import ctypes
import re
from collections.abc import Callable
from pathlib import Path

from .driver import api, check, use_context
from .timer import Timer

COPY_BYTES = 2**30
PRECISIONS = ("float32", "float64")

_CHAINS, _REPEATS, _ROUNDS, _THREADS, _BLOCKS_EACH = 4, 64, 256, 256, 8


def rate(resource: str) -> float:
    """Bytes a second for `"memory"`, read and written together; floating-point operations for a precision."""
    return _bandwidth() if resource == "memory" else _flops(resource)


def chains_source(precision: str) -> str:
    source = Path(__file__).with_name("fma.ptx").read_text()
    source = re.sub(r"    fma\.rn.*\n", lambda line: line[0] * _REPEATS, source)
    return source.replace(".f32", f".f{precision.removeprefix('float')}")


def _bandwidth() -> float:
    cu = api()
    size = min(COPY_BYTES, cu.cuMemGetInfo()[1] // 4 >> 20 << 20)
    memory = int(check(cu.cuMemAlloc(2 * size)))
    try:
        return float(2 * size / _best(lambda: check(cu.cuMemcpyDtoDAsync(memory, memory + size, size, 0))))
    finally:
        cu.cuMemFree(memory)


def _flops(precision: str) -> float:
    cu = api()
    key = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
    blocks = _BLOCKS_EACH * int(check(cu.cuDeviceGetAttribute(key, use_context())))
    module = check(cu.cuModuleLoadData(chains_source(precision).encode() + b"\0"))
    try:
        kernel = check(cu.cuModuleGetFunction(module, b"chains"))
        arguments = (_ROUNDS, 0), (ctypes.c_uint32, ctypes.c_uint64)
        seconds = _best(lambda: check(cu.cuLaunchKernel(kernel, blocks, 1, 1, _THREADS, 1, 1, 0, 0, arguments, 0)))
        return 2 * _CHAINS * _REPEATS * _ROUNDS * _THREADS * blocks / seconds
    finally:
        cu.cuModuleUnload(module)


def _best(work: Callable[[], object]) -> float:
    work()
    timer = Timer(work)
    return min(timer.device_time().seconds for _ in range(5))
