import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import oracle
from benchmarks.population import Workload, generate
from gpukit.expr import Batch
from gpukit.expr.interpreter import tuning
from tests.expr.formulas import BASIC, EXTRA, balanced, formulas, inputs
from tests.support import SHARED


def assert_agrees_with_oracle(texts, mode, rows, variables=3):
    X, y, params = inputs(len(texts), rows, variables, mode["dtype"])
    batch = Batch(texts, **mode)
    for text, own, values, loss in zip(texts, params, batch.evaluate(X, params), batch.loss(X, y, params), strict=True):
        assert not oracle.expect(text, X, own).wrong(values).any(), text
        assert not oracle.expect(text, X, own, y).wrong(loss), text


def test_worked_examples(mode):
    texts = ["(x1 + 5) * p1 - 3 / abs(x2) + (2^4) - log(8)", "1 + 5 * x1 - 10^2 + (p1 - p2) / 9 + exp(x2)"]
    values = Batch(texts, **mode).evaluate([[2, 3]], [[5], [5, 0]])
    assert values.dtype == mode["dtype"]
    np.testing.assert_allclose(values, [[47.9206], [-68.3589]], atol=1e-4)


def test_negative_base_to_an_integer_power(mode):
    values = Batch(["(-2)^3", "x1^3", "(-2)^x2", "x1^x2", "-2^2"], **mode).evaluate([[-2, 3]])
    assert values.ravel().tolist() == [-8, -8, -8, -8, -4]


@settings(max_examples=60)
@given(texts=st.lists(formulas(), min_size=1, max_size=8), rows=st.sampled_from([1, 33, 362, 500]))
def test_random_formulas_agree_with_an_independent_evaluator(mode, texts, rows):
    assert_agrees_with_oracle(texts, mode, rows)


@settings(max_examples=40)
@given(texts=st.lists(formulas(extras=True), min_size=1, max_size=8))
def test_formulas_with_the_extra_functions_agree_too(mode, texts):
    assert_agrees_with_oracle([*texts, "sin(pi * x1)"], mode, 33)


@settings(max_examples=20)
@given(texts=st.lists(formulas(variables=40), min_size=1, max_size=8))
def test_more_variables_than_shared_memory_holds(mode, texts):
    every = " - ".join(f"x{i} / x{i}^2" for i in range(1, 41))
    assert_agrees_with_oracle([*texts, every, *(f"x{i}" for i in range(1, 41))], mode, 450, variables=40)


@pytest.mark.parametrize(
    "rows", [1, 31, 32, 33, 64, 65, 127, 128, 129, 192, 193, 352, 353, 383, 384, 385, 512, 513, 4099]
)
def test_row_counts_around_every_tile_edge(mode, rows):
    X, y, params = inputs(70, rows, dtype=mode["dtype"])
    batch = Batch(["p1 * x1 + x3"] * 70, **mode)
    expected = params[:, :1] * X[:, 0] + X[:, 2]
    np.testing.assert_array_equal(batch.evaluate(X, params), expected)
    np.testing.assert_allclose(batch.loss(X, y, params), ((expected - y) ** 2).mean(axis=1), rtol=1e-5)


SPECIAL = [
    0.0,
    -0.0,
    1,
    -1,
    2,
    -2,
    3,
    -3,
    0.5,
    -0.5,
    2.5,
    -2.5,
    2**24 - 1,
    2**24,
    -(2**31),
    1e30,
    np.inf,
    -np.inf,
    np.nan,
]
UFUNCS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}


def assert_same_special_values(got, expected):
    np.testing.assert_allclose(got, expected, rtol=2e-5, atol=1e-37)
    np.testing.assert_array_equal(np.signbit(got) | np.isnan(got), np.signbit(expected) | np.isnan(expected))


# Between them, the forms reach every way that an operand can arrive: from a column, as a scalar, computed.
LEFT, RIGHT = ["x1", "p1", "(--x1)", "(----x1)", "(--p1)"], ["x2", "p2", "(--x2)", "(--p2)"]


@pytest.mark.parametrize("symbol", UFUNCS)
def test_operators_treat_special_values_as_numpy_does(mode, symbol):
    pairs = np.array(list(itertools.product(SPECIAL, repeat=2)), mode["dtype"])
    for left, right in itertools.product(LEFT, RIGHT):
        got = Batch([left + symbol + right] * len(pairs), **mode).evaluate(pairs, pairs).diagonal()
        with np.errstate(all="ignore"):
            assert_same_special_values(got, UFUNCS[symbol](*pairs.T.copy()))


@pytest.mark.parametrize("name", BASIC + EXTRA)
@pytest.mark.parametrize("operand", ["x1", "p1"])
def test_functions_treat_special_values_as_numpy_does(mode, name, operand):
    values = np.array(SPECIAL, mode["dtype"])[:, None]
    got = Batch([f"{name}({operand})"] * len(values), **mode).evaluate(values, values).diagonal()
    with np.errstate(all="ignore"):
        assert_same_special_values(got, oracle.FUNCTIONS[name](values[:, 0]))


