"""A bootstrap key on the GPU, and the launches that use it: `start`, any `bundle`, `rotate` and `extract`."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from gpukit import runtime
from gpukit.primitives.tiling import launcher
from gpukit.runtime import Call, Device, DeviceArray, Launch
from gpukit.runtime.array import part, upload
from gpukit.tfhe import teams
from gpukit.tfhe.launches import THREADS
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Spectra, Words, roots, transform

SCRATCH_BYTES = 2**28
"""About the most for accumulators, and again for bundles. A larger batch goes in turns."""

PIECE_BYTES = 2**22


def tables(size: int) -> Spectra:
    """`Tables` of spectrum.cuh. The twiddle of residue f of a level is at level + f."""
    points = size // 2
    forward, inverse = np.zeros((2, points), np.int64)
    for level in (1 << stage for stage in range(points.bit_length() - 1)):
        f = np.arange(level)
        forward[level + f], inverse[level + f] = (4 * f + 1) * points // (2 * level), -f * size // level
    return roots(size)[np.stack([forward, inverse, -np.arange(points)])]  # type: ignore[no-any-return]


class Rotator:
    """The key's spectra, which are as large as the key. They are scaled so that a product comes out in Words."""

    def __init__(self, raw: Words, p: Parameters) -> None:
        self._p, self._word = p, teams.word_type(p)
        size = p.polynomial_size
        polynomials, scale = raw.reshape(-1, size), 2.0 ** (8 * self._word.itemsize - 64) / (size // 2)
        self._key = runtime.empty((len(polynomials), size // 2), np.complex128)
        self._tables = runtime.to_device(tables(size))
        self._roots = runtime.to_device(roots(size)[: 2 * size * (p.grouping > 1)])
        with Call(None, ()) as call:
            step = -(-PIECE_BYTES // (8 * size))
            for first in range(0, len(polynomials), step):
                spectra = transform(polynomials[first : first + step]) * scale
                upload(spectra, part(self._key, first, first + len(spectra)), call.stream)
            call.stream.synchronize()

    @property
    def nbytes(self) -> int:
        return self._key.nbytes + self._tables.nbytes + self._roots.nbytes

    def bootstrap(self, call: Call, ciphertexts: DeviceArray, lookups: DeviceArray, out: DeviceArray) -> None:
        """`lookups` is one table of 64-bit integers, or one for each ciphertext."""
        p, count, entries = self._p, math.prod(ciphertexts.shape[:-1]), lookups.shape[-1]
        if not count:
            return
        plan = _plan(p, count, runtime.device())
        accumulators, degrees, spare, bundles = (
            size and call.scratch((size,), np.uint8).pointer for size in plan.scratch
        )
        stride = entries if lookups.size > entries else 0
        for first in range(0, count, plan.turn):
            n, table = min(plan.turn, count - first), lookups.pointer + 8 * first * stride
            source, target = (array.pointer + 8 * first * array.shape[-1] for array in (ciphertexts, out))
            start, extract = (launcher(teams.kernel(name, p), n, THREADS) for name in ("start", "extract"))
            rotate, state = teams.launch(p, plan.teams, n), (degrees, self._tables.pointer, n, accumulators, spare)

            start(
                call, (source, p.steps, table, stride, entries.bit_length() - 1, p.message_bits, degrees, accumulators)
            )
            for step in range(0, p.steps, plan.stretch):
                steps = min(plan.stretch, p.steps - step)
                if p.grouping > 1:
                    _bundling(p, steps)(
                        call, (self._key.pointer, self._roots.pointer, degrees, n, p.steps, step, bundles)
                    )
                rotate(call, (bundles if p.grouping > 1 else self._key.pointer, steps, *state))
            extract(call, (accumulators, target))


@dataclass(frozen=True)
class _Plan:
    """A launch of `rotate` does a `stretch` of steps for a `turn` of ciphertexts."""

    teams: teams.Teams
    turn: int
    stretch: int
    scratch: tuple[int, int, int, int]
    """The bytes of the accumulators, the degrees, the workspaces and the bundles."""


def _plan(p: Parameters, count: int, gpu: Device) -> _Plan:
    """Turns are whole waves of blocks. Bundles are so large that they get one wave, and as many steps as fit."""
    shape, bundled = teams.choose(p, teams.Room.of(count, gpu), gpu.max_shared_bytes), p.grouping > 1
    accumulator = (p.large_dimension + p.polynomial_size) * teams.word_type(p).itemsize
    each = accumulator, 2 * p.steps * 2**p.grouping, 0 if shape.in_shared else shape.workspace_bytes(p)
    wave, bundle = gpu.multiprocessors * shape.blocks * shape.together, 16 * _step_values(p) * bundled
    turn = min(wave * (1 if bundled else max(SCRATCH_BYTES // (wave * sum(each)), 1)), count)
    stretch = min(max(SCRATCH_BYTES // (turn * bundle), 1), p.steps) if bundled else p.steps
    return _Plan(shape, turn, stretch, (turn * each[0], turn * each[1], turn * each[2], turn * stretch * bundle))


def _step_values(p: Parameters) -> int:
    return math.prod(p.bootstrap_key_shape[2:]) // 2


@functools.lru_cache(256)
def _bundling(p: Parameters, steps: int) -> Launch:
    return teams.kernel("bundle", p).prepare(grid=(-(-_step_values(p) // THREADS), steps), block=THREADS)
