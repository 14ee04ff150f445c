"""Kernels: compiled on first use, then launched with checked arguments."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from gpukit.errors import ArgumentError
from gpukit.runtime import compiler, signature
from gpukit.runtime.call import Call
from gpukit.runtime.compiler import Constant, Unit
from gpukit.runtime.driver import device
from gpukit.runtime.function import Extent, Function, Launch, Resources
from gpukit.runtime.signature import Passing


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
        self._loaded: Function | None = None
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
        return self._function().prepare(grid=grid, block=block, shared=shared, cooperative=cooperative)

    def _function(self) -> Function:
        with self._loading:
            if self._loaded is None:
                self._loaded = Function(compiler.build(self.unit, device().arch), self.name)
            return self._loaded
