import numpy as np
import pytest
from scipy import stats

import gpukit
from gpukit.expr import Batch
from tests.expr.formulas import inputs

TEXTS = ["p1 * x1 + x2", "x3", "p2"]


def expected(kind, values, y, w):
    if kind == "gaussian":
        return -stats.norm.logpdf(y, values, w**-0.5).sum()
    if kind == "r2":
        return 1 - np.average((values - y) ** 2, weights=w) / np.cov(y, aweights=w, ddof=0)
    return np.average(np.abs(values - y) ** (1 if kind == "mae" else 2), weights=w)


@pytest.mark.parametrize("kind", ["mse", "mae", "r2", "gaussian"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rows", [361, 70_001])
def test_each_loss_has_its_textbook_value(mode, kind, weighted, rows):
    X, y, params = inputs(3, rows, dtype=mode["dtype"])
    w = np.random.default_rng(1).uniform(0.1, 5, rows) if weighted else np.ones(rows)
    values = [params[0, 0] * X[:, 0] + X[:, 1], X[:, 2], params[2, 1]]
    got = Batch(TEXTS, **mode).loss(X, y, params, kind, weights=w if weighted or kind == "gaussian" else None)
    want = [expected(kind, np.float64(v), np.float64(y), w) for v in values]
    np.testing.assert_allclose(got, want, rtol=2e-5 if mode["dtype"] == "float32" else 1e-11)


@pytest.mark.parametrize("kind", ["mse", "mae", "r2", "gaussian"])
def test_a_row_of_weight_zero_is_left_out_whatever_it_holds(mode, kind):
    batch, (X, y, params) = Batch(TEXTS, **mode), inputs(3, 361, dtype=mode["dtype"])
    weights = np.arange(361) % 3
    kept = batch.loss(X[weights > 0], y[weights > 0], params, kind, weights=weights[weights > 0])
    X[0], y[3], X[-1] = np.nan, np.nan, np.inf
    np.testing.assert_allclose(batch.loss(X, y, params, kind, weights=weights), kept, rtol=1e-5)
    assert np.isnan(batch.loss(X, y, params, kind, weights=0 * weights)).all()


def test_likelihood_is_not_given_for_errors_of_an_unknown_size(device):
    with pytest.raises(gpukit.ArgumentError, match="needs the errors of y"):
        Batch(["x1"], device=device).loss([[1]], [1], kind="gaussian")


def test_constant_target_has_no_r2(device):
    r2 = Batch(["x1"], dtype="float64", device=device).loss(np.ones((7, 1)), [0.1] * 7, kind="r2", weights=range(1, 8))
    assert not np.isfinite(r2).any()


def test_r2_keeps_its_digits_when_y_is_far_from_zero(device):
    y = 1e9 + np.arange(5000) % 10
    r2 = Batch(["x1", "1e9 + 4.5", "x1 + 1"], dtype="float64", device=device).loss(y[:, None], y, kind="r2")
    np.testing.assert_allclose(r2, [1, 0, 1 - 1 / 8.25], atol=1e-7)


@pytest.mark.gpu
def test_a_negative_weight_on_the_device_makes_every_loss_nan():
    weights = gpukit.to_device([1, -1, 5], "f4")
    assert np.isnan(Batch(["x1"]).loss(np.ones((3, 1)), np.zeros(3), weights=weights).numpy()).all()
