"""How kernels/fit.cu is launched for expressions of one size. The constants were tuned on an H100."""

from typing import NamedTuple

from gpukit.runtime import ceil_div
from gpukit.runtime.driver import WARP

LANE_ROWS = {4: 4, 8: 2}
"""Rows in a lane, by the size of a value. More would spread a step's decoding further, but fit fewer warps."""

REGISTERS = {4: 64, 8: 64}
MIN_SLOTS = 4
"""Expressions that need no more slots than this share a launch."""

MAX_WARPS = 16

WARPS_WANTED = 16
"""For each multiprocessor. With too few expressions for that, several warps share the rows of each."""

BALANCING_WARPS, BALANCING_TILES = 8, 8
"""Up to so many warps share an expression anyway, if each gets so many tiles. The slowest fit then ends sooner."""

GLOBAL_SLOT_BYTES = 2**28
"""The scratch for slots that do not fit in shared memory."""


class Shape(NamedTuple):
    """A launch's shape. `global_bytes` is 0 if the slots are in shared memory, and `entries` sizes a triangle."""

    blocks: int
    warps: int
    entries: int
    shared_bytes: int
    global_bytes: int


def padded_rows(rows: int, itemsize: int) -> int:
    """A whole number of tiles."""
    tile = WARP * LANE_ROWS[itemsize]
    return ceil_div(rows, tile) * tile


def choose(
    count: int, slots: int, tangents: int, rows: int, itemsize: int, multiprocessors: int, shared_limit: int
) -> Shape:
    """Choose the shape for `count` expressions, each with at most so many slots and final tangents."""
    tile = WARP * LANE_ROWS[itemsize]
    tiles, slot_bytes = max(ceil_div(rows, tile), 1), slots * tile * itemsize
    entries = ((tangents + 1) * (tangents + 2) // 2 + 1) // 2 * 2  # even, to keep the slots aligned
    filling = ceil_div(WARPS_WANTED * multiprocessors, count)
    warps = min(max(filling, min(tiles // BALANCING_TILES, BALANCING_WARPS)), tiles, MAX_WARPS)
    room = shared_limit - 2 * 8 * entries
    if slot_bytes + 8 * entries <= room:
        warps = min(warps, room // (slot_bytes + 8 * entries))
        return Shape(count, warps, entries, (2 + warps) * 8 * entries + warps * slot_bytes, 0)
    warps = max(min(warps, room // (8 * entries), GLOBAL_SLOT_BYTES // slot_bytes), 1)
    blocks = max(min(count, GLOBAL_SLOT_BYTES // (warps * slot_bytes)), 1)
    return Shape(blocks, warps, entries, (2 + warps) * 8 * entries, blocks * warps * slot_bytes)
