"""What must not fail in each case, and the linear limits that stand for it in a search.

A circuit may have thousands of lookups, of which a few decide. So a search starts with one limit for a case, and gets
another for each answer that turns out to fail too often. No limit shuts out a valid answer.
"""

import bisect
import math

import numpy as np

from gpukit.runtime import ceil_div
from gpukit.tfhe.search.branch_and_bound import search
from gpukit.tfhe.search.fronts import Floats, Integers
from gpukit.tfhe.search.problems import Candidates, Field, Problem
from gpukit.tfhe.search.space import chance, tolerance

LIMITS_AT_ONCE = 8

_erfc = np.vectorize(math.erfc, [float])  # SciPy is not in the environments that asv builds


class Constraints:
    """Requires each of some readings to be right with a chance of 1 - `failure`.

    `weights` is by variance, reading and case, and is divided by the square of the reading's margin. The variances are
    those of `Problem.variances`.
    """

    def __init__(self, weights: Floats, failure: float) -> None:
        self.weights, self.failure = weights, chance(failure)
        self._tolerance = tolerance(self.failure)

    def solve(self, problem: Problem, slack: float) -> tuple[Candidates, Floats, Floats]:
        """What `search` finds under the whole constraint, with its costs and its chances of failure."""
        cases = np.arange(self.weights.shape[2])
        limits = self.weights[:, self.weights[1].argmax(axis=0), cases][:, None] / self._tolerance
        while True:
            found, costs = search(problem, limits, slack)
            case, variances = found[Field.CASE], problem.variances(found)
            spreads = np.einsum("vrc,vc->rc", self.weights[..., case] if len(cases) > 1 else self.weights, variances)
            failures = self._chances(spreads)
            if not len(wrong := np.flatnonzero(failures > self.failure)):
                order = np.lexsort((failures, costs, case))
                return found[:, order], costs[order], failures[order]
            for place in wrong[:: ceil_div(len(wrong), LIMITS_AT_ONCE)]:
                limit = np.zeros((3, 1, len(cases)))
                limit[:, 0, case[place]] = self._limit(self.weights[..., case[place]], spreads[:, place])
                limits = np.concatenate([limits, limit], axis=1)

    def _chances(self, spreads: Floats) -> Floats:
        """Return the chances of failure. A spread is a reading's variance, over the square of its margin."""
        return _tail(spreads.max(axis=0))

    def _limit(self, weights: Floats, spreads: Floats) -> Floats:
        """Return a linear limit that these spreads break."""
        return weights[:, spreads.argmax()] / self._tolerance


class WholeCircuit(Constraints):
    """Requires all the readings of one case to be right together. Each stands for so many `counts`.

    Their chances are multiplied, which by Sidak's inequality is safe however their errors are correlated.
    """

    MOST_FAILURE = 0.1
    """Up to here the valid variances are a convex set, so that a plane which touches it is a limit."""

    _STEPS = 2**40

    def __init__(self, weights: Floats, counts: Integers, failure: float) -> None:
        super().__init__(weights, chance(failure, self.MOST_FAILURE))
        self._counts = counts

    def _chances(self, spreads: Floats) -> Floats:
        return -np.expm1(self._counts @ np.log1p(-np.minimum(_tail(spreads), 0.5)))

    def _limit(self, weights: Floats, spreads: Floats) -> Floats:
        unit = spreads * min(1, self._tolerance / spreads.max()) / self._STEPS
        steps = bisect.bisect(range(self._STEPS), self.failure, 1, key=lambda i: float(self._chances(i * unit)))
        edge = np.maximum((steps - 1) * unit, 1e-4)  # below that, the slope is 0
        slopes = self._counts * np.exp(-0.5 / edge) / edge**1.5 / (1 - _tail(edge))
        return weights @ slopes / (edge @ slopes)


def _tail(spreads: Floats) -> Floats:
    return _erfc(np.maximum(2 * spreads, 1e-300) ** -0.5)  # type: ignore[no-any-return]
