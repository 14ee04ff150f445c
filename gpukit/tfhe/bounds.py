"""What is publicly known of ciphertexts: the range of each value, and how much noise it can have."""

import math
import secrets
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.tfhe import noise
from gpukit.tfhe.parameters import Parameters

MAX_SOURCES = 4096
"""A sum of more independent noises is bounded in parts of this size, whose deviations are added."""

Floats = NDArray[np.float64]

_LOW, _HIGH, _REST, _SOURCES, _WEIGHTS = 0, 1, 2, slice(3, None, 2), slice(4, None, 2)


@dataclass(frozen=True)
class Bounds:
    """A batch's values lie from `low` to `high` before they wrap around, and `std` bounds their noise's deviation."""

    low: int
    high: int
    std: float

    def __post_init__(self) -> None:
        whole = all(isinstance(end, (int, np.integer)) and abs(int(end)) < 2**256 for end in (self.low, self.high))
        if not (whole and self.low <= self.high and isinstance(self.std, Real) and 0 <= self.std < 2**64):
            raise ArgumentError(f"bounds must be two integers in order and a deviation, not {self!r}")

    @classmethod
    def assumed(cls, p: Parameters, *, small: bool = False) -> Self:
        """Return the bounds of words without a history: any padding bit, and the noise of a lookup's result."""
        variance = noise.lookup_variance(p) + small * noise.keyswitch_variance(p)
        return cls(0, 2 ** (p.message_bits + (not p.is_wop)) - 1, math.sqrt(variance))

    def fit(self, p: Parameters) -> bool:
        """Whether the padding bit is sure to be clear."""
        return self.low >= 0 and self.high < 2**p.message_bits


class Tracker:
    """The bounds of each ciphertext of a batch. Its rows are indexed as the words are, so views share both.

    A row has the least and the greatest value, a deviation whose origin is not known, and then pairs of a source and
    its weighted deviation. A source is the random number of one encryption or bootstrap. The weights of one source are
    added before they are squared, so `a + a` has twice the deviation of `a`, and `a + b` has √2 times.
    """

    def __init__(self, rows: Floats) -> None:
        self.rows = rows

    @classmethod
    def within(cls, shape: tuple[int, ...], bounds: Bounds) -> Self:
        """Noise that may be correlated with any other."""
        return cls(np.full((*shape, 5), np.array([bounds.low, bounds.high, bounds.std, 0, 0], float)))

    @classmethod
    def fresh(cls, shape: tuple[int, ...], low: ArrayLike, high: ArrayLike, variance: float) -> Self:
        rows = np.zeros((*shape, 5))
        sources = secrets.randbits(52) + np.arange(math.prod(shape)).reshape(shape)
        rows[..., _LOW], rows[..., _HIGH], rows[..., 3], rows[..., 4] = low, high, sources, math.sqrt(variance)
        return cls(rows)

    @property
    def bounds(self) -> Bounds:
        if not self.rows.size:
            return Bounds(0, 0, 0.0)
        low, high = self.rows[..., _LOW].min(), self.rows[..., _HIGH].max()
        return Bounds(int(low), int(high), float(self._deviations().max()))

    def __getitem__(self, index: tuple[Any, ...]) -> "Tracker":
        return Tracker(self.rows[*index, :])

    def copy(self) -> "Tracker":
        return Tracker(self.rows.copy())

    def overwrite(self, other: "Tracker") -> None:
        """Take the bounds of a tracker with a single source, such as a keyswitch or a bootstrap gives."""
        self.rows[..., :5], self.rows[..., 5:] = other.rows, 0

    def affine(self, factors: ArrayLike, plains: ArrayLike = 0) -> "Tracker":
        rows, factors = self.rows.copy(), np.asarray(factors, float)[..., None]
        rows[..., :2] = np.sort(rows[..., :2] * factors) + np.asarray(plains)[..., None]
        rows[..., _REST, None] *= abs(factors)
        rows[..., _WEIGHTS] *= factors
        return Tracker(rows)

    def plus(self, other: "Tracker") -> "Tracker":
        shorter, longer = sorted([self.rows, other.rows], key=lambda rows: rows.shape[-1])
        rows = np.concatenate([longer, shorter[..., 3:]], axis=-1)
        rows[..., :3] += shorter[..., :3]
        end = longer.shape[-1]
        for column in range(end, rows.shape[-1], 2):
            source, weight = rows[..., column, None], rows[..., column + 1, None]
            shared = (longer[..., _SOURCES] == source) & (source != 0)
            rows[..., 4 : longer.shape[-1] : 2] += shared * weight
            rows[..., column : column + 2] *= ~shared.any(axis=-1, keepdims=True)
            if rows[..., column + 1].any():
                rows[..., end : end + 2] = rows[..., column : column + 2]
                end += 2
        total = Tracker(rows[..., :end])
        return total if end <= 3 + 2 * MAX_SOURCES else total.with_noise(0)

    def with_noise(self, variance: float) -> "Tracker":
        """Return the bounds after independent noise is added. The sources are forgotten."""
        rows = np.zeros((*self.rows.shape[:-1], 5))
        rows[..., :2], rows[..., _REST] = self.rows[..., :2], np.sqrt(self._deviations() ** 2 + variance)
        return Tracker(rows)

    def _deviations(self) -> Floats:
        return self.rows[..., _REST] + np.linalg.norm(self.rows[..., _WEIGHTS], axis=-1)  # type: ignore[no-any-return]


def require_reliable(p: Parameters, variance: float, precision: float, refusal: str, remedy: str) -> None:
    """Refuse noise with which a message of so many bits would be misread more often than the parameters allow."""
    found, allowed = noise.misreading_log2(variance, precision), math.log2(p.failure)
    if found > allowed + 1e-6:
        raise ArgumentError(
            f"{refusal}: with its noise, the chance of a wrong message is {_chance(found)}, and these parameters "
            f"allow {_chance(allowed)}; {remedy}"
        )


def _chance(log2: float) -> str:
    return f"{2**log2:.2g}" if log2 > -20 else f"2^{log2:.1f}"
