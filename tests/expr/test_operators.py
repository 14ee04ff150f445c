"""The rare operators, against Python's own arithmetic; and functions that the user defines."""

import itertools
import math
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpukit
from gpukit.expr import Batch, parse
from gpukit.expr.syntax import constants
from tests.expr.formulas import PAIRS, RARE, formulas, inputs
from tests.expr.test_gradient import assert_matches_differences

NAN, INF = math.nan, math.inf
POINTS = [0, 1, -1, 2, -3, 0.5, -0.5, 1.5, 2.5, -2.5, 0.3, 27, INF, -INF, NAN]


def whole(rounding):
    return lambda a: rounding(a) if math.isfinite(a) else a


def with_poles(function, poles):
    return lambda a: poles[a] if a in poles else function(a)


# Python raises ValueError outside a domain, and that stands for NaN.
EXPECTED = {
    name: getattr(math, name) for name in ("asin", "acos", "asinh", "acosh", "cbrt", "erf", "erfc", "atan2")
} | {
    "atanh": with_poles(math.atanh, {1: INF, -1: -INF}),
    "log2": with_poles(math.log2, {0: -INF}),
    "gamma": with_poles(math.gamma, {0: INF}),
    "sign": lambda a: a if a != a else (a > 0) - (a < 0),
    "floor": whole(math.floor),
    "ceil": whole(math.ceil),
    "round": whole(round),
    "relu": lambda a: max(a, 0),
    "safe_log": math.log,
    "safe_log2": math.log2,
    "safe_log10": math.log10,
    "safe_log1p": math.log1p,
    "safe_gamma": with_poles(math.gamma, {INF: NAN}),
    "mod": lambda a, b: a % b if b else NAN,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "less": operator.lt,
    "less_equal": operator.le,
    "cond": lambda a, b: b if a > 0 else 0,
    "logical_or": lambda a, b: a > 0 or b > 0,
    "logical_and": lambda a, b: a > 0 and b > 0,
    "safe_pow": lambda a, b: NAN if (a < 0 and not b.is_integer()) or (a == 0 and b < 0) else math.pow(a, b),
}


def expected(name, points):
    def at(point):
        try:
            return EXPECTED[name](*point)
        except ValueError:
            return NAN

    with np.errstate(over="ignore"):
        return np.array([at(point) for point in points.tolist()], float).astype(points.dtype)


def test_functions_have_their_values_within_their_domains_and_without(mode):
    points = np.array(POINTS, mode["dtype"])[:, None]
    texts = [f"{name}({operand})" for name in RARE for operand in ("x1", "p1") for _ in points]
    got = (
        Batch(texts, **mode).evaluate(points, np.resize(points, (len(texts), 1))).reshape(len(RARE), 2, -1, len(points))
    )
    for name, forms in zip(RARE, got, strict=True):
        for form in forms:
            np.testing.assert_allclose(form.diagonal(), expected(name, points), 3e-6, 1e-37, err_msg=name)


@pytest.mark.parametrize("name", PAIRS)
def test_operators_of_two_have_their_values_however_their_operands_arrive(mode, name):
    points = np.array([*itertools.product([0, 2, -3, 0.5, -2.5, INF, NAN], repeat=2)], mode["dtype"])
    forms = [*itertools.product(["x1", "p1", "(----x1)", "(--p1)"], ["x2", "p2", "(--x2)"])]
    texts = [f"{name}({left}, {right})" for left, right in forms for _ in points]
    got = Batch(texts, **mode).evaluate(points, np.resize(points, (len(texts), 2))).reshape(len(forms), -1, len(points))
    for form, values in zip(forms, got, strict=True):
        np.testing.assert_allclose(values.diagonal(), expected(name, points), 3e-6, err_msg=str(form))


@pytest.mark.parametrize("beside", ["x1", "log(x1) ^ x2"], ids=["alone", "beside the plain ones"])
def test_safe_power_and_logarithm_are_the_same_in_either_kind_of_kernel(mode, beside):
    """A batch of 500 is lowered on the GPU."""
    points = np.array([*itertools.product([0, -0.0, 2, -3, 0.5, -2.5, INF, -INF, NAN], repeat=2)], mode["dtype"])
    batch = Batch(
        ["safe_pow(x1, x2)", "safe_log(x1)", beside] * (1 if mode.get("engine") != "interpreter" else 200), **mode
    )
    assert (batch.postfix.is_safe, batch.postfix.has_extras) == (beside == "x1", beside != "x1")
    for part in points, points[:9]:  # the second has no negative base
        power, logarithm = batch.evaluate(part)[:2]
        np.testing.assert_allclose(power, expected("safe_pow", part), 3e-6)
        np.testing.assert_allclose(logarithm, expected("safe_log", part[:, :1]), 3e-6)
    assert_matches_differences(["safe_pow(p1 * x1, p2) * safe_log(p3 + x2)", beside], mode, 45)


