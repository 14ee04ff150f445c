"""An evaluator of expressions that shares nothing with gpukit's, for the benchmarks' checks and the tests.

It walks Python's own syntax tree in float64. Random formulas are often ill-conditioned, so no fixed tolerance
works. Instead it evaluates again with every step's result jiggled, and allows a few times the spread.
"""

import ast
import contextlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .population import Workload

Array = NDArray[Any]

_BINARY = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
_NUMPY_NAMES = ("abs", "log", "exp", "sqrt", "sin", "cos", "tan", "tanh", "sinh", "cosh", "log10", "log1p", "square")
FUNCTIONS = {name: getattr(np, name) for name in _NUMPY_NAMES} | {
    "atan": np.arctan,
    "cube": lambda a: a**3,
    "inv": lambda a: 1 / a,
    "min": np.minimum,
    "max": np.maximum,
}
_TRIALS = 8
_MARGIN = 4
_ULPS = 16
_MOST_JIGGLED_ROWS = 500_000


@dataclass(frozen=True)
class Expected:
    """Values, how far from them a right answer may be, and where rounding leaves no answer to compare with."""

    value: Array
    tolerance: Array
    undecided: Array

    def wrong(self, got: Array) -> Array:
        with np.errstate(all="ignore"):
            close = np.isfinite(self.value) & (np.abs(got - self.value) <= self.tolerance)
        return ~(close | (got == self.value) | (np.isnan(got) & np.isnan(self.value)) | self.undecided)


def expect(text: str, X: Array, params: Array, y: Array | None = None) -> Expected:
    """The values of `text` in X's dtype, or with `y` their mean squared error."""
    limits, rng = np.finfo(X.dtype), np.random.default_rng(0)
    shape = (_TRIALS + 1, len(X))  # the first trial is not jiggled
    fragile = np.zeros(len(X), bool)

    def jiggle(values: Array) -> Array:
        noise = rng.uniform(0.5, 1, shape) * rng.choice([-_ULPS, _ULPS], shape) * float(limits.eps)
        noise[0] = 0
        return values * (1 + noise)

    def settle(values: Array) -> Array:
        # Near the ends of the range, fast math flushes to zero where precise math does not.
        size = np.abs(values[0])
        fragile[(size > limits.smallest_subnormal / np.float64(4)) & (size < 8 * limits.tiny)] = True
        fragile[(size > limits.max / 8) & (size / 2 < limits.max)] = True
        return jiggle(values).astype(X.dtype).astype(np.float64)

    def power(base: Array, exponent: Array) -> Array:
        # With a negative base, everything hangs on whether a computed exponent rounds to an integer.
        reach, middle = _MARGIN * np.ptp(exponent, axis=0), exponent[0]
        borderline = (np.abs(middle - np.rint(middle)) < reach) & (np.abs(middle) - reach < 2 / limits.eps)
        fragile[np.signbit(base[0]) & borderline] = True
        return np.power(base, exponent)

    def walk(node: ast.expr) -> Array:
        match node:
            case ast.BinOp(left, ast.Pow(), right) | ast.Call(ast.Name("pow"), [left, right]):
                return settle(power(jiggle(walk(left)), walk(right)))
            case ast.BinOp(left, op, right):
                return settle(_BINARY[type(op)](walk(left), walk(right)))
            case ast.Call(ast.Name(name), arguments):
                return settle(FUNCTIONS[name](*(jiggle(walk(argument)) for argument in arguments)))
            case ast.UnaryOp(op, operand):
                return -walk(operand) if isinstance(op, ast.USub) else walk(operand)
            case ast.Name("pi"):
                leaf = np.pi
            case ast.Name(name):
                leaf = X[:, int(name[1:]) - 1] if name[0] == "x" else params[int(name[1:]) - 1]
            case _:
                leaf = ast.literal_eval(node)
        return np.full(shape, np.asarray(leaf, X.dtype), np.float64)

    with np.errstate(all="ignore"):
        trials = walk(ast.parse(text.replace("^", "**").strip(), mode="eval").body)
        if y is None:
            return _summarise(trials, fragile, limits)
        squares = _summarise(settle((trials - y) ** 2), fragile, limits)
        total = squares.value.sum()
        overflows = limits.max / 2 < total < np.inf
        undecided = np.array(squares.undecided.any() or overflows)
        return Expected(np.array(total / len(y)), np.array(squares.tolerance.mean()), undecided)


