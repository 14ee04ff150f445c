"""The interpreter engine: keeps a batch's bytecode on the device, and launches kernels/interpret.cu."""

import functools
from dataclasses import dataclass

import numpy as np

from gpukit import runtime
from gpukit.expr.interpreter import bytecode, cuda_lowering, segments, tuning
from gpukit.expr.mode import FOLDER, Data, Mode
from gpukit.expr.syntax.postfix import Postfix
from gpukit.runtime import Call, Device, DeviceArray, Kernel, KernelFamily, Launch, ceil_div
from gpukit.runtime.driver import WARP

REMEMBERED_SHAPES = 64

KERNELS = KernelFamily(
    FOLDER,
    structs=[segments.SEGMENT],
    options={"interpret": ["--jump-table-density=0"]},  # or nvcc turns the switch over opcodes into comparisons
    WARPS=tuning.WARPS,
    MAX_EXPRESSIONS=tuning.MAX_EXPRESSIONS,
    STAGED_WORDS=tuning.STAGED_WORDS,
    **bytecode.kernel_constants(),
)


def kernel(mode: Mode, rows_per_lane: int) -> Kernel:
    blocks = tuning.RESIDENT_BLOCKS[mode.dtype.itemsize]
    return KERNELS("interpret", ROWS=rows_per_lane, MIN_BLOCKS=blocks, **mode.kernel_constants())


@dataclass(frozen=True)
class _Plan:
    """How one shape of work is launched. The rows' tiles are dealt out among `slices` blocks."""

    launch: Launch
    program: tuple[int, ...]
    segments: int
    slices: int


class Interpreter:
    """A batch's bytecode on the GPU."""

    def __init__(self, postfix: Postfix, dtype: np.dtype[np.generic]) -> None:
        self._postfix, self._code = postfix, cuda_lowering.lower(postfix, dtype)
        self._columns = runtime.to_device(self._code.columns)
        self._tables: dict[tuple[int, int], DeviceArray] = {}
        self._plans: dict[tuple[int, Mode], _Plan] = {}

    @functools.cached_property
    def _param_starts(self) -> DeviceArray:
        return runtime.to_device(self._postfix.param_starts)

    def run(self, call: Call, mode: Mode, data: Data, params: DeviceArray, out: DeviceArray) -> None:
        plan = self._plans.get((data.rows, mode)) or self._plan(call.gpu, data.rows, mode)
        partials = arrivals = 0
        if mode.loss and plan.slices > 1:
            partials = call.reserve(plan.slices * out.nbytes)
            arrivals = call.reserve(4 * plan.segments, zeroed=True)
        parameters = params, params.shape[-1], None if params.ndim == 2 else self._param_starts
        data_arguments = data.arguments(mode.dtype.itemsize)
        plan.launch(call, (*plan.program, *data_arguments, *parameters, out, partials, arrivals, plan.slices))

    def _plan(self, gpu: Device, rows: int, mode: Mode) -> _Plan:
        columns = self._columns.size + mode.loss + mode.weighted + tuning.WARPS
        for lane in tuning.rank_lane_rows(mode.dtype, rows, mode.fastmath):  # the smallest fits on every GPU
            chosen = kernel(mode.running(self._postfix), lane)
            shared = columns * lane * WARP * mode.dtype.itemsize
            if shared + chosen.resources.shared_bytes <= gpu.max_shared_bytes:
                break
        variant = tuning.Variant(mode.dtype, mode.fastmath, mode.loss, lane)
        split = tuning.split(self._code, self._postfix.nodes, variant, rows, gpu.multiprocessors)
        cut = split.words, split.tail
        if cut not in self._tables:
            self._tables[cut] = runtime.to_device(
                segments.cut(self._code, split.words, tuning.MAX_EXPRESSIONS, split.tail)
            )
        groups = ceil_div(self._tables[cut].size, tuning.WARPS)
        slices = split.slices(groups)
        launch = chosen.prepare(grid=groups * slices, block=tuning.WARPS * WARP, shared=shared)
        if len(self._plans) >= REMEMBERED_SHAPES:
            self._plans.clear()
        code, table = self._code, self._tables[cut]
        program = code.words.pointer, code.constants.pointer, table.pointer, table.size, len(self._postfix)
        plan = _Plan(launch, (*program, self._columns.pointer, self._columns.size), table.size, slices)
        return self._plans.setdefault((rows, mode), plan)
