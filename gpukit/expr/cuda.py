"""The GPU path: chooses an engine for each call, and finishes the losses."""

import collections
import functools
from typing import Any

import numpy as np

from gpukit.expr import losses, tuning
from gpukit.expr.interpreter.engine import REMEMBERED_SHAPES, Interpreter
from gpukit.expr.mode import FOLDER, Data, Mode
from gpukit.expr.ptx import build
from gpukit.expr.ptx.engine import Transpiled
from gpukit.expr.ptx.tuning import MAX_NODES
from gpukit.expr.syntax.postfix import Postfix
from gpukit.runtime import Call, Device, DeviceArray, Kernel, KernelFamily, Launch, cached_plan, ceil_div

BLOCK = 256
_MOMENTS_BYTES = 32
_LINE_ROWS = 8 * BLOCK

KERNELS = KernelFamily(FOLDER, BLOCK=BLOCK, MOMENTS_BYTES=_MOMENTS_BYTES)


def small_kernel(name: str, dtype: np.dtype[Any]) -> Kernel:
    """Return a kernel that is specialised for the type alone, and has blocks of BLOCK threads."""
    kinds = {f"KIND_{kind.upper()}": number for number, kind in enumerate(losses.KINDS)}
    return KERNELS(name, **Mode(dtype, fastmath=False).kernel_constants(), **kinds)


@cached_plan
def plan_small(gpu: Device, name: str, dtype: np.dtype[Any], threads: int) -> Launch:
    return small_kernel(name, dtype).prepare(grid=ceil_div(threads, BLOCK), block=BLOCK)


def loss_line(call: Call, kind: str, data: Data) -> int:
    """Compute `losses.line` on the device, and return its address."""
    dtype, blocks = data.X.dtype, min(data.rows // _LINE_ROWS + 1, BLOCK)
    (line, partials), arrivals = call.reserve_each(16, blocks * _MOMENTS_BYTES), call.reserve(4, zeroed=True)
    targets = *data.arguments(dtype.itemsize)[-4:], data.rows, losses.KINDS.index(kind)
    plan_small(call.gpu, "loss_line", dtype, blocks * BLOCK)(call, (*targets, partials, arrivals, line))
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

    def loss(self, call: Call, data: Data, params: DeviceArray, out: DeviceArray, kind: str, line: int = 0) -> None:
        self._run(call, self.mode.giving(kind, data.weights is not None), data, params, out)
        if data.weights is not None or kind not in ("mse", "mae"):
            line = line or loss_line(call, kind, data)
            plan_small(call.gpu, "apply_line", out.dtype, out.size)(call, (out, out.size, data.rows, line))

    def _run(self, call: Call, mode: Mode, data: Data, params: DeviceArray, out: DeviceArray) -> None:
        prepare = switch = False
        if cost := self._engine == "auto" and self._estimate(call.gpu, mode, data.rows):
            self._spent[mode] += cost.interpreter
            prepare, wait = (False, False) if call.capturing else tuning.decide(cost, self._spent[mode])
            switch = wait or self._transpiled.is_ready(mode)
        self.last = "ptx" if self._interpreter is None or switch else "interpreter"
        if call.recording:
            call.recording.valid &= not cost or switch  # while it may yet switch, each call counts
            call.recording.hooks.append(functools.partial(setattr, self, "last", self.last))
        if self._interpreter is None or switch:
            self._transpiled.run(call, mode, data, params, out)
            return
        self._interpreter.run(call, mode, data, params, out)
        if cost and prepare:
            self._transpiled.advance(mode, tuning.HIDDEN * cost.interpreter)


def _estimate(postfix: Postfix, gpu: Device, mode: Mode, rows: int) -> tuning.Estimate | None:
    """Predict both engines' times. Return None if PTX would not pay even once it is compiled."""
    cost = tuning.estimate(mode, len(postfix), postfix.nodes, rows, gpu.multiprocessors, build.cores())
    pays = cost.ptx <= tuning.WORTHWHILE * cost.interpreter and np.diff(postfix.starts).max() <= MAX_NODES
    return cost if pays else None