def _summarise(trials: Array, fragile: Array, limits: np.finfo[Any]) -> Expected:
    value = trials[0]
    same = (trials == value) | (np.isnan(trials) & np.isnan(value))
    spread = np.where(same, 0, np.abs(trials - value)).max(axis=0)
    tolerance = _MARGIN * spread + _ULPS * limits.eps * np.abs(value)
    unstable = ~np.isfinite(spread) | (spread > 0.1 * np.abs(value))
    return Expected(value, tolerance, fragile | unstable)


def verify(workload: Workload, got: Array, samples: int = 100) -> None:
    """Check evenly spaced expressions, the last included. `got` is the matrix, or the losses."""
    if got.ndim == 1 and len(workload.X) > _MOST_JIGGLED_ROWS:
        return _verify_roughly(workload, got)
    undecided = []
    for i in np.linspace(0, len(got) - 1, samples, dtype=int):
        text = workload.expressions[i]
        expected = expect(text, workload.X, workload.params[i], workload.y if got.ndim == 1 else None)
        if (wrong := expected.wrong(got[i])).any():
            raise AssertionError(f"{text} gave {got[i][wrong][:3]}, not {expected.value[wrong][:3]}")
        undecided.append(expected.undecided.mean())
    if np.mean(undecided) > 0.25:
        raise AssertionError(f"{np.mean(undecided):.0%} of the answers are too ill-conditioned to check")
    return None


def _verify_roughly(workload: Workload, losses: Array, samples: int = 16) -> None:
    """Jiggling so many rows takes seconds an expression. Instead, nearly all losses must be close to float64's."""
    places = np.linspace(0, len(losses) - 1, samples, dtype=int)
    errors = (residuals(workload.expressions[i], workload.X, workload.y)(workload.params[i]) for i in places)
    with np.errstate(all="ignore"):
        expected = np.array([np.mean(own**2) for own in errors]).astype(losses.dtype)
    if np.isclose(losses[places], expected, rtol=1e-3, equal_nan=True).mean() < 0.8:
        raise AssertionError(f"the losses are {losses[places]}, not {expected}")


def residuals(text: str, X: Array, y: Array) -> Callable[[Array], Array]:
    """An expression's errors in float64, as a function of its parameters."""
    tree, X = ast.parse(text.replace("^", "**"), mode="eval").body, X.astype(np.float64)

    def walk(node: ast.expr, params: Array) -> Any:
        match node:
            case ast.BinOp(left, op, right):
                return _BINARY.get(type(op), np.power)(walk(left, params), walk(right, params))
            case ast.Call(ast.Name(name), [argument]):
                return FUNCTIONS[name](walk(argument, params))
            case ast.Name(name):
                return X[:, int(name[1:]) - 1] if name[0] == "x" else params[int(name[1:]) - 1]
        raise ValueError(f"{text} is not of the population's kind")

    return lambda params: walk(tree, params) - y


def scipy_loss(workload: Workload, i: int) -> float:
    """The mean squared error that `least_squares` reaches from the same start. NaN if it refuses the start."""
    from scipy.optimize import least_squares

    text = workload.expressions[i]
    errors = residuals(text, workload.X, workload.y)
    start = workload.params[i, : len(re.findall(r"\bp\d", text))].astype(np.float64)
    with np.errstate(all="ignore"):
        if not np.isfinite(loss := np.mean(errors(start) ** 2)):
            return np.nan
        with contextlib.suppress(ValueError):  # a Jacobian that is not finite
            loss = np.mean(least_squares(errors, start).fun ** 2) if len(start) else loss
    return float(loss)


def share_as_good_as_scipy(workload: Workload, losses: Array, sample: Iterable[int]) -> float:
    """Of the sampled expressions that SciPy can start on, those whose loss is at most 1% above its own."""
    pairs = np.array([(losses[i], scipy_loss(workload, i)) for i in sample])
    ours, theirs = pairs[np.isfinite(pairs[:, 1])].T
    return float(np.mean(ours <= 1.01 * theirs))
