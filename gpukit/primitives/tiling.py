"""Tile sizes, tuned on an H100, and the kernels that are compiled with them."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukit.runtime import Constant, Kernel, Launch

WARP, PACK_BYTES = 32, 16

SMALL = 2**20
"""Up to this many elements, small tiles spread the work over more multiprocessors."""


@dataclass(frozen=True)
class Tiling:
    """A block of `threads` takes `rows` packs of `pack` elements for each of them.

    Registers are capped so that `blocks` fit on a multiprocessor. A block asks L2 for the tile `ahead` of its own.
    """

    threads: int
    rows: int
    pack: int
    blocks: int
    ahead: int = 0
    extra: tuple[tuple[str, int], ...] = ()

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
    if name in ("histogram", "count_digits"):
        return Tiling(1024, 4, pack, 1)
    if small:
        return Tiling(256, 2, pack, 1)
    return Tiling(256, min(8, 32 // pack), pack, 4, 128)


@functools.cache
def sorting(key_bytes: int, payload_bytes: int, small: bool, max_shared: int) -> Tiling:
    """For a pass of a one-sweep sort."""
    registers = max(key_bytes, 4) // 4 + -(-payload_bytes // 4)
    rows = {1: 32, 2: 16, 3: 12, 4: 10}[registers]
    threads = 256 if small or max_shared < 100_000 else 512
    return Tiling(threads, rows, 1, 1024 // threads, 64)


def sorting_at_once() -> tuple[Tiling, ...]:
    """For a sort in one launch, smallest first."""
    return Tiling(512, 4, 1, 1), Tiling(512, 8, 1, 1)


@functools.cache
def kernel(name: str, tiling: Tiling, **constants: Constant) -> Kernel:
    shape = {"THREADS": tiling.threads, "ROWS": tiling.rows, "PACK": tiling.pack, "BLOCKS": tiling.blocks}
    return Kernel.from_file(
        Path(__file__).with_name("kernels") / f"{name}.cu",
        name,
        constants=shape | {"AHEAD": tiling.ahead} | dict(tiling.extra) | constants,
        options=["--std=c++17", *(["--fmad=false"] if name == "histogram" else [])],
    )


@functools.lru_cache(1024)
def launcher(compiled: Kernel, grid: int, threads: int, shared: int = 0, **options: Any) -> Launch:
    return compiled.prepare(grid=grid, block=threads, shared=shared, **options)
