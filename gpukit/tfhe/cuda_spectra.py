"""What the kernels that transform polynomials share: their constants, their tables of roots, and `transform`."""

import functools

import numpy as np

from gpukit import runtime
from gpukit.runtime import Call, Constant, Device, DeviceArray, Kernel, Launch, cached_plan
from gpukit.tfhe import tuning
from gpukit.tfhe.cuda import KERNELS
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import roots
from gpukit.tfhe.tuning import BlindRotateConfig

RESIDENT_BLOCKS = 4
"""The blocks for each multiprocessor of a kernel that strides over its work, each of which may need a workspace."""


@functools.cache
def tables(gpu: Device, size: int) -> DeviceArray:
    """Return the `Tables` of spectrum.cuh on the current GPU. The twiddle of residue f of a level is at level + f."""
    points = size // 2
    forward, inverse = np.zeros((2, points), np.int64)
    for level in (1 << stage for stage in range(points.bit_length() - 1)):
        f = np.arange(level)
        forward[level + f], inverse[level + f] = (4 * f + 1) * points // (2 * level), -f * size // level
    shift, lane = np.divmod(np.arange(-96, 32), 32)  # these count only at the one size of fused_product.cuh
    shifted = [(4 * (lane + 32 * shift) + 1) * (16 >> stage) for stage in range(5)] + [-lane * (1 + 128 * shift)]
    return runtime.to_device(roots(size)[np.concatenate([forward, inverse, -np.arange(points), *shifted]) % (2 * size)])


def kernel(name: str, p: Parameters, config: BlindRotateConfig | None = None, **others: Constant) -> Kernel:
    """Return a kernel for the ciphertexts of a set. One that includes spectrum.cuh needs a `config`."""
    constants: dict[str, Constant] = {
        "Word": tuning.word_type(p),
        "SIZE": p.polynomial_size,
        "POLYS": p.glwe_dimension + 1,
        "GROUPING": p.grouping,
    }
    if config:
        constants |= {
            "LEVELS": p.bootstrap_levels,
            "BASE_LOG": p.bootstrap_base_log,
            "THREADS": config.threads(p),
            "RADIX": config.radix,
            "CIPHERTEXTS": config.ciphertexts,
            "MIN_BLOCKS_PER_SM": config.min_blocks,
            "PREFETCH_DISTANCE": config.prefetch,
            "STEPS_AHEAD": config.steps_ahead,
            "PAIRED": config.paired,
            "OVERLAID": config.overlaid,
            "FUSED": config.fused,
            "SUMMED": config.summed,
            "WORKSPACE_BYTES": config.workspace_bytes(p),
            "IN_SHARED": config.in_shared,
            "COSINES": ", ".join([*(float(root.real).hex() for root in roots(64)[:32]), "0"]),
        }
    return KERNELS(name, **constants | others)


def transform(call: Call, p: Parameters, ggsws: DeviceArray) -> None:
    """Replace words by their spectra, scaled so that an external product comes out in the set's `word_type`."""
    size = p.polynomial_size
    rows = ggsws.nbytes // (8 * (p.large_dimension + size))
    launch, spare_bytes = plan_strided(call.gpu, "transform", p, rows, LEVELS=1, BASE_LOG=1, SUMMED=False)
    scale = 2.0 ** (8 * tuning.word_type(p).itemsize - 64) / (size // 2)
    launch(call, (ggsws.pointer, rows, scale, tables(call.gpu, size).pointer, call.reserve(spare_bytes)))


@cached_plan
def plan_blocks(gpu: Device, name: str, p: Parameters, blocks: int) -> Launch:
    return kernel(name, p).prepare(grid=blocks, block=tuning.THREADS)


@cached_plan
def plan_strided(gpu: Device, name: str, p: Parameters, count: int, **others: Constant) -> tuple[Launch, int]:
    """Return the launch of a kernel whose blocks stride over GLWE ciphertexts, and the bytes of its workspaces."""
    config, blocks = tuning.general(p, gpu.max_shared_bytes), min(count, RESIDENT_BLOCKS * gpu.multiprocessors)
    each = config.workspace_bytes(p)
    launch = kernel(name, p, config, **others).prepare(
        grid=blocks, block=config.threads(p), shared=each * config.in_shared
    )
    return launch, 0 if config.in_shared else blocks * each
