"""The trees inside postfix, found with whole-array operations, so that depth costs nothing extra."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.expr.syntax.postfix import ARITY, Postfix

Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Forest:
    """The arity of each node, and the start of its subtree, which is `start[node]:node + 1`."""

    arity: NDArray[np.int8]
    start: Indices

    @classmethod
    def of(cls, postfix: Postfix) -> "Forest":
        arity = ARITY[postfix.ops]
        # A subtree starts at the last leaf that brought the stack to the height that the subtree leaves it at.
        height = np.cumsum(1 - arity, dtype=np.int64) - np.repeat(np.arange(len(postfix)), np.diff(postfix.starts))
        by_height = np.argsort(height.astype(np.uint16), kind="stable")  # MAX_NODES keeps it below 2^16
        last_leaf = np.maximum.accumulate(np.where(arity[by_height] == 0, np.arange(len(arity)), 0))
        start = np.empty(len(arity), np.int64)
        start[by_height] = by_height[last_leaf]
        return cls(arity, start)

    def operands(self, binary: Indices) -> tuple[Indices, Indices]:
        """The left and right children of binary nodes."""
        return self.start[binary - 1] - 1, binary - 1

    def size(self, nodes: Indices) -> Indices:
        return nodes + 1 - self.start[nodes]

    def contains(self, marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Say for each node whether its subtree has a marked node."""
        last_marked = np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))
        return np.greater_equal(last_marked, self.start)

    def inherit(self, nodes: Indices, amounts: NDArray[Any] | int) -> Indices:
        """Sum, for each node, the amounts of those `nodes` that have it in their subtree."""
        steps = np.zeros(len(self.start) + 1, np.int64)
        np.add.at(steps, self.start[nodes], amounts)
        np.subtract.at(steps, nodes + 1, amounts)
        return np.cumsum(steps[:-1])
