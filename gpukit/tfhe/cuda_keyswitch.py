"""A keyswitch key on the GPU, and the launches that use it. kernels/planes.cuh describes the product."""

import math

import numpy as np

from gpukit import runtime
from gpukit.runtime import Array, Call, Device, DeviceArray, Kernel, Launch, cached_plan, ceil_div
from gpukit.runtime.driver import WARP
from gpukit.tfhe import reference, tuning
from gpukit.tfhe.cuda import KERNELS, SHAPE
from gpukit.tfhe.tuning import FEW_THREADS, GROUPS, MAX_DEPTH, PACK_SHARE, ROWS, THREADS

STEP, GROUP, STEP_BYTES = 32, 8, 2048
TILE_STEP_BYTES = GROUPS * STEP_BYTES + ROWS * STEP


def kernel(name: str, base_log: int, levels: int, **constants: int) -> Kernel:
    split = {"BASE_LOG": base_log, "LEVELS": levels, "LIMBS": limbs(base_log), "MAX_STEPS": tuning.MAX_STEPS}
    return KERNELS(name, THREADS=FEW_THREADS if name == "switch_few" else THREADS, ROWS=ROWS, **split, **constants)


def pipeline(max_shared: int) -> dict[str, int]:
    """Fill shared memory with STAGES of DEPTH steps, for `switch_many`. Deeper stages mean fewer barriers."""
    depth = MAX_DEPTH if max_shared >= 3 * MAX_DEPTH * TILE_STEP_BYTES else 2
    return {"GROUPS": GROUPS, "DEPTH": depth, "STAGES": max_shared // (depth * TILE_STEP_BYTES)}


def limbs(base_log: int) -> int:
    """Count the signed bytes that hold a digit, which may be B/2 as well as -B/2."""
    return min(base_log // 8 + 1, 8)


class PreparedKeyswitchKey:
    """A key cut into byte planes: in scratch for one call, or else `kept`, and then ready for any stream."""

    def __init__(self, call: Call, raw: Array, base_log: int, *, kept: bool) -> None:
        self._dimension, levels = map(int, raw.shape[:2])
        self._packs, self._columns = raw.ndim == 4, math.prod(raw.shape[2:])
        bodies = reference.body_columns(raw.shape)
        self._shape = self._dimension, self._columns, bodies.start, bodies.step
        steps, groups = ceil_div(self._dimension, STEP) * levels, ceil_div(self._columns, GROUP)
        self._sizes = base_log, levels, steps, groups
        shape = ((groups * steps + -steps % MAX_DEPTH) * STEP_BYTES,)  # a stage is read whole
        self.array = runtime.empty(shape, np.uint8) if kept else call.scratch(shape, np.uint8)
        # The pool would hold on to a copy in scratch, which is as large as the key.
        source = runtime.to_device(raw) if kept and isinstance(raw, np.ndarray) else call.input(raw)
        split = _plan_blocks(call.gpu, "split_key", base_log, levels, ceil_div(groups * steps * WARP, THREADS))
        split(call, (source, SHAPE.pack(0, *self._shape), self.array))
        if kept:
            call.stream.synchronize()

    def switch(self, call: Call, ciphertexts: DeviceArray, out: DeviceArray) -> None:
        count = ciphertexts.size // (self._dimension + 1)
        if not self._packs:
            self._multiply(call, ciphertexts, count, out.pointer)
            return
        glwes = call.reserve(8 * count * self._columns)
        self._multiply(call, ciphertexts, count, glwes)
        call.clear(out.pointer, out.nbytes)
        _plan_pack(call.gpu, self._columns, count)(call, (glwes, count, self._columns, out.shape[-1], out))

    def _multiply(self, call: Call, ciphertexts: DeviceArray, count: int, out: int) -> None:
        base_log, levels, _, groups = self._sizes
        rows, shape = count * limbs(base_log), SHAPE.pack(count, *self._shape)
        if rows > tuning.FEW_ROWS:
            decompose, multiply, chunks, length, digit_bytes = _plan_many(call.gpu, *self._sizes, ceil_div(rows, ROWS))
            digits = call.reserve(digit_bytes)
            decompose(call, (ciphertexts, shape, chunks, digits, out))
            multiply(call, (digits, self.array, shape, chunks, length, out))
        elif rows:
            _plan_blocks(call.gpu, "switch_few", base_log, levels, groups)(call, (ciphertexts, self.array, shape, out))


@cached_plan
def _plan_blocks(gpu: Device, name: str, base_log: int, levels: int, blocks: int) -> Launch:
    return kernel(name, base_log, levels).prepare(grid=blocks, block=FEW_THREADS if name == "switch_few" else THREADS)


@cached_plan
def _plan_many(
    gpu: Device, base_log: int, levels: int, steps: int, groups: int, row_tiles: int
) -> tuple[Launch, Launch, int, int, int]:
    """Return the two launches, the chunks of a row, the stages of a block, and the bytes of the digits."""
    ring = pipeline(gpu.max_shared_bytes)
    stages, tiles = ceil_div(steps, ring["DEPTH"]), row_tiles * ceil_div(groups, GROUPS)
    chunks = ceil_div(stages * ring["DEPTH"], levels)
    length = tuning.stages_per_block(tiles, stages, ring["DEPTH"], gpu.multiprocessors)
    decompose = _plan_blocks(gpu, "decompose", base_log, levels, row_tiles * ROWS // 8 * chunks * WARP // THREADS)
    multiply = kernel("switch_many", base_log, levels, **ring).prepare(
        grid=tiles * ceil_div(stages, length), block=THREADS, shared=ring["STAGES"] * ring["DEPTH"] * TILE_STEP_BYTES
    )
    return decompose, multiply, chunks, length, row_tiles * ROWS * chunks * levels * STEP


@cached_plan
def _plan_pack(gpu: Device, columns: int, count: int) -> Launch:
    grid = ceil_div(columns, THREADS), ceil_div(count, PACK_SHARE)
    return KERNELS("pack", SHARE=PACK_SHARE).prepare(grid=grid, block=THREADS)
