"""Kernels: compiled on first use, then launched with checked arguments."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from gpukit.errors import ArgumentError
from gpukit.runtime.driver import Device, device
from gpukit.runtime.function import Extent, Function, Launch, Resources
from gpukit.runtime.jit import compiler, signature
from gpukit.runtime.jit.compiler import Constant, Unit
from gpukit.runtime.jit.signature import Passing, Struct
from gpukit.runtime.operands import Operands, check_writable


class Kernel:
    """An `extern "C" __global__` function of some CUDA source.

    Making one needs no GPU: it is compiled, or read from the disk cache, when it is first used.

    Args:
        source: CUDA C++.
        name: The function to launch.
        constants: Compile-time constants. NumPy types become type aliases; numbers and text become macros.
        options: More options for nvcc. Paths in them must be absolute.
        include_dirs: Where to look for headers.
        structs: Structs of the source that Python fills, whose layouts the compiler is to check.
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
        structs: Sequence[Struct] = (),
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
            compiler.declare(constants or {})
            + compiler.located(source, filename)
            + signature.table_source(name, structs),
            (*options, *(f"-I{Path(folder).absolute()}" for folder in include_dirs)),
        )
        self._loaded: dict[Device, Function] = {}
        self._loading = threading.Lock()

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        name: str,
        *,
        include_dirs: Sequence[str | os.PathLike[str]] = (),
        **more: Any,
    ) -> Self:
        """Read the kernel `name` from a `.cu` file, whose folder is searched for headers first. `more` is as above."""
        path = Path(path).absolute()
        folders = include_dirs if isinstance(include_dirs, (str, os.PathLike)) else [path.parent, *include_dirs]
        return cls(cls.read(path), name, include_dirs=folders, filename=str(path), **more)

    @staticmethod
    def read(path: Path) -> str:
        try:
            return path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise ArgumentError(f"cannot read {path}: {error.strerror}") from None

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
        operands = Operands("cuda", stream)
        values = [operands.view(given, f"argument {i} of {self.name}") or given for i, given in enumerate(arguments, 1)]
        with operands.call() as call:
            parameters = self._function().parameters
            signature.check_count(self.name, parameters, arguments)
            values = [parameter.check(value) for parameter, value in zip(parameters, values, strict=True)]
            launch = self.prepare(grid=grid, block=block, shared=shared)
            for i, (parameter, value) in enumerate(zip(parameters, values, strict=True)):
                if parameter.passing is Passing.READS and value is not None:
                    values[i] = call.input(value)
                elif parameter.passing is Passing.WRITES and value is not None:
                    check_writable(arguments[i], value, f"{parameter.label} is not a pointer to const, but the array")
                    values[i] = call.output(value, preserve=True)
            launch(call, values)

    def prepare(
        self, *, grid: Extent, block: Extent, shared: int = 0, cooperative: bool = False, pdl: bool = False
    ) -> Launch:
        """Check a launch's shape once, on the current GPU, for an operation that repeats the launch.

        The blocks of a `cooperative` launch all run at once, so they may synchronise with each other. With `pdl`, a
        Hopper GPU starts the kernel early, so it must begin with `await_previous_kernel()` from `warp.cuh`.
        """
        return self._function().prepare(grid=grid, block=block, shared=shared, cooperative=cooperative, pdl=pdl)

    def _function(self) -> Function:
        with self._loading:
            if (gpu := device()) not in self._loaded:
                self._loaded[gpu] = Function(compiler.build(self.unit, gpu.arch, gpu.capability), self.name)
            return self._loaded[gpu]
