"""The interpreter engine: keeps a batch's bytecode on the device, and launches kernels/interpret.cu."""

import functools
from dataclasses import dataclass

import numpy as np

from gpukit import runtime
from gpukit.expr import bytecode, frontend, plan, segments
from gpukit.expr.mode import KERNELS, Data, Mode
from gpukit.expr.postfix import Postfix
from gpukit.runtime import Call, DeviceArray, Kernel, Launch
from gpukit.runtime.driver import WARP

REMEMBERED_SHAPES = 64


@functools.cache
def kernel(mode: Mode, rows_per_lane: int) -> Kernel:
    constants = {
        **mode.kernel_constants(),
        **bytecode.kernel_constants(),
        "ROWS": rows_per_lane,
        "WARPS": plan.WARPS,
        "MIN_BLOCKS": plan.RESIDENT_BLOCKS[mode.dtype.itemsize],
        "MAX_EXPRESSIONS": plan.MAX_EXPRESSIONS,
        "STAGED_WORDS": plan.STAGED_WORDS,
    }
    # Left to itself, nvcc turns the switch over opcodes into a tree of comparisons.
    options = ["--jump-table-density=0"]
    return Kernel.from_file(KERNELS / "interpret.cu", "interpret", constants=constants, options=options)


@dataclass(frozen=True)
class _Prepared:
    """How one shape of work is launched. The rows' tiles are dealt out among `slices` blocks."""

    launch: Launch
    segments: DeviceArray
    slices: int


class Interpreter:
    """A batch's bytecode on the GPU."""

    def __init__(self, postfix: Postfix, dtype: np.dtype[np.generic]) -> None:
        self._postfix, self._code = postfix, frontend.lower(postfix)
        self._words = runtime.to_device(self._code.words)
        self._columns = runtime.to_device(self._code.columns)
        with np.errstate(over="ignore"):
            self._constants = runtime.to_device(self._code.constants, dtype)
        self._tables: dict[tuple[int, int], DeviceArray] = {}
        self._prepared: dict[tuple[int, Mode], _Prepared] = {}

    @functools.cached_property
    def _param_starts(self) -> DeviceArray:
        return runtime.to_device(self._postfix.param_starts)

    def run(self, call: Call, mode: Mode, data: Data, params: DeviceArray, out: DeviceArray) -> None:
        prepared = self._prepared.get((data.rows, mode)) or self._prepare(data.rows, mode)
        partials = arrivals = 0
        if mode.loss and prepared.slices > 1:
            partials = call.scratch((prepared.slices, out.size), mode.dtype).pointer
            arrivals = call.scratch(prepared.segments.shape, np.uint32, zeroed=True).pointer
        arguments = (
            self._words.pointer,
            self._constants.pointer,
            prepared.segments.pointer,
            prepared.segments.size,
            out.shape[0],
            self._columns.pointer,
            self._columns.size,
            *data.arguments(mode.dtype.itemsize),
            params.pointer,
            params.shape[-1],
            0 if params.ndim == 2 else self._param_starts.pointer,
            out.pointer,
            partials,
            arrivals,
            prepared.slices,
        )
        prepared.launch(call, arguments)

    def _prepare(self, rows: int, mode: Mode) -> _Prepared:
        gpu, columns = runtime.device(), self._columns.size + mode.loss + mode.weighted + plan.WARPS
        for lane in plan.rank_lane_rows(mode.dtype, rows, mode.fastmath):  # the smallest fits on every GPU
            chosen = kernel(mode._replace(extras=self._postfix.has_extras), lane)
            shared = columns * lane * WARP * mode.dtype.itemsize
            if shared + chosen.resources.shared_bytes <= gpu.max_shared_bytes:
                break
        variant = plan.Variant(mode.dtype, mode.fastmath, mode.loss, lane)
        split = plan.split(self._code, len(self._postfix.ops), variant, rows, gpu.multiprocessors)
        cut = split.words, split.tail
        if cut not in self._tables:
            self._tables[cut] = runtime.to_device(
                segments.cut(self._code, split.words, plan.MAX_EXPRESSIONS, split.tail)
            )
        groups = -(-self._tables[cut].size // plan.WARPS)
        slices = split.slices(groups)
        launch = chosen.prepare(grid=groups * slices, block=plan.WARPS * WARP, shared=shared)
        if len(self._prepared) >= REMEMBERED_SHAPES:
            self._prepared.clear()
        self._prepared[rows, mode] = prepared = _Prepared(launch, self._tables[cut], slices)
        return prepared
