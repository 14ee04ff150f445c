"""The policy of engine="auto", played out on the model's own times."""

import numpy as np
import pytest

from benchmarks.population import SHAPES
from gpukit.expr import costs
from gpukit.expr.mode import Mode

FAST_LOSS = Mode(np.dtype("float32"), fastmath=True, loss=True)


def estimate(expressions, rows, mode=FAST_LOSS, cores=16):
    return costs.estimate(mode, expressions, int(9.6 * expressions), rows, costs.MULTIPROCESSORS, cores)


def loop(cost, calls):
    """The time after each call of a loop that waits for every result."""
    now, ready = 0.0, np.inf
    for call in range(1, calls + 1):
        compiling, wait = costs.decide(cost, call * cost.interpreter)
        ready = min(ready, now + cost.compile) if compiling else ready
        now = max(now, ready) if wait else now
        now += cost.ptx if now >= ready else cost.interpreter
        yield now


@pytest.mark.parametrize("cores", [2, 16])
def test_a_loop_of_any_length_is_within_a_fifth_of_the_better_engine(cores):
    cost, calls = estimate(*SHAPES["large"], cores=cores), np.arange(1, 10_001)
    better = np.minimum(calls * cost.interpreter, cost.compile + calls * cost.ptx)
    assert (np.fromiter(loop(cost, len(calls)), float) / better).max() <= 1.2


def test_one_call_that_pays_for_compiling_waits_for_it():
    huge, large = estimate(1000, 10**9), estimate(1000, 10**6)
    assert costs.decide(huge, huge.interpreter) == (True, True)
    assert costs.decide(large, large.interpreter) == (False, False)


def test_ptx_promises_nothing_on_few_rows_or_for_a_matrix_that_is_bound_by_its_stores():
    for cost in (estimate(*SHAPES["small"]), estimate(*SHAPES["large"], FAST_LOSS._replace(loss=False))):
        assert cost.ptx > costs.WORTHWHILE * cost.interpreter
