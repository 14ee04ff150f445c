"""A t-test that stays valid when it is looked at after every observation, and its use on many cases at once.

The e-value is the scale-invariant one with a normal mixture, of Wang and Ramdas, "Anytime-valid t-tests and confidence
sequences for Gaussian means with unknown variance". If the mean is zero, the chance that it ever reaches K is 1/K.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

PRECISION = 0.02
"""Of the mixture over the mean, in units of the variance. Less favours large changes, which then take fewer pairs."""

Key = TypeVar("Key")


@dataclass(frozen=True)
class Summary:
    """Observations by their number, their mean, and the sum of their squared deviations from it."""

    n: int
    mean: float
    squares: float

    @classmethod
    def of(cls, observations: Sequence[float], least_deviation: float) -> Self:
        """Summarise observations. A few can agree by luck, so their deviation is at least `least_deviation`."""
        n, mean = len(observations), statistics.fmean(observations)
        return cls(n, mean, max(sum((x - mean) ** 2 for x in observations), max(n - 1, 1) * least_deviation**2))

    @property
    def log_e_value(self) -> float:
        """The evidence that the mean is not zero."""
        n, weight = self.n, self.n + PRECISION
        total = weight * (self.squares + n * self.mean**2)
        return math.log(PRECISION / weight) / 2 + n / 2 * math.log(total / (total - (n * self.mean) ** 2))

    def half_width(self, error: float) -> float:
        """Return half an interval that ever misses the mean with a chance of `error`. At first it is infinite."""
        n, weight = self.n, self.n + PRECISION
        q = (weight / PRECISION / error**2) ** (1 / n)
        room = q * n * n - n * weight * (q - 1)
        return math.sqrt(weight * (q - 1) * self.squares / room) if room > 0 else math.inf


def discoveries(log_e_values: Mapping[Key, float], rate: float) -> set[Key]:
    """The Benjamini-Hochberg procedure for e-values, which holds the false discovery `rate` under any dependence."""
    ranked = sorted(log_e_values, key=lambda key: -log_e_values[key])
    passing = (k for k, key in enumerate(ranked, 1) if log_e_values[key] >= math.log(len(ranked) / (rate * k)))
    return set(ranked[: max(passing, default=0)])
