"""Parsed expressions: the form that the parser makes and every engine starts from."""

import enum
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_NODES = 100_000
"""The most nodes in one expression. Nesting has no other limit."""

MAX_INDEX = 100_000
"""The highest number that a variable or a parameter can have."""


class Op(enum.IntEnum):
    """The kinds of node. Those that are SAFE are PySR's, which give NaN at a pole."""

    VARIABLE = 0
    PARAMETER = 1
    CONSTANT = 2
    ADD = 3
    SUB = 4
    MUL = 5
    DIV = 6
    POW = 7
    NEG = 8
    ABS = 9
    LOG = 10
    EXP = 11
    SQRT = 12
    SIN = 13
    COS = 14
    TAN = 15
    ATAN = 16
    TANH = 17
    SINH = 18
    COSH = 19
    LOG10 = 20
    LOG1P = 21
    SQUARE = 22
    CUBE = 23
    INV = 24
    MIN = 25
    MAX = 26
    MOD = 27
    ATAN2 = 28
    GREATER = 29
    GREATER_EQUAL = 30
    LESS = 31
    LESS_EQUAL = 32
    COND = 33
    LOGICAL_OR = 34
    LOGICAL_AND = 35
    SAFE_POW = 36
    ASIN = 37
    ACOS = 38
    ASINH = 39
    ACOSH = 40
    ATANH = 41
    LOG2 = 42
    CBRT = 43
    ERF = 44
    ERFC = 45
    GAMMA = 46
    SIGN = 47
    FLOOR = 48
    CEIL = 49
    ROUND = 50
    RELU = 51
    SAFE_LOG = 52
    SAFE_LOG2 = 53
    SAFE_LOG10 = 54
    SAFE_LOG1P = 55
    SAFE_GAMMA = 56

    @property
    def arity(self) -> int:
        return 0 if self <= Op.CONSTANT else 2 if self <= Op.POW or Op.MIN <= self <= Op.SAFE_POW else 1

    @property
    def plain(self) -> "Op":
        """The operator that a SAFE one equals wherever its value is finite, or else this one."""
        return Op[self.name.removeprefix("SAFE_")]


ARITY = np.array([op.arity for op in Op], np.int8)

FIRST_EXTRA = Op.SIN
"""The operators from here on are compiled into a kernel only for a batch that has one of them."""

PLAIN: dict[int, int] = {Op.SAFE_POW: Op.POW, Op.SAFE_LOG: Op.LOG}
"""The operators whose place the SAFE ones take, in the kernels of a batch that `is_safe`."""

FIXED = -1


