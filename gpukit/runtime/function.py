"""A function of a loaded cubin, and its launches."""

import ctypes
import functools
import itertools
import math
import operator
import struct
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gpukit.errors import ArgumentError, CompileError
from gpukit.runtime import signature
from gpukit.runtime.call import Call
from gpukit.runtime.driver import Active, check, cu, device
from gpukit.runtime.signature import Parameter
from gpukit.runtime.stream import release_with

Extent = int | Sequence[int]
Launch = Callable[[Call, Sequence[Any]], None]

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)


@dataclass(frozen=True)
class Resources:
    """What a compiled kernel uses. Shared bytes are the static ones; local bytes are per thread."""

    registers: int
    shared_bytes: int
    local_bytes: int
    max_threads: int


class Function:
    """A loaded kernel, with its argument buffer prepared.

    `formats` has a code of `struct` for each parameter. Without it, the cubin must hold the table of signature.py.
    """

    def __init__(self, cubin: bytes, name: str, formats: Sequence[str] | None = None) -> None:
        self.name = name
        with Active():
            module = check(cu.cuModuleLoadData(cubin))
            release_with(self, _unload, module)
            reply = cu.cuModuleGetFunction(module, name.encode())
            if reply[0] == cu.CUresult.CUDA_ERROR_NOT_FOUND:
                raise CompileError(f'{name} must be declared `extern "C" __global__`')
            self._handle = check(reply)
            self.parameters = _read_parameters(module, name) if formats is None else ()

            keys = cu.CUfunction_attribute
            self.resources = Resources(
                *(
                    check(cu.cuFuncGetAttribute(getattr(keys, f"CU_FUNC_ATTRIBUTE_{key}"), self._handle))
                    for key in ("NUM_REGS", "SHARED_SIZE_BYTES", "LOCAL_SIZE_BYTES", "MAX_THREADS_PER_BLOCK")
                )
            )
            self.max_shared = device().max_shared_bytes - self.resources.shared_bytes
            opt_in = keys.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            check(cu.cuFuncSetAttribute(self._handle, opt_in, self.max_shared))

        # The driver copies each argument from its own address, so the buffer needs no padding.
        formats = formats or [parameter.format for parameter in self.parameters]
        self._layout = struct.Struct("=" + "".join(formats))
        self._buffer = ctypes.create_string_buffer(self._layout.size)
        sizes = (struct.calcsize(f"={code}") for code in formats)
        addresses = list(itertools.accumulate(sizes, initial=ctypes.addressof(self._buffer)))
        self._addresses = (ctypes.c_void_p * len(addresses))(*addresses)
        self._filling = threading.Lock()

    def prepare(
        self, *, grid: Extent, block: Extent, shared: int = 0, cooperative: bool = False, early: bool = False
    ) -> Launch:
        """As `Kernel.prepare`. An `early` launch may begin once the kernel before it says so, with griddepcontrol."""
        blocks, threads = _extent(grid, "grid", 0, _MAX_GRID), _extent(block, "block", 1, _MAX_BLOCK)
        if math.prod(threads) > self.resources.max_threads:
            raise ArgumentError(f"block {block} exceeds the {self.resources.max_threads} threads of {self.name}")
        if not 0 <= shared <= self.max_shared:
            raise ArgumentError(f"shared is {shared} bytes, but {self.name} can have 0 to {self.max_shared}")
        shape = (*blocks, *threads, shared)
        return functools.partial(self._launch, shape, cooperative, _early_config(shape) if early else None)

    def _launch(
        self, shape: tuple[int, ...], cooperative: bool, config: Any, call: Call, values: Sequence[Any]
    ) -> None:
        if not all(shape[:3]):
            return
        with self._filling:
            self._layout.pack_into(self._buffer, 0, *values)
            arguments = ctypes.addressof(self._addresses)
            if config is not None:
                config.hStream = call.stream.handle
                check(cu.cuLaunchKernelEx(config, self._handle, arguments, 0))
            elif cooperative:
                check(cu.cuLaunchCooperativeKernel(self._handle, *shape, call.stream.handle, arguments))
            else:
                check(cu.cuLaunchKernel(self._handle, *shape, call.stream.handle, arguments, 0))


def _early_config(shape: tuple[int, ...]) -> Any:
    config, attribute = cu.CUlaunchConfig(), cu.CUlaunchAttribute()
    attribute.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    attribute.value.programmaticStreamSerializationAllowed = 1
    config.gridDimX, config.gridDimY, config.gridDimZ, config.blockDimX, config.blockDimY, config.blockDimZ = shape[:6]
    config.sharedMemBytes, config.attrs, config.numAttrs = shape[6], [attribute], 1
    return config


def _unload(module: Any) -> None:
    cu.cuCtxSynchronize()  # its last launch may still be queued
    cu.cuModuleUnload(module)


def _read_parameters(module: Any, name: str) -> tuple[Parameter, ...]:
    pointer, size = check(cu.cuModuleGetGlobal(module, signature.SYMBOL.encode()))
    table = ctypes.create_string_buffer(size)
    check(cu.cuMemcpyDtoH(ctypes.addressof(table), pointer, size))
    return signature.read_table(table.raw, name)


def _extent(value: Extent, name: str, least: int, limits: tuple[int, int, int]) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, value if isinstance(value, Sequence) else [value]))
    except TypeError:
        lengths = ()
    if not 1 <= len(lengths) <= 3 or any(not least <= n <= most for n, most in zip(lengths, limits, strict=False)):
        raise ArgumentError(f"{name} must be 1 to 3 integers, from {least} up to {limits}, not {value!r}")
    return (*lengths, 1, 1)[:3]
