"""Even bins, described so that a kernel finds the very edges that NumPy has."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError


@dataclass(frozen=True)
class EvenBins:
    """Bins whose edge i is `i * step + first`, computed in their type and rounded to the type of `scale`.

    `(x - first) * scale` is less than `margin` from i at every edge i. It never falls as x rises, so it gives the
    bin of any x that it puts further than that from an integer.
    """

    count: int
    first: np.floating[Any]
    last: np.floating[Any]
    step: np.floating[Any]
    scale: np.floating[Any]
    margin: np.floating[Any]

    def edges(self) -> NDArray[Any]:
        steps = np.arange(self.count, dtype=self.step.dtype) * self.step + self.first
        return np.append(steps, self.last).astype(self.scale.dtype)


@functools.lru_cache(256, typed=True)
def even_bins(dtype: np.dtype[Any], count: int, low: Any, high: Any) -> EvenBins:
    try:
        with np.errstate(all="raise", under="ignore"):
            edges = np.histogram_bin_edges(np.empty(0, dtype), count, (low, high))
            first, last = np.linspace(*((low, high) if low < high else (low - 0.5, high + 0.5)), 2)
            step = (last - first) / first.dtype.type(count)
    except (ValueError, ArithmeticError) as error:
        raise ArgumentError(f"range ({low}, {high}) cannot hold {count:,} bins of {dtype}: {error}") from None
    number = edges.dtype.type
    with np.errstate(all="ignore"):
        scale = number(count) / (edges[-1] - edges[0])
        worst = np.abs(((edges - edges[0]) * scale).astype(np.float64) - np.arange(count + 1)).max()
        margin = number(worst + 4 * np.spacing(number(count + worst)))
    # Where the arithmetic overflows, this margin leaves every value to the search.
    return EvenBins(count, first, last, step, *((scale, margin) if np.isfinite(margin) else (number(0), number(1))))
