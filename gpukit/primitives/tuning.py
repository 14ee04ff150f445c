"""The tuned numbers of the primitives, from an H100 and an H200."""

import functools
import math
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

TILE_OVERHEAD = 3000
"""What a tile of a sort's pass costs beyond its keys, in keys."""

PARTS = 512
"""A reduction of few rows or columns is cut into about so many blocks. More would lengthen the look-back at its end."""

STRIP = 64
"""The columns that a block takes side by side."""

TOP_THREADS = 2**18
"""A top-k of short rows gives each row more lanes until there are so many threads."""

UNIQUE_SHARE = 8
"""`unique` has a slot for every so many elements. A larger table would drop more repeats, but miss L2 more often."""

PIVOT_BYTES = 64 * 1024
"""The shared memory for a search's first pivots."""

TOP_LEVEL = 4096
"""A block picks the top k among so many entries sooner than it would go through one more level of chunks."""

RANKED_BY_COUNTING = 256
"""Up to this k, comparing each winner with all the others is quicker than one more launch."""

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
    if name == "chunk_best":
        return Tiling(256, 4, width, 4)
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


def columns(itemsize: int, value_bytes: int, inner: int, count: int, length: int, scans: bool) -> tuple[Tiling, int]:
    """Choose for `count` columns, and say how many lanes lie side by side.

    Where there are few columns a strip is narrower, since the look-back then sees more tiles at once. Where they are
    short it is wider, so that every thread has rows.
    """
    width = math.gcd(inner, VECTOR_BYTES // itemsize, 8, 64 // value_bytes)
    rows = min(32 // width, 16 if itemsize < 8 else 8)
    shape = Tiling(256, 2 * rows, width, 2, 32) if scans else Tiling(256, rows, width, 4)  # a scan has one step
    lanes = min(_power_of_two(min(STRIP, math.isqrt(4 * count)) // width), WARP)
    return shape, max(lanes, shape.threads // _power_of_two(ceil_div(length, shape.rows)))


def row_reduction(itemsize: int, rows: int, length: int) -> tuple[Tiling, int]:
    """Choose for reducing rows, with the threads that share one: at most a warp, unless the rows are few and long."""
    width = min(VECTOR_BYTES // itemsize, _power_of_two(length))
    shape = Tiling(256, min(4 if itemsize < 4 else 8, _power_of_two(ceil_div(length, width))), width, 4)
    if length >= shape.size and rows < 16_384:
        return shape, shape.threads
    return shape, min(_power_of_two(ceil_div(length, shape.rows * width)), WARP)


def digit_counts(key_bytes: int, counters: int, flat: bool, max_shared: int) -> tuple[Tiling, int]:
    """Choose for counting digits, with the copies of each counter. Rows get fewer, since each clears and sums them."""
    shape = Tiling(1024 if flat else 512, 4, VECTOR_BYTES // key_bytes, 1 if flat else 2)
    return shape, counter_copies(counters, max_shared if flat else 32 * 1024)


def longest_row(key_bytes: int, max_shared: int) -> int:
    """Return the longest row that one block sorts."""
    return next(length for length in (8192, 4096) if row_sort(length, key_bytes, 0)[1] <= max_shared)


def row_sort(padded: int, key_bytes: int, payload_bytes: int) -> tuple[Tiling, int]:
    """Choose for rows that are `padded` to a power of two, with the shared memory that sort_rows.cu lays out."""
    threads = max(padded // WARP, 64)
    shape = Tiling(threads, WARP, 1, (512 if 8 in (key_bytes, payload_bytes) or threads > 128 else 768) // threads)
    return shape, (shape.size + threads) * (key_bytes + 2 + 4 * (padded > WARP * WARP))


def top_in_registers(length: int, rows: int, k: int, key_bytes: int) -> tuple[Tiling, int, int] | None:
    """Choose for a top-k of short rows, with the entries that a lane keeps and the lanes of a row; or decline."""
    kept, width = max(_power_of_two(k), 8), min(VECTOR_BYTES // key_bytes, 8)
    if kept * max(key_bytes, 2) > 64 or length > (2048 if rows < 1024 else 16384):
        return None
    shape = Tiling(128, max(kept // width, 4), width, 5 if kept * max(key_bytes, 2) == 16 else 3)
    lanes = min(_power_of_two(ceil_div(length, shape.rows * width)), _power_of_two(ceil_div(TOP_THREADS, rows)), WARP)
    return shape, kept, max(lanes, 4 if length > 4 * shape.rows * width else 1)


def selects(length: int, rows: int, k: int) -> bool:
    """Say whether a block for each row picks the top k sooner than the whole GPU sorts them all."""
    return length > 256 and 4 * k <= length and k <= min(max(rows * length // 400, 1024), 2**17)


def chunk_shift(length: int, k: int, key_bytes: int) -> int:
    """Choose the size of a top-k's chunks, so that the picks among them and within them are about equal work."""
    width = VECTOR_BYTES // key_bytes
    size = min(_power_of_two(math.isqrt(length // k)), _power_of_two(2**15 // k + 1) // 2, WARP * width)
    return max(size, width, 8).bit_length() - 1


def top_in_chunks(entries: int, rows: int, gpu: Device) -> Tiling:
    threads = 1024 if entries > 8192 else 512 if rows <= 3 * gpu.multiprocessors else 128
    return Tiling(threads, 1, 1, 1024 // threads)


def search(n: int, pivot_bytes: int, gpu: Device) -> tuple[Tiling, int]:
    """Choose for a search of `n` values, with the levels that a block keeps: no more pivots than it has values."""
    if n <= SMALL:
        return Tiling(256, 1, 1, 4), 0
    return Tiling(1024, 4, 1, 1), min(n // gpu.multiprocessors, PIVOT_BYTES // pivot_bytes).bit_length() - 1


def unique(itemsize: int) -> tuple[Tiling, Tiling, Tiling]:
    """Choose for dropping repeats, for numbering runs, and for filling in the inverse."""
    return Tiling(256, 4, 1, 4), streaming("number_runs", itemsize, True), Tiling(256, 8, 1, 4)


def unique_slots(n: int, key_bytes: int) -> int:
    return ceil_div(min(max(n // UNIQUE_SHARE, 1), 4 << 8 * key_bytes, 2**33), 1024) * 1024


def pass_cost(shape: Tiling, length: int, rows: int, gpu: Device) -> int:
    """Estimate a pass's time from its rounds of tiles, of which the last may leave most multiprocessors idle."""
    return ceil_div(rows * shape.tiles(length), gpu.multiprocessors) * (shape.size + TILE_OVERHEAD)


@functools.cache
def sorting(key_bytes: int, payload_bytes: int, small: bool, max_shared: int) -> Tiling:
    """Choose for a pass of a sort. Each run that a tile writes has a fixed cost, so tiles are as large as fit."""
    registers = max(key_bytes, 4) // 4 + ceil_div(payload_bytes, 4)
    threads, few, many = {1: (1024, 16, 32), 2: (1024, 8, 16), 3: (512, 16, 28), 4: (512, 10, 20)}[registers]
    shape = Tiling(threads, few if small else many, 1, 1)
    while sorting_shared(shape, key_bytes + payload_bytes) > max_shared:
        shape = shape._replace(threads=512) if shape.threads > 512 else shape._replace(rows=shape.rows - 2)
    return shape


def sorting_shared(shape: Tiling, item_bytes: int) -> int:
    """Bound the size of `Shared` in sort_tile.cuh: a counter for each warp and digit, some tables, and the tile."""
    return shape.threads // WARP * 1024 + 2816 + shape.size * item_bytes


def counter_copies(counters: int, shared_bytes: int) -> int:
    """Count the copies of 32-bit counters to keep: a power of two up to one for each lane, or 0 if none fits."""
    return min(1 << (shared_bytes // (4 * counters)).bit_length() >> 1, WARP)


def _power_of_two(n: int) -> int:
    """Round up."""
    return 1 << max(n - 1, 0).bit_length()
