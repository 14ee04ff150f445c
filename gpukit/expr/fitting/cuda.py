"""Gradients and fits on the GPU: plans each expression's derivatives once, and launches kernels/fit.cu."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.expr import losses
from gpukit.expr.cuda import BLOCK, Engines, loss_line, plan_small
from gpukit.expr.fitting import tuning
from gpukit.expr.fitting.method import MAX_PARAMS, Method
from gpukit.expr.mode import FOLDER, Data, Mode, stride_of
from gpukit.expr.syntax.cuda import device_nodes
from gpukit.expr.syntax.postfix import kernel_constants
from gpukit.runtime import (
    Call,
    Device,
    DeviceArray,
    Kernel,
    KernelFamily,
    Launch,
    cached_plan,
    ceil_div,
    empty,
    to_device,
)
from gpukit.runtime.driver import WARP

_STEP_BYTES, _PLAN_BYTES = 16, 64
_STATIC_SHARED_BYTES = 512
_GRADIENT = -1

KERNELS = KernelFamily(
    FOLDER,
    structs=(),
    options={},
    STEP_BYTES=_STEP_BYTES,
    PLAN_BYTES=_PLAN_BYTES,
    MAX_PARAMS=MAX_PARAMS,
    **kernel_constants(),
)


def kernel(mode: Mode, global_slots: bool) -> Kernel:
    method, size = {name.upper(): value for name, value in Method.of(mode.dtype)._asdict().items()}, mode.dtype.itemsize
    shape = {"ROWS": tuning.LANE_ROWS[size], "REGISTERS": tuning.REGISTERS[size], "GLOBAL_SLOTS": global_slots}
    return KERNELS("fit", **mode.kernel_constants(), **method, **shape)


@cached_plan
def _plan(gpu: Device, mode: Mode, count: int, slots: int, tangents: int, rows: int) -> tuple[Launch, tuning.Shape]:
    limits = gpu.multiprocessors, gpu.max_shared_bytes - _STATIC_SHARED_BYTES
    shape = tuning.choose(count, slots, tangents, rows, mode.dtype.itemsize, *limits)
    compiled = kernel(mode, shape.global_bytes > 0)
    return compiled.prepare(grid=shape.blocks, block=shape.warps * WARP, shared=shape.shared_bytes), shape


@dataclass(frozen=True)
class _Class:
    """Expressions that need about as many slots. They share a launch, so that large ones do not crowd out small."""

    members: DeviceArray
    slots: int
    tangents: int


@dataclass(frozen=True)
class _Problem:
    """What stays the same in all the launches of one call."""

    mode: Mode
    packed: DeviceArray
    rows: int
    line: int


class Fitter:
    """A batch's programs for derivatives, on the GPU."""

    def __init__(self, engines: Engines) -> None:
        self._engines, self._dtype, postfix = engines, engines.mode.dtype, engines.postfix
        count, size, used = len(postfix), postfix.nodes, postfix.column_uses > 0
        self._columns = to_device(np.flatnonzero(used), np.int32)
        self._param_starts = to_device(postfix.param_starts)
        *nodes, constants = device_nodes(postfix)
        with np.errstate(over="ignore"):
            self._constants = to_device(constants.numpy(), self._dtype)
        self._steps, self._plans = empty((size, _STEP_BYTES), np.uint8), empty((count, _PLAN_BYTES), np.uint8)
        sizes, scratch = empty((2, count), np.int32), (empty(size, np.int32), empty(size, np.uint8))
        inputs = *nodes, count, to_device(np.cumsum(used) - 1, np.int32), postfix.is_safe
        outputs = *scratch, self._steps, self._plans, sizes
        KERNELS("plan_derivatives")(*inputs, *outputs, grid=ceil_div(count, BLOCK), block=BLOCK)
        slots, tangents = sizes.numpy()
        ranks = np.ceil(np.log2(np.maximum(slots, tuning.MIN_SLOTS)))
        classes = (np.flatnonzero(ranks == rank) for rank in np.unique(ranks)[::-1])
        self._classes = [_Class(to_device(own), int(slots[own].max()), int(tangents[own].max())) for own in classes]

    def gradient(self, call: Call, data: Data, params: DeviceArray, out: DeviceArray, kind: str) -> None:
        call.clear(out.pointer, out.nbytes)
        self._levenberg_marquardt(call, self._problem(call, kind, data), params, 0, _GRADIENT, out, 0)

    def fit(
        self,
        call: Call,
        data: Data,
        start: DeviceArray,
        *out: DeviceArray,
        kind: str,
        steps: int,
        factors: NDArray[Any],
    ) -> None:
        """Fill `out` with the best parameters, their losses and whether they converged."""
        best, best_loss, _ = out
        (count, width), problem = best.shape, self._problem(call, kind, data)
        params, loss = call.scratch(best.shape, self._dtype), call.scratch((count,), self._dtype)
        stopped, table = call.reserve(count), call.constant(factors)
        self._engines.loss(call, data, start, best_loss, kind, problem.line)
        for restart in range(1 + len(factors)):
            factor = table[restart - 1].pointer if restart else 0
            self._levenberg_marquardt(call, problem, start, factor, steps, params, stopped)
            self._engines.loss(call, data, params, loss, kind, problem.line)
            starts = count, self._param_starts, start, stride_of(start)
            found = params, loss, stopped, losses.sign(kind), width, restart == 0
            plan_small(call.gpu, "keep_best", self._dtype, count)(call, (*starts, *found, *out))

    def _problem(self, call: Call, kind: str, data: Data) -> _Problem:
        padded = tuning.padded_rows(data.rows, self._dtype.itemsize)
        packed = call.scratch((self._columns.size + 2, padded), self._dtype)
        columns = self._columns, self._columns.size, packed, padded
        plan_small(call.gpu, "pack", self._dtype, padded)(call, (*data.arguments(self._dtype.itemsize), *columns))
        mode = self._engines.mode.giving(kind, weighted=True).running(self._engines.postfix)
        return _Problem(mode, packed, data.rows, loss_line(call, kind, data))

    def _levenberg_marquardt(
        self, call: Call, problem: _Problem, start: DeviceArray, factor: int, steps: int, out: DeviceArray, stopped: int
    ) -> None:
        program = self._plans.pointer, self._steps.pointer, self._constants
        data = problem.packed, problem.packed.shape[1], problem.rows, self._columns.size, problem.line
        search = self._param_starts, start, stride_of(start), factor, steps, out, stride_of(out), stopped
        for own in self._classes:
            launch, shape = _plan(call.gpu, problem.mode, own.members.size, own.slots, own.tangents, problem.rows)
            slots = shape.entries, own.slots, call.reserve(shape.global_bytes)
            launch(call, (own.members, own.members.size, *program, *data, *search, *slots))
