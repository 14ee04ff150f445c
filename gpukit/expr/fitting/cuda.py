"""Gradients and fits on the GPU: plans each expression's derivatives once, and launches kernels/fit.cu."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpukit import runtime
from gpukit.expr import frontend, losses
from gpukit.expr import postfix as nodes
from gpukit.expr.cuda import BLOCK, Engines, launch_small, loss_line
from gpukit.expr.fitting import shapes
from gpukit.expr.fitting.method import MAX_PARAMS, Method
from gpukit.expr.mode import KERNELS, Data, Mode, stride_of
from gpukit.runtime import Call, DeviceArray, Kernel, empty, to_device
from gpukit.runtime.driver import WARP

_STEP_BYTES, _PLAN_BYTES = 16, 64
_LAYOUT = {"STEP_BYTES": _STEP_BYTES, "PLAN_BYTES": _PLAN_BYTES, "MAX_PARAMS": MAX_PARAMS}
_STATIC_SHARED_BYTES = 512
_GRADIENT = -1


@functools.cache
def planning_kernel() -> Kernel:
    constants = nodes.kernel_constants() | _LAYOUT
    return Kernel.from_file(KERNELS / "plan_derivatives.cu", "plan_derivatives", constants=constants)


@functools.cache
def kernel(mode: Mode, far: bool) -> Kernel:
    constants = {
        **mode.kernel_constants(),
        **{name.upper(): value for name, value in Method.of(mode.dtype)._asdict().items()},
        **_LAYOUT,
        "ROWS": shapes.LANE_ROWS[mode.dtype.itemsize],
        "REGISTERS": shapes.REGISTERS[mode.dtype.itemsize],
        "FAR_SLOTS": far,
    }
    return Kernel.from_file(KERNELS / "fit.cu", "fit", constants=constants)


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
    line: DeviceArray


class Fitter:
    """A batch's programs for derivatives, on the GPU."""

    def __init__(self, engines: Engines) -> None:
        self._engines, self._dtype, postfix = engines, engines.mode.dtype, engines.postfix
        count, size, used = len(postfix), len(postfix.ops), postfix.column_uses > 0
        self._columns = to_device(np.flatnonzero(used), np.int32)
        self._param_starts = to_device(postfix.param_starts)
        with np.errstate(over="ignore"):
            self._constants = to_device(postfix.constants, self._dtype)
        self._steps, self._plans = empty((size, _STEP_BYTES), np.uint8), empty((count, _PLAN_BYTES), np.uint8)
        sizes, scratch = empty((2, count), np.int32), (empty(size, np.int32), empty(size, np.uint8))
        inputs = *frontend.upload(postfix), count, to_device(np.cumsum(used) - 1, np.int32)
        planning_kernel()(*inputs, *scratch, self._steps, self._plans, sizes, grid=-(-count // BLOCK), block=BLOCK)
        slots, tangents = sizes.numpy()
        ranks = np.ceil(np.log2(np.maximum(slots, shapes.MIN_SLOTS)))
        classes = (np.flatnonzero(ranks == rank) for rank in np.unique(ranks)[::-1])
        self._classes = [_Class(to_device(own), int(slots[own].max()), int(tangents[own].max())) for own in classes]

    def gradient(self, kind: str, call: Call, data: Data, params: DeviceArray, out: DeviceArray) -> None:
        call.clear(out.pointer, out.nbytes)
        self._descend(call, self._problem(call, kind, data), params, 0, _GRADIENT, out, 0)

    def fit(
        self,
        kind: str,
        steps: int,
        factors: NDArray[np.float64],
        call: Call,
        data: Data,
        start: DeviceArray,
        *outputs: DeviceArray,
    ) -> None:
        """`outputs` are the best parameters, their losses and whether they converged."""
        best, best_loss, _ = outputs
        (count, width), problem = best.shape, self._problem(call, kind, data)
        params, loss = call.scratch(best.shape, self._dtype), call.scratch((count,), self._dtype)
        stopped, table = call.scratch((count,), np.bool_), call.input(factors)
        self._engines.loss(kind, call, data, start, best_loss, problem.line)
        for restart in range(1 + len(factors)):
            factor = table.pointer + (restart - 1) * table.strides[0] if restart else 0
            self._descend(call, problem, start, factor, steps, params, stopped.pointer)
            self._engines.loss(kind, call, data, params, loss, problem.line)
            starts = count, self._param_starts.pointer, start.pointer, stride_of(start)
            found = params.pointer, loss.pointer, stopped.pointer, losses.sign(kind), width, restart == 0
            launch_small("keep_best", self._dtype, count, call, *starts, *found, *(out.pointer for out in outputs))

    def _problem(self, call: Call, kind: str, data: Data) -> _Problem:
        padded = shapes.padded_rows(data.rows, self._dtype.itemsize)
        packed = call.scratch((self._columns.size + 2, padded), self._dtype)
        columns = self._columns.pointer, self._columns.size, packed.pointer, padded
        launch_small("pack", self._dtype, padded, call, *data.arguments(self._dtype.itemsize), *columns)
        mode = self._engines.mode.giving(kind, weighted=True)._replace(extras=self._engines.postfix.has_extras)
        return _Problem(mode, packed, data.rows, loss_line(call, kind, data))

    def _descend(
        self, call: Call, problem: _Problem, start: DeviceArray, factor: int, steps: int, out: DeviceArray, stopped: int
    ) -> None:
        gpu = runtime.device()
        limits = gpu.multiprocessors, gpu.max_shared_bytes - _STATIC_SHARED_BYTES
        shared_arguments = (
            *(table.pointer for table in (self._plans, self._steps, self._constants, problem.packed)),
            problem.packed.shape[1],
            problem.rows,
            self._columns.size,
            problem.line.pointer,
            self._param_starts.pointer,
            start.pointer,
            stride_of(start),
            factor,
            steps,
            out.pointer,
            stride_of(out),
            stopped,
        )
        for own in self._classes:
            shape = shapes.choose(
                own.members.size, own.slots, own.tangents, problem.rows, self._dtype.itemsize, *limits
            )
            far = call.scratch((shape.far_bytes,), np.uint8).pointer if shape.far_bytes else 0
            launch = kernel(problem.mode, bool(far)).prepare(
                grid=shape.blocks, block=shape.warps * WARP, shared=shape.shared_bytes
            )
            launch(call, (own.members.pointer, own.members.size, *shared_arguments, shape.entries, own.slots, far))
