"""The tuned numbers of the primitives, from an H100."""

import functools
from typing import NamedTuple

from gpukit.runtime import Device, ceil_div
from gpukit.runtime.driver import WARP

VECTOR_BYTES = 16

SMALL = 2**18
"""Up to this many elements, small tiles spread the work over more multiprocessors."""

REDUCE_BLOCKS = 4096
"""More would even out the multiprocessors' shares, but leave the last block more totals to reduce."""

COUNTER_BYTES = 48 * 1024
"""The shared memory for a histogram's counters."""

RING = 512
"""The slots of a sort's look-back. With fewer than there are running blocks, some wait for one."""

LARGE_TILES = 3 * 2**20
"""From this many keys, the longer runs that large tiles write outweigh their longer tail."""

HIGH_BITS_KEYS = range(2**10, 2**32)
"""So many 64-bit keys may take the high-bits sort. With more, their upper halves cannot nearly all differ."""


class Tiling(NamedTuple):
    """A tile, in which each of a block's `threads` takes `rows` vectors of `vector_width` elements.

    Registers are capped so that `min_blocks_per_sm` fit on a multiprocessor. A block asks L2 for the tile that is
    `prefetch_distance` after its own; from about 5 MB ahead, tiles leave L2 again before they are used.
    """

    threads: int
    rows: int
    vector_width: int
    min_blocks_per_sm: int
    prefetch_distance: int = 0

    @property
    def size(self) -> int:
        return self.threads * self.rows * self.vector_width

    def tiles(self, n: int) -> int:
        """Count the tiles. Even empty input gets one, which writes any count or total."""
        return max(ceil_div(n, self.size), 1)

    def striding_grid(self, n: int, gpu: Device) -> int:
        """Count the blocks that fill the GPU once; or more, where a block's 32-bit counters could overflow."""
        return max(min(self.tiles(n), self.min_blocks_per_sm * gpu.multiprocessors), ceil_div(n, 2**31))


FIXUP_TIES = Tiling(256, 4, 1, 4)

SINGLE_LAUNCH_SORTS = Tiling(256, 8, 1, 1), Tiling(512, 8, 1, 1)
"""For a sort in one launch, smallest first."""


@functools.cache
def streaming(name: str, itemsize: int, small: bool) -> Tiling:
    """Choose for a kernel that reads each element once. `itemsize` is that of its widest type."""
    width = VECTOR_BYTES // itemsize
    if name == "count_digits":
        return Tiling(1024, 4, width, 1)
    if name == "histogram":
        return Tiling(512, 2 if small else 4, width, 2)
    if small:
        return Tiling(256, min(4, 32 // width), width, 1, 64)
    if name == "reduce":
        return Tiling(512, min(8, 32 // width), width, 2)
    if name in ("scan", "select_items") and itemsize == 1:  # the look-back, and not memory, bounds tiles of 8 KiB
        return Tiling(256, 4, width, 2 if name == "scan" else 3, 128)
    if name == "scan" and itemsize == 8:  # eight rows spill
        return Tiling(256, 6, width, 4, 80)
    return Tiling(256, min(8, 32 // width), width, 4, 64)


@functools.cache
def sorting(key_bytes: int, payload_bytes: int, small: bool, max_shared: int) -> Tiling:
    """Choose for a pass of a sort. Each run that a tile writes has a fixed cost, so tiles are as large as fit."""
    registers = max(key_bytes, 4) // 4 + ceil_div(payload_bytes, 4)
    threads, rows = {1: (1024, 32), 2: (1024, 16), 3: (512, 28), 4: (512, 20)}[registers]
    shape = Tiling(threads, rows // 2 if small else rows, 1, 1)
    while sorting_shared(shape, key_bytes + payload_bytes) > max_shared:
        shape = shape._replace(threads=512) if shape.threads > 512 else shape._replace(rows=shape.rows - 2)
    return shape


def sorting_shared(shape: Tiling, item_bytes: int) -> int:
    """Bound the size of `Shared` in sort_tile.cuh: a counter for each warp and digit, some tables, and the tile."""
    return shape.threads // WARP * 1024 + 2816 + shape.size * item_bytes


def counter_copies(counters: int, shared_bytes: int) -> int:
    """Count the copies of 32-bit counters to keep: a power of two up to one for each lane, or 0 if none fits."""
    return min(1 << (shared_bytes // (4 * counters)).bit_length() >> 1, WARP)
