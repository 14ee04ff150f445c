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


_READ_BYTES = 16384
"""What a block of read.ptx takes."""


def rate(resource: str) -> float:
    """Bytes a second for `"memory"`, read and written together, and for `"reading"`; flops for a precision."""
    return _flops(resource) if resource in PRECISIONS else _bandwidth(resource == "reading")


def chains_source(precision: str) -> str:
    source = Path(__file__).with_name("fma.ptx").read_text()
    source = re.sub(r"    fma\.rn.*\n", lambda line: line[0] * _REPEATS, source)
    return source.replace(".f32", f".f{precision.removeprefix('float')}")


def _bandwidth(reading: bool) -> float:
    cu = api()
    size = min(COPY_BYTES, cu.cuMemGetInfo()[1] // 4 >> 20 << 20)
    memory = int(check(cu.cuMemAlloc(2 * size)))
    try:
        if reading:
            source = Path(__file__).with_name("read.ptx").read_text()
            return float(2 * size / _run(source, "read_all", 2 * size // _READ_BYTES, (memory,), (ctypes.c_uint64,)))
        return float(2 * size / _best(lambda: check(cu.cuMemcpyDtoDAsync(memory, memory + size, size, 0))))
    finally:
        cu.cuMemFree(memory)


def _flops(precision: str) -> float:
    cu = api()
    key = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
    blocks = _BLOCKS_EACH * int(check(cu.cuDeviceGetAttribute(key, use_context())))
    seconds = _run(chains_source(precision), "chains", blocks, (_ROUNDS, 0), (ctypes.c_uint32, ctypes.c_uint64))
    return 2 * _CHAINS * _REPEATS * _ROUNDS * _THREADS * blocks / seconds


def _run(source: str, name: str, blocks: int, values: tuple[int, ...], types: tuple[type, ...]) -> float:
    """The seconds of a kernel in PTX."""
    cu = api()
    module = check(cu.cuModuleLoadData(source.encode() + b"\0"))
    try:
        kernel = check(cu.cuModuleGetFunction(module, name.encode()))
        return _best(lambda: check(cu.cuLaunchKernel(kernel, blocks, 1, 1, _THREADS, 1, 1, 0, 0, (values, types), 0)))
    finally:
        cu.cuModuleUnload(module)


def _best(work: Callable[[], object]) -> float:
    work()
    timer = Timer(work)
    return min(timer.device_time().seconds for _ in range(5))
