"""The table's kernels, the sizes of their blocks, and their arguments as the structs that they take."""

import functools
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np

from gpukit import primitives
from gpukit.primitives.tiling import launcher
from gpukit.runtime import Constant, Kernel, Launch, device
from gpukit.runtime.driver import WARP
from gpukit.table.layout import SLOTS
from gpukit.table.scoring import MAX_USES, Rule

THREADS, LOOKUP_THREADS = 128, 256

BLOCKS = {"lookup": 3, "place": 5, "move": 8}
"""Registers are capped so that this many blocks fit on a multiprocessor."""

OVERLAP = 8
"""The threads of a `place` that searches which reach into the next block's positions."""

SPARSE = 4
"""Up to so many keys for each bucket, `place` searches. With more, its threads would pass over too many that are
present, and few digests come from memory for each key anyway."""

TILE_BYTES = 11
"""The shared memory that `lookup` takes for each key of its tile."""

STRETCH = 256
"""The most deltas that a thread of `accumulate` adds up one by one."""

# In the order of their fields, which leaves no padding.
TABLE = struct.Struct("=6Q4I")
OFFER = struct.Struct("=7QIi")
ANSWERS = PLAN = struct.Struct("=5Q")
ENTRIES = struct.Struct("=3Q")
DELTAS = struct.Struct("=3Q2I")
SWEEP = struct.Struct("=2Q2I")

_PIECES = {16: "uint4", 8: "uint2", 4: "unsigned", 2: "unsigned short", 1: "unsigned char"}

# A vector's element, and the type that deltas are added up in. Unsigned bytes wrap around as int8 does in NumPy.
_SUMS = {"float32": ("float", "float"), "float16": ("__half", "float"), "int8": ("unsigned char", "unsigned")}


@functools.cache
def kernel(name: str, **constants: Constant) -> Kernel:
    threads = LOOKUP_THREADS if name == "lookup" else THREADS
    shared: dict[str, Constant] = {"THREADS": threads, "BLOCKS": BLOCKS.get(name, 1), "SLOTS": SLOTS}
    scoring = {"MAX_USES": f"{MAX_USES}u"} | {f"RULE_{rule.name}": str(rule.value) for rule in Rule}
    return Kernel.from_file(
        Path(__file__).with_name("kernels") / f"{name}.cu",
        name,
        constants=shared | scoring | constants,
        options=["--std=c++17"],
        include_dirs=[Path(primitives.__file__).with_name("kernels")],
    )


@functools.cache
def copying(name: str, piece_bytes: int) -> Kernel:
    return kernel(name, Piece=_PIECES[piece_bytes])


@functools.cache
def placing(piece_bytes: int | None) -> tuple[Kernel, int]:
    """`place`, and the positions of a block. Given the pieces in which to copy vectors, it searches too."""
    searches = piece_bytes is not None
    stride = THREADS - OVERLAP * searches
    return kernel("place", Piece=_PIECES[piece_bytes or 16], SEARCHES=searches, STRIDE=stride), stride


def widest_piece(vector_bytes: int, *addresses: int) -> int:
    """The bytes that can be moved at a time, between the table and arrays that start at these addresses."""
    return math.gcd(max(_PIECES), vector_bytes, *addresses)


def over(compiled: Kernel, threads: int, stride: int = THREADS) -> Launch:
    return launcher(compiled, -(-threads // stride), THREADS)


@functools.lru_cache(256)
def over_tiles(lookup: Kernel, keys: int) -> tuple[Launch, int]:
    """A launch, and the keys in its tiles. They make whole waves, and leave half of the shared memory to L1."""
    gpu, blocks = device(), BLOCKS["lookup"]
    resident, most = gpu.multiprocessors * blocks, gpu.max_shared_bytes // 2 // blocks // TILE_BYTES
    waves = max(-(-keys // (resident * most)), 1)
    tile = max(-(-keys // (resident * waves * WARP)) * WARP, THREADS)
    return launcher(lookup, -(-keys // tile), LOOKUP_THREADS, TILE_BYTES * tile), tile


def adding(dtype: np.dtype[Any]) -> Kernel:
    element, total = _SUMS[dtype.name]
    return kernel("accumulate", Element=element, Total=total, STRETCH=STRETCH)


@functools.lru_cache(256)
def over_columns(compiled: Kernel, positions: int, dim: int) -> Launch:
    lanes = min(1 << (dim - 1).bit_length(), WARP)
    return compiled.prepare(grid=-(-positions * lanes // THREADS), block=(lanes, THREADS // lanes))
