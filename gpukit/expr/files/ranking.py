"""Keeps the best results as chunks pass, in memory that does not grow with the file."""

from collections.abc import Sequence

import numpy as np

from gpukit.expr import losses
from gpukit.expr.files.scoring import Row, Scores


class Ranking:
    """The `top` best rows, and the best of each size. Equal losses go to the smaller, and then to the earlier."""

    def __init__(self, kind: str, top: int) -> None:
        self._sign, self._top = losses.sign(kind), top
        self.best: list[Row] = []
        self._by_size: dict[int, Row] = {}

    def add(self, scores: Scores) -> None:
        finite = np.flatnonzero(np.isfinite(scores.losses))
        order = finite[np.lexsort((scores.sizes[finite], self._sign * scores.losses[finite]))]
        self.best = sorted([*self.best, *scores.rows(order[: self._top])], key=self._key)[: self._top]
        for row in scores.rows(order[np.unique(scores.sizes[order], return_index=True)[1]]):
            self._by_size[row.size] = min(self._by_size.get(row.size, row), row, key=self._key)

    def best_of_each_size(self) -> list[Row]:
        return [row for _, row in sorted(self._by_size.items())]

    def front(self) -> list[Row]:
        """The Pareto front, smallest first: each row has a better loss than every smaller one."""
        rows = self.best_of_each_size()
        return [rows[place] for place in front_of(rows, self._sign)]

    def _key(self, row: Row) -> tuple[float, int, int]:
        return self._sign * row.loss, row.size, row.line


def front_of(rows: Sequence[Row], sign: int) -> list[int]:
    """Return the places of the rows whose loss is better than that of all before them."""
    front: list[int] = []
    for place, row in enumerate(rows):
        if not front or sign * row.loss < sign * rows[front[-1]].loss:
            front.append(place)
    return front
