"""A bootstrap key on the GPU, and the launches that use it: `start`, any `bundle`, `rotate` and `extract`."""

import math
from typing import NamedTuple

import numpy as np

from gpukit import runtime
from gpukit.runtime import Call, Constant, Device, DeviceArray, Kernel, Launch, cached_plan, ceil_div
from gpukit.runtime.array import upload
from gpukit.tfhe import tuning
from gpukit.tfhe.cuda import KERNELS
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Spectra, Words, roots, transform
from gpukit.tfhe.tuning import THREADS, BlindRotateConfig

PIECE_BYTES = 2**22


def tables(size: int) -> Spectra:
    """Return the `Tables` of spectrum.cuh. The twiddle of residue f of a level is at level + f."""
    points = size // 2
    forward, inverse = np.zeros((2, points), np.int64)
    for level in (1 << stage for stage in range(points.bit_length() - 1)):
        f = np.arange(level)
        forward[level + f], inverse[level + f] = (4 * f + 1) * points // (2 * level), -f * size // level
    return roots(size)[np.stack([forward, inverse, -np.arange(points)])]  # type: ignore[no-any-return]


class PreparedBootstrapKey:
    """The key's spectra, which are as large as the key. They are scaled so that a product comes out in Words."""

    def __init__(self, raw: Words, p: Parameters) -> None:
        self._p, self._word = p, tuning.word_type(p)
        size = p.polynomial_size
        polynomials, scale = raw.reshape(-1, size), 2.0 ** (8 * self._word.itemsize - 64) / (size // 2)
        self._key = runtime.empty((len(polynomials), size // 2), np.complex128)
        self._tables = runtime.to_device(tables(size))
        self._roots = runtime.to_device(roots(size)[: 2 * size * (p.grouping > 1)])
        with Call(None, ()) as call:
            step = ceil_div(PIECE_BYTES, 8 * size)
            for first in range(0, len(polynomials), step):
                spectra = transform(polynomials[first : first + step]) * scale
                upload(spectra, self._key[first:].pointer, call.stream)
            call.stream.synchronize()

    @property
    def nbytes(self) -> int:
        return self._key.nbytes + self._tables.nbytes + self._roots.nbytes

    def bootstrap(self, call: Call, ciphertexts: DeviceArray, lookups: DeviceArray, out: DeviceArray) -> None:
        """Look up each ciphertext in `lookups`, which is one table of 64-bit integers or one for each."""
        p, count, entries = self._p, math.prod(ciphertexts.shape[:-1]), lookups.shape[-1]
        if not count:
            return
        config, batch, steps_at_once, sizes = _plan_rounds(call.gpu, p, count)
        accumulators, degrees, spare, bundles = map(call.reserve, sizes)
        stride, key, index_bits = entries if lookups.size > entries else 0, self._key.pointer, entries.bit_length() - 1
        for first in range(0, count, batch):
            n, table = min(batch, count - first), lookups.pointer + 8 * first * stride
            source, target = (array.pointer + 8 * first * array.shape[-1] for array in (ciphertexts, out))
            start, rotate, extract = _plan_round(call.gpu, p, config, n)
            start(call, (source, p.steps, table, stride, index_bits, p.message_bits, degrees, accumulators))
            for step in range(0, p.steps, steps_at_once):
                steps = min(steps_at_once, p.steps - step)
                if bundles:
                    _plan_bundle(call.gpu, p, steps)(call, (key, self._roots, degrees, n, p.steps, step, bundles))
                rotate(call, (bundles or key, steps, degrees, self._tables, n, accumulators, spare))
            extract(call, (accumulators, target))


class _Rounds(NamedTuple):
    """How a bootstrap is cut up: a launch of `rotate` does so many `steps` for a `batch` of ciphertexts."""

    config: BlindRotateConfig
    batch: int
    steps: int
    scratch: tuple[int, int, int, int]
    """The bytes of the accumulators, the degrees, the workspaces and the bundles."""


@cached_plan
def _plan_rounds(gpu: Device, p: Parameters, count: int) -> _Rounds:
    """Make each batch whole waves of blocks. Bundles are so large that they get one wave, and as many steps as fit."""
    config, bundled = tuning.choose(p, tuning.SmsPerCiphertext.of(count, gpu), gpu.max_shared_bytes), p.grouping > 1
    accumulator = (p.large_dimension + p.polynomial_size) * tuning.word_type(p).itemsize
    each = accumulator, 2 * p.steps * 2**p.grouping, 0 if config.in_shared else config.workspace_bytes(p)
    wave, bundle = gpu.multiprocessors * config.min_blocks * config.ciphertexts, 16 * _step_values(p) * bundled
    batch = min(wave * (1 if bundled else max(tuning.SCRATCH_BYTES // (wave * sum(each)), 1)), count)
    steps = min(max(tuning.SCRATCH_BYTES // (batch * bundle), 1), p.steps) if bundled else p.steps
    return _Rounds(config, batch, steps, (batch * each[0], batch * each[1], batch * each[2], batch * steps * bundle))


@cached_plan
def _plan_round(gpu: Device, p: Parameters, config: BlindRotateConfig, n: int) -> tuple[Launch, Launch, Launch]:
    start, extract = (kernel(name, p).prepare(grid=n, block=THREADS) for name in ("start", "extract"))
    blocks, shared = 2 * n if config.paired else ceil_div(n, config.ciphertexts), config.workspace_bytes(p)
    rotate = rotate_kernel(p, config).prepare(grid=blocks, block=config.threads(p), shared=shared * config.in_shared)
    return start, rotate, extract


@cached_plan
def _plan_bundle(gpu: Device, p: Parameters, steps: int) -> Launch:
    return kernel("bundle", p).prepare(grid=(ceil_div(_step_values(p), THREADS), steps), block=THREADS)


def _step_values(p: Parameters) -> int:
    return math.prod(p.bootstrap_key_shape[2:]) // 2


def kernel(name: str, p: Parameters, **constants: Constant) -> Kernel:
    shape = {"SIZE": p.polynomial_size, "POLYS": p.glwe_dimension + 1, "GROUPING": p.grouping}
    return KERNELS(name, Word=tuning.word_type(p), LEVELS=p.bootstrap_levels, **shape, **constants)


def rotate_kernel(p: Parameters, config: BlindRotateConfig) -> Kernel:
    return kernel(
        "rotate",
        p,
        BASE_LOG=p.bootstrap_base_log,
        THREADS=config.threads(p),
        RADIX=config.radix,
        CIPHERTEXTS=config.ciphertexts,
        MIN_BLOCKS_PER_SM=config.min_blocks,
        PREFETCH_DISTANCE=config.prefetch,
        PAIRED=config.paired,
        OVERLAID=config.overlaid,
        WORKSPACE_BYTES=config.workspace_bytes(p),
        IN_SHARED=config.in_shared,
        COSINES=", ".join([*(float(root.real).hex() for root in roots(64)[:32]), "0"]),
    )
