import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import gpukit
from benchmarks import oracle
from benchmarks.population import Workload
from gpukit.expr import Batch, Fit, reference
from gpukit.expr.fitting import derivatives, tuning
from tests.expr import nist
from tests.expr.formulas import formulas, inputs


def curve(rows, noise=0.0):
    X = np.linspace(0.1, 3, rows)[:, None]
    return X, 2.5 * np.exp(-1.3 * X[:, 0]) + 0.5 + noise * np.random.default_rng(0).normal(size=rows)


def assert_same(a, b):
    for name in ("params", "loss", "converged"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name))


@pytest.mark.parametrize("rows", [5, 129, 385, 40_001])
def test_planted_parameters_are_found(arithmetic, rows):
    batch, (X, y) = Batch(["p1 * exp(-p2 * x1) + p3", "x1", "p2"], **arithmetic), curve(rows)
    fit = batch.fit(X, y)
    np.testing.assert_allclose(fit.params, [[2.5, 1.3, 0.5], [0, 0, 0], [1, y.mean(), 0]], rtol=3e-4)
    assert fit.converged.tolist() == [True] * 3
    np.testing.assert_array_equal(fit.loss, batch.loss(X, y, fit.params))


@pytest.mark.parametrize("path", nist.PATHS or [None], ids=lambda path: path and path.stem)
def test_six_certified_digits_from_either_of_nists_starts(device, path):
    if path is None:
        pytest.skip("needs NIST's data")
    problem = nist.Problem.read(path)
    fit = Batch([problem.model] * 2, dtype="float64", device=device).fit(problem.X, problem.y, problem.starts)
    assert all(problem.digits(params) >= 6 for params in fit.params)
    assert fit.converged.all()


@pytest.mark.parametrize(
    ("text", "first", "last", "planted"),
    [("p1 * x1 ^ p2", 3.5, 3.8, [5e-6, 15]), ("p1 * exp(-p2 / x1)", 300, 420, [3e12, 8500])],
)
def test_badly_scaled_problem_converges_by_default(device, text, first, last, planted):
    batch, X = Batch([text], dtype="float64", device=device), np.linspace(first, last, 7)[:, None]
    fit = batch.fit(X, batch.evaluate(X, [planted])[0])
    np.testing.assert_allclose(fit.params[0], planted, rtol=1e-5)
    assert fit.converged[0]


def test_deep_expression_keeps_few_rows_on_the_cpus_stack(monkeypatch):
    heights, operands = [], reference.operands
    for module in reference, derivatives:
        monkeypatch.setattr(
            module, "operands", lambda stack, *rest: heights.append(len(stack)) or operands(stack, *rest)
        )
    batch = Batch(["(p1 * x1) - (" * 3001 + "x1 / p2" + ")" * 3001], dtype="float64", device="cpu")
    assert batch.evaluate([[2]], [[3, 4]]).item() == 5.5
    assert batch.gradient([[2]], [5], [[3, 4]]).tolist() == [[2, 0.125]]
    assert max(heights) == 3


def test_nearly_all_of_a_population_fits_as_well_as_with_scipy(device):
    work = Workload.make(200, 362)
    fit = Batch(work.expressions, dtype="float64", device=device).fit(work.X, work.y, work.params, 100)
    assert oracle.share_as_good_as_scipy(work, fit.loss, range(200)) >= 0.95


def test_32_parameters_small_enough_for_racecheck(arithmetic):
    rng = np.random.default_rng(0)
    X, planted = rng.normal(size=(391, 32)), rng.normal(size=32)
    texts = [" + ".join(f"p{i} * x{i}" for i in range(1, 33)), "(p1 * x1) - (" * 301 + "p2 * x2" + ")" * 301]
    fit = Batch(texts, **arithmetic).fit(X, X @ planted, iterations=8)
    np.testing.assert_allclose(fit.params[0], planted, atol=1e-4)
    np.testing.assert_allclose(fit.params[1, :2], np.linalg.lstsq(X[:, :2] * [1, -1], X @ planted)[0], rtol=1e-3)