def test_each_has_its_derivative(arithmetic):
    """The operands stay clear of every step."""
    inner = {"acosh": "1.5 + {}", "gamma": "-{}", "round": "2 + {}"}
    small = "(0.1 + 0.3 * tanh(p1 * x1 + p2) ^ 2)", "(0.1 + 0.3 * tanh(p3) ^ 2)"
    texts = [f"{name}({inner.get(name, '{}').format(a)}) * p4 * x2" for name in RARE for a in small]
    texts += [
        f"{name}({form}) * p4"
        for name in PAIRS
        for a in small
        for form in (f"{a}, 1 + p2^2", f"1.05 + p2^2 / 1e3, 0.5 + {a}")
    ]
    assert_matches_differences(texts, arithmetic, 45)


DEFINE = ["inv(x) = 2 / x", "mix(a, b) = a * a - inv(b + 1.5f0)", "first(a, b) = a"]


def test_definition_is_its_body_with_the_arguments_in_it(mode):
    calls = ["-mix(p1 + x1, inv(x2)) ^ 2", "first(mix(x1, mix(2, x2)), p2) * min(inv(x1), 1)", "inv(inv)"]
    written = [
        "-((p1 + x1) * (p1 + x1) - 2 / (2 / x2 + 1.5)) ^ 2",
        "(x1 * x1 - 2 / ((2 * 2 - 2 / (x2 + 1.5)) + 1.5)) * min(2 / x1, 1)",
        "2 / inv",
    ]
    (X, _, params), names = inputs(3, 33, dtype=mode["dtype"]), ["x1", "x2", "inv"]
    got = Batch(calls, names, define=DEFINE, **mode).evaluate(X, params)
    np.testing.assert_array_equal(got, Batch(written, names, **mode).evaluate(X, params))


@settings(max_examples=30)
@given(body=formulas(variables=2, extras=True), arguments=st.tuples(formulas(), formulas()))
def test_any_call_parses_as_its_text_written_out(body, arguments):
    body = body.replace("p1", "x1").replace("p2", "x2").replace("p4", "4")
    written = body.replace("x1", "({0})").replace("x2", "({1})").format(*arguments)
    called, wanted = parse(["f({}, {})".format(*arguments)], define=[f"f(x1, x2) = {body}"]), parse([written])
    for field in "ops", "args", "constants":
        np.testing.assert_array_equal(getattr(called, field), getattr(wanted, field))


def test_fit_frees_each_written_number_once_and_none_of_a_definitions(device):
    """500 lines go through the GPU's parser, which hands these back."""
    x = np.linspace(1, 2, 30)
    y, texts = (3 * x) ** 2 - 2 / (0.5 + 1.5) + 4, ["7 * x1"] * (500 if device == "cuda" else 1)
    texts.append("p1 * 0 + first(mix(2.5 * x1, 0.5), 9) + 4")
    batch = Batch(texts, dtype="float64", device=device, free_constants=True, define=DEFINE)
    assert batch.starting_params[-6:].tolist() == [1, 0, 2.5, 0.5, 1, 4]
    fit = batch.fit(x[:, None], y)
    assert fit.params[-1, 2] == pytest.approx(3)
    rewritten = constants.rewrite(texts[-1], map(repr, fit.params[-1, 1:].tolist()))
    again = Batch([rewritten], dtype="float64", device=device, define=DEFINE)
    np.testing.assert_allclose(again.evaluate(x[:, None], fit.params[-1:, :1])[0], y)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        ("inv(x) = 1/x", "define must be a list of strings"),
        (["1/x"], "a definition looks like"),
        (["f(x) == 1"], "a definition looks like"),
        (["f() = 1"], "must name one or more arguments"),
        (["f(x, x) = 1"], "each once"),
        (["f(x) = x + x1"], "the definition of f, column 12: unknown name 'x1'"),
        (["f(x) = p1 * x"], "parameter 'p1' is past the limit: there are none"),
        (["f(x) = f(x)"], "column 8: unknown function 'f'"),
        (["f(x) = x > 0 ? x : 0"], "column 14: expected an operator or"),
        (["f(x) = x * x"] + ["f(x) = f(f(x))"] * 40, "pass the limit of 100,000 nodes"),
    ],
)
def test_bad_definition_is_refused(define, message):
    with pytest.raises(gpukit.ArgumentError, match=message):
        parse([], define=define)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mix(x1)", "column 7: 'mix' takes 2 arguments, not 1"),
        ("inv(1, 2)", "'inv' takes 1 argument, not 2"),
        ("mix + 1", "'mix' needs its argument in parentheses"),
        ("mix(1, 2", "column 4: this '\\(' is never closed"),
        ("mixx(1, 2)", "did you mean 'mix'"),
        ("mix(" * 30 + "x1" + ", 1)" * 30, "pass the limit of 100,000 nodes"),
        ("first(" * 3000 + "-" * 3000 + "x1" + ", 1)" * 3000, "nest too deeply"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_call_is_refused(text, message):
    with pytest.raises(gpukit.ParseError, match=message):
        parse([text], define=DEFINE)
