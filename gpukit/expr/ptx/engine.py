"""The PTX engine: loads a batch's modules, and launches them."""

import functools
from dataclasses import dataclass, field

import numpy as np

from gpukit import runtime
from gpukit.expr.interpreter.engine import REMEMBERED_SHAPES, Interpreter
from gpukit.expr.mode import Data, Mode, stride_of
from gpukit.expr.ptx import tuning
from gpukit.expr.ptx.build import Build
from gpukit.expr.ptx.tuning import BLOCK, MAX_NODES
from gpukit.expr.syntax.definitions import parse
from gpukit.expr.syntax.postfix import Postfix
from gpukit.runtime import Call, DeviceArray, Function, Launch, ceil_div
from gpukit.runtime.driver import WARP

_SIGNATURE = "QqqqQqQqQqQQIqqqq"


@dataclass(frozen=True)
class _Loaded:
    """Loaded code: each module's function, first expression and groups, and the launches by number of slices."""

    modules: list[tuple[Function, int, int]]
    means: Launch
    launches: dict[int, list[Launch]] = field(default_factory=dict)

    @functools.cached_property
    def groups(self) -> int:
        return sum(groups for _, _, groups in self.modules)


class Transpiled:
    """A batch as machine code, which is made for each mode when it is first wanted."""

    def __init__(self, postfix: Postfix, dtype: np.dtype[np.generic]) -> None:
        self._whole, self._dtype = postfix, dtype
        self._builds: dict[Mode, Build] = {}
        self._loaded: dict[Mode, _Loaded] = {}

    @functools.cached_property
    def _is_long(self) -> np.ndarray:
        return np.diff(self._whole.starts) > MAX_NODES

    @functools.cached_property
    def _long_runs(self) -> list[tuple[int, int, Interpreter]]:
        bounds = np.flatnonzero(np.diff(self._is_long, prepend=False, append=False)).reshape(-1, 2).tolist()
        return [(first, stop, Interpreter(self._whole.part(first, stop), self._dtype)) for first, stop in bounds]

    @functools.cached_property
    def _param_starts(self) -> DeviceArray:
        return runtime.to_device(self._whole.param_starts)

    def advance(self, mode: Mode, seconds: float) -> None:
        """Spend about so long on making the code."""
        if mode not in self._loaded:
            build = self._take_build(mode)
            build.advance(seconds)
            self._builds[mode] = build

    def is_ready(self, mode: Mode) -> bool:
        return mode in self._loaded or (mode in self._builds and self._builds[mode].ready())

    def _take_build(self, mode: Mode) -> Build:
        """Remove and return the build, so that one that is interrupted halfway is begun afresh."""
        if build := self._builds.pop(mode, None):
            return build
        long = np.flatnonzero(self._is_long)
        short = self._whole.replacing(long, parse(["0"] * len(long))) if len(long) else self._whole
        return Build(short, mode, runtime.device().capability, runtime.device().arch)

    def load(self, mode: Mode) -> _Loaded:
        if mode not in self._loaded:
            build = self._take_build(mode)
            modules = [(Function(m.cubin, "evaluate", _SIGNATURE), m.first, m.groups) for m in build.modules()]
            blocks = ceil_div(len(self._whole) * WARP, BLOCK)
            means = Function(build.means(), "means", "QIqqQ").prepare(grid=blocks, block=BLOCK)
            self._loaded[mode] = _Loaded(modules, means)
        return self._loaded[mode]

    def run(self, call: Call, mode: Mode, data: Data, params: DeviceArray, out: DeviceArray) -> None:
        loaded = self.load(mode)
        slices = tuning.slices(data.rows, loaded.groups, mode, call.gpu.multiprocessors)
        launches = loaded.launches.get(slices) or self._prepare(loaded, slices)
        target = call.reserve(slices * out.nbytes) if mode.loss else out.pointer
        starts = self._param_starts.pointer if params.ndim == 1 else 0
        arguments = *data.arguments(1), params.pointer, stride_of(params), starts, target
        # ptxas would multiply these out again for every row, to save their registers.
        steps = [0 if array is None else array.strides[0] * slices * BLOCK for array in data]
        for launch, (_, first, _) in zip(launches, loaded.modules, strict=True):
            launch(call, (*arguments, data.rows // (slices * BLOCK), *steps, first))
        if mode.loss:
            loaded.means(call, (target, slices, out.size, data.rows, out.pointer))
        for first, stop, interpreter in self._long_runs:
            own = (first, stop) if params.ndim == 2 else self._whole.param_starts[[first, stop]].tolist()
            interpreter.run(call, mode, data, params[slice(*own)], out[first:stop])

    def _prepare(self, loaded: _Loaded, slices: int) -> list[Launch]:
        if len(loaded.launches) >= REMEMBERED_SHAPES:
            loaded.launches.clear()
        # The first module waits for the inputs, like any kernel, so the others need not.
        loaded.launches[slices] = launches = [
            function.prepare(grid=(slices, groups), block=BLOCK, pdl=first > 0)
            for function, first, groups in loaded.modules
        ]
        return launches
