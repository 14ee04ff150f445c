"""How the blind rotation is spread over threads, and the kernels that are compiled for it."""

import enum
import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from gpukit.primitives.tiling import launcher
from gpukit.runtime import Device, Kernel, Launch
from gpukit.tfhe import launches, noise
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import roots


@dataclass(frozen=True)
class Teams:
    """A thread has `radix` values of a spectrum, and a block rotates `together` ciphertexts.

    Registers are capped so that `blocks` fit on a multiprocessor, and a thread asks for `ahead` parts of the key before
    it needs them. A `paired` ciphertext has two blocks. `overlaid` teams save shared memory for two more barriers,
    and what does not fit `in_shared` goes to scratch. kernels/rotate.cu has the rest.
    """

    radix: int
    together: int = 1
    blocks: int = 1
    ahead: int = 1
    paired: bool = False
    overlaid: bool = False
    in_shared: bool = True

    def threads(self, p: Parameters) -> int:
        return self._in_block(p) * p.polynomial_size // 2 // self.radix

    def workspace_bytes(self, p: Parameters) -> int:
        """No less than `Workspace` takes."""
        spectrum, words = 8 * p.polynomial_size, 0 if self.overlaid else p.polynomial_size * word_type(p).itemsize
        return self._in_block(p) * (spectrum + 16 * self.radix + words) + 2 * spectrum * self.paired + 32

    def _in_block(self, p: Parameters) -> int:
        return 1 if self.paired else self.together * (p.glwe_dimension + 1)


class Room(enum.IntEnum):
    """How many multiprocessors a ciphertext can have."""

    SHARED, ONE, TWO = range(3)

    @classmethod
    def of(cls, ciphertexts: int, gpu: Device) -> "Room":
        return cls(min(gpu.multiprocessors // ciphertexts, 2 if gpu.capability >= (9, 0) else 1))


MAX_HELD = 25
"""The most values of the key that a thread can ask for ahead, without spilling."""

_PAIR = Teams(8, paired=True)
_TUNED = {
    (5, 256, 1, 32, False): (Teams(8, blocks=4, ahead=0), Teams(8, ahead=0)),
    (5, 256, 2, 32, False): (Teams(8, blocks=4, ahead=0), Teams(8, ahead=0)),
    (3, 512, 1, 32, False): (Teams(16, together=2, blocks=3), Teams(16)),
    (4, 512, 1, 32, False): (Teams(16, together=2, blocks=2), Teams(16, ahead=2)),
    (4, 512, 2, 64, False): (Teams(16, together=2, blocks=2), Teams(16)),
    (2, 1024, 1, 32, False): (Teams(16, together=2, blocks=2), Teams(8, blocks=2, ahead=2)),
    (2, 1024, 2, 64, False): (Teams(16, blocks=4), Teams(8, blocks=2, ahead=2)),
    (1, 2048, 1, 32, False): (Teams(32, together=2, blocks=2, ahead=8, overlaid=True), Teams(8), _PAIR),
    (1, 2048, 1, 32, True): (Teams(16, blocks=4, overlaid=True), Teams(8), _PAIR),
    (1, 2048, 2, 32, False): (Teams(16, blocks=3), Teams(16), _PAIR),
    (1, 4096, 1, 32, False): (Teams(16, blocks=2, ahead=0), Teams(16, ahead=0), Teams(8, ahead=0, paired=True)),
    (1, 4096, 2, 32, False): (Teams(16, ahead=0), Teams(16, ahead=0), Teams(8, ahead=0, paired=True)),
    (1, 8192, 1, 32, False): (Teams(32), Teams(32), Teams(16, ahead=0, paired=True)),
    (1, 8192, 2, 32, False): (Teams(16, ahead=2), Teams(16, ahead=2), Teams(16, ahead=0, paired=True)),
}
"""For each Room, on an H100: by k, N, levels, the bits of a word and whether it is multi-bit."""


@functools.lru_cache(256)
def word_type(p: Parameters) -> np.dtype[np.unsignedinteger]:
    """32 bits, if the model leaves room for rounding to them, and a product is 20 deviations below 2^63.

    The room is a hundredth of the variance, and a quarter of the FFT's part, which the kernels do not use up.
    """
    _, terms, levels, polynomials, _, size = p.bootstrap_key_shape
    added = levels * (1 + p.large_dimension / 2) * 2.0**-64 / 12
    fft = terms * noise.fft_error(p.glwe_dimension, size, p.bootstrap_base_log, levels)
    deviation = math.sqrt(terms * polynomials * size) * 2.0 ** (p.bootstrap_base_log + 32) / 12
    fits = added < noise.bootstrap_variance(p) / p.steps / 100 + fft / 4
    narrow = p.bootstrap_base_log * levels < 32 and fits and 20 * deviation < 2**63
    return np.dtype(np.uint32 if narrow else np.uint64)


@functools.lru_cache(256)
def choose(p: Parameters, room: Room, max_shared: int) -> Teams:
    """A tuned shape that fits. Otherwise a radix that leaves few stages to the product, whose registers they fill."""
    points, polynomials = p.polynomial_size // 2, p.glwe_dimension + 1

    def rest(radix: int) -> int:
        return 1 << (points.bit_length() - 1) % (radix.bit_length() - 1)

    radixes = [r for r in (16, 8, 32) if r <= points and rest(r) <= 4 and polynomials * points <= 1024 * r]
    shape = p.glwe_dimension, p.polynomial_size, p.bootstrap_levels
    tuned = _TUNED.get((*shape, 8 * word_type(p).itemsize, p.grouping > 1), ())
    plain = Teams(radixes[0], ahead=int(polynomials**2 * rest(radixes[0]) <= MAX_HELD))
    for teams in [*tuned[room::-1], plain]:
        if teams.workspace_bytes(p) <= max_shared:
            return teams
    return replace(plain, in_shared=False)


def kernel(name: str, p: Parameters, **constants: int | str) -> Kernel:
    shape: dict[str, int | str] = {"SIZE": p.polynomial_size, "POLYS": p.glwe_dimension + 1, "GROUPING": p.grouping}
    return launches.kernel(name, Word=word_type(p), LEVELS=p.bootstrap_levels, **shape | constants)


@functools.lru_cache(256)
def rotation(p: Parameters, teams: Teams) -> Kernel:
    return kernel(
        "rotate",
        p,
        BASE_LOG=p.bootstrap_base_log,
        THREADS=teams.threads(p),
        RADIX=teams.radix,
        TOGETHER=teams.together,
        BLOCKS=teams.blocks,
        AHEAD=teams.ahead,
        PAIRED=teams.paired,
        OVERLAID=teams.overlaid,
        WORKSPACE_BYTES=teams.workspace_bytes(p),
        IN_SHARED=teams.in_shared,
        COSINES=", ".join([*(float(root.real).hex() for root in roots(64)[:32]), "0"]),
    )


def launch(p: Parameters, teams: Teams, ciphertexts: int) -> Launch:
    blocks = 2 * ciphertexts if teams.paired else -(-ciphertexts // teams.together)
    return launcher(rotation(p, teams), blocks, teams.threads(p), teams.workspace_bytes(p) * teams.in_shared)
