"""How a batch and its rows are dealt out to warps. The constants were tuned on an H100."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpukit.expr.interpreter.bytecode import Bytecode
from gpukit.expr.interpreter.segments import SEGMENT
from gpukit.runtime import ceil_div
from gpukit.runtime.driver import WARP

WARPS = 4
"""Warps in a block. More would share each tile of X further, but wait longer for each other."""

RESIDENT_BLOCKS = {4: 8, 8: 5}
"""Blocks that a multiprocessor's registers must hold, by the size of a value. More would spill; fewer hide less."""

WAVES = 2
"""How many times the blocks should fill the GPU at least, so that it is still busy while the last ones finish."""

TAIL_WAVES = 0.6
"""How much of the last wave is cut into shorter segments, so that all multiprocessors finish together."""

MAX_EXPRESSIONS = 16
"""Expressions in a segment. Each takes shared memory for the lanes' shares of its loss."""

MIN_SEGMENT_WORDS, MAX_SEGMENT_WORDS = 14, 112
"""The length that segments aim for. Longer ones spread a warp's start-up further, but balance worse."""

STAGED_WORDS = 128
"""Instructions that a warp holds in shared memory, with room for a segment that runs past its aim."""

DECODE_ROWS = 8
"""Decoding an instruction costs about as much as carrying it out on this many rows a lane."""

PRECISE_WIDEST = 1.3
"""What precise math costs more with the most rows in a lane, where its code overflows the instruction cache."""

BYTES_PER_NODE = 16
SPARE_BYTES = 64 * 1024
"""The program and its scratch fit in BYTES_PER_NODE for each node, or in SPARE_BYTES for a small batch."""


class Variant(NamedTuple):
    """What the kernel is specialised for. `lane` is the number of rows that a lane holds."""

    dtype: np.dtype[Any]
    fastmath: bool
    loss: bool
    lane: int


@dataclass(frozen=True)
class Split:
    """Segments of `words` words, with a `tail` of shorter ones. Each works through `tiles` tiles of rows."""

    words: int
    tail: int
    tiles: int
    most_slices: int
    wanted_blocks: int

    def slices(self, groups: int) -> int:
        """Among how many blocks the tiles are dealt out, when the segments make `groups` blocks."""
        tiles_each = ceil_div(self.tiles, min(self.most_slices, ceil_div(self.wanted_blocks, groups)))
        return ceil_div(self.tiles, tiles_each)


def lane_rows(dtype: np.dtype[Any]) -> tuple[int, ...]:
    """List the rows that a lane can hold: one, three or four 16-byte vectors of them."""
    return tuple(vectors * 16 // dtype.itemsize for vectors in (1, 3, 4))


def rank_lane_rows(dtype: np.dtype[Any], rows: int, fastmath: bool = True) -> list[int]:
    """Sort `lane_rows` from the fastest for this many rows to the slowest."""
    costs = {lane: float(_tiles(rows, lane) * (lane + DECODE_ROWS)) for lane in lane_rows(dtype)}
    costs[max(costs)] *= 1 if fastmath else PRECISE_WIDEST
    return sorted(costs, key=costs.__getitem__)


def split(code: Bytecode, nodes: int, variant: Variant, rows: int, multiprocessors: int) -> Split:
    dtype, fastmath, loss, lane = variant
    tiles, wave = _tiles(rows, lane), RESIDENT_BLOCKS[dtype.itemsize] * multiprocessors
    most_slices = min(tiles, _affordable_slices(code, nodes, dtype)) if loss else tiles
    # A fast matrix is bound by its stores, so a warp's start-up costs it nothing and balance is all.
    words = MAX_SEGMENT_WORDS // 2 if fastmath and not loss else MAX_SEGMENT_WORDS
    while words > MIN_SEGMENT_WORDS and code.words.size * most_slices < WAVES * wave * WARPS * words:
        words //= 2
    tapers = tiles == 1 and words >= 4 * MIN_SEGMENT_WORDS
    return Split(words, int(TAIL_WAVES * wave * WARPS * words) if tapers else 0, tiles, most_slices, 2 * WAVES * wave)


def _affordable_slices(code: Bytecode, nodes: int, dtype: np.dtype[Any]) -> int:
    """Count the slices of rows that fit in scratch, where each leaves a partial loss for every expression."""
    table = (code.words.size // MIN_SEGMENT_WORDS + 1) * (SEGMENT.dtype.itemsize + 4)  # with its arrivals
    program = code.words.nbytes + code.constants.size * dtype.itemsize + table
    spare = max(BYTES_PER_NODE * nodes, SPARE_BYTES) - program
    return max(spare // ((len(code.starts) - 1) * dtype.itemsize), 1)


def _tiles(rows: int, lane: int) -> int:
    return max(ceil_div(rows, lane * WARP), 1)
