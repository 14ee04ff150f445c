"""Operon, through pyoperon: the fastest CPU evaluator that we know of. All its times are on the wall clock."""

import multiprocessing
import re
import time
from typing import Any

import numpy as np

from ..harness import needs
from ..oracle import share_as_good_as_scipy, verify
from ..population import SHAPES, Workload

THREADS = 16
CHECKED = 40
"""Fits that are compared with SciPy's, to show that Operon was given the same problem."""


class _Population:
    """The small workload as Operon takes it, with the parameters written into the text."""

    def __init__(self) -> None:
        self.operon = operon = needs("pyoperon")
        self.work = work = Workload.make(*SHAPES["small"])
        self.table = np.asfortranarray(np.column_stack([work.X, work.y]))  # the dataset only borrows it
        self.dataset, self.rows = operon.Dataset(self.table), operon.Range(0, len(work.X))
        *self.inputs, self.target = sorted(self.dataset.Variables, key=lambda variable: variable.Index)
        values = {f"p{i}": str(value) for i, value in enumerate(work.params[0].tolist(), 1)}
        self.texts = re.sub(r"p\d+", lambda name: values[name[0]], "\n".join(work.expressions)).split("\n")
        self.out = np.empty(len(self.texts) * len(work.X), np.float32)

    def parse(self) -> list[Any]:
        variables = {f"x{variable.Index + 1}": variable.Hash for variable in self.inputs}
        return [self.operon.InfixParser.Parse(text, variables) for text in self.texts]

    def evaluate(self, trees: list[Any]) -> None:
        self.operon.EvaluateTrees(trees, self.dataset, self.rows, self.out, THREADS)

    def verify(self) -> None:
        verify(self.work, self.out.reshape(SHAPES["small"]))


class Operon:
    """The workload of expr.Matrix on 16 threads. The trees are parsed beforehand."""

    version, number, rounds, repeat, timeout = "1", 1, 1, (5, 20, 2.0), 300.0
    trees = None

    def setup(self) -> None:
        if self.trees is None:
            self.population = _Population()
            self.trees = self.population.parse()
            self.time_matrix()
            self.population.verify()

    def time_matrix(self) -> None:
        self.population.evaluate(self.trees)


class Long:
    """The workloads of expr.Text and expr.Fit. Each takes seconds, so it runs once.

    The job leaves Operon's parameters as they are, which spares it a loop in Python. The fit runs in 16 processes.
    """

    params, param_names = [["parse", "job", "fit"]], ["job"]
    version, unit, timeout = "1", "seconds", 900.0

    def setup_cache(self) -> dict[str, float]:
        try:
            population = _Population()
        except NotImplementedError:
            return {}
        start = time.perf_counter()
        trees = population.parse()
        parsing = time.perf_counter() - start
        fitting = _fit(population, trees)  # before Operon has started any thread, since it forks
        start = time.perf_counter()
        for _ in range(100):
            population.evaluate(trees)
        evaluating = time.perf_counter() - start
        population.verify()
        return {"parse": parsing, "job": parsing + evaluating, "fit": fitting}

    def setup(self, times: dict[str, float], job: str) -> None:
        if not times:
            raise NotImplementedError("pyoperon is not installed")

    def track_wall(self, times: dict[str, float], job: str) -> float:
        return times[job]


def _fit(population: _Population, trees: list[Any]) -> float:
    operon, work, context = population.operon, population.work, multiprocessing.get_context("fork")
    problem, table = operon.Problem(population.dataset), operon.DispatchTable()
    problem.TrainingRange, problem.Target = population.rows, population.target
    problem.InputHashes = [variable.Hash for variable in population.inputs]
    method = operon.LMOptimizer(table, problem, max_iter=100)
    optimise, rng = operon.CoefficientOptimizer(method), operon.RandomGenerator(0)
    losses, barrier = np.frombuffer(context.RawArray("d", CHECKED)), context.Barrier(THREADS + 1, timeout=600)

    def without_weights(tree: Any) -> Any:
        """Operon would also fit a weight for every variable, which is more work."""
        nodes = tree.Nodes
        for node in nodes:
            node.Optimize = node.IsConstant
        return operon.Tree(nodes).UpdateNodes()

    def fit_share(first: int) -> None:
        own = [without_weights(tree) for tree in trees[first::THREADS]]
        barrier.wait()
        fitted = [optimise(rng, tree)[0] for tree in own]
        barrier.wait()
        for i, tree in zip(range(first, CHECKED, THREADS), fitted, strict=False):
            values = operon.Evaluate(tree, population.dataset, population.rows).astype(np.float64)
            losses[i] = np.mean((values - work.y) ** 2)

    workers = [context.Process(target=fit_share, args=[first]) for first in range(THREADS)]
    for worker in workers:
        worker.start()
    barrier.wait()
    start = time.perf_counter()
    barrier.wait()
    seconds = time.perf_counter() - start
    for worker in workers:
        worker.join()
        if worker.exitcode:
            raise RuntimeError(f"a process that ran Operon ended with {worker.exitcode}")
    if (share := share_as_good_as_scipy(work, losses, range(CHECKED))) < 0.5:
        raise AssertionError(f"only {share:.0%} of Operon's fits are as good as SciPy's")
    return seconds
