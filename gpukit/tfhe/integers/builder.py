"""Builds a program from sums and lookups of blocks. It knows the range and the noise of each, and folds what it can."""

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpukit.tfhe.integers.blocks import BASE, ENTRIES, SHIFT
from gpukit.tfhe.program import LOOKUPS, Layer, Program, Sums, Wire


@dataclass(frozen=True)
class Value:
    """A weighted sum of wires plus a constant. It lies from `low` to `high`."""

    weights: Mapping[Wire, int]
    constant: int
    low: int
    high: int

    @staticmethod
    def of(number: "Value | int") -> "Value":
        return number if isinstance(number, Value) else Value({}, number, number, number)

    def __add__(self, term: "Value | int") -> "Value":
        other, weights = Value.of(term), dict(self.weights)
        for wire, weight in other.weights.items():
            weights[wire] = weights.get(wire, 0) + weight
        weights, constant = {wire: w for wire, w in weights.items() if w}, self.constant + other.constant
        return Value(weights, constant, self.low + other.low, self.high + other.high) if weights else Value.of(constant)

    def __mul__(self, factor: int) -> "Value":
        weights = {wire: weight * factor for wire, weight in self.weights.items() if factor}
        return Value(weights, self.constant * factor, *sorted([self.low * factor, self.high * factor]))

    def __sub__(self, other: "Value | int") -> "Value":
        return self + other * -1

    def __rsub__(self, other: int) -> "Value":
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__

    @property
    def is_clean(self) -> bool:
        """Whether it has no more noise than one lookup's result."""
        return sum(map(abs, self.weights.values())) <= 1

    def within(self, low: int, high: int) -> "Value":
        """Return the same value, with what the caller knows of its range."""
        return replace(self, low=max(low, self.low), high=min(high, self.high))


class Lookup(NamedTuple):
    """A weighted sum plus an offset, which is 0 or more, and the result for each value that it can have."""

    weights: tuple[tuple[Wire, int], ...]
    offset: int
    results: tuple[int, ...]

    @property
    def reflections(self) -> set[int]:
        """Past the padding bit, a bootstrap gives its table negated. So these sums may have only one value."""
        return {a + b for a, b in zip(self.results, self.results[ENTRIES:], strict=False)}

    @property
    def is_possible(self) -> bool:
        return len(self.results) <= 2 * ENTRIES and len(self.reflections) <= 1

    @property
    def bias(self) -> int:
        """The word that is taken from each entry, to make the table its own negation, and added to the result."""
        return sum(self.reflections) << SHIFT - 1

    @property
    def table(self) -> list[int]:
        return [((result << SHIFT) - self.bias) % 2**64 for result in self.results[:ENTRIES]]


class Budget(NamedTuple):
    """The greatest norm of a lookup's input, and the blocks through which a carry may ripple, to save lookups."""

    max_norm: float
    ripple: int = 1


