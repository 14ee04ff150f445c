"""Each dialect's text has the value that its own program gives it."""

import math

import pytest

from gpukit.expr import Batch

# At x = -2.
VALUES = [
    ("gpukit", "-2 ^ x1", -0.25),
    ("gpukit", "pow(x1, 3)", -8),
    ("pysr", "-2.0 ^ x0", 0.25),
    ("pysr", "x0 - (-3.0 ^ x0)", -2 - 1 / 9),
    ("pysr", "1 - 2.0 ^ x0", 0.75),
    ("pysr", "-(x0) ^ 2.0", 4),
    ("pysr", "x0 * -1.5e1 ^ 2", -450),
    ("pysr", "-x0 ^ 2", -4),
    ("pysr", "-2.0**x0", -0.25),
    ("pysr", "exp(log(x0 + 2))", math.nan),
    ("pysr", "1 / (x0 + 2) ^ -1.0", math.nan),
    ("pysr", "1 / (x0 + 2) ** -1.0", 0),
    ("pysr", "1 / gamma(x0 + 2)", math.nan),
    ("pysr", "atanh_clip(x0 + 0.5)", math.atanh(0.5)),
    ("pysr", "log1p_abs(x0) + acosh_abs(x0)", math.log(3) + math.acosh(3)),
    ("pysr", "mod(x0, 3) + sub(mult(x0, x0), div(x0, 4))", 5.5),
    ("pysr", "clamp(x0, -1, 5) + clamp(7, x0, 5) + clamp(x0, -3, 0) + fma(x0, 3, 1)", -3),
    ("pysr", "cond(x0, sqrt(x0)) + (x0 < 0)", 1),
    ("gpukit", "exp(log(x1 + 2))", 0),
    ("operon", "cbrt((4.0 * X1)) + ceil(X1 / 3) + aq(X1, 0.75) + logabs(X1 / 2)", -3.6),
    ("esr", "tenexp(x) + re(x**2) + im(x) + arg(x) + sign(x)", 3.01 + math.pi),
    ("esr", "Mod(x, 3) + ceiling(x/3) + Min(3, 2, x)", -1),
    ("operon", "((-2.000) ^ (1.000 * X1))", 0.25),
    ("operon", "(1.000 / (sqrt(1 + (-0.500) ^ 2)))", 1.25**-0.5),
    ("esr", "pow(x,3)", 8),
    ("esr", "pow(1 + 2*x,(x + 1))", 1 / 3),
    ("esr", "x**3", -8),
    ("esr", "-x**2", -4),
    ("esr", "sqrt(x - 7)", 3),
    ("esr", "log(x)**2 - log_abs(-E)", math.log(2) ** 2 - 1),
    ("esr", "Max(x, -3) + exp(x)", math.exp(-2) - 2),
]


@pytest.mark.parametrize(("dialect", "text", "value"), VALUES)
def test_value_is_that_of_the_program(device, dialect, text, value):
    batch = Batch([text], dialect=dialect, dtype="float64", device=device)
    assert batch.evaluate([[-2]]).item() == pytest.approx(value, nan_ok=True)
