"""The standard work, a weighted sum and a lookup: for one precision and norm, or for a table of them."""

from gpukit.runtime.checks import choose, integer
from gpukit.tfhe.parameters import FOUR_SIGMA
from gpukit.tfhe.search import circuit
from gpukit.tfhe.search.problems import DOT_TERMS
from gpukit.tfhe.search.solution import Solution
from gpukit.tfhe.search.solver import Question
from gpukit.tfhe.search.space import LEAST_FAILURE, MAX_PRECISION, Setting, Space, Span, number, span

LOG2_NORMS = range(32)

ParameterTable = dict[tuple[int, int], Solution | None]
"""By precision and log2 of the norm."""


def optimize(
    precision: int,
    norm: float = 1,
    *,
    kind: str = "pbs",
    failure: float = LEAST_FAILURE,
    security: int = 128,
    space: Space | None = None,
    model: str = "gpukit",
    cost: str = "operations",
    batch: int = 4096,
) -> Solution | None:
    """The cheapest secure parameters, or None if the space has none.

    They look up `precision` bits in a sum of earlier results, whose weights have that 2-`norm`, and are wrong with a
    chance of at most `failure`, by default 2^-128. The `model` "concrete" does not count on this package's quieter
    switches. The `cost` "measured" is the time of a `batch` of lookups on the GPU.
    """
    choose("kind", kind, "pbs", "wop")
    precision, norm = integer(precision, "precision", 1, MAX_PRECISION), number(norm, "norm", 1, 2.0**64, "1 to 2**64")
    setting = Setting.of(kind, space, security, model)
    return Question.of_norms(kind, [precision], [norm], failure).best(setting, cost, batch)


def parameter_table(
    kind: str = "pbs",
    precision: Span | None = None,
    *,
    failure: float = FOUR_SIGMA,
    security: int = 128,
    space: Space | None = None,
    model: str = "concrete",
) -> ParameterTable:
    """The answer for each precision, and each norm from 2^0 to 2^31. Precisions go from 1 to 10, or for "wop" to 16.

    The defaults give Concrete's published tables, whose failure of four sigma is too high for real data.
    """
    setting, default = Setting.of(kind, space, security, model), (1, 16 if kind == "wop" else 10)
    bits = span(default if precision is None else precision, "precision", 1, MAX_PRECISION)
    cases = [(p, w) for p in bits for w in LOG2_NORMS]
    if kind == "dag":
        answers = circuit.question([_chain(p, 2**w) for p, w in cases], failure).cheapest(setting, share=0.5)
    else:
        question = Question.of_norms(kind, [p for p, _ in cases], [2**w for _, w in cases], failure)
        answers = question.cheapest(setting)
    return dict(zip(cases, answers, strict=True))


def _chain(precision: int, norm: int) -> circuit.Circuit:
    """Twice the standard work."""
    chain = circuit.Circuit()
    value = chain.input()
    for weight in 1, norm:
        value = chain.lookup(chain.sum([value], [weight], terms=DOT_TERMS), precision)
    return chain
