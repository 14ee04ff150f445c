"""The cost model of engine="auto" and its policy, against times that were measured on an H100."""

import numpy as np
import pytest

from benchmarks.population import SHAPES
from gpukit.expr import tuning
from gpukit.expr.mode import Mode
from gpukit.report import read_results
from tests.support import ROOT

FAST_LOSS = Mode(np.dtype("float32"), fastmath=True, loss=True)
COMMIT, CORES = "33f200c", 16


@pytest.fixture(scope="module")
def measured():
    return {result.label: result.value for result in read_results(ROOT / "results") if result.commit.startswith(COMMIT)}


def estimate(expressions, rows, mode=FAST_LOSS):
    return tuning.estimate(mode, expressions, int(9.6 * expressions), rows, tuning.MULTIPROCESSORS, CORES)


def true_cost(measured):
    """Of the large losses, from the ends of the loops on each engine."""
    (first, last), (compiled, end) = (
        [measured[f"engines.Crossover.track_loop({engine!r}, {calls})"] for calls in (1, 2048)]
        for engine in ("interpreter", "ptx")
    )
    return tuning.Estimate((last - first) / 2047, (end - compiled) / 2047, compiled)


def loop(believed, true, calls):
    """The time after each call of a loop that waits for every result."""
    now, ready = 0.0, np.inf
    for call in range(1, calls + 1):
        compiling, wait = tuning.decide(believed, call * believed.interpreter)
        ready = min(ready, now + true.compile) if compiling else ready
        now = max(now, ready) if wait else now
        now += true.ptx if now >= ready else true.interpreter
        yield now


@pytest.mark.parametrize("rows", [2**19, 2**21])
@pytest.mark.parametrize("engine", ["interpreter", "ptx"])
def test_estimate_of_a_call_is_near_its_measured_time(measured, engine, rows):
    expected = measured[f"expr.Rows.time_device({engine!r}, {rows})"]
    assert getattr(estimate(1000, rows), engine) == pytest.approx(expected, rel=0.1)


def test_estimate_of_compiling_is_near_its_measured_time(measured):
    assert estimate(*SHAPES["large"]).compile == pytest.approx(true_cost(measured).compile, rel=0.35)


def test_a_loop_of_any_length_is_within_a_quarter_of_the_better_engine(measured):
    true, calls = true_cost(measured), np.arange(1, 10_001)
    better = np.minimum(calls * true.interpreter, true.compile + calls * true.ptx)
    assert (np.fromiter(loop(estimate(*SHAPES["large"]), true, len(calls)), float) / better).max() <= 1.25


def test_estimate_of_compiling_many_modules_is_near_its_measured_time(measured):
    assert estimate(10_000, 362).compile == pytest.approx(measured["engines.Transpile.time_cold"], rel=0.35)


def test_caller_who_queues_calls_is_made_to_wait_only_once_the_gpu_is_far_behind():
    cost = estimate(*SHAPES["large"])
    decisions = [tuning.decide(cost, share * cost.compile) for share in (0.1, 1, 3)]
    assert decisions == [(False, False), (True, False), (True, True)]


def test_one_call_that_pays_for_compiling_waits_for_it():
    huge, large = estimate(1000, 10**9), estimate(1000, 10**6)
    assert tuning.decide(huge, huge.interpreter) == (True, True)
    assert tuning.decide(large, large.interpreter) == (False, False)


@pytest.mark.parametrize("rows", [2**9, 2**12, 2**19, 2**21])
def test_ptx_is_promised_only_where_it_was_measured_to_be_faster(measured, rows):
    interpreter, ptx = (measured[f"expr.Rows.time_device({engine!r}, {rows})"] for engine in ("interpreter", "ptx"))
    cost = estimate(1000, rows)
    assert (cost.ptx < tuning.WORTHWHILE * cost.interpreter) == (ptx < interpreter)


def test_ptx_promises_nothing_for_a_matrix_that_is_bound_by_its_stores():
    cost = estimate(*SHAPES["large"], FAST_LOSS._replace(loss=False))
    assert cost.ptx > tuning.WORTHWHILE * cost.interpreter
