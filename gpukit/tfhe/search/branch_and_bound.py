"""Branch and bound, for all the cases of a problem at once.

The choices are made one by one: the ring, each decomposition, and last the keyswitch. Until then they are IDEAL, so a
candidate's cost is a lower bound for all that follows from it. After each choice, a dive that takes only the cheapest
branches finds a real answer, whose cost is a ceiling for the others.

n is never enumerated. Cost rises with it, so a candidate has the least n that is feasible.
"""

import numpy as np

from gpukit.tfhe.search.fronts import Floats, Integers
from gpukit.tfhe.search.problems import Candidates, Field, Problem

Priced = tuple[Candidates, Floats]


def search(problem: Problem, limits: Floats, slack: float) -> Priced:
    """The candidates that cost at most `slack` times their case's least, by case.

    `limits` has the weights of `Problem.variances`, by variance, limit and case. Each such sum must be at most 1.
    """
    ceilings = np.full(len(problem.switches), np.inf)
    roots = np.zeros((len(Field), len(ceilings)), np.int64)
    roots[Field.CASE], roots[Field.DIMENSION] = np.arange(len(ceilings)), problem.keyswitches.first
    found, costs = _branch(problem, limits, roots, Field.RING, ceilings)

    choices = [*problem.fronts, Field.KEYSWITCH]
    for made, field in enumerate(choices, 1):
        found, costs = _branch(problem, limits, found, field, slack * ceilings)
        best, least = _cheapest(found, costs)
        for later in choices[made:]:
            best, least = _cheapest(*_branch(problem, limits, best, later, ceilings))
        ceilings[best[Field.CASE]] = np.minimum(least, ceilings[best[Field.CASE]])
        kept = np.flatnonzero(costs <= slack * ceilings.take(found[Field.CASE]))
        found, costs = found.take(kept, axis=1), costs.take(kept)
    return found, costs


def firsts(candidates: Candidates) -> Integers:
    """Return where each case begins."""
    return np.flatnonzero(np.diff(candidates[Field.CASE], prepend=-1))


def _cheapest(candidates: Candidates, costs: Floats) -> Priced:
    starts = firsts(candidates)
    least = np.minimum.reduceat(costs, starts)
    ties = candidates.compress(costs == least.repeat(np.diff(starts, append=len(costs))), axis=1)
    return ties.take(firsts(ties), axis=1), least


def _branch(problem: Problem, limits: Floats, parents: Candidates, field: Field, ceilings: Floats) -> Priced:
    """Expand each option for `field` that is feasible within its case's ceiling."""
    if field == Field.RING:
        counts = np.full(parents.shape[1], len(problem.rings.d))
    elif field == Field.KEYSWITCH:
        counts = problem.keyswitches.most_levels(parents[Field.DIMENSION])
    else:
        counts = problem.fronts[field].count.take(parents[Field.RING])
    children = parents.repeat(counts, axis=1)
    children[field] = np.arange(children.shape[1]) - (counts.cumsum() - counts - (field != Field.RING)).repeat(counts)

    fixed, each = problem.cost(children)
    most = np.minimum((ceilings.take(children[Field.CASE]) - fixed) / each, problem.keyswitches.last)
    kept = np.flatnonzero(children[Field.DIMENSION] <= most)
    children = children.take(kept, axis=1)
    n = children[Field.DIMENSION] = _least_dimensions(problem, limits, children, most.take(kept))
    feasible = np.flatnonzero(n)
    kept = kept.take(feasible)
    return children.take(feasible, axis=1), fixed.take(kept) + each.take(kept) * n.take(feasible)


def _least_dimensions(problem: Problem, limits: Floats, candidates: Candidates, most: Floats) -> Integers:
    """Find each candidate's least feasible n, from its own up to `most`, or 0.

    As n rises the keyswitch's variance falls, but so does the room that the rest leaves for it. So it is safe to jump
    to the first n whose keyswitch would fit the present room.
    """
    ring, levels, n = candidates[Field.RING], candidates[Field.KEYSWITCH], candidates[Field.DIMENSION]
    fresh, result, switched = limits.take(candidates[Field.CASE], axis=2)
    (fixed, each), (body, word) = problem.result_variance(candidates), problem.modulus_switch
    scale = 1 / (np.maximum(switched, 2.0**-400) * problem.rings.d.take(ring))
    start = (1 - fresh * problem.rings.fresh.take(ring) - result * fixed - switched * body.take(ring)) * scale
    slope = (result * each + switched * word.take(ring)) * scale

    settled, places = np.zeros(len(n), np.int64), np.arange(len(n))
    while len(places):
        room = (start - slope * n).min(axis=0)
        fits = problem.keyswitches.variance(levels, n) <= room
        settled[places] = n * fits
        short = np.flatnonzero((room > 0) > fits)
        levels = levels.take(short)
        n = np.maximum(problem.keyswitches.least_dimension(levels, room.take(short)), n.take(short) + 1)
        going = np.flatnonzero(n <= most.take(short))
        levels, n, short = levels.take(going), n.take(going), short.take(going)
        places, most = places.take(short), most.take(short)
        start, slope = start.take(short, axis=1), slope.take(short, axis=1)
    return settled
