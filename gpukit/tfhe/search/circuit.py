"""A DAG of inputs, weighted sums and lookups, kept as just what decides its parameters."""

from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import TypeVar

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.runtime.checks import choose, integer
from gpukit.tfhe import checks, noise
from gpukit.tfhe.search import weighted_sums
from gpukit.tfhe.search.constraints import Constraints, WholeCircuit
from gpukit.tfhe.search.problems import Lookups
from gpukit.tfhe.search.solution import Solution
from gpukit.tfhe.search.solver import Question
from gpukit.tfhe.search.space import LEAST_FAILURE, MAX_PRECISION, Setting, Space

MAX_NODES, MAX_TERMS = 10**6, 2**40

Item = TypeVar("Item")


class Value:
    """An encrypted number in a Circuit. `+` and `-` take values and integers, and `*` integers.

    It is a weighted sum of sources: inputs are numbered below 0, and lookups from 0 up.
    """

    __slots__ = "_circuit", "_sum"
    __array_ufunc__ = None  # so that NumPy leaves `integer * value` to this class

    def __init__(self, circuit: "Circuit", terms: weighted_sums.Sum) -> None:
        self._circuit, self._sum = circuit, terms

    def __add__(self, other: "Value | int") -> "Value":
        return self._plus(1, other, 1)

    def __sub__(self, other: "Value | int") -> "Value":
        return self._plus(1, other, -1)

    def __rsub__(self, other: "Value | int") -> "Value":
        return self._plus(-1, other, 1)

    def __neg__(self) -> "Value":
        return self * -1

    def __mul__(self, factor: int) -> "Value":
        if isinstance(factor, Value):
            raise ArgumentError("values can be multiplied only by plain integers; a product needs lookups")
        return self._circuit.sum([self], [factor])

    __radd__, __rmul__ = __add__, __mul__

    def _plus(self, factor: int, other: "Value | int", sign: int) -> "Value":
        if isinstance(other, Value):
            return self._circuit.sum([self, other], [factor, sign])
        checks.expect(other, "the other operand", Value, Integral)
        return self if factor == 1 else -self


class Circuit:
    """A computation for one parameter set, built by `input`, `sum`, `lookup` and the operators of a Value."""

    def __init__(self) -> None:
        self._nodes = self._lookups = self._terms = self._precision = 0
        self._readings: list[tuple[float, float, int]] = []  # with the lookup's precision, or 0 for an output
        self._unread: set[int] = set()

    def __repr__(self) -> str:
        return f"<Circuit: {self._nodes:,} nodes, {self._lookups:,} lookups>"

    def input(self) -> Value:
        """A fresh ciphertext."""
        return Value(self, weighted_sums.single(-self._next()))

    def sum(self, values: Iterable[Value], weights: Iterable[int] | None = None, *, terms: int | None = None) -> Value:
        """Add a sum with integer weights, which default to 1. `terms` overrides its length in the cost."""
        values = [self._own(value) for value in _listed(values, "values")]
        weights = [1] * len(values) if weights is None else _listed(weights, "weights")
        if not values or len(weights) != len(values):
            raise ArgumentError(f"a sum needs values, and a weight for each, not {len(values)} and {len(weights)}")
        factors = [integer(weight, "a weight", -(2**63), 2**63 - 1) for weight in weights]
        terms = len(values) if terms is None else integer(terms, "terms", 0, MAX_TERMS)
        self._next()
        self._terms += terms
        return Value(self, weighted_sums.add(zip([value._sum for value in values], factors, strict=True)))

    def lookup(self, value: Value, precision: int) -> Value:
        """A keyswitch and a bootstrap, through any table that is indexed by so many bits."""
        value, precision = self._own(value), integer(precision, "precision", 1, MAX_PRECISION)
        source = self._next()
        self._read(value, precision)
        self._lookups, self._precision = self._lookups + 1, max(self._precision, precision)
        self._unread.add(source)
        return Value(self, weighted_sums.single(source))

    def output(self, value: Value) -> None:
        """Mark a value to be decrypted at the circuit's greatest precision, as is each lookup that nothing reads."""
        self._read(self._own(value), 0)

    def optimize(
        self,
        *,
        failure: float = LEAST_FAILURE,
        per: str = "lookup",
        security: int = 128,
        space: Space | None = None,
        model: str = "gpukit",
        cost: str = "operations",
        batch: int = 4096,
    ) -> Solution | None:
        """Search as `tfhe.optimize` does. `failure` is `per` "lookup" and output, or for the whole "circuit"."""
        return question([self], failure, per).best(Setting.of("dag", space, security, model), cost, batch)

    def _next(self) -> int:
        if self._nodes == MAX_NODES:
            raise ArgumentError(f"a circuit may have {MAX_NODES:,} nodes")
        self._nodes += 1
        return self._nodes

    def _own(self, value: Value) -> Value:
        checks.expect(value, "a value", Value)
        if value._circuit is not self:
            raise ArgumentError("a value belongs to another circuit")
        return value

    def _read(self, value: Value, precision: int) -> None:
        self._readings.append((*weighted_sums.read(value._sum, self._unread), precision))

    def _distinct(self) -> Counter[tuple[float, float, bool, int]]:
        """The readings: their Squares, whether they switch, and their precision."""
        if not self._lookups:
            raise ArgumentError("the circuit has no lookup, so it needs no parameters but a secure dimension")
        readings = self._readings + [(0, 1, 0)] * len(self._unread)
        return Counter([(fresh, result, bits > 0, bits or self._precision) for fresh, result, bits in readings])


def question(circuits: Sequence[Circuit], failure: float, per: str = "lookup") -> Question:
    """Several circuits must have as many distinct readings each, and a failure per lookup."""
    choose("per", per, "lookup", "circuit")
    distinct = [circuit._distinct() for circuit in circuits]
    readings = np.array([list(counted) for counted in distinct], float).T
    weights, counts = readings[:3] / noise.margin(readings[3]) ** 2, np.array(list(distinct[0].values()))
    constraints = Constraints(weights, failure) if per == "lookup" else WholeCircuit(weights, counts, failure)
    precisions, lookups, terms = zip(*((c._precision, c._lookups, c._terms) for c in circuits), strict=True)
    return Question(precisions, constraints, lambda setting: Lookups(setting, lookups, terms))


def _listed(items: Iterable[Item], name: str) -> list[Item]:
    try:
        each = iter(items)
    except TypeError:
        raise ArgumentError(f"{name} must be a list, not {type(items).__name__}") from None
    return list(each)
