"""Where a search looks, and what it holds its answers to."""

from dataclasses import dataclass, replace
from numbers import Real
from statistics import NormalDist

from gpukit.errors import ArgumentError
from gpukit.runtime.checks import choose, integer
from gpukit.tfhe import checks, noise
from gpukit.tfhe.parameters import MAX_DIMENSION, MAX_GLWE_DIMENSION

LEAST_FAILURE, MAX_PRECISION, MAX_LOG2_SIZE = 2.0**-128, 16, 18

Span = int | tuple[int, int]
"""One value, or the first and the last."""

Ring = tuple[int, int]
"""k and N."""


def span(value: object, name: str, least: int, most: int) -> range:
    ends = value if isinstance(value, (tuple, list)) else (value, value)
    if len(ends) != 2:
        raise ArgumentError(f"{name} must be one integer, or the first and the last, not {value!r}")
    first, last = (integer(end, name, least, most) for end in ends)
    if first > last:
        raise ArgumentError(f"{name} from {first:,} to {last:,} is empty; it may range from {least:,} to {most:,}")
    return range(first, last + 1)


@dataclass(frozen=True, kw_only=True)
class Space:
    """The values of log2 N, k and n to try, and the most that kN may be. What is None is as in the kind's default."""

    log2_size: Span | None = None
    glwe_dimension: Span | None = None
    lwe_dimension: Span | None = None
    max_large_dimension: int | None = None


_WIDE = Space(log2_size=(8, 17), glwe_dimension=(1, 6), lwe_dimension=(512, 2047), max_large_dimension=2**21)
DEFAULT_SPACES = {
    "pbs": _WIDE,
    "dag": _WIDE,
    "wop": replace(_WIDE, log2_size=(10, 11), lwe_dimension=(450, 2047), max_large_dimension=8192),
}


@dataclass(frozen=True)
class Setting:
    """All that a search depends on, except the work and its chance of failure."""

    kind: str
    rings: tuple[Ring, ...]
    dimensions: range
    security: int
    model: str

    @classmethod
    def of(cls, kind: str, space: Space | None, security: int, model: str) -> "Setting":
        choose("kind", kind, *DEFAULT_SPACES)
        choose("model", model, "concrete", "gpukit")
        if not isinstance(security, Real) or security not in noise.SECURITY:
            raise ArgumentError(f"security must be {' or '.join(map(str, noise.SECURITY))} bits, not {security!r}")
        checks.expect(space := Space() if space is None else space, "space", Space)
        space = replace(DEFAULT_SPACES[kind], **{name: v for name, v in vars(space).items() if v is not None})

        least = noise.LEAST_SECURE_DIMENSION
        most = integer(space.max_large_dimension, "max_large_dimension", least, MAX_GLWE_DIMENSION << MAX_LOG2_SIZE)
        logs = span(space.log2_size, "log2_size", 6, MAX_LOG2_SIZE)
        masks = span(space.glwe_dimension, "glwe_dimension", 1, MAX_GLWE_DIMENSION)
        if not (rings := tuple((k, 2**log) for log in logs for k in masks if least <= k << log <= most)):
            raise ArgumentError(
                f"the space is empty: kN must be from {least}, which security needs, to max_large_dimension, "
                f"{most:,}; but it ranges from {masks[0] << logs[0]:,} to {masks[-1] << logs[-1]:,}"
            )
        return cls(kind, rings, span(space.lwe_dimension, "lwe_dimension", least, MAX_DIMENSION), int(security), model)


def number(value: object, name: str, least: float, most: float, spelt: str) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not (value <= most and not value < least):
        raise ArgumentError(f"{name} must be a number from {spelt}, not {value!r}")
    return float(value)


def chance(failure: object, most: float = 0.5) -> float:
    return number(failure, "failure", LEAST_FAILURE, most, f"2**-128 to {most}")


def tolerance(failure: float) -> float:
    """The greatest variance for a margin of 1. It is shaved, so that no rounding takes an answer past `failure`."""
    return NormalDist().inv_cdf(failure / 2) ** -2 * (1 - 1e-12)
