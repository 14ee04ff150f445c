"""The table's kernels, the structs that they take, and their launches."""

from pathlib import Path
from typing import Any

import numpy as np

from gpukit.runtime import Constant, Device, Kernel, KernelFamily, Launch, Struct, cached_plan, ceil_div
from gpukit.runtime.driver import WARP
from gpukit.table import tuning
from gpukit.table.layout import COUNTER_BYTES, FILTER_BYTES, HEADER_BYTES, SLOT_BYTES, SLOTS
from gpukit.table.scoring import MAX_USES, Rule
from gpukit.table.tuning import LOOKUP_THREADS, THREADS


def _struct(name: str, pointers: str, **numbers: str) -> Struct:
    return Struct(name, **dict.fromkeys(pointers.split(), "pointer"), **numbers)


_SIZES = dict.fromkeys(["device_rows", "rows", "capacity"], "u8")
_SIZES |= dict.fromkeys(["buckets", "size", "larger", "vector_bytes"], "u4")
TABLE = _struct("Table", "headers filters counters slots device_vectors host_vectors", **_SIZES)
KEY_BATCH = _struct(
    "KeyBatch", "keys vectors scores last_indices set_slots repeats device_stamp", host_stamp="u8", n="u4", rule="i4"
)
OUTPUTS = _struct("Outputs", "vectors found rows buckets key_indices")
PLAN = _struct("Plan", "buckets key_indices rows evicted evicts")
RANKING = _struct("Ranking", "order admitted totals overflowing")
ENTRIES = _struct("Entries", "keys vectors scores")
DELTAS = _struct("Deltas", "values rows key_indices", n="u4", dim="u4")
SWEEP = Struct("Sweep", low="u8", high="u8", first="u4", buckets="u4", only_guests=bool, erase=bool)
BAGS = _struct("Bags", "offsets weights", n="u4", count="u4", size="u4", mean="?")
INITIALIZER = _struct("Initializer", "given", seed="u8", deviation="f4")
GRADIENT = _struct("Gradient", "rows terms bags parts", n="u4")
SETTINGS = Struct("Settings", lr="f8", beta1="f8", beta2="f8", eps="f4")

KERNELS = KernelFamily(
    Path(__file__).with_name("kernels"),
    structs=[TABLE, KEY_BATCH, OUTPUTS, PLAN, RANKING, ENTRIES, DELTAS, SWEEP, BAGS, INITIALIZER, GRADIENT, SETTINGS],
    options={},
    SLOTS=SLOTS,
    HEADER_BYTES=HEADER_BYTES,
    FILTER_BYTES=FILTER_BYTES,
    SLOT_BYTES=SLOT_BYTES,
    COUNTER_BYTES=COUNTER_BYTES,
    MAX_USES=f"{MAX_USES}u",
    **{f"RULE_{rule.name}": rule.value for rule in Rule},
)

TILE_BYTES = 11
"""The shared memory that `lookup` takes for each key of its tile."""

_PIECES = {16: "uint4", 8: "uint2", 4: "unsigned", 2: "unsigned short", 1: "unsigned char"}


def kernel(name: str, piece: int = 16, **constants: Constant) -> Kernel:
    """Return a kernel that copies vectors in pieces of so many bytes."""
    threads, blocks = LOOKUP_THREADS if name == "lookup" else THREADS, tuning.MIN_BLOCKS_PER_SM.get(name, 1)
    return KERNELS(name, THREADS=threads, MIN_BLOCKS_PER_SM=blocks, Piece=_PIECES[piece], **constants)


def accumulate_kernel(dtype: np.dtype[Any]) -> Kernel:
    element, total = (np.uint8, np.uint32) if dtype == np.int8 else (dtype, np.float32)  # unsigned sums wrap around
    return kernel("accumulate", Element=element, Total=total, SEGMENT=tuning.SEGMENT)


def embedding_kernel(
    name: str, element: np.dtype[Any], dim: int, width: int, state_offset: int, states: int
) -> tuple[Kernel, int]:
    """Return one of the kernels that are built on embedding.cuh, and its threads for each vector."""
    pieces, loads = tuning.EMBEDDING.get(name, (1, 1))
    lanes = min(1 << (max(dim // width // pieces, min(dim // width, 4)) - 1).bit_length(), WARP)
    constants: dict[str, Constant] = {"DIM": dim, "WIDTH": width, "LANES": lanes, "LOADS_IN_FLIGHT": loads}
    if name.startswith("update") or name == "list_terms":
        constants |= {"STATES": states, "STATE_OFFSET": state_offset, "LONG": name == "update_long"}
        constants |= {"SHORT": f"{tuning.SHORT_RUN}u", "SEGMENT": f"{tuning.GRADIENT_SEGMENT}u"}
    compiled = kernel(name.removesuffix("_long"), 16, Element=element, **constants)
    return compiled, lanes


@cached_plan
def each(gpu: Device, name: str, threads: int, piece: int = 16, pdl: bool = False) -> Launch:
    """Plan a kernel with so many threads in all."""
    return kernel(name, piece).prepare(grid=ceil_div(threads, THREADS), block=THREADS, pdl=pdl)


@cached_plan
def sort_batch(gpu: Device) -> Launch:
    return KERNELS("sort_batch", THREADS=tuning.SMALL_BATCH // 2).prepare(grid=1, block=tuning.SMALL_BATCH // 2)


@cached_plan
def place(gpu: Device, n: int, piece: int, searches: bool) -> Launch:
    stride = THREADS - tuning.OVERLAP * searches
    compiled = kernel("place", piece if searches else 16, SEARCHES=searches, STRIDE=stride)
    return compiled.prepare(grid=ceil_div(n, stride), block=THREADS, pdl=True)


@cached_plan
def overflow(gpu: Device, n: int, piece: int) -> tuple[Launch, int]:
    """Return the launch, and its number of blocks, which must all run at once."""
    blocks = min(ceil_div(n, THREADS), gpu.multiprocessors * tuning.MIN_BLOCKS_PER_SM["overflow"])
    return kernel("overflow", piece).prepare(grid=blocks, block=THREADS, cooperative=True), blocks


@cached_plan
def lookup(gpu: Device, n: int, piece: int) -> tuple[Launch, int]:
    """Return the launch, and the keys in its tiles. They make whole waves, and leave half of shared memory to L1."""
    blocks = tuning.MIN_BLOCKS_PER_SM["lookup"]
    resident, most = gpu.multiprocessors * blocks, gpu.max_shared_bytes // 2 // blocks // TILE_BYTES
    waves = max(ceil_div(n, resident * most), 1)
    tile = max(ceil_div(n, resident * waves * WARP) * WARP, THREADS)
    return kernel("lookup", piece).prepare(grid=ceil_div(n, tile), block=LOOKUP_THREADS, shared=TILE_BYTES * tile), tile


@cached_plan
def accumulate(gpu: Device, dtype: np.dtype[Any], positions: int, dim: int) -> Launch:
    lanes = min(1 << (dim - 1).bit_length(), WARP)
    return accumulate_kernel(dtype).prepare(grid=ceil_div(positions * lanes, THREADS), block=(lanes, THREADS // lanes))
