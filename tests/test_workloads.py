"""The benchmarks' population, and the oracle that checks their answers."""

import ast
import itertools

import numpy as np
import pytest

from benchmarks import expr, oracle, population, primitives, table, tfhe
from gpukit.expr import Batch
from tests.support import SHARED, python


def test_population_is_the_one_that_the_stated_baselines_were_measured_on():
    lines = population.generate(population.SIZE)
    assert population.digest(lines) == population.DIGEST
    assert population.generate(100) == lines[:100]


def test_population_is_that_of_the_original_generator():
    tool = SHARED / "tools" / "make-expressions"
    if not tool.exists():
        pytest.skip("needs the original generator")
    assert population.digest(python(tool).stdout.splitlines()) == population.DIGEST


@pytest.mark.parametrize("loss", [False, True])
@pytest.mark.parametrize(
    "spoil", [lambda a: a * np.float32(1.001), lambda a: np.roll(a, 1, axis=0), lambda a: a * np.nan, np.zeros_like]
)
def test_oracle_passes_right_answers_and_refuses_wrong_ones(loss, spoil):
    work = population.Workload.make(30, 50)
    batch = Batch(work.expressions, device="cpu")
    right = batch.loss(work.X, work.y, work.params) if loss else batch.evaluate(work.X, work.params)
    oracle.verify(work, right, samples=30)
    with np.errstate(all="ignore"), pytest.raises(AssertionError, match="gave"):
        oracle.verify(work, spoil(right), samples=30)


def test_losses_on_many_rows_are_checked_too():
    work = population.Workload.make(16, 500_001)
    right = Batch(work.expressions, device="cpu").loss(work.X, work.y, work.params)
    oracle.verify(work, right)
    with pytest.raises(AssertionError, match="the losses are"):
        oracle.verify(work, right * np.float32(1.01))


def test_losses_that_were_never_fitted_are_not_as_good_as_scipys():
    work = population.Workload.make(30, 50)
    unfitted = Batch(work.expressions, device="cpu").loss(work.X, work.y, work.params)
    assert oracle.share_as_good_as_scipy(work, unfitted, range(30)) < 0.3


def test_flops_are_the_operators_of_the_population():
    work = population.Workload.make(200, 1)
    trees = (ast.parse(text.replace("^", "**")) for text in work.expressions)
    assert work.operators == sum(isinstance(node, (ast.BinOp, ast.Call)) for tree in trees for node in ast.walk(tree))


@pytest.mark.parametrize("family", [expr, primitives, table, tfhe], ids=lambda family: family.__name__)
def test_cpu_cases_which_make_site_times_pass_their_own_checks(family):
    for params in itertools.product(*getattr(family.Cpu, "params", [])):
        family.Cpu().setup(*params)  # it raises if the answer is wrong
