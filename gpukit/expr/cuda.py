"""The GPU path: keeps a batch's bytecode on the device, and launches the interpreter."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpukit import runtime
from gpukit.expr import bytecode, plan, segments
from gpukit.expr.lowering import lower
from gpukit.expr.postfix import Postfix
from gpukit.runtime import Call, Constant, DeviceArray, Kernel, Launch
from gpukit.runtime.arguments import Array

REMEMBERED_SHAPES = 64


@functools.cache
def kernel(dtype: np.dtype[Any], fastmath: bool, loss: bool, rows_per_lane: int) -> Kernel:
    constants: dict[str, Constant] = {
        "Real": dtype,
        "FAST_MATH": fastmath,
        "LOSS": loss,
        "ROWS": rows_per_lane,
        "WARPS": plan.WARPS,
        "MIN_BLOCKS": plan.RESIDENT_BLOCKS[dtype.itemsize],
        "MAX_EXPRESSIONS": plan.MAX_EXPRESSIONS,
        "STAGED_WORDS": plan.STAGED_WORDS,
    }
    path = Path(__file__).with_name("kernels") / "interpret.cu"
    # Left to itself, nvcc turns the switch over opcodes into a tree of comparisons.
    options = ["--jump-table-density=0"]
    return Kernel.from_file(path, "interpret", constants=constants | bytecode.kernel_constants(), options=options)


@dataclass(frozen=True)
class _Prepared:
    """How one shape of work is launched. The rows' tiles are dealt out among `slices` blocks."""

    launch: Launch
    segments: DeviceArray
    slices: int


class Interpreter:
    """A batch's bytecode on the GPU."""

    def __init__(self, postfix: Postfix, dtype: np.dtype[Any], fastmath: bool) -> None:
        self._postfix, self._dtype = postfix, dtype
        self._fastmath = fastmath and dtype == np.float32
        self._code = lower(postfix)
        self._words = runtime.to_device(self._code.words)
        self._columns = runtime.to_device(self._code.columns)
        with np.errstate(over="ignore"):
            self._constants = runtime.to_device(self._code.constants, dtype)
        self._tables: dict[tuple[int, int], DeviceArray] = {}
        self._prepared: dict[tuple[int, bool], _Prepared] = {}

    @functools.cached_property
    def _param_starts(self) -> DeviceArray:
        return runtime.to_device(self._postfix.param_starts)

    def run(self, X: Array, y: Array | None, params: Array, out: Array, stream: object) -> None:
        """Fill `out` with losses against `y`, or with values when there is no `y`."""
        with Call(stream, [X, y, params, out]) as call:
            if not out.size:
                return
            rows, loss = X.shape[0], y is not None
            prepared = self._prepared.get((rows, loss)) or self._prepare(rows, loss)
            partials = arrivals = 0
            if loss and prepared.slices > 1:
                partials = call.scratch((prepared.slices, out.size), self._dtype).pointer
                arrivals = call.scratch(prepared.segments.shape, np.uint32, zeroed=True).pointer
            arguments = (
                self._words.pointer,
                self._constants.pointer,
                prepared.segments.pointer,
                prepared.segments.size,
                out.shape[0],
                self._columns.pointer,
                self._columns.size,
                *_strided(call.input(X)),
                rows,
                *((0, 0) if y is None else _strided(call.input(y))),
                call.input(params).pointer,
                params.shape[-1],
                0 if params.ndim == 2 else self._param_starts.pointer,
                call.output(out).pointer,
                partials,
                arrivals,
                prepared.slices,
            )
            prepared.launch(call, arguments)

    def _prepare(self, rows: int, loss: bool) -> _Prepared:
        gpu = runtime.device()
        for lane in plan.rank_lane_rows(self._dtype, rows):  # the smallest fits on every GPU
            variant = plan.Variant(self._dtype, self._fastmath, loss, lane)
            chosen = kernel(*variant)
            shared = (self._columns.size + loss + plan.WARPS) * lane * plan.WARP * self._dtype.itemsize
            if shared + chosen.resources.shared_bytes <= gpu.max_shared_bytes:
                break
        split = plan.split(self._code, len(self._postfix.ops), variant, rows, gpu.multiprocessors)
        cut = split.words, split.tail
        if cut not in self._tables:
            self._tables[cut] = runtime.to_device(
                segments.cut(self._code, split.words, plan.MAX_EXPRESSIONS, split.tail)
            )
        groups = -(-self._tables[cut].size // plan.WARPS)
        slices = split.slices(groups)
        launch = chosen.prepare(grid=groups * slices, block=plan.WARPS * plan.WARP, shared=shared)
        if len(self._prepared) >= REMEMBERED_SHAPES:
            self._prepared.clear()
        self._prepared[rows, loss] = prepared = _Prepared(launch, self._tables[cut], slices)
        return prepared


def _strided(array: DeviceArray) -> list[int]:
    return [array.pointer, *[stride // array.dtype.itemsize for stride in array.strides]]
