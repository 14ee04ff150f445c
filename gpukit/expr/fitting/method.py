"""The settings of Levenberg-Marquardt, which both devices share, and the starts of its restarts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_PARAMS = 32
"""A lane of a warp looks after each."""

ITERATIONS = 1000
"""The default. Most fits converge within 100 steps, but a badly scaled one follows a long, curved valley."""

MAX_ITERATIONS, MAX_RESTARTS = 1_000_000, 100_000


class Method(NamedTuple):
    """The settings of a spherical trust region, whose damping is chosen so that a step fits in it.

    On the benchmark's population this finds better minima than scaling each parameter by its column of the Jacobian.
    """

    tolerance: float  # it has converged when a step promises less than this share of the loss
    ridge: float  # the share of the diagonal that is always added, since parameters are often redundant
    poor_gain: float = 0.25  # a step that gains less than this share of its promise shrinks the region
    good_gain: float = 0.75  # one that gains more lets it grow
    shrink: float = 0.5
    grow: float = 3.0
    slack: float = 0.1  # how far from the region's edge a damped step may end
    damping_trials: int = 10
    retreat: float = 0.125  # a start whose loss overflows is multiplied by this,
    retreats: int = 4  # at most so many times
    smoothing: float = 1e-3  # for the mean absolute error: smaller errors, as a share of it, weigh no more

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> "Method":
        return cls(tolerance=1e-8, ridge=1e-5) if dtype == np.float32 else cls(tolerance=1e-16, ridge=1e-13)


def restart_factors(restarts: int, seed: int) -> NDArray[np.float64]:
    """Draw the factors of each parameter's start, for each restart after the first. A start of 0 counts as 1.

    All expressions share them, so that a result does not depend on its expression's place or neighbours.
    """
    draws = np.random.default_rng(seed).normal(size=(restarts - 1, 2, MAX_PARAMS))
    return np.where(draws[:, 0] < -0.4, -1, 1) * 10 ** draws[:, 1]  # a third change sign