@dataclass(frozen=True, eq=False)
class Postfix:
    """A batch's nodes, operands before their operator. Expression i is `starts[i]:starts[i + 1]`.

    `args` counts from 0. It holds a variable's column, a parameter's place among those of its expression,
    or a constant's place in `constants`, which are in the order of their nodes; for an operator it is 0.

    An expression that calls a definition may have one written number in several constants, and constants that it does
    not write. So then `origins` says for each constant which written number it is, counting from 1, or else FIXED. It
    is 0 in other expressions.
    """

    ops: NDArray[np.uint8]
    args: NDArray[np.int64]
    starts: NDArray[np.int64]
    constants: NDArray[np.float64]
    origins: NDArray[np.int64] | None = None

    @classmethod
    def numbering_constants(
        cls,
        ops: NDArray[np.uint8],
        args: NDArray[np.int64],
        starts: NDArray[np.int64],
        values: NDArray[np.float64],
        origins: NDArray[np.int64] | None = None,
    ) -> "Postfix":
        """Make a batch from nodes whose constants are anywhere in `values` and `origins`. It changes `args`."""
        nodes = np.flatnonzero(ops == Op.CONSTANT.value)
        places, args[nodes] = args[nodes], np.arange(len(nodes))
        return cls(ops, args, starts, values[places], None if origins is None else origins[places])

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def nodes(self) -> int:
        return int(self.starts[-1])

    @functools.cached_property
    def may_fold(self) -> bool:
        """Whether some operator may have constants for all its operands."""
        return len(self.constants) > 0

    @functools.cached_property
    def param_counts(self) -> NDArray[np.int64]:
        """The highest parameter that each expression names."""
        numbers = self.args.astype(np.int32)
        numbers += 1
        numbers *= self.ops == Op.PARAMETER.value
        return np.maximum.reduceat(numbers, self.starts[:-1]).astype(np.int64)

    @functools.cached_property
    def param_starts(self) -> NDArray[np.int64]:
        """The start of each expression's parameters when all are laid end to end, and then their total."""
        return offsets(self.param_counts)

    @functools.cached_property
    def max_params(self) -> int:
        return int(self.param_counts.max(initial=0))

    @functools.cached_property
    def column_uses(self) -> NDArray[np.int64]:
        """How often each column of X is read, up to the last that is."""
        return np.bincount(self.args.compress(self.ops == Op.VARIABLE.value))

    @functools.cached_property
    def columns(self) -> int:
        """How many columns X needs."""
        return len(self.column_uses)

    @functools.cached_property
    def kinds(self) -> frozenset[int]:
        """The Ops that occur."""
        return frozenset(np.flatnonzero(np.bincount(self.ops)).tolist())

    @functools.cached_property
    def is_safe(self) -> bool:
        """Whether it has powers or logarithms and all are SAFE, as in PySR's. Its kernels then run them as fast."""
        return not self.kinds.isdisjoint(PLAIN) and self.kinds.isdisjoint(PLAIN.values())

    @functools.cached_property
    def has_extras(self) -> bool:
        return any(op >= FIRST_EXTRA and not (self.is_safe and op in PLAIN) for op in self.kinds)

    def part(self, first: int, stop: int) -> "Postfix":
        """The expressions from `first` up to `stop`."""
        nodes, starts = slice(self.starts[first], self.starts[stop]), self.starts[first : stop + 1]
        ops, args = self.ops[nodes], self.args[nodes].copy()
        return Postfix.numbering_constants(ops, args, starts - starts[0], self.constants, self.origins)

    def replacing(self, places: NDArray[np.int64], others: "Postfix") -> "Postfix":
        """A batch with `others` in place of the expressions at `places`, which rise."""
        replaced, sizes = np.zeros(len(self), np.bool_), np.diff(self.starts)
        replaced[places] = True
        kept = np.repeat(~replaced, sizes)
        sizes[places] = np.diff(others.starts)
        fresh = np.repeat(replaced, sizes)
        ops, args = np.empty(len(fresh), np.uint8), np.empty(len(fresh), np.int64)
        ops[~fresh], args[~fresh] = self.ops[kept], self.args[kept]
        ops[fresh], args[fresh] = others.ops, others.args + (others.ops == Op.CONSTANT) * len(self.constants)
        values, origins = np.append(self.constants, others.constants), None
        if self.origins is not None or others.origins is not None:
            each = (np.zeros(len(p.constants), np.int64) if p.origins is None else p.origins for p in (self, others))
            origins = np.concatenate(list(each))
        return Postfix.numbering_constants(ops, args, offsets(sizes), values, origins)


def offsets(counts: NDArray[Any]) -> NDArray[np.int64]:
    """Return where each run begins when runs of these lengths are laid end to end, and then their total.

    A matrix is done row by row, since `cumsum` takes several times as long along an axis.
    """
    starts = np.zeros((*counts.shape[:-1], counts.shape[-1] + 1), np.int64)
    for row, sums in zip(np.atleast_2d(counts), np.atleast_2d(starts), strict=True):
        np.cumsum(row, out=sums[1:])
    return starts


def kernel_constants() -> dict[str, int]:
    return {f"NODE_{op.name}": int(op) for op in Op} | {"NODE_KINDS": len(Op)}
