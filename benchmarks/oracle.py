"""An evaluator of expressions that shares nothing with gpukit's, for the benchmarks' checks and the tests.

It walks Python's own syntax tree in float64. Random formulas are often ill-conditioned, so no fixed tolerance
works. Instead it evaluates again with every step's result jiggled, and allows a few times the spread.
"""

import ast
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .population import Workload

Array = NDArray[Any]

_BINARY = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
_FUNCTIONS = {"abs": np.abs, "log": np.log, "exp": np.exp, "sqrt": np.sqrt}
_TRIALS = 8
_MARGIN = 4
_ULPS = 16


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
            case ast.BinOp(left, ast.Pow(), right):
                return settle(power(jiggle(walk(left)), walk(right)))
            case ast.BinOp(left, op, right):
                return settle(_BINARY[type(op)](walk(left), walk(right)))
            case ast.Call(ast.Name(name), [argument]):
                return settle(_FUNCTIONS[name](jiggle(walk(argument))))
            case ast.UnaryOp(op, operand):
                return -walk(operand) if isinstance(op, ast.USub) else walk(operand)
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
    undecided = []
    for i in np.linspace(0, len(got) - 1, samples, dtype=int):
        text = workload.expressions[i]
        expected = expect(text, workload.X, workload.params[i], workload.y if got.ndim == 1 else None)
        if (wrong := expected.wrong(got[i])).any():
            raise AssertionError(f"{text} gave {got[i][wrong][:3]}, not {expected.value[wrong][:3]}")
        undecided.append(expected.undecided.mean())
    if np.mean(undecided) > 0.25:
        raise AssertionError(f"{np.mean(undecided):.0%} of the answers are too ill-conditioned to check")
