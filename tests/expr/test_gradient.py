import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpukit
from gpukit.expr import Batch
from tests.expr.formulas import BASIC, EXTRA, balanced, formulas, many

PARAMS = np.array([0.7, 1.3, 0.4, 0.9])


def data(rows):
    rng = np.random.default_rng(rows)
    return rng.uniform(0.2, 0.9, (rows, 3)), rng.uniform(-1, 1, rows), rng.uniform(0.5, 2, rows)


def by_differences(texts, X, y, params, **options):
    """Central differences of the NumPy losses at two step sizes, which share no rule with the derivatives."""
    batch, slopes = Batch(texts, dtype="float64", device="cpu"), []
    with np.errstate(all="ignore"):
        for h in (1e-5, 3e-6):
            shifts = h * np.eye(params.shape[1])
            gaps = [batch.loss(X, y, params + s, **options) - batch.loss(X, y, params - s, **options) for s in shifts]
            slopes.append(np.transpose(gaps) / (2 * h))
    return slopes


def assert_matches_differences(texts, arithmetic, rows, params=PARAMS, **options):
    (X, y, _), params = data(rows), np.tile(params, (len(texts), 1))
    got = Batch(texts, **arithmetic).gradient(X, y, params, **options)
    expected = by_differences(texts, X, y, params, **options)[1]
    scale = np.abs(expected).max(axis=1, keepdims=True) + 1e-3
    np.testing.assert_allclose(got / scale, expected / scale, atol=2e-4 if got.dtype == np.float32 else 2e-6)


@pytest.mark.parametrize("rows", [1, 45, 1031])
def test_every_operator_has_its_derivative(arithmetic, rows):
    texts = [f"{name}({inner}) * x2" for name in [*BASIC, *EXTRA, "-"] for inner in ("p1 * x1 + 0.1", "p3", "p1 * p2")]
    sides = ["x1", "p2", "1.25", "(p1 * x2)", "(p2 + x3 * p4)", "exp(p3)"]
    forms = ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} ^ {}", "min({}, {} + 0.01)", "max({}, {} + 0.01)"]
    texts += [form.format(a, b) for form in forms for a in sides for b in sides]
    assert_matches_differences([*texts, "p2", "x1", "2", "abs(p1 - 3 * x1)"], arithmetic, rows)


@pytest.mark.parametrize("kind", ["mse", "mae", "r2", "gaussian"])
@pytest.mark.parametrize("weighted", [False, True])
def test_each_loss_has_its_gradient(arithmetic, kind, weighted):
    weights = data(361)[2] if weighted else np.ones(361) if kind == "gaussian" else None
    assert_matches_differences(["p1 * x1 - p2 + p4^x2", "p3"], arithmetic, 361, kind=kind, weights=weights)


def assert_matches_where_smooth(texts, device):
    (X, y, _), params = data(9), np.tile(PARAMS, (len(texts), 1))
    batch = Batch(texts, dtype="float64", device=device)
    (coarse, fine), got = by_differences(texts, X, y, params), batch.gradient(X, y, params)
    smooth = (np.abs(coarse - fine) < 1e-6 * np.abs(fine)) & (batch.loss(X, y, params) < 1e3)[:, None]
    np.testing.assert_allclose(got[smooth], fine[smooth], rtol=1e-4, atol=1e-6)
    return smooth.sum()


@settings(max_examples=60)
@given(st.lists(formulas(), min_size=1, max_size=6))
def test_random_formulas_match_differences(device, texts):
    assert_matches_where_smooth([text.replace("abs", "exp") for text in texts], device)


def test_a_large_batch_of_mixed_sizes_matches_differences(device):
    smooth = [text for text in many(1500) if not any(name in text for name in ("min", "max", "e+", "E+"))]
    assert assert_matches_where_smooth(smooth, device) > 200


def test_expressions_of_every_size_small_enough_for_racecheck(arithmetic):
    wide = " + ".join(f"p{i} * x1^{i % 4}" for i in range(1, 33))
    deep = "(p1 * x1) - (" * 301 + "p32" + ")" * 301  # too many slots for shared memory
    texts = [wide, f"({wide}) / ({wide} + x2)", deep, balanced(5, ["p1", "x1 * p2", "p3"])[0], "p1 * x1"]
    assert_matches_differences(texts, arithmetic, 391, params=np.linspace(0.5, 1, 32) / 8)


def test_zero_times_infinity_counts_as_zero(arithmetic):
    texts = ["sqrt(p1 * x1)", "x1 ^ p1", "p1 + sqrt(p1 * x1)", "1 / (1 + exp(p1 * x2))", "(p1 - 2 + x1) ^ 1"]
    got = Batch(texts, **arithmetic).gradient([[0, 1e4]], [-1], [[2]] * 5)
    np.testing.assert_allclose(got.ravel(), [0, 0, 6, 0, 2], rtol=1e-6)


def test_gradient_is_laid_out_as_the_parameters_are(device):
    batch, X, y = Batch(["p1 * x1", "x1", "p3 + p1", "log(-p1)"], device=device), [[2]], [0]
    padded = [[8, 0, 0], [0, 0, 0], [8, 0, 8], [np.nan, 0, 0]]
    np.testing.assert_array_equal(batch.gradient(X, y, [[1], [], [1, 2, 3], [1]]), padded)
    np.testing.assert_array_equal(batch.gradient(X, y, [1, 1, 2, 3, 1]), [8, 8, 0, 8, np.nan])
    wide = np.tile([1, 2, 3, np.nan], (4, 1))
    np.testing.assert_array_equal(batch.gradient(X, y, wide), np.pad(padded, [(0, 0), (0, 1)]))
    assert Batch(["x1"], device=device).gradient(X, y).shape == (1, 0)


def test_more_than_32_parameters_are_refused(device):
    with pytest.raises(gpukit.ArgumentError, match=r"expression 2 has 33 parameters, and the limit .* is 32"):
        Batch(["p32", "p33"], device=device).gradient([[1]], [1], np.ones((2, 33)))
