"""Kernels: compiled on first use, then launched with checked arguments."""

import ctypes
import functools
import itertools
import math
import operator
import os
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gpukit.errors import ArgumentError, CompileError
from gpukit.runtime import compiler, signature
from gpukit.runtime.call import Call
from gpukit.runtime.compiler import Constant, Unit
from gpukit.runtime.driver import Active, check, cu, device
from gpukit.runtime.signature import Parameter, Passing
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


class Kernel:
    """An `extern "C" __global__` function of some CUDA source.

    Making one needs no GPU: it is compiled, or read from the disk cache, when it is first used.

    Args:
        source: CUDA C++.
        name: The function to launch.
        constants: Compile-time constants. NumPy types become type aliases; numbers and text become macros.
        options: More options for nvcc. Paths in them must be absolute.
        include_dirs: Where to look for headers.
        filename: What compile errors call the source.
    """

    def __init__(
        self,
        source: str,
        name: str,
        *,
        constants: Mapping[str, Constant] | None = None,
        options: Sequence[str] = (),
        include_dirs: Sequence[str | os.PathLike[str]] = (),
        filename: str = "<source>",
    ) -> None:
        if not isinstance(source, str):
            raise ArgumentError(f"source must be text, not a {type(source).__name__}; see Kernel.from_file")
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise ArgumentError(f"name must be a C identifier, not {name!r}")
        if isinstance(options, str) or isinstance(include_dirs, (str, os.PathLike)):
            raise ArgumentError("options and include_dirs must be lists, even of one item")
        self.name = name
        self.unit = Unit(
            compiler.declare(constants or {}) + compiler.located(source, filename) + signature.table_source(name),
            (*options, *(f"-I{Path(folder).absolute()}" for folder in include_dirs)),
        )
        self._loaded: _Function | None = None
        self._loading = threading.Lock()

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        name: str,
        *,
        constants: Mapping[str, Constant] | None = None,
        options: Sequence[str] = (),
        include_dirs: Sequence[str | os.PathLike[str]] = (),
    ) -> Self:
        """The kernel `name` of a `.cu` file, whose folder is searched for headers first."""
        path = Path(path).absolute()
        try:
            source = path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise ArgumentError(f"cannot read {path}: {error.strerror}") from None
        folders = include_dirs if isinstance(include_dirs, (str, os.PathLike)) else [path.parent, *include_dirs]
        return cls(source, name, constants=constants, options=options, include_dirs=folders, filename=str(path))

    def load(self) -> Self:
        """Compile and load the kernel now, rather than in its first launch."""
        self._function()
        return self

    @property
    def resources(self) -> Resources:
        return self._function().resources

    def __call__(self, *arguments: Any, grid: Extent, block: Extent, shared: int = 0, stream: object = None) -> None:
        """Launch `grid` blocks of `block` threads, with `shared` bytes of dynamic shared memory.

        Device arrays are used in place and the call returns at once. NumPy arrays are copied to the GPU, and
        back again if their parameter is not a pointer to const. An empty grid launches nothing.
        """
        function = self._function()
        if len(arguments) != len(function.parameters):
            raise ArgumentError(f"{self.name} takes {len(function.parameters)} arguments, not {len(arguments)}")
        values = [p.check(value) for p, value in zip(function.parameters, arguments, strict=True)]
        launch = self.prepare(grid=grid, block=block, shared=shared)
        with Call(stream, values) as call:
            for i, parameter in enumerate(function.parameters):
                if parameter.passing is Passing.VALUE:
                    continue
                if values[i] is None:
                    values[i] = 0
                elif parameter.passing is Passing.READS:
                    values[i] = call.input(values[i]).pointer
                else:
                    values[i] = call.output(values[i], preserve=True).pointer
            launch(call, values)

    def prepare(self, *, grid: Extent, block: Extent, shared: int = 0, cooperative: bool = False) -> Launch:
        """Check a launch's shape once, for an operation that has checked its own arrays and repeats the launch.

        The result takes the open Call, and the arguments with each array given as its address. The blocks of a
        `cooperative` launch all run at once, so they may synchronise with each other.
        """
        function = self._function()
        blocks, threads = _extent(grid, "grid", 0, _MAX_GRID), _extent(block, "block", 1, _MAX_BLOCK)
        if math.prod(threads) > function.resources.max_threads:
            raise ArgumentError(f"block {block} exceeds the {function.resources.max_threads} threads of {self.name}")
        if not 0 <= shared <= function.max_shared:
            raise ArgumentError(f"shared is {shared} bytes, but {self.name} can have 0 to {function.max_shared}")
        return functools.partial(function.launch, (*blocks, *threads, shared), cooperative)

    def _function(self) -> "_Function":
        with self._loading:
            if self._loaded is None:
                cubin = compiler.build(self.unit, device().arch)
                with Active():
                    self._loaded = _Function(cubin, self.name)
            return self._loaded


class _Function:
    """A loaded kernel, with its argument buffer prepared."""

    def __init__(self, cubin: bytes, name: str) -> None:
        module = check(cu.cuModuleLoadData(cubin))
        release_with(self, _unload, module)
        reply = cu.cuModuleGetFunction(module, name.encode())
        if reply[0] == cu.CUresult.CUDA_ERROR_NOT_FOUND:
            raise CompileError(f'{name} must be declared `extern "C" __global__`')
        self._handle = check(reply)
        self.parameters = _read_parameters(module, name)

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
        formats = [parameter.format for parameter in self.parameters]
        self._layout = struct.Struct("=" + "".join(formats))
        self._buffer = ctypes.create_string_buffer(self._layout.size)
        sizes = (struct.calcsize(f"={code}") for code in formats)
        addresses = list(itertools.accumulate(sizes, initial=ctypes.addressof(self._buffer)))
        self._addresses = (ctypes.c_void_p * len(addresses))(*addresses)
        self._filling = threading.Lock()

    def launch(self, shape: tuple[int, ...], cooperative: bool, call: Call, values: Sequence[Any]) -> None:
        if not all(shape[:3]):
            return
        with self._filling:
            self._layout.pack_into(self._buffer, 0, *values)
            arguments = ctypes.addressof(self._addresses)
            if cooperative:
                check(cu.cuLaunchCooperativeKernel(self._handle, *shape, call.stream.handle, arguments))
            else:
                check(cu.cuLaunchKernel(self._handle, *shape, call.stream.handle, arguments, 0))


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
