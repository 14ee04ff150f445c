"""How far two stored results of unchanged code may lie apart.

Each is one observation of its occasion, so more samples within it cannot show a small change. The defaults lie just
above the largest differences between this repository's results of unchanged code, on several H100s and their hosts.
"""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from gpukit.report.causes import disturbances
from gpukit.report.measures import Noise
from gpukit.report.model import Result

BETWEEN_OCCASIONS = {Noise.DEVICE: 0.05, Noise.HOST: 0.5, Noise.NONE: 0.0}
WITHIN_AN_OCCASION = {Noise.DEVICE: 0.02, Noise.HOST: 0.25, Noise.NONE: 0.0}
OF_A_PEER = {Noise.DEVICE: 0.15, Noise.HOST: 1.0, Noise.NONE: 0.0}
"""A peer's code is the same on both commits, so only the machine can have moved it."""

LEAST_FROM_HISTORY = {Noise.DEVICE: 0.02, Noise.HOST: 0.1}

PLACEMENT_SECONDS = 0.5e-6
"""How far the place of its arrays and its process's offset can move a short kernel. Several placements halve it."""

MAX_OFFSET = 0.5e-6
"""Controls that differ by more than this show something else than the offset, such as another clock."""

LEAST_STEPS, LATEST_RESULTS = 8, 50
"""A case's own history replaces the default once it has so many steps among so many of its latest results."""

_MAD = 1.4826  # a normal distribution's standard deviation, in median absolute deviations


def offset(base_control: float, head_control: float) -> float:
    """Estimate from the control how much slower each of the head's launches was. NaN means no control."""
    return difference if abs(difference := head_control - base_control) < MAX_OFFSET else 0.0


def ratio(base: Result, head: Result, noise: Noise) -> float:
    """Head over base. Where the base is negative, a rise still gives more than 1."""
    assert base.value is not None
    assert head.value is not None
    if base.value == head.value:
        return 1.0
    change = head.value - base.value
    if noise is Noise.DEVICE:
        change -= offset(*(result.series.get("control", math.nan) for result in (base, head)))
    if math.isinf(base.value):
        return 0.0 if change < 0 else math.inf
    return 1 + change / abs(base.value) if base.value else math.copysign(math.inf, change)


def distance(ratio: float) -> float:
    """The size of a ratio's logarithm, so that a doubling and a halving are equally far from 1."""
    return abs(math.log(ratio)) if ratio > 0 else math.inf


def sampling_error(result: Result) -> float:
    """Half of asv's 99% confidence interval, as a share of the value."""
    if result.spread is None or not result.number:
        return 0.0
    error = abs((result.spread.high - result.spread.low) / 2 / result.number)
    return math.inf if math.isnan(error) else error


def allowance(base: Result, head: Result, noise: Noise, history: Sequence[Result], *, peer: bool) -> float:
    """The `distance` that drift can explain. `history` has the case's results, oldest first."""
    together = _same_occasion(base, head)
    if peer:
        share = OF_A_PEER[noise]
    elif noise is Noise.NONE:
        share = 0.0
    elif len(steps := list(_steps(base, head, noise, history[-LATEST_RESULTS:]))) >= LEAST_STEPS:
        share = _from_history(steps, noise)
    else:  # the same code is evidence that nothing changed, so it takes a larger difference to say otherwise
        share = (WITHIN_AN_OCCASION if together and not same_code(base, head) else BETWEEN_OCCASIONS)[noise]
    if noise is Noise.DEVICE and base.number:
        placed = min(result.series.get("placements", 1) for result in (base, head)) >= 4
        share = max(share, PLACEMENT_SECONDS / (2 if placed else 1) / abs(base.number))
    return math.log1p(share)


def same_code(base: Result, head: Result) -> bool:
    fingerprint = base.record.fingerprint
    return fingerprint is not None and fingerprint == head.record.fingerprint


def _same_occasion(base: Result, head: Result) -> bool:
    return base.record.occasion is not None and base.record.occasion == head.record.occasion and _same_card(base, head)


def _same_card(base: Result, head: Result) -> bool:
    return base.record.card == head.record.card


def _steps(base: Result, head: Result, noise: Noise, history: Sequence[Result]) -> Iterator[float]:
    """The distances between neighbours, newest first, that were measured at least as far apart as these two.

    Those between the two are left out, since they hold the change that is being judged.
    """
    first, last = sorted((base.order, head.order))
    for new, old in itertools.pairwise(result for result in reversed(history) if result.number):
        if (
            (new.order < first or old.order > last or new.order == first or old.order == last)
            and old.version == new.version
            and (_same_occasion(base, head) or not _same_occasion(old, new))
            and (_same_card(base, head) or not _same_card(old, new))
            and (noise is Noise.HOST or same_code(old, new))
            and not (disturbances(old.series) or disturbances(new.series))
        ):
            yield distance(ratio(old, new, noise))


def _from_history(steps: Sequence[float], noise: Noise) -> float:
    """The median passes over real changes. A rare card can lie far out, so the largest plausible step counts too."""
    from scipy.special import stdtrit

    usual = float(stdtrit(len(steps) / 2, 0.999)) * _MAD * statistics.median(steps)
    rare = max((step for step in steps if step < math.log1p(BETWEEN_OCCASIONS[noise])), default=0)
    return max(math.expm1(min(max(usual, 1.25 * rare), 100)), LEAST_FROM_HISTORY[noise])
