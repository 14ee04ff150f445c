"""The PTX engine: loads a batch's modules, and launches them."""

import dataclasses
import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpukit import runtime
from gpukit.expr.interpreter import REMEMBERED_SHAPES, Interpreter
from gpukit.expr.mode import Data, Mode, stride_of
from gpukit.expr.parser import parse
from gpukit.expr.plan import WARP
from gpukit.expr.postfix import Postfix
from gpukit.expr.ptx import transpiler
from gpukit.expr.ptx.build import Build
from gpukit.expr.ptx.transpiler import BLOCK
from gpukit.runtime import Call, DeviceArray, Function, Launch

MAX_NODES = 1000
"""A longer expression is left to the interpreter, because ptxas's time grows with the square of the length."""

WAVES = 8
"""How many times the blocks should fill the GPU. More would even out the groups, but repeat their start-up."""

MAX_THREAD_ROWS = 1024
"""A thread adds up its rows in the batch's own type, which loses digits on many more."""

TAIL_WAVES, TAIL_CUT = 1.0, 3
"""The modules in so much of the end get so many times the slices, so that all multiprocessors finish together."""


class _Module(NamedTuple):
    function: Function
    first: int
    groups: int


class _Stretch(NamedTuple):
    """Modules whose rows are cut into as many slices: their launches, each with its first expression, and `means`."""

    first: int
    size: int
    slices: int
    launches: list[tuple[Launch, int]]
    means: Launch


@dataclass(frozen=True)
class _Loaded:
    modules: list[_Module]
    means: Function
    stretches: dict[int, list[_Stretch]] = field(default_factory=dict)  # by the number of rows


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
        """Its user owns it, so one that is interrupted halfway is begun afresh."""
        if build := self._builds.pop(mode, None):
            return build
        long = np.flatnonzero(self._is_long)
        short = self._whole.replacing(long, parse(["0"] * len(long))) if len(long) else self._whole
        return Build(short, mode, runtime.device().capability)

    def load(self, mode: Mode) -> _Loaded:
        if mode not in self._loaded:
            build = self._take_build(mode)
            modules = [
                _Module(Function(m.cubin, "evaluate", "QqqqQqQqQqQQIq"), m.first, m.groups) for m in build.modules()
            ]
            self._loaded[mode] = _Loaded(modules, Function(build.means(), "means", "QIqqQ"))
        return self._loaded[mode]

    def run(self, call: Call, mode: Mode, data: Data, params: DeviceArray, out: DeviceArray) -> None:
        loaded, size = self.load(mode), mode.dtype.itemsize
        stretches = loaded.stretches.get(data.rows) or self._prepare(loaded, data.rows)
        # All scratch is taken first, since nothing may come between the modules' launches.
        partials = [call.scratch((own.size, own.slices), mode.dtype).pointer if mode.loss else 0 for own in stretches]
        starts = self._param_starts.pointer if params.ndim == 1 else 0
        inputs = *data.arguments(1), params.pointer, stride_of(params), starts
        for own, sums in zip(stretches, partials, strict=True):
            target = sums - own.first * own.slices * size if mode.loss else out.pointer  # as of expression 0
            for launch, first in own.launches:
                launch(call, (*inputs, target % 2**64, data.rows // (own.slices * BLOCK), first))
        for own, sums in zip(stretches, partials, strict=True) if mode.loss else ():
            own.means(call, (sums, own.slices, own.size, data.rows, out.pointer + own.first * size))
        for first, stop, interpreter in self._long_runs:
            span = (first, stop) if params.ndim == 2 else self._whole.param_starts[[first, stop]].tolist()
            interpreter.run(call, mode, data, _part(params, span[0], span[1]), _part(out, first, stop))

    def _prepare(self, loaded: _Loaded, rows: int) -> list[_Stretch]:
        gpu, tiles, modules = runtime.device(), max(-(-rows // BLOCK), 1), loaded.modules
        wave, overlaps = (
            transpiler.RESIDENT_BLOCKS * gpu.multiprocessors,
            gpu.capability >= transpiler.OVERLAP_CAPABILITY,
        )
        remaining = np.cumsum([module.groups for module in reversed(modules)])[::-1]
        slices = min(tiles, max(-(-WAVES * wave // int(remaining[0])), -(-tiles // MAX_THREAD_ROWS)))
        body = int(np.sum(remaining * slices > TAIL_WAVES * wave)) if overlaps and slices < tiles else len(modules)
        bounds, stretches = [*(module.first for module in modules), len(self._whole)], []
        for start, stop, own in ((0, body, slices), (body, len(modules), min(tiles, TAIL_CUT * slices))):
            # The first module waits for the inputs, like any kernel, so the others need not.
            launches = [
                (function.prepare(grid=(own, groups), block=BLOCK, early=overlaps and first > 0), first)
                for function, first, groups in modules[start:stop]
            ]
            if count := bounds[stop] - bounds[start]:
                means = loaded.means.prepare(grid=-(-count * WARP // BLOCK), block=BLOCK)
                stretches.append(_Stretch(bounds[start], count, own, launches, means))
        if len(loaded.stretches) >= REMEMBERED_SHAPES:
            loaded.stretches.clear()
        loaded.stretches[rows] = stretches
        return stretches


def _part(array: DeviceArray, first: int, stop: int) -> DeviceArray:
    """Of a contiguous array."""
    item = array.nbytes // max(array.shape[0], 1)
    return dataclasses.replace(array, pointer=array.pointer + first * item, shape=(stop - first, *array.shape[1:]))
