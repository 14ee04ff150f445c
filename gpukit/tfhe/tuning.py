"""The tuned numbers of the TFHE kernels, from an H100: the keyswitch's tiles, and the blind rotation's threads."""

import enum
import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from gpukit.runtime import Device, ceil_div
from gpukit.tfhe import noise
from gpukit.tfhe.parameters import Parameters

THREADS = 256

SCRATCH_BYTES = 2**28
"""About the most for a bootstrap's accumulators. A larger batch goes in several rounds."""

PROGRAM_BYTES = 2**29
"""About the most for the results of a program's lookups, and for the selectors of WoP-PBS. More go in rounds."""

BUNDLE_BYTES = 2**29
"""The most for the bundles of a multi-bit bootstrap. Less makes more launches, each with fewer steps."""

FEW_ROWS, FEW_THREADS = 8, 512
"""A keyswitch of up to so many rows takes one launch. Half as many threads leave too little of the key in flight."""

ROWS, GROUPS, MAX_DEPTH = 128, 4, 4
"""The tile of a block of `switch_many`, whose sums fill half of the registers; and the most steps in a stage."""

MAX_STEPS = 2048
"""The most that an int32 can add up without overflow."""

BLOCK_COST = 12
"""What it costs such a block to start and to add its results, in steps."""

PACK_SHARE = 64
"""The ciphertexts that a thread of `pack` adds up before its one atomic."""

CUT_WAVES, PIECE_STEPS = 1.5, 17
"""The last waves of a blind rotation are cut into pieces. Shorter ones end more evenly, and move more words."""

RIPPLE, RIPPLE_FROM = 8, 32
"""From so many integers on, a carry ripples through 8 blocks. That saves a quarter of the lookups for 5 more layers."""

FEW_BUNDLES, BUNDLE_THREADS = 4, 384
"""Up to so many ciphertexts, `bundle_few` is the faster. `bundle_many` has as many threads as its registers allow."""


