"""Each notation is read back by its own reader."""

import keyword

import numpy as np
import pytest
from hypothesis import given
from matplotlib.mathtext import MathTextParser

from gpukit.expr import Batch, parse
from gpukit.expr.syntax.printer import GPUKIT, LATEX, SYMPY
from tests.expr.formulas import BASIC, EXTRA, PAIRS, RARE, formulas, inputs

NAMES = ["x1", "x2", "x3"]
EVERY = [f"{name}(x1 - p1) ^ 2" for name in BASIC + EXTRA + RARE if name != "acosh"] + ["acosh(1 + x1)"]
EVERY += [f"x2 / {name}(x1 + p2, x2 - p1)" for name in [*PAIRS, "pow", "min", "max"] if name[:4] != "less"]
EVERY += ["(x1 < x2) - (x1 <= p1)", "-x1 ^ -p1 - (x2 - -p2 * x1) / (2 * pi)", "1 / inv(x1 * x2) + (-p1) ^ 3 * 1e-7"]


def values(text, X, params):
    return Batch([text], dtype="float64", device="cpu").evaluate(X, params)[0]


@given(formulas(extras=True) | formulas(rare=True).filter(lambda text: "safe" not in text))
def test_own_notation_reads_back_with_the_same_values(text):
    X, _, params = inputs(1, 5, dtype="f8")
    for leaves in ["p1", "p2", "p3", "p4"], params[0].tolist():
        np.testing.assert_array_equal(
            values(GPUKIT.write(parse([text]), NAMES, leaves), X, params), values(text, X, params)
        )


def test_sympy_gives_every_operator_its_value():
    sympy = pytest.importorskip("sympy")
    for text in EVERY:
        read = sympy.sympify(SYMPY.write(parse([text]), NAMES, [-0.25, 0.125]))
        assert float(read.subs({"x1": 0.5, "x2": 0.25})) == pytest.approx(
            values(text, [[0.5, 0.25]], [[-0.25, 0.125]])[0]
        ), text


def test_no_column_is_mistaken_for_a_name_of_sympys_or_pythons():
    sympy = pytest.importorskip("sympy")
    for name in [*dir(sympy), *keyword.kwlist, "θ"]:
        assert SYMPY.write(parse(["x1"]), [name], []) == f"Symbol({name!r})"
    for name in "x", "r_k", "log_Re", "x12":
        assert sympy.sympify(SYMPY.write(parse(["x1"]), [name], [])) == sympy.Symbol(name)


def test_latex_is_well_formed_and_reads_as_in_a_paper():
    for text in EVERY:
        MathTextParser("path").parse(f"${LATEX.write(parse([text]), NAMES, [-0.25, 0.125])}$")
    written = LATEX.write(
        parse(["p1 * abs(x1) ^ (p2 + 1) + p2 / sqrt(x2) - log(x3)"]), ["r_k", "log_Re", "x12"], [1.23456e-7, -2.5]
    )
    assert written == (
        r"1.235 \times 10^{-7} \cdot {\left|r_{k}\right|}^{-2.5 + 1} + \frac{-2.5}{\sqrt{\mathrm{log\_Re}}}"
        r" - \ln\left(x_{12}\right)"
    )