class Builder:
    """Collects the lookups of a program. `plains` are the operands that have no noise."""

    def __init__(self, budget: Budget, plains: frozenset[int] = frozenset()) -> None:
        self.budget, self._plains = budget, plains
        self._lookups: list[Lookup] = []
        self._numbers: dict[Lookup, int] = {}

    def norm(self, value: Value) -> float:
        """Bound the deviation of a value's noise, in units of that of a lookup's result.

        The blocks of one source have independent noises. Two sources may be the same ciphertexts, as in `a + a`, so
        their deviations are added.
        """
        squares: dict[int, int] = collections.defaultdict(int)
        for (source, _), weight in value.weights.items():
            squares[source] += weight**2 * (source not in self._plains)
        return sum(map(math.sqrt, squares.values()))

    def tolerates(self, value: Value, more: float = 0) -> bool:
        return self.norm(value) + more <= self.budget.max_norm

    def lookup(self, value: Value, function: Callable[[int], int], *, anew: bool = False) -> Value:
        """Return a function of a value, with fresh noise. Unless `anew`, it may be a wire that is already there."""
        results = tuple(int(function(v)) for v in range(value.low, value.high + 1))
        if len(set(results)) == 1:
            return Value.of(results[0])
        for slope in (1, -1) if value.is_clean and not anew else ():
            if results == tuple(results[0] + slope * step for step in range(len(results))):
                return slope * (value - value.low) + results[0]
        lookup = self._fused(value, function)
        if not (lookup and lookup.is_possible):
            lookup = Lookup(tuple(sorted(value.weights.items())), value.constant - value.low, results)
            assert lookup.is_possible
            assert self.tolerates(value)
        if anew or lookup not in self._numbers:
            self._numbers[lookup] = len(self._lookups)
            self._lookups.append(lookup)
        return Value({(LOOKUPS, self._numbers[lookup]): 1}, 0, min(lookup.results), max(lookup.results))

    def bivariate(self, x: Value, y: Value, function: Callable[[int, int], int]) -> Value:
        """Return a function of two blocks. Where multiplying one of them is too noisy, a lookup does it."""
        if not x.weights:
            return self.lookup(y, lambda v: function(x.constant, v))
        if not y.weights:
            return self.lookup(x, lambda v: function(v, y.constant))
        upper = BASE * x if self.tolerates(BASE * x + y) else self.lookup(x, lambda v: BASE * v)
        return self.lookup(upper + y, lambda v: function(*divmod(v, BASE)))

    def program(self, blocks: Sequence[Value]) -> Program:
        """Return the program that computes these blocks, with noises that are fresh and independent of each other."""
        outputs, used, sources = [], set[Wire](), {LOOKUPS}
        for block in blocks:
            own = {source for source, _ in block.weights}
            if not block.is_clean or used & block.weights.keys() or len(sources | own) > 2:
                block = self.lookup(block, lambda v: v, anew=True)
            outputs.append(block)
            used |= block.weights.keys()
            sources |= {source for source, _ in block.weights}
        return _schedule(self._lookups, outputs)

    def _fused(self, value: Value, function: Callable[[int], int]) -> Lookup | None:
        """Return one lookup for a function of another's result."""
        if len(value.weights) != 1:
            return None
        [((source, number), weight)] = value.weights.items()
        if source != LOOKUPS:
            return None
        inner = self._lookups[number]
        inputs = (min(max(weight * result + value.constant, value.low), value.high) for result in inner.results)
        return inner._replace(results=tuple(int(function(v)) for v in inputs))


def _schedule(lookups: Sequence[Lookup], outputs: Sequence[Value]) -> Program:
    """Put each lookup that the outputs need in its earliest layer. Two of one small sum share a blind rotation."""
    needed = {number for block in outputs for source, number in block.weights if source == LOOKUPS}
    for number in reversed(range(len(lookups))):
        if number in needed:
            needed |= {inner for (source, inner), _ in lookups[number].weights if source == LOOKUPS}

    depths: dict[int, int] = {}
    layers: dict[int, list[list[int]]] = collections.defaultdict(list)
    alone: dict[object, list[int]] = {}
    for number in sorted(needed):
        weights, offset, results = lookups[number]
        depths[number] = max((depths[inner] + 1 for (source, inner), _ in weights if source == LOOKUPS), default=0)
        is_small = len(results) <= ENTRIES // 2
        if is_small and (weights, offset) in alone:
            alone.pop((weights, offset)).append(number)
        else:
            layers[depths[number]].append([number])
            if is_small:
                alone[weights, offset] = layers[depths[number]][-1]

    places: dict[int, int] = {}

    def placed(weights: Mapping[Wire, int], constant: int) -> tuple[dict[Wire, int], int]:
        bias = sum(weight * lookups[number].bias for (source, number), weight in weights.items() if source == LOOKUPS)
        wires = {(source, places[n] if source == LOOKUPS else n): weight for (source, n), weight in weights.items()}
        return wires, (constant << SHIFT) + bias

    finished = []
    for depth in sorted(layers):
        rotations = sorted(layers[depth], key=len, reverse=True)
        tables = np.zeros((len(rotations), ENTRIES), np.uint64)
        for table, numbers in zip(tables, rotations, strict=True):
            for start, number in zip((0, ENTRIES // 2), numbers, strict=False):
                table[start:][: len(lookups[number].results)] = lookups[number].table
        firsts, seconds = [numbers[0] for numbers in rotations], [n for numbers in rotations for n in numbers[1:]]
        sums = Sums.of([placed(dict(lookups[number].weights), lookups[number].offset) for number in firsts])
        places |= {number: len(places) + i for i, number in enumerate(firsts + seconds)}
        finished.append(Layer(sums, tables, len(seconds)))
    return Program(tuple(finished), Sums.of([placed(b.weights, b.constant) for b in outputs]), dithered=True)
