"""The losses. Each is a straight-line function of one mean over the rows, so only that mean needs a fast kernel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

KINDS = ("mse", "mae", "r2", "gaussian")


def is_absolute(kind: str) -> bool:
    """Whether the mean is of the errors' sizes, and not of their squares."""
    return kind == "mae"


def sign(kind: str) -> int:
    """The factor that makes lower better."""
    return -1 if kind == "r2" else 1


def line(kind: str, y: NDArray[Any], weights: NDArray[Any] | None) -> tuple[float, float]:
    """The slope and intercept that give a loss from the weighted sum of the squared or absolute errors."""
    w = np.ones(len(y)) if weights is None else weights.astype(np.float64)
    y, w = y[w != 0].astype(np.float64), w[w != 0]
    if not len(y):
        return np.nan, np.nan
    if kind == "r2":
        shifted = y - y[0]  # so that a constant y has no spread at all
        return -1 / np.sum(w * (shifted - np.average(shifted, weights=w)) ** 2), 1.0
    if kind == "gaussian":
        return 0.5, 0.5 * np.sum(np.log(2 * np.pi / w))
    return 1 / w.sum(), 0.0
