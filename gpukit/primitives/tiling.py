"""Tile sizes, tuned on an H100, and the kernels that are compiled with them."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

from gpukit.runtime import Constant, Kernel, Launch
from gpukit.runtime.driver import WARP

PACK_BYTES = 16

SMALL = 2**18
"""Up to this many elements, small tiles spread the work over more multiprocessors."""


@dataclass(frozen=True)
class Tiling:
    """A block of `threads` takes `rows` packs of `pack` elements for each of them.

    Registers are capped so that `blocks` fit on a multiprocessor. A block asks L2 for the tile `ahead` of its own;
    from about 5 MB ahead, tiles leave L2 again before they are used.
    """

    threads: int
    rows: int
    pack: int
    blocks: int
    ahead: int = 0

    @property
    def size(self) -> int:
        return self.threads * self.rows * self.pack

    def tiles(self, n: int) -> int:
        """Even empty input gets one, which writes any count or total."""
        return max(-(-n // self.size), 1)


@functools.cache
def streaming(name: str, itemsize: int, small: bool) -> Tiling:
    """For the kernels that read each element once. `itemsize` is that of their widest type."""
    pack = PACK_BYTES // itemsize
    if name == "count_digits":
        return Tiling(1024, 4, pack, 1)
    if name == "histogram":
        return Tiling(512, 2 if small else 4, pack, 2)
    if small:
        return Tiling(256, min(4, 32 // pack), pack, 1, 64)
    if name == "reduce":
        return Tiling(512, min(8, 32 // pack), pack, 2)
    if name in ("scan", "select_items") and itemsize == 1:  # the look-back, and not memory, bounds tiles of 8 KiB
        return Tiling(256, 4, pack, 2 if name == "scan" else 3, 128)
    if name == "scan" and itemsize == 8:  # eight rows spill
        return Tiling(256, 6, pack, 4, 80)
    return Tiling(256, min(8, 32 // pack), pack, 4, 64)


@functools.cache
def sorting(key_bytes: int, payload_bytes: int, small: bool, max_shared: int) -> Tiling:
    """For a pass of a one-sweep sort. Each run that a tile writes has a fixed cost, so tiles are as large as fit."""
    registers = max(key_bytes, 4) // 4 + -(-payload_bytes // 4)
    threads, rows = {1: (1024, 32), 2: (1024, 16), 3: (512, 28), 4: (512, 20)}[registers]
    shape = Tiling(threads, rows // 2 if small else rows, 1, 1)
    while sorting_shared(shape, key_bytes + payload_bytes) > max_shared:
        shape = replace(shape, threads=512) if shape.threads > 512 else replace(shape, rows=shape.rows - 2)
    return shape


def sorting_shared(shape: Tiling, item_bytes: int) -> int:
    """No less than `Shared` in sort_tile.cuh takes: a counter for each warp and digit, some tables, and the tile."""
    return shape.threads // WARP * 1024 + 2816 + shape.size * item_bytes


def counter_copies(counters: int, shared_bytes: int) -> int:
    """How many copies of these 32-bit counters to keep: a power of two up to one for each lane, or 0 if none fits."""
    return min(1 << (shared_bytes // (4 * counters)).bit_length() >> 1, WARP)


def mending() -> Tiling:
    return Tiling(256, 4, 1, 4)


def sorting_at_once() -> tuple[Tiling, ...]:
    """For a sort in one launch, smallest first."""
    return Tiling(256, 8, 1, 1), Tiling(512, 8, 1, 1)


@functools.cache
def kernel(name: str, tiling: Tiling, **constants: Constant) -> Kernel:
    shape = {"THREADS": tiling.threads, "ROWS": tiling.rows, "PACK": tiling.pack, "BLOCKS": tiling.blocks}
    return Kernel.from_file(
        Path(__file__).with_name("kernels") / f"{name}.cu",
        name,
        constants=shape | {"AHEAD": tiling.ahead} | constants,
        options=["--std=c++17", *(["--fmad=false"] if name == "histogram" else [])],
    )


@functools.lru_cache(1024)
def launcher(compiled: Kernel, grid: int, threads: int, shared: int = 0, cooperative: bool = False) -> Launch:
    return compiled.prepare(grid=grid, block=threads, shared=shared, cooperative=cooperative)
