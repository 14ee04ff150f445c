"""A bootstrap key on the GPU, and the launches that use it: `start`, any bundling, `rotate` and `extract`."""

import math
from typing import NamedTuple

from gpukit import runtime
from gpukit.runtime import Call, Device, DeviceArray, Launch, cached_plan, ceil_div
from gpukit.tfhe import cuda_spectra, tuning
from gpukit.tfhe.cuda_spectra import kernel
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Words, roots
from gpukit.tfhe.tuning import THREADS


class PreparedBootstrapKey:
    """The key's spectra on the current GPU. They are as large as the key."""

    def __init__(self, raw: Words, p: Parameters) -> None:
        self._p, self._key = p, runtime.to_device(raw)
        self._roots = runtime.to_device(roots(p.polynomial_size)[: 2 * p.polynomial_size * (p.grouping > 1)])
        with Call(None, ()) as call:
            self._tables = cuda_spectra.tables(call.gpu, p.polynomial_size)
            cuda_spectra.transform(call, p, self._key)
            call.stream.synchronize()

    @property
    def nbytes(self) -> int:
        return self._key.nbytes + self._tables.nbytes + self._roots.nbytes

    def bootstrap(
        self,
        call: Call,
        ciphertexts: DeviceArray,
        lookups: DeviceArray,
        out: DeviceArray,
        *,
        encoded: bool = False,
        opposites: DeviceArray | None = None,
    ) -> None:
        """Look up each ciphertext. `lookups` has a table for each of some equal runs of them.

        Its entries are messages, or else `encoded` as words. The first ciphertexts also fill any `opposites`, each
        with the entry that lies half of the table further on.
        """
        p, count, entries = self._p, math.prod(ciphertexts.shape[:-1]), lookups.shape[-1]
        if not count:
            return
        encoding = (2**64 - 1, 0) if encoded else (2**p.message_bits - 1, p.message_shift)
        indexing = count // (lookups.size // entries), entries.bit_length() - 1
        batch, sizes = _plan_rounds(call.gpu, p, count)
        accumulators, degrees, spare, bundles, counters = map(call.reserve, sizes)
        key, large = self._key.pointer, 8 * out.shape[-1]
        for first in range(0, count, batch):
            n, source = min(batch, count - first), ciphertexts.pointer + 8 * first * ciphertexts.shape[-1]
            plan = _plan_round(call.gpu, p, n)
            progress = counters if plan.is_cut else 0
            plan.start(call, (source, p.steps, lookups, first, *indexing, *encoding, degrees, accumulators, progress))
            for step in range(0, p.steps, plan.steps):
                steps = min(plan.steps, p.steps - step)
                if bundles:
                    bundle = _plan_bundle(call.gpu, p, n > tuning.FEW_BUNDLES, steps)
                    bundle(call, (key, self._roots, degrees, n, p.steps, step, steps, bundles))
                pieces = plan.whole, tuning.PIECE_STEPS, progress
                plan.rotate(call, (bundles or key, steps, degrees, self._tables, n, accumulators, spare, *pieces))
            extract(call, p, accumulators, n, out.pointer + first * large)
            if opposites and (left := min(opposites.nbytes // large - first, n)) > 0:
                extract(call, p, accumulators, left, opposites.pointer + first * large, p.polynomial_size // 2)


def extract(call: Call, p: Parameters, glwes: int, count: int, out: int, coefficient: int = 0) -> None:
    cuda_spectra.plan_blocks(call.gpu, "extract", p, count)(call, (glwes, coefficient, out))


class _Round(NamedTuple):
    """A batch that fits in scratch. A launch of `rotate` does so many `steps`, with so many `whole` jobs."""

    start: Launch
    rotate: Launch
    steps: int
    whole: int
    is_cut: bool
    scratch: tuple[int, ...]
    """The bytes of the accumulators, the degrees, the workspaces, the bundles and the counters of progress."""


@cached_plan
def _plan_rounds(gpu: Device, p: Parameters, count: int) -> tuple[int, tuple[int, ...]]:
    """Return the ciphertexts of a round, and the scratch. Bundles are so large that a round has one wave of blocks."""
    config = tuning.choose(p, tuning.SmsPerCiphertext.of(count, gpu), gpu.max_shared_bytes)
    batch = wave = gpu.multiprocessors * config.min_blocks * config.ciphertexts
    if p.grouping == 1:
        each = _accumulator_bytes(p) + 4 * p.steps + (0 if config.in_shared else config.workspace_bytes(p))
        batch *= max(tuning.SCRATCH_BYTES // (wave * each), 1)
    sizes = (_plan_round(gpu, p, n).scratch for n in {min(batch, count), count % batch} - {0})
    return batch, tuple(max(each) for each in zip(*sizes, strict=True))


@cached_plan
def _plan_round(gpu: Device, p: Parameters, n: int) -> _Round:
    config = tuning.choose(p, tuning.SmsPerCiphertext.of(n, gpu), gpu.max_shared_bytes)
    jobs, workspace = 2 * n if config.paired else ceil_div(n, config.ciphertexts), config.workspace_bytes(p)
    steps, whole, bundles = p.steps, jobs, 16 * _ggsw_values(p) * n * (p.grouping > 1)
    if bundles:
        steps = ceil_div(steps, ceil_div(steps, max(tuning.BUNDLE_BYTES // bundles, 1)))
    elif config.in_shared and jobs > (wave := gpu.multiprocessors * config.min_blocks):
        whole = max(jobs - int(tuning.CUT_WAVES * wave), 0)
    blocks, shared = whole + (jobs - whole) * ceil_div(p.steps, tuning.PIECE_STEPS), workspace * config.in_shared
    rotate = kernel("rotate", p, config).prepare(grid=blocks, block=config.threads(p), shared=shared)
    spare = 0 if config.in_shared else n * workspace
    scratch = n * _accumulator_bytes(p), 2 * n * p.steps * 2**p.grouping, spare, steps * bundles, 4 * (n + 1)
    return _Round(cuda_spectra.plan_blocks(gpu, "start", p, n), rotate, steps, whole, whole < jobs, scratch)


@cached_plan
def _plan_bundle(gpu: Device, p: Parameters, many: bool, steps: int) -> Launch:
    roots_bytes, threads = 32 * p.polynomial_size, tuning.BUNDLE_THREADS
    if many and gpu.capability >= (9, 0) and roots_bytes <= gpu.max_shared_bytes:
        bundle = kernel("bundle_many", p, LEVELS=p.bootstrap_levels, THREADS=threads)
        return bundle.prepare(grid=gpu.multiprocessors, block=threads, shared=roots_bytes)
    return kernel("bundle_few", p, LEVELS=p.bootstrap_levels).prepare(
        grid=(ceil_div(_ggsw_values(p), THREADS), steps), block=THREADS
    )


def _accumulator_bytes(p: Parameters) -> int:
    return (p.large_dimension + p.polynomial_size) * tuning.word_type(p).itemsize


def _ggsw_values(p: Parameters) -> int:
    return math.prod(p.bootstrap_key_shape[2:]) // 2