def stages_per_block(tiles: int, stages: int, depth: int, multiprocessors: int) -> int:
    """Choose for `switch_many`: few enough not to overflow, and such that the last wave of blocks is full."""
    lengths = {min(ceil_div(stages, blocks), MAX_STEPS // depth) for blocks in range(1, multiprocessors + 1)}

    def cost(length: int) -> int:
        return ceil_div(tiles * ceil_div(stages, length), multiprocessors) * (length * depth + BLOCK_COST)

    return min(sorted(lengths, reverse=True), key=cost)


@dataclass(frozen=True)
class BlindRotateConfig:
    """A launch's shape: a thread has `radix` values of a spectrum, and a block so many `ciphertexts`.

    Registers are capped so that `min_blocks` fit on a multiprocessor, and a thread asks for `prefetch` parts of the key
    before it needs them. A `paired` ciphertext has two blocks. An `overlaid` workspace saves shared memory for two more
    barriers, and one that does not fit `in_shared` goes to scratch. Levels that are `summed` share one inverse
    transform, at the cost of a second spectrum in registers. A `fused` product keeps a quarter of a spectrum there.
    L2 is asked for the key so many `steps_ahead`.
    """

    radix: int
    ciphertexts: int = 1
    min_blocks: int = 1
    prefetch: int = 1
    paired: bool = False
    overlaid: bool = False
    in_shared: bool = True
    summed: bool = False
    fused: bool = False
    steps_ahead: int = 2

    def threads(self, p: Parameters) -> int:
        return self._in_block(p) * p.polynomial_size // 2 // self.radix

    def workspace_bytes(self, p: Parameters) -> int:
        """Bound the size of `Workspace`."""
        spectrum, words = 8 * p.polynomial_size, 0 if self.overlaid else p.polynomial_size * word_type(p).itemsize
        return self._in_block(p) * (spectrum + 16 * self.radix + words) + 2 * spectrum * self.paired + 32

    def _in_block(self, p: Parameters) -> int:
        return 1 if self.paired else self.ciphertexts * (p.glwe_dimension + 1)


class SmsPerCiphertext(enum.IntEnum):
    """How many multiprocessors a ciphertext can have."""

    SHARED, ONE, TWO = range(3)

    @classmethod
    def of(cls, ciphertexts: int, gpu: Device) -> "SmsPerCiphertext":
        return cls(min(gpu.multiprocessors // ciphertexts, 2 if gpu.capability >= (9, 0) else 1))


MAX_HELD = 25
"""The most values of the key that a thread can ask for ahead, without spilling."""

MAX_SUMMING_THREADS = 256
"""A larger block has too few registers for each thread to sum the levels in."""

_C = BlindRotateConfig
_PAIR = _C(8, paired=True)
_S = functools.partial(BlindRotateConfig, summed=True)
_TUNED = {
    (5, 256, 1, 32, False): (_C(8, min_blocks=4, prefetch=0), _C(8, prefetch=0)),
    (5, 256, 2, 32, False): (_S(8, min_blocks=4, prefetch=0), _S(8, prefetch=0)),
    (3, 512, 1, 32, False): (_C(16, ciphertexts=2, min_blocks=3), _C(16)),
    (4, 512, 1, 32, False): (_C(16, ciphertexts=2, min_blocks=2), _C(16, prefetch=2)),
    (4, 512, 2, 64, False): (_S(16, ciphertexts=2, min_blocks=2), _S(16)),
    (2, 1024, 1, 32, False): (_C(16, ciphertexts=2, min_blocks=2), _C(8, min_blocks=2, prefetch=2)),
    (2, 1024, 2, 64, False): (_S(16, min_blocks=3, prefetch=0), _S(8, prefetch=3)),
    (2, 1024, 3, 64, False): (_S(16, min_blocks=3, prefetch=0), _S(8, prefetch=3)),
    (1, 2048, 1, 32, False): (
        _C(32, ciphertexts=2, min_blocks=2, prefetch=4, overlaid=True, fused=True, steps_ahead=1),
        _C(8),
        _PAIR,
    ),
    (1, 2048, 1, 32, True): (_C(16, min_blocks=4, overlaid=True, steps_ahead=0), _C(8, steps_ahead=1), _PAIR),
    (1, 2048, 2, 32, False): (_S(16, min_blocks=3), _S(16), _PAIR),
    (1, 4096, 1, 32, False): (_C(16, min_blocks=2, prefetch=0), _C(16, prefetch=0), _C(8, prefetch=0, paired=True)),
    (1, 4096, 2, 32, False): (_S(16, prefetch=0), _S(16, prefetch=0), _C(8, prefetch=0, paired=True)),
    (1, 8192, 1, 32, False): (_C(32), _C(32), _C(16, prefetch=0, paired=True)),
    (1, 8192, 2, 32, False): (_C(32), _C(32), _C(16, prefetch=0, paired=True)),
}
"""One for each SmsPerCiphertext, by k, N, levels (3 for any more), the bits of a word and whether it is multi-bit."""


@functools.lru_cache(256)
def word_type(p: Parameters) -> np.dtype[np.unsignedinteger]:
    """Choose 32 bits if the model leaves room for rounding to them, and a product is 20 deviations below 2^63.

    The room is a hundredth of the variance, and a quarter of the FFT's part, which the kernels do not use up.
    """
    _, terms, levels, polynomials, _, size = p.bootstrap_key_shape
    added = levels * (1 + p.large_dimension / 2) * 2.0**-64 / 12
    fft = terms * noise.fft_error(p.glwe_dimension, size, p.bootstrap_base_log, levels)
    deviation = math.sqrt(terms * levels * polynomials * size) * 2.0 ** (p.bootstrap_base_log + 32) / 12
    fits = added < noise.bootstrap_variance(p) / p.steps / 100 + fft / 4
    narrow = p.bootstrap_base_log * levels < 32 and fits and 20 * deviation < 2**63
    return np.dtype(np.uint32 if narrow else np.uint64)


@functools.lru_cache(256)
def choose(p: Parameters, sms: SmsPerCiphertext, max_shared: int) -> BlindRotateConfig:
    """Return a tuned shape that fits, or else the general one."""
    shape = p.glwe_dimension, p.polynomial_size, min(p.bootstrap_levels, 3)
    tuned = _TUNED.get((*shape, 8 * word_type(p).itemsize, p.grouping > 1), ())
    fitting = (config for config in tuned[sms::-1] if config.workspace_bytes(p) <= max_shared)
    return next(fitting, general(p, max_shared))


def general(p: Parameters, max_shared: int) -> BlindRotateConfig:
    """Return a block for one ciphertext of any set, with a radix that leaves the product few stages in registers."""
    points, polynomials = p.polynomial_size // 2, p.glwe_dimension + 1

    def rest(radix: int) -> int:
        return 1 << (points.bit_length() - 1) % (radix.bit_length() - 1)

    radix = next(r for r in (16, 8, 32) if r <= points and rest(r) <= 4 and polynomials * points <= 1024 * r)
    config = BlindRotateConfig(radix, prefetch=int(polynomials**2 * rest(radix) <= MAX_HELD))
    summed = p.bootstrap_levels > 1 and config.threads(p) <= MAX_SUMMING_THREADS
    return replace(config, summed=summed, in_shared=config.workspace_bytes(p) <= max_shared)


def round_size(count: int, each_bytes: int) -> int:
    """Return how many items go in a round. The rounds are even, and fit in PROGRAM_BYTES if an item does."""
    most = max(PROGRAM_BYTES // max(each_bytes, 1), 1)
    return ceil_div(count, ceil_div(count, most)) if count else 1
