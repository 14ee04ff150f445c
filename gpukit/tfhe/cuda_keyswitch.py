"""A keyswitch key on the GPU, and the launches that use it. kernels/planes.cuh describes the product."""

import functools
import math
import struct
from dataclasses import dataclass

import numpy as np

from gpukit import runtime
from gpukit.primitives.tiling import launcher
from gpukit.runtime import Call, DeviceArray, Kernel
from gpukit.runtime.arguments import Array
from gpukit.runtime.driver import WARP
from gpukit.tfhe import launches, reference
from gpukit.tfhe.launches import THREADS

STEP, GROUP, STEP_BYTES = 32, 8, 2048

MAX_STEPS = 2048
"""The most that an int32 can add up without overflow."""

FEW_ROWS, FEW_THREADS = 8, 512
"""Up to so many rows take one launch. Half as many threads leave too little of the key in flight."""

ROWS, GROUPS = 128, 4
"""The tile of a block of `switch_many`. Its sums fill half of a multiprocessor's registers."""

MAX_DEPTH, TILE_STEP_BYTES = 4, GROUPS * STEP_BYTES + ROWS * STEP

BLOCK_COST = 12
"""What it costs such a block to start and to add its results, in steps."""

PACK_SHARE = 64
SHAPE = struct.Struct("=q3i4x")


@dataclass(frozen=True)
class Ring:
    """The shared memory of `switch_many`: `stages` of `depth` steps. Deeper stages mean fewer barriers."""

    depth: int
    stages: int

    @property
    def nbytes(self) -> int:
        return self.stages * self.depth * TILE_STEP_BYTES


def ring(max_shared: int) -> Ring:
    depth = MAX_DEPTH if max_shared >= 3 * MAX_DEPTH * TILE_STEP_BYTES else 2
    return Ring(depth, max_shared // (depth * TILE_STEP_BYTES))


def kernel(name: str, base_log: int, levels: int, **constants: int) -> Kernel:
    split = {"BASE_LOG": base_log, "LEVELS": levels, "LIMBS": limbs(base_log), "MAX_STEPS": MAX_STEPS}
    threads = FEW_THREADS if name == "switch_few" else THREADS
    return launches.kernel(name, THREADS=threads, ROWS=ROWS, **split, **constants)


def product(base_log: int, levels: int, shared: Ring) -> Kernel:
    return kernel("switch_many", base_log, levels, GROUPS=GROUPS, DEPTH=shared.depth, STAGES=shared.stages)


def packing() -> Kernel:
    return launches.kernel("pack", SHARE=PACK_SHARE)


def limbs(base_log: int) -> int:
    """The signed bytes that hold a digit, which may be B/2 as well as -B/2."""
    return min(base_log // 8 + 1, 8)


@functools.lru_cache(256)
def share(tiles: int, stages: int, depth: int, multiprocessors: int) -> int:
    """The stages that one block does: few enough not to overflow, and such that the last wave of blocks is full."""
    lengths = {min(-(-stages // blocks), MAX_STEPS // depth) for blocks in range(1, multiprocessors + 1)}

    def cost(length: int) -> int:
        return -(-tiles * -(-stages // length) // multiprocessors) * (length * depth + BLOCK_COST)

    return min(sorted(lengths, reverse=True), key=cost)


class Planes:
    """A raw key, prepared: in scratch for one call, or else `kept`, and then ready for any stream."""

    def __init__(self, call: Call, raw: Array, base_log: int, *, kept: bool) -> None:
        self._dimension, self._levels = map(int, raw.shape[:2])
        self._base_log, self._packs = base_log, raw.ndim == 4
        self._columns, self._body_column = math.prod(raw.shape[2:]), reference.body_column(raw.shape)
        self._steps, self._groups = -(-self._dimension // STEP) * self._levels, -(-self._columns // GROUP)
        shape = ((self._groups * self._steps + -self._steps % MAX_DEPTH) * STEP_BYTES,)  # a stage is read whole
        self.array = runtime.empty(shape, np.uint8) if kept else call.scratch(shape, np.uint8)
        # The pool would hold on to a copy in scratch, which is as large as the key.
        source = runtime.to_device(raw) if kept and isinstance(raw, np.ndarray) else call.input(raw)
        launch = launcher(self._kernel("split_key"), -(-self._groups * self._steps * WARP // THREADS), THREADS)
        launch(call, (source.pointer, self._shape(0), self.array.pointer))
        if kept:
            call.stream.synchronize()

    def switch(self, call: Call, ciphertexts: DeviceArray, out: DeviceArray) -> None:
        (self._pack if self._packs else self._multiply)(call, ciphertexts, out)

    def _multiply(self, call: Call, ciphertexts: DeviceArray, out: DeviceArray) -> None:
        count = ciphertexts.size // (self._dimension + 1)
        rows, shape = count * limbs(self._base_log), self._shape(count)
        if not rows:
            return
        if rows <= FEW_ROWS:
            launch = launcher(self._kernel("switch_few"), self._groups, FEW_THREADS)
            launch(call, (ciphertexts.pointer, self.array.pointer, shape, out.pointer))
            return
        gpu = runtime.device()
        shared = ring(gpu.max_shared_bytes)
        row_tiles, stages = -(-rows // ROWS), -(-self._steps // shared.depth)
        stretches = -(-stages * shared.depth // self._levels)
        digits = call.scratch((row_tiles * ROWS, stretches * self._levels * STEP), np.int8)
        launch = launcher(self._kernel("decompose"), row_tiles * ROWS // 8 * stretches * WARP // THREADS, THREADS)
        launch(call, (ciphertexts.pointer, shape, stretches, digits.pointer, out.pointer))

        tiles = row_tiles * -(-self._groups // GROUPS)
        length = share(tiles, stages, shared.depth, gpu.multiprocessors)
        blocks = tiles * -(-stages // length)
        launch = launcher(product(self._base_log, self._levels, shared), blocks, THREADS, shared.nbytes)
        launch(call, (digits.pointer, self.array.pointer, shape, stretches, length, out.pointer))

    def _pack(self, call: Call, ciphertexts: DeviceArray, out: DeviceArray) -> None:
        count = ciphertexts.size // (self._dimension + 1)
        glwes = call.scratch((count, self._columns), np.uint64)
        self._multiply(call, ciphertexts, glwes)
        call.clear(out.pointer, out.nbytes)
        grid = -(-self._columns // THREADS), -(-count // PACK_SHARE)
        launch = packing().prepare(grid=grid, block=THREADS)
        launch(call, (glwes.pointer, count, self._columns, out.shape[-1], out.pointer))

    def _kernel(self, name: str) -> Kernel:
        return kernel(name, self._base_log, self._levels)

    def _shape(self, count: int) -> bytes:
        return SHAPE.pack(count, self._dimension, self._columns, self._body_column)
