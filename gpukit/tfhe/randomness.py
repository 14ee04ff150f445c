"""Random words and noise from SHAKE-256."""

import hashlib
import math
import secrets
import warnings

import numpy as np

from gpukit.runtime.checks import integer
from gpukit.tfhe.parameters import Noise, TUniform
from gpukit.tfhe.polynomials import Words

SEED_BYTES = 32

SHARP_BITS = 24
"""Of Gaussian noise, so many top bits come from a float, and any below them are uniform."""


class InsecureSeedWarning(UserWarning):
    """Keys were made from a seed, which is for tests: whoever knows or guesses it has the secret."""


class Randomness:
    """A random source. Unseeded, each draw asks the operating system, so a forked process repeats nothing."""

    def __init__(self, seed: int | None = None) -> None:
        self._seed = None if seed is None else integer(seed, "seed", 0, 2 ** (8 * SEED_BYTES) - 1)
        self._draws = 0
        if self.seeded:
            message = "a seed is for tests only: whoever knows or guesses it has the secret key"
            warnings.warn(message, InsecureSeedWarning, stacklevel=3)

    @property
    def seeded(self) -> bool:
        return self._seed is not None

    def bytes(self, count: int) -> bytes:
        if self._seed is None:
            return hashlib.shake_256(secrets.token_bytes(SEED_BYTES)).digest(count)
        self._draws += 1
        return hashlib.shake_256(self._seed.to_bytes(SEED_BYTES) + self._draws.to_bytes(8)).digest(count)

    def words(self, *shape: int) -> Words:
        return np.frombuffer(self.bytes(8 * math.prod(shape)), "<u8").reshape(shape)

    def bits(self, *shape: int) -> Words:
        return self.words(*shape) & np.uint64(1)

    def noise(self, kind: Noise, *shape: int) -> Words:
        if isinstance(kind, TUniform):
            # Halving t + 2 bits, rounded up, reaches each end in one way and every other value in two.
            drawn = self.words(*shape) >> np.uint64(62 - kind.bound_log)
            return (drawn >> np.uint64(1)) + (drawn & np.uint64(1)) - np.uint64(2**kind.bound_log)  # type: ignore[no-any-return]
        radius, angle = ((self.words(2, *shape) >> np.uint64(11)) + np.uint64(1)) * 2.0**-53
        normal = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)  # Box and Muller's; below 8.6 in size
        errors: Words = np.rint(normal * kind.std * 2.0**64).astype(np.int64).view(np.uint64)
        # A large float has no low bits, and noise that is even more often than odd gives away the secret modulo 2.
        if (blurred := math.frexp(kind.std)[1] + 64 - SHARP_BITS) > 0:
            errors += (self.words(*shape) >> np.uint64(64 - blurred)) - np.uint64(2 ** (blurred - 1))
        return errors
