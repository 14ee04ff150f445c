"""Operon, through pyoperon: the fastest CPU evaluator that we know of."""

import re

import numpy as np

from ..harness import needs
from ..oracle import verify
from ..population import SHAPES, Workload

THREADS = 16


class Operon:
    """The workload of expr.Matrix on 16 threads, on the wall clock. The trees are parsed beforehand."""

    version, number, rounds, repeat, timeout = "1", 1, 1, (5, 20, 2.0), 300.0
    trees = None

    def setup(self) -> None:
        if self.trees is not None:
            return
        self.operon = operon = needs("pyoperon")
        work = Workload.make(*SHAPES["small"])
        self.X = np.asfortranarray(work.X)  # the dataset only borrows it
        self.dataset, self.rows = operon.Dataset(self.X), operon.Range(0, len(work.X))
        variables = {f"x{variable.Index + 1}": variable.Hash for variable in self.dataset.Variables}
        values = {f"p{i}": str(value) for i, value in enumerate(work.params[0].tolist(), 1)}
        texts = (re.sub(r"p\d+", lambda name: values[name[0]], text) for text in work.expressions)
        self.trees = [operon.InfixParser.Parse(text, variables) for text in texts]
        self.out = np.empty(len(self.trees) * len(work.X), np.float32)
        self.time_matrix()
        verify(work, self.out.reshape(SHAPES["small"]))

    def time_matrix(self) -> None:
        self.operon.EvaluateTrees(self.trees, self.dataset, self.rows, self.out, THREADS)