def test_a_quotient_by_an_absolute_value_keeps_its_special_values(mode):
    pairs = np.array(list(itertools.product(SPECIAL, repeat=2)), mode["dtype"])
    signed, unsigned = Batch(["x1 / x2", "x1 / abs(x2)"], **mode).evaluate(pairs)
    with np.errstate(all="ignore"):
        assert_same_special_values(signed, pairs[:, 0] / pairs[:, 1])
        assert_same_special_values(unsigned, pairs[:, 0] / abs(pairs[:, 1]))


@pytest.mark.parametrize("name", ["min", "max"])
def test_min_and_max_pass_a_nan_on(mode, name):
    pairs = np.array(list(itertools.product([-2, 3, np.inf, np.nan], repeat=2)), mode["dtype"])
    texts = [f"{name}({left}, {right})" for left, right in itertools.product(LEFT, RIGHT) for _ in pairs]
    got = Batch(texts, **mode).evaluate(pairs, np.resize(pairs, (len(texts), 2))).reshape(-1, len(pairs), len(pairs))
    for form in got:
        np.testing.assert_array_equal(form.diagonal(), oracle.FUNCTIONS[name](*pairs.T))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("text", "function", "ulps"),
    [
        ("x1 / x2", np.divide, 0.5),
        ("sqrt(x1)", lambda a, b: np.sqrt(a), 0.5),
        ("log(x1)", lambda a, b: np.log(a), 1),
        ("exp(x2)", lambda a, b: np.exp(b), 2),
        ("x1 ^ x2", np.power, 4),
    ],
)
def test_precise_math_is_within_its_stated_error(text, function, ulps):
    rng, n = np.random.default_rng(0), 1_000_000
    any_float = rng.integers(0, 2**32, (n, 2), np.uint32).view("f4")
    base = np.abs(any_float[:, 0])
    with np.errstate(all="ignore"):
        near_one = 1 + rng.normal(0, 1, n) * 10.0 ** rng.uniform(-7, -0.5, n)
        in_range = [np.column_stack([b, rng.uniform(-150, 128, n) / np.log2(b)]) for b in (base, near_one)]
        X = np.concatenate([any_float, *in_range, rng.uniform(-110, 90, (n, 2))]).astype("f4")
        exact = function(*X.T.astype("f8"))
        rounded, got = exact.astype("f4"), Batch([text]).evaluate(X)[0]
        finite = np.isfinite(rounded) & np.isfinite(got)
        assert (np.abs(got - exact) / np.spacing(np.abs(rounded)))[finite].max() <= ulps
    np.testing.assert_array_equal(got[~finite], rounded[~finite])


def test_deep_expressions_share_a_batch_with_shallow_ones(mode):
    X = np.random.default_rng(0).integers(-3, 4, (700, 3)).astype(mode["dtype"])
    wide, weights = balanced(15)
    deep = {
        " + ".join(f"p{i}" for i in range(1, 5001)) + " + x1": X[:, 0] + 5000,
        "".join(f"{i} - (" for i in range(6000)) + "x2" + ")" * 6000: X[:, 1] - 3000,
        "abs(x3) - (" * 300 + "-x1" + ")" * 300: -X[:, 0],
        wide: -X @ weights,
    }
    cases = [case for item in deep.items() for case in [("p1 + x1", X[:, 0] + 1)] * 50 + [item]]
    batch, expected = Batch([text for text, _ in cases], **mode), np.array([values for _, values in cases])
    params = np.ones(batch.param_counts.sum())
    np.testing.assert_array_equal(batch.evaluate(X, params), expected)
    np.testing.assert_allclose(batch.loss(X, X[:, 0], params), ((expected - X[:, 0]) ** 2).mean(axis=1), rtol=1e-5)


@pytest.mark.parametrize("rows", [45, 1031])
def test_every_path_in_a_batch_small_enough_for_racecheck(mode, rows, monkeypatch):
    monkeypatch.setattr(tuning, "_affordable_slices", lambda *_: 2)  # so that a block takes several tiles
    long, far = "x1" + " + p1" * 150, " + ".join(f"x{i}" for i in range(1, 20))
    assert_agrees_with_oracle(
        [*(text for text in generate(24) if "p5" not in text), long, far, balanced(4)[0], "exp(p1)"],
        mode,
        rows,
        variables=19,
    )


def test_nan_in_one_expression_or_row_disturbs_no_other(mode):
    X, batch = (
        np.array([[1.0], [-1.0], [4.0]]),
        Batch(["x1", "sqrt(x1)", "x1 + 1", "1 / (x1 - 1)", "2"], **mode),
    )
    np.testing.assert_allclose(batch.evaluate(X)[1], [1, np.nan, 2])
    np.testing.assert_allclose(batch.loss(X, X[:, 0]), [0, np.nan, 1, np.inf, 14 / 3], rtol=1e-6)


def test_benchmark_population_on_nikuradses_measurements(mode):
    path = SHARED / "data" / "nikuradse_1.csv"
    if not path.exists():
        pytest.skip("needs Nikuradse's data")
    table = np.loadtxt(path, mode["dtype"], delimiter=",", skiprows=1)
    work = Workload(generate(2000), table[:, :2], table[:, 2], Workload.make(2000, 1).params.astype(mode["dtype"]))
    batch = Batch(work.expressions, **mode)
    oracle.verify(work, batch.evaluate(work.X, work.params), samples=300)
    oracle.verify(work, batch.loss(work.X, work.y, work.params), samples=300)
