"""The GPU path: chooses an engine for each call, and finishes the losses."""

import collections
import functools
from typing import Any

import numpy as np

from gpukit import runtime
from gpukit.expr import costs, losses
from gpukit.expr.interpreter import REMEMBERED_SHAPES, Interpreter
from gpukit.expr.mode import KERNELS, Data, Mode
from gpukit.expr.postfix import Postfix
from gpukit.expr.ptx import build
from gpukit.expr.ptx.engine import MAX_NODES, Transpiled
from gpukit.runtime import Call, DeviceArray, Kernel

BLOCK = 256
_MOMENTS_BYTES = 32
_LINE_ROWS = 8 * BLOCK


@functools.cache
def small_kernel(name: str, dtype: np.dtype[Any]) -> Kernel:
    """One that is specialised for the type alone, and has blocks of BLOCK threads."""
    constants = {
        **Mode(dtype, fastmath=False).kernel_constants(),
        **{f"KIND_{kind.upper()}": number for number, kind in enumerate(losses.KINDS)},
        "BLOCK": BLOCK,
        "MOMENTS_BYTES": _MOMENTS_BYTES,
    }
    return Kernel.from_file(KERNELS / f"{name}.cu", name, constants=constants)


def launch_small(name: str, dtype: np.dtype[Any], threads: int, call: Call, *arguments: Any) -> None:
    small_kernel(name, dtype).prepare(grid=-(-threads // BLOCK), block=BLOCK)(call, arguments)


def loss_line(call: Call, kind: str, data: Data) -> DeviceArray:
    """`losses.line`, on the device."""
    dtype, blocks = data.X.dtype, min(data.rows // _LINE_ROWS + 1, BLOCK)
    line, partials = call.scratch((2,), np.float64), call.scratch((blocks, _MOMENTS_BYTES), np.uint8)
    arrivals = call.scratch((1,), np.uint32, zeroed=True)
    targets = *data.arguments(dtype.itemsize)[-4:], data.rows, losses.KINDS.index(kind)
    launch_small("loss_line", dtype, blocks * BLOCK, call, *targets, partials.pointer, arrivals.pointer, line.pointer)
    return line


class Engines:
    """A batch on the GPU. `last` names the engine of the latest call."""

    def __init__(self, postfix: Postfix, dtype: np.dtype[Any], fastmath: bool, engine: str) -> None:
        self.postfix, self.mode, self._engine = postfix, Mode(dtype, fastmath), engine
        self._interpreter = None if engine == "ptx" else Interpreter(postfix, dtype)
        self._transpiled = Transpiled(postfix, dtype)
        self._spent: dict[Mode, float] = collections.defaultdict(float)
        self._estimate = functools.lru_cache(REMEMBERED_SHAPES)(functools.partial(_estimate, postfix))
        self.last: str | None = None

    def compile(self, mode: Mode) -> None:
        if self._engine != "interpreter" and len(self.postfix):
            self._transpiled.load(mode)

    def evaluate(self, call: Call, data: Data, params: DeviceArray, out: DeviceArray) -> None:
        self._run(call, self.mode, data, params, out)

    def loss(
        self, kind: str, call: Call, data: Data, params: DeviceArray, out: DeviceArray, line: DeviceArray | None = None
    ) -> None:
        self._run(call, self.mode.giving(kind, data.weights is not None), data, params, out)
        if data.weights is not None or kind not in ("mse", "mae"):
            line = line or loss_line(call, kind, data)
            launch_small("apply_line", out.dtype, out.size, call, out.pointer, out.size, data.rows, line.pointer)

    def _run(self, call: Call, mode: Mode, data: Data, params: DeviceArray, out: DeviceArray) -> None:
        prepare = switch = False
        if cost := self._engine == "auto" and self._estimate(mode, data.rows):
            self._spent[mode] += cost.interpreter
            prepare, wait = costs.decide(cost, self._spent[mode])
            switch = wait or self._transpiled.is_ready(mode)
        if self._interpreter is None or switch:
            self.last = "ptx"
            self._transpiled.run(call, mode, data, params, out)
            return
        self.last = "interpreter"
        self._interpreter.run(call, mode, data, params, out)
        if cost and prepare:
            self._transpiled.advance(mode, costs.HIDDEN * cost.interpreter)


def _estimate(postfix: Postfix, mode: Mode, rows: int) -> costs.Estimate | None:
    """None if PTX would not pay even once it is compiled."""
    gpu = runtime.device()
    cost = costs.estimate(mode, len(postfix), len(postfix.ops), rows, gpu.multiprocessors, build.cores())
    pays = cost.ptx <= costs.WORTHWHILE * cost.interpreter and np.diff(postfix.starts).max() <= MAX_NODES
    return cost if pays else None
