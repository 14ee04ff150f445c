"""The GPU path: chooses tile sizes, cuts the work, and launches the interpreter."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpukit import runtime
from gpukit.expr import bytecode, segments
from gpukit.expr.arguments import Array
from gpukit.expr.lowering import lower
from gpukit.expr.postfix import Postfix
from gpukit.runtime import Call, Constant, DeviceArray, Kernel

WARP = 32
WARPS = 4
"""Warps in a block. More would share each tile of X further, but wait longer for each other."""

RESIDENT_BLOCKS = {4: 8, 8: 5}
"""Blocks that a multiprocessor's registers must hold, by the size of a value. More would spill; fewer hide less."""

MAX_EXPRESSIONS = 16
"""Expressions in a segment; a lane keeps the loss of each."""

MIN_SEGMENT_WORDS, MAX_SEGMENT_WORDS = 14, 112
"""The length that segments aim for. Longer ones spread a warp's start-up further, but balance worse."""

STAGED_WORDS = 128
"""Instructions that a warp holds in shared memory, with room for a segment that runs past its aim."""

BLOCKS_PER_MULTIPROCESSOR = 16
"""Blocks to aim for, so that the GPU is still full while the last ones finish."""

BYTES_PER_NODE = 16
SPARE_BYTES = 64 * 1024
"""The program and its scratch fit in BYTES_PER_NODE for each node, or in SPARE_BYTES for a small batch."""


@functools.cache
def kernel(dtype: np.dtype[Any], fastmath: bool, loss: bool, rows_per_lane: int) -> Kernel:
    constants: dict[str, Constant] = {
        "Real": dtype,
        "FAST_MATH": fastmath,
        "LOSS": loss,
        "ROWS": rows_per_lane,
        "WARPS": WARPS,
        "MIN_BLOCKS": RESIDENT_BLOCKS[dtype.itemsize],
        "MAX_EXPRESSIONS": MAX_EXPRESSIONS,
        "STAGED_WORDS": STAGED_WORDS,
    }
    path = Path(__file__).with_name("kernels") / "interpret.cu"
    # Left to itself, nvcc turns the switch over opcodes into a tree of comparisons.
    options = ["--jump-table-density=0"]
    return Kernel.from_file(path, "interpret", constants=constants | bytecode.kernel_constants(), options=options)


def lane_rows(dtype: np.dtype[Any]) -> tuple[int, ...]:
    """The rows that a lane can hold: one, three or four 16-byte packs of them."""
    return tuple(packs * 16 // dtype.itemsize for packs in (1, 3, 4))


@dataclass(frozen=True)
class _Plan:
    """How one shape of work is launched. The rows' tiles are dealt out among `slices` blocks."""

    kernel: Kernel
    segments: DeviceArray
    groups: int
    slices: int
    shared: int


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
        self._tables: dict[int, DeviceArray] = {}

    @functools.cached_property
    def _param_starts(self) -> DeviceArray:
        return runtime.to_device(self._postfix.param_starts)

    def run(self, X: Array, y: Array | None, params: Array, out: Array, stream: object) -> None:
        """Fill `out` with losses against `y`, or with values when there is no `y`."""
        with Call(stream, [X, y, params, out]) as call:
            if not out.size:
                return
            rows, padded = X.shape[0], params.ndim == 2
            plan = self._plan(rows, y is not None)
            partials = arrivals = None
            if y is not None and plan.slices > 1:
                partials = call.scratch((plan.slices, len(self._postfix)), self._dtype)
                arrivals = call.scratch(plan.segments.shape, np.uint32, zeroed=True)
            plan.kernel(
                self._words,
                self._constants,
                plan.segments,
                plan.segments.size,
                len(self._postfix),
                self._columns,
                self._columns.size,
                *_strided(call.input(X)),
                rows,
                *((None, 0) if y is None else _strided(call.input(y))),
                _started(call.input(params)),
                params.shape[-1],
                None if padded else self._param_starts,
                _started(call.output(out)),
                partials,
                arrivals,
                plan.slices,
                grid=plan.groups * plan.slices,
                block=WARPS * WARP,
                shared=plan.shared,
                stream=call.stream,
            )

    def _plan(self, rows: int, loss: bool) -> _Plan:
        # Decoding an instruction costs about as much as carrying it out on 8 rows a lane.
        lane = min(lane_rows(self._dtype), key=lambda n: _tiles(rows, n) * (n + 8))
        tiles = _tiles(rows, lane)
        blocks = BLOCKS_PER_MULTIPROCESSOR * runtime.device().multiprocessors
        most_slices = min(tiles, self._affordable_slices()) if loss else tiles

        words = MAX_SEGMENT_WORDS
        while words > MIN_SEGMENT_WORDS and self._words.size * most_slices < blocks * WARPS * words:
            words //= 2
        if words not in self._tables:
            self._tables[words] = runtime.to_device(segments.cut(self._code, words, MAX_EXPRESSIONS))
        groups = -(-self._tables[words].size // WARPS)
        tiles_per_slice = -(-tiles // min(most_slices, -(-2 * blocks // groups)))
        return _Plan(
            kernel(self._dtype, self._fastmath, loss, lane),
            self._tables[words],
            groups,
            slices=-(-tiles // tiles_per_slice),
            shared=(self._columns.size + loss + WARPS) * lane * WARP * self._dtype.itemsize,
        )

    def _affordable_slices(self) -> int:
        """Each slice of the rows leaves a partial loss for every expression in scratch."""
        budget = max(BYTES_PER_NODE * len(self._postfix.ops), SPARE_BYTES)
        table = (self._words.size // MIN_SEGMENT_WORDS + 1) * (segments.SEGMENT.itemsize + 4)  # with its arrivals
        program = self._words.nbytes + self._constants.nbytes + table
        return max((budget - program) // (len(self._postfix) * self._dtype.itemsize), 1)


def _tiles(rows: int, rows_per_lane: int) -> int:
    return max(-(-rows // (rows_per_lane * WARP)), 1)


def _started(array: DeviceArray) -> DeviceArray:
    """The array's first element, with no stream: the call has already ordered that."""
    return DeviceArray(array.pointer, (), array.dtype, (), array)


def _strided(array: DeviceArray) -> tuple[Any, ...]:
    return _started(array), *(stride // array.dtype.itemsize for stride in array.strides)
