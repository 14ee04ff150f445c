"""Parsed expressions: the form that the parser makes and every engine starts from."""

import enum
import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_NODES = 100_000
"""The most nodes in one expression. Nesting has no other limit."""

MAX_INDEX = 100_000
"""The highest number that a variable or a parameter can have."""


class Op(enum.IntEnum):
    """The kinds of node."""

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

    @property
    def arity(self) -> int:
        return 0 if self <= Op.CONSTANT else 2 if self <= Op.POW else 1


@dataclass(frozen=True, eq=False)
class Postfix:
    """A batch's nodes, operands before their operator. Expression i is `starts[i]:starts[i + 1]`.

    `args` counts from 0. It holds a variable's column, a parameter's place among those of its expression,
    or a constant's place in `constants`; for an operator it is 0.
    """

    ops: NDArray[np.uint8]
    args: NDArray[np.int64]
    starts: NDArray[np.int64]
    constants: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.starts) - 1

    @functools.cached_property
    def param_counts(self) -> NDArray[np.int64]:
        """For each expression, the highest parameter that it names."""
        return np.maximum.reduceat(np.where(self.ops == Op.PARAMETER, self.args + 1, 0), self.starts[:-1])

    @functools.cached_property
    def param_starts(self) -> NDArray[np.int64]:
        """Where each expression's parameters begin when all are laid end to end, and then their total."""
        return np.concatenate([[0], np.cumsum(self.param_counts)])

    @functools.cached_property
    def max_params(self) -> int:
        return int(self.param_counts.max(initial=0))

    @functools.cached_property
    def columns(self) -> int:
        """How many columns X needs."""
        return int(self.args[self.ops == Op.VARIABLE].max(initial=-1)) + 1