@pytest.mark.parametrize("kind", ["mse", "r2", "gaussian"])
def test_weighted_fit_is_weighted_least_squares(arithmetic, kind):
    X, y = curve(361, noise=0.1)
    weights = np.arange(361) % 4
    expected = np.polyfit(X[:, 0], y, 1, w=np.sqrt(weights))
    X[0] = np.nan
    batch = Batch(["p1 * x1 + p2"], **arithmetic)
    fit = batch.fit(X, y, kind=kind, weights=weights)
    np.testing.assert_allclose(fit.params[0], expected, rtol=3e-4)
    np.testing.assert_array_equal(fit.loss, batch.loss(X, y, fit.params, kind, weights=weights))


def test_mean_absolute_error_is_minimised_and_ignores_outliers(arithmetic):
    X, y = curve(201, noise=0.01)
    y[::10] += 50
    fit = Batch(["p1 * exp(-p2 * x1) + p3", "p1"], **arithmetic).fit(X, y, kind="mae")
    best = optimize.fmin(lambda p: np.abs(p[0] * np.exp(-p[1] * X[:, 0]) + p[2] - y).mean(), [2.5, 1.3, 0.5], disp=0)
    np.testing.assert_allclose(fit.params[0], best, rtol=0.01)
    assert fit.loss[1] == pytest.approx(np.abs(y - np.median(y)).mean(), rel=1e-4)


@settings(max_examples=25)
@given(
    texts=st.lists(formulas(extras=True), min_size=1, max_size=4),
    kind=st.sampled_from(["mse", "r2"]),
    iterations=st.sampled_from([0, 1, 15]),
    restarts=st.sampled_from([1, 2]),
)
def test_no_loss_ends_worse_than_it_started(arithmetic, texts, kind, iterations, restarts):
    batch, (X, y, params) = Batch([*texts, "sin(x1)"], **arithmetic), inputs(len(texts) + 1, 20)
    before, fit = batch.loss(X, y, params, kind), batch.fit(X, y, params, iterations, restarts, kind=kind)
    assert ((fit.loss >= before if kind == "r2" else fit.loss <= before) | np.isnan(before)).all()
    np.testing.assert_array_equal(fit.loss, batch.loss(X, y, fit.params, kind))
    assert np.isfinite(fit.params).all()


def test_failing_expressions_disturb_no_other(arithmetic):
    X, y = curve(100, noise=0.05)
    good, bad = "p1 * exp(-p2 * x1) + p3", ["log(-x1) * p1", "p1 / (x1 - x1)", "exp(exp(exp(9 + x1))) + p2", "p1 * x1"]
    starts = [[1, 1, 1], [2], [3], [4, 5], [np.nan], [1, 1, 1]]
    fit = Batch([good, *bad, good], **arithmetic).fit(X, y, starts, restarts=2)
    alone = Batch([good], **arithmetic).fit(X, y, restarts=2)
    np.testing.assert_array_equal(fit.params[[0, -1]], alone.params[[0, 0]])
    np.testing.assert_array_equal(fit.params[1:-1], [[2, 0, 0], [3, 0, 0], [4, 5, 0], [np.nan, 0, 0]])
    assert fit.converged.tolist() == [True, False, False, False, False, True]


def test_restarts_escape_a_bad_start_and_follow_their_seed(arithmetic):
    X, batch = np.linspace(0, 3, 100)[:, None], Batch(["sin(p1 * x1)", "log(-p1) + x1"], **arithmetic)
    y = np.sin(7 * X[:, 0])
    once, often = batch.fit(X, y), batch.fit(X, y, restarts=60, seed=5)
    assert once.loss[0] > 0.1
    assert np.isnan(once.loss[1])
    assert often.params[0, 0] == pytest.approx(7, rel=1e-4)
    assert np.isfinite(often.loss[1])
    assert_same(often, batch.fit(X, y, restarts=60, seed=5))
    starts = (batch.fit(X, y, iterations=0, restarts=20, seed=seed).params for seed in (1, 2))
    assert not np.array_equal(*starts)


