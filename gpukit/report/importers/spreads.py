"""asv's summary of a case's samples, from the samples themselves or from what a harness keeps of them."""

import functools
import math
import statistics
from collections.abc import Sequence

from gpukit.bench.sampling import median_interval
from gpukit.report.importers.model import number
from gpukit.report.model import Spread

QUARTILE = statistics.NormalDist().inv_cdf(0.75)
"""A normal distribution's quartiles, in standard deviations from its mean."""

_MEDIAN_ERROR = math.sqrt(math.pi / 2)  # the standard error of a normal median, in those of the mean
_LEAST_FOR_RANKS = 8  # with fewer samples, even the extremes do not hold the median with 99% confidence


def of_samples(samples: Sequence[float]) -> tuple[float, Spread | None]:
    """Return the median and its spread. A single sample has none."""
    ordered, n = sorted(map(number, samples)), len(samples)
    if n < 2:
        return statistics.median(ordered), None
    q25, median, q75 = statistics.quantiles(ordered, method="inclusive")
    if n < _LEAST_FOR_RANKS:
        half = _half_width(statistics.stdev(ordered), n)
        return median, Spread(n, q25, q75, min(median - half, ordered[0]), max(median + half, ordered[-1]))
    return median, Spread(n, q25, q75, *median_interval(ordered))


def of_deviation(value: float, deviation: float, n: int = 0) -> Spread | None:
    """Return the spread of normal samples. `n` is 0 if it is not known, and the interval is then one deviation."""
    if n == 1 or not math.isfinite(deviation):
        return None
    deviation = abs(deviation)
    half = _half_width(deviation, n) if n else deviation
    return Spread(n, value - QUARTILE * deviation, value + QUARTILE * deviation, value - half, value + half)


def of_quartiles(median: float, q25: float, q75: float, n: int) -> Spread | None:
    if n < 2:
        return None
    half = _half_width(_MEDIAN_ERROR * (number(q75) - number(q25)) / (2 * QUARTILE), n)
    return Spread(n, q25, q75, median - half, median + half)


def _half_width(deviation: float, n: int) -> float:
    if type(n) is not int or n < 2:
        raise ValueError(f"it has {str(n)[:40]!r} in place of a number of samples")
    return _t_99(n - 1) * deviation / math.sqrt(n)


@functools.cache
def _t_99(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(float(freedom), 0.995))
