"""How far two stored results of unchanged code may lie apart.

Each is one observation of its occasion, so more samples within it cannot show a small change. The defaults lie just
above the largest differences between this repository's results of unchanged code, on several H100s and their hosts.
"""

import enum
import math
import statistics
from collections.abc import Iterable, Sequence

from gpukit.report.causes import disturbances
from gpukit.report.measures import Measure, Noise
from gpukit.report.model import Result

BETWEEN_OCCASIONS = {Noise.DEVICE: 0.05, Noise.HOST: 0.5, Noise.NONE: 0.0}
WITHIN_AN_OCCASION = {Noise.DEVICE: 0.02, Noise.HOST: 0.25, Noise.NONE: 0.0}
OF_A_PEER = {Noise.DEVICE: 0.15, Noise.HOST: 1.0, Noise.NONE: 0.0}
"""A peer's code is the same on both commits, so only the machine can have moved it."""

LEAST_DRIFT = {Noise.DEVICE: 0.02, Noise.HOST: 0.1, Noise.NONE: 0.0}
"""No allowance is smaller, however steady a case has been."""

PLACEMENT_SECONDS = 0.5e-6
"""How far the place of its arrays and its process's offset can move a short kernel. Several placements halve it."""

MAX_OFFSET = 0.5e-6
"""Controls that differ by more than this show something else than the offset, such as another clock."""

LEAST_STEPS, WINDOW = 8, 50
"""A case's own history replaces the default once it has so many steps within so many result files of its machine.

The window ends at the earlier of the two results. So it never holds the change that is being judged, and later results
never change a verdict.
"""

_MAD = 1.4826  # a normal distribution's standard deviation, in median absolute deviations

# The 99.9% quantile of Student's t for each number of steps from LEAST_STEPS, with half as many degrees of freedom.
# It is a table because the site runs this module in a browser, without SciPy.
T_QUANTILES = (
    7.173, 6.421, 5.893, 5.505, 5.208, 4.974, 4.785, 4.630, 4.501, 4.391, 4.297, 4.215, 4.144, 4.081,
    4.025, 3.975, 3.930, 3.889, 3.852, 3.818, 3.787, 3.759, 3.733, 3.709, 3.686, 3.665, 3.646, 3.628,
    3.610, 3.594, 3.579, 3.565, 3.552, 3.539, 3.527, 3.516, 3.505, 3.495, 3.485, 3.476, 3.467, 3.458,
)  # fmt: skip


class Separation(enum.IntEnum):
    """How far apart two results were measured."""

    NONE = 0
    OCCASION = 1
    CARD = 2

    @classmethod
    def of(cls, base: Result, head: Result) -> "Separation":
        if base.record.card != head.record.card:
            return cls.CARD
        return (
            cls.NONE
            if base.record.occasion is not None and base.record.occasion == head.record.occasion
            else cls.OCCASION
        )


Step = tuple[float, float, float]
"""The `distance` between two successive results of a case, which shows its drift, with their Noise and Separation."""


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
        change -= offset(base.series.get("control", math.nan), head.series.get("control", math.nan))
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


def allowance(base: Result, head: Result, noise: Noise, steps: Iterable[Step], *, peer: bool) -> float:
    """The `distance` that drift can explain. Of the case's `steps`, those count that were measured as far apart."""
    separation = Separation.of(base, head)
    alike = [size for size, kind, apart in steps if kind == noise and apart >= separation]
    if peer:
        share = OF_A_PEER[noise]
    elif noise is Noise.NONE:
        share = 0.0
    elif len(alike) >= LEAST_STEPS:
        share = _from_history(alike, noise)
    else:  # the same code is evidence that nothing changed, so it takes a larger difference to say otherwise
        share = (BETWEEN_OCCASIONS if separation or same_code(base, head) else WITHIN_AN_OCCASION)[noise]
    if noise is Noise.DEVICE and base.number:
        placed = min(result.series.get("placements", 1) for result in (base, head)) >= 4
        share = max(share, PLACEMENT_SECONDS / (2 if placed else 1) / abs(base.number))
    return math.log1p(share)


def same_code(base: Result, head: Result) -> bool:
    fingerprint = base.record.fingerprint
    return fingerprint is not None and fingerprint == head.record.fingerprint


def step(old: Result, new: Result, measure: Measure) -> Step | None:
    """Return the step between a case's successive numbers, unless something else than drift may have made it."""
    noise = measure.noise(old, new)
    if noise is Noise.NONE or old.version != new.version or (noise is Noise.DEVICE and not same_code(old, new)):
        return None
    if disturbances(old.series) or disturbances(new.series):
        return None
    return distance(ratio(old, new, noise)), noise, Separation.of(old, new)


def _from_history(steps: Sequence[float], noise: Noise) -> float:
    """The median passes over real changes. A rare card can lie far out, so the largest plausible step counts too."""
    usual = T_QUANTILES[len(steps) - LEAST_STEPS] * _MAD * statistics.median(steps)
    plausible = math.log1p(BETWEEN_OCCASIONS[noise])
    rare = max([step for step in steps if step < plausible], default=0)
    return max(math.expm1(min(max(usual, 1.25 * rare), 100)), LEAST_DRIFT[noise])
