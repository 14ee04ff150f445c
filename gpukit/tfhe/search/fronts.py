"""The Pareto fronts of the decompositions: those that no other beats in both cost and noise. Only these are cached."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpukit.tfhe import noise
from gpukit.tfhe.search.space import Ring

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

BASE_LOGS, LEVELS = np.array([(b, levels) for levels in range(1, 65) for b in range(1, 64 // levels + 1)]).T
"""Every decomposition that fits in a word, by its levels."""

IDEAL = 0
"""The option that stands for a choice not yet made. None costs less, and none has less noise."""


@dataclass(frozen=True)
class Front:
    """Pareto fronts, in tables by ring and option. The options are IDEAL, then `count` by rising cost."""

    count: Integers
    base_log: Integers
    levels: Integers
    variance: Floats
    gain: Floats
    """What an external product multiplies the variance of its key by, where that is not yet part of `variance`."""

    @classmethod
    def of(cls, variance: Floats, gain: Floats | None = None, least_key: Floats | None = None) -> "Front":
        """Find the fronts in tables by ring and decomposition. A key's variance is at least `least_key`."""
        gain, kept = np.zeros_like(variance) if gain is None else gain, []
        for ring, gains in enumerate(gain):
            lowest = variance[ring] + (0 if least_key is None else gains * least_key[ring])
            beats = (LEVELS[:, None] <= LEVELS) & (lowest[:, None] < lowest) & (gains[:, None] <= gains)
            kept.append(np.flatnonzero(~beats.any(axis=0)))
        count = np.array([len(options) for options in kept])
        chosen = np.array([np.pad(options, (1, count.max() - len(options)), "edge") for options in kept])
        variance, gain = (np.take_along_axis(table, chosen, axis=1) for table in (variance, gain))
        variance[:, IDEAL], gain[:, IDEAL] = variance.min(axis=1), gain.min(axis=1)
        return cls(count, BASE_LOGS[chosen], LEVELS[chosen], variance, gain)


class Rings:
    """What depends on k and N alone. Each array has a row for each ring."""

    def __init__(self, rings: tuple[Ring, ...], security: int) -> None:
        self.k, self.size = np.array(rings).T
        self.d = self.k * self.size
        self.fresh: Floats = noise.secure_variance(self.d, security)
        self.transform_cost: Floats = self.size * (np.log2(self.size) + 1)
        self._columns = self.k[:, None], self.size[:, None]

    def product_cost(self, front: Front) -> Floats:
        k, size = self._columns
        return (k + 1) * ((front.levels + 1) * self.transform_cost[:, None] + (k + 1) * front.levels * size)  # type: ignore[no-any-return]

    @functools.cached_property
    def rotation(self) -> Front:
        """Return the front for one step of a blind rotation."""
        return Front.of(noise.external_product(*self._columns, BASE_LOGS, LEVELS, self.fresh[:, None]))

    @functools.cached_property
    def packing(self) -> Front:
        return Front.of(noise.packing(self.d[:, None], BASE_LOGS, LEVELS, self.fresh[:, None]))

    @functools.cached_property
    def circuit(self) -> Front:
        """Return the front for a product with the result of a circuit bootstrap."""
        k, size = self._columns
        least = self.packing.variance[:, IDEAL] + noise.LEAST_SECURE_DIMENSION * self.rotation.variance[:, IDEAL] / 2
        gain = (k + 1) * size * noise.digits(BASE_LOGS, LEVELS)
        return Front.of(noise.external_product(k, size, BASE_LOGS, LEVELS, 0), gain, least)


class Keyswitches:
    """The base that adds the least variance for a word of the mask, for each number of levels and each n."""

    _APART = 256
    """More than the range of the logarithms of those variances."""

    def __init__(self, dimensions: range, security: int, balanced: bool) -> None:
        self.first, self.last, self._width = dimensions[0], dimensions[-1], len(dimensions)
        keys = noise.secure_variance(np.array(dimensions), security)
        every = noise.word_switch(BASE_LOGS[:, None], LEVELS[:, None], keys, balanced)
        by_levels = [every, *(every[levels == LEVELS] for levels in range(1, 65))]
        self._variance = np.array([table.min(axis=0) for table in by_levels])
        best = np.array([table.argmin(axis=0) for table in by_levels])
        self._base_log, self._most_levels = best + 1, LEVELS[best[IDEAL]]
        self._order = (self._APART * np.arange(65)[:, None] - np.log(self._variance)).ravel()

    def variance(self, levels: Integers, n: Integers) -> Floats:
        """Return the added variance, which never rises with n."""
        return self._variance.take(levels * self._width + (n - self.first))

    def base_log(self, levels: Integers, n: Integers) -> Integers:
        return self._base_log.take(levels * self._width + (n - self.first))  # type: ignore[no-any-return]

    def most_levels(self, n: Integers) -> Integers:
        """Return the levels that give the least variance."""
        return self._most_levels.take(n - self.first)  # type: ignore[no-any-return]

    def least_dimension(self, levels: Integers, room: Floats) -> Integers:
        """Find the least n whose variance may be within a positive `room`. It is past the last if none is."""
        wanted = self._APART * levels - np.log(np.maximum(room, 2.0**-200)) - 1e-9
        return self._order.searchsorted(wanted) - levels * self._width + self.first  # type: ignore[no-any-return]


rings = functools.lru_cache(16)(Rings)
keyswitches = functools.lru_cache(16)(Keyswitches)