def test_a_start_that_overflows_is_drawn_back(arithmetic):
    X = np.linspace(0, 1000, 50)[:, None]
    fit = Batch(["exp(p1 * x1)"], **arithmetic).fit(X, np.exp(0.002 * X[:, 0]), iterations=300)
    assert fit.params[0, 0] == pytest.approx(0.002, rel=1e-4)


def test_too_few_iterations_do_not_count_as_converged(arithmetic):
    batch, (X, y) = Batch(["p1 * exp(-p2 * x1) + p3"], **arithmetic), curve(50)
    none, one = batch.fit(X, y, iterations=0), batch.fit(X, y, iterations=1)
    assert none.params.tolist() == [[1, 1, 1]]
    assert one.loss[0] < none.loss[0]
    assert not none.converged[0]
    assert not one.converged[0]


def test_written_constants_are_refitted_but_a_negative_bases_exponent_stays(arithmetic):
    X = np.linspace(-2, 2, 41)[:, None]
    fit = Batch(["1.5 * x1^2 - 0.2"], free_constants=True, **arithmetic).fit(X, 3 * X[:, 0] ** 2 + 1)
    np.testing.assert_allclose(fit.params, [[3, 2, -1]], rtol=1e-4)


def test_empty_input_works(device):
    assert Batch([], device=device).fit([[1]], [1]).params.shape == (0, 0)
    assert Batch(["x1"], device=device).fit([[3]], [1]).loss.tolist() == [4]
    fit = Batch(["p1"], device=device).fit(np.empty((0, 0)), [], [[2]])
    assert_same(fit, Fit([[2]], [np.nan], [False]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"iterations": -1}, "iterations must be an integer from 0 to 1,000,000, not -1"),
        ({"iterations": 1.5}, "iterations must be an integer"),
        ({"restarts": 0}, "restarts must be an integer from 1"),
        ({"seed": None}, "seed must be an integer"),
        ({"kind": "l2"}, "kind must be"),
        ({"out": np.empty(1)}, "out must be a Fit"),
        ({"out": Fit(np.empty((1, 1), "f4"), np.empty(1, "f4"), np.empty(1))}, "out.converged must be bool"),
    ],
)
def test_wrong_argument_is_named(device, change, message):
    with pytest.raises(gpukit.ArgumentError, match=message):
        Batch(["p1"], device=device).fit([[1]], [1], **change)


@pytest.mark.gpu
def test_warm_fit_stays_on_the_device(driver_calls):
    work = Workload.make(2000, 362)
    batch, arrays = Batch(work.expressions), [gpukit.to_device(a) for a in (work.X, work.y, work.params)]
    fit = batch.fit(*arrays)
    before = Fit(fit.params.numpy(), fit.loss.numpy(), fit.converged.numpy())
    driver_calls.clear()
    assert batch.fit(*arrays, out=fit) is fit
    assert list(driver_calls) == ["cuLaunchKernelEx"]
    assert len(driver_calls["cuLaunchKernelEx"]) < 10
    assert_same(fit, before)


@pytest.mark.gpu
def test_expressions_with_slots_in_scratch_take_turns(monkeypatch):
    monkeypatch.setattr(tuning, "GLOBAL_SLOT_BYTES", 1)
    fit = Batch([f"{i} * " + "(p1 * x1) - (" * 301 + "0" + ")" * 301 for i in (1, 2, 4)]).fit([[1], [2]], [8, 16])
    np.testing.assert_allclose(fit.params.ravel(), [8, 4, 2], rtol=1e-4)


@given(
    st.integers(1, 10**6), st.integers(0, 50_000), st.integers(0, 32), st.integers(0, 2**35), st.sampled_from([64, 227])
)
def test_every_launch_fits_the_gpu_and_reads_only_packed_rows(count, slots, tangents, rows, kibibytes):
    shape = tuning.choose(count, slots, tangents, rows, 4, 132, kibibytes * 1024)
    assert shape.shared_bytes <= kibibytes * 1024
    assert 1 <= shape.warps <= 65536 // (32 * tuning.REGISTERS[4])
    assert 1 <= shape.blocks <= count
    assert shape.global_bytes <= tuning.GLOBAL_SLOT_BYTES
    assert tuning.padded_rows(rows, 4) in range(rows, rows + 128)
