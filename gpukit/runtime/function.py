"""A function of a loaded cubin, and its launches."""

import ctypes
import itertools
import math
import operator
import struct
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukit.errors import ArgumentError, CompileError
from gpukit.runtime.array import DeviceArray, download
from gpukit.runtime.call import Call
from gpukit.runtime.driver import PDL_CAPABILITY, ContextGuard, check, cu
from gpukit.runtime.jit import signature
from gpukit.runtime.replay import Recording
from gpukit.runtime.stream import Stream, copy_stream, release_with

Extent = int | Sequence[int]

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
    """A kernel that is loaded on the current GPU.

    `formats` has a code of `struct` for each parameter. Without it, the cubin must hold the table of signature.py.
    """

    def __init__(self, cubin: bytes, name: str, formats: Sequence[str] | None = None) -> None:
        self.name = name
        with ContextGuard() as gpu:
            module = check(cu.cuModuleLoadData(cubin))
            release_with(self, cu.cuModuleUnload, module)
            reply = cu.cuModuleGetFunction(module, name.encode())
            if reply[0] == cu.CUresult.CUDA_ERROR_NOT_FOUND:
                raise CompileError(f'{name} must be declared `extern "C" __global__`')
            self._handle = check(reply)
            if formats is None:
                pointer, size = check(cu.cuModuleGetGlobal(module, signature.SYMBOL.encode()))
                download(int(pointer), table := np.empty(size, np.uint8), copy_stream(gpu))
                self.parameters = signature.read_table(table.tobytes(), name)
            else:
                self.parameters = signature.from_formats(formats, name)

            keys = cu.CUfunction_attribute
            self.resources = Resources(
                *(
                    check(cu.cuFuncGetAttribute(getattr(keys, f"CU_FUNC_ATTRIBUTE_{key}"), self._handle))
                    for key in ("NUM_REGS", "SHARED_SIZE_BYTES", "LOCAL_SIZE_BYTES", "MAX_THREADS_PER_BLOCK")
                )
            )
            self.max_shared = gpu.max_shared_bytes - self.resources.shared_bytes
            self._has_pdl = gpu.capability >= PDL_CAPABILITY
            opt_in = keys.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            check(cu.cuFuncSetAttribute(self._handle, opt_in, self.max_shared))

        # The driver copies each argument from its own address, so the buffer needs no padding.
        codes = [parameter.format for parameter in self.parameters]
        self._layout = struct.Struct("=" + "".join(codes))
        self._buffer = ctypes.create_string_buffer(self._layout.size)
        sizes = (struct.calcsize(f"={code}") for code in codes)
        self._offsets = list(itertools.accumulate(sizes, initial=0))
        addresses = [ctypes.addressof(self._buffer) + offset for offset in self._offsets]
        self._addresses = (ctypes.c_void_p * len(addresses))(*addresses)
        self._arguments, self._filling = ctypes.addressof(self._addresses), threading.Lock()
        self._pointers = [(i, p.size) for i, p in enumerate(self.parameters) if p.is_pointer]
        self._structs = [(i, p.size) for i, p in enumerate(self.parameters) if p.format.endswith("s")]

    def prepare(
        self, *, grid: Extent, block: Extent, shared: int = 0, cooperative: bool = False, pdl: bool = False
    ) -> "Launch":
        """Prepare as `Kernel.prepare` does."""
        blocks, threads = _extent(grid, "grid", 0, _MAX_GRID), _extent(block, "block", 1, _MAX_BLOCK)
        if math.prod(threads) > self.resources.max_threads:
            raise ArgumentError(f"block {block} exceeds the {self.resources.max_threads} threads of {self.name}")
        if not 0 <= shared <= self.max_shared:
            raise ArgumentError(f"shared is {shared} bytes, but {self.name} can have 0 to {self.max_shared}")
        return Launch(self, (*blocks, *threads, shared), cooperative, pdl and self._has_pdl)


class Launch:
    """A kernel with its grid, block and shared memory. Call it with the open Call and a sequence of the arguments.

    A pointer takes None, an address, or a device array whose elements have the right size. A number must fit its
    parameter, and a struct must have the right number of bytes.
    """

    def __init__(self, function: Function, shape: tuple[int, ...], cooperative: bool, pdl: bool) -> None:
        self._function, self._empty, self._settings = function, not all(shape[:3]), (shape, cooperative, pdl)
        self._config, self._stream = _config(*self._settings), 0

    def __call__(self, call: Call, arguments: Sequence[Any]) -> None:
        function, values = self._function, list(arguments)
        with function._filling:
            try:
                for i, size in function._pointers:
                    if (value := values[i]) is None:
                        values[i] = 0
                    elif type(value) is DeviceArray and size in (value.dtype.itemsize, 0):
                        values[i] = value.pointer
                for i, size in function._structs:
                    if len(values[i]) != size:
                        raise TypeError
                function._layout.pack_into(function._buffer, 0, *values)
            except (struct.error, IndexError, OverflowError, TypeError):
                signature.check_count(function.name, function.parameters, arguments)
                for parameter, value in zip(function.parameters, values, strict=True):
                    parameter.check(value, addresses=True)
                raise
            if self._empty:
                return
            if call.recording:
                self._record(call.recording, call.stream, values)
            if self._stream != call.stream.handle:
                self._config.hStream = self._stream = call.stream.handle
            if (reply := cu.cuLaunchKernelEx(self._config, function._handle, function._arguments, 0))[0]:
                check(reply)

    def _record(self, recording: Recording, stream: Stream, values: list[Any]) -> None:
        """Add this launch, with its own copy of the arguments. A struct in a bytearray is read anew at each replay."""
        function, config = self._function, _config(*self._settings)
        config.hStream, packed = stream.handle, function._buffer.raw
        given = [
            v if type(v) is bytearray else bytearray(packed[a:b])
            for v, (a, b) in zip(values, itertools.pairwise(function._offsets), strict=True)
        ]
        views = [ctypes.c_char.from_buffer(data) for data in given]
        addresses = (ctypes.c_void_p * (len(views) + 1))(*map(ctypes.addressof, views))
        recording.held += function, views, addresses
        recording.steps.append((cu.cuLaunchKernelEx, config, function._handle, ctypes.addressof(addresses), 0))


def _config(shape: tuple[int, ...], cooperative: bool, pdl: bool) -> Any:
    config, attribute, kinds = cu.CUlaunchConfig(), cu.CUlaunchAttribute(), cu.CUlaunchAttributeID
    config.gridDimX, config.gridDimY, config.gridDimZ = shape[:3]
    config.blockDimX, config.blockDimY, config.blockDimZ, config.sharedMemBytes = shape[3:]
    if cooperative:
        attribute.id, attribute.value.cooperative = kinds.CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1
    elif pdl:
        attribute.id = kinds.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attribute.value.programmaticStreamSerializationAllowed = 1
    if cooperative or pdl:
        config.attrs, config.numAttrs = [attribute], 1
    return config


def _extent(value: Extent, name: str, least: int, limits: tuple[int, int, int]) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, value if isinstance(value, Sequence) else [value]))
    except TypeError:
        lengths = ()
    if not 1 <= len(lengths) <= 3 or any(not least <= n <= most for n, most in zip(lengths, limits, strict=False)):
        raise ArgumentError(f"{name} must be 1 to 3 integers, from {least} up to {limits}, not {value!r}")
    return (*lengths, 1, 1)[:3]
