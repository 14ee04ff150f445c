"""The NumPy path, which is also the specification."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpukit.expr import losses
from gpukit.expr.syntax.postfix import ARITY, Op, Postfix
from gpukit.expr.syntax.tree import Forest

Array = NDArray[Any]
Item = TypeVar("Item")


def special(name: str, a: Array) -> Array:
    """Apply one of SciPy's special functions. The environments that asv builds lack SciPy, so it is imported late."""
    import scipy.special

    return getattr(scipy.special, name)(a)  # type: ignore[no-any-return]


def _gamma(a: Array) -> Array:
    return np.where((a < 0) & (a == np.floor(a)), np.nan, special("gamma", a))


def _truth(test: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda a, b: test(a, b).astype(a.dtype)


def _above(pole: int, function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda a: np.where(a > pole, function(a), np.nan)


def _safe_power(a: Array, b: Array) -> Array:
    return np.where(((a == 0) & (b < 0)) | ((a < 0) & ~(b - np.floor(b) == 0)), np.nan, np.power(a, b))


FUNCTIONS: dict[int, Callable[..., Array]] = {
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: np.divide,
    Op.POW: np.power,
    Op.NEG: np.negative,
    Op.ABS: np.abs,
    Op.LOG: np.log,
    Op.EXP: np.exp,
    Op.SQRT: np.sqrt,
    Op.SIN: np.sin,
    Op.COS: np.cos,
    Op.TAN: np.tan,
    Op.ATAN: np.arctan,
    Op.TANH: np.tanh,
    Op.SINH: np.sinh,
    Op.COSH: np.cosh,
    Op.LOG10: np.log10,
    Op.LOG1P: np.log1p,
    Op.SQUARE: np.square,
    Op.CUBE: lambda a: a * a * a,
    Op.INV: np.reciprocal,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.MOD: np.mod,
    Op.ATAN2: np.arctan2,
    Op.GREATER: _truth(np.greater),
    Op.GREATER_EQUAL: _truth(np.greater_equal),
    Op.LESS: _truth(np.less),
    Op.LESS_EQUAL: _truth(np.less_equal),
    Op.COND: lambda a, b: np.where(a > 0, b, 0),
    Op.LOGICAL_OR: _truth(lambda a, b: (a > 0) | (b > 0)),
    Op.LOGICAL_AND: _truth(lambda a, b: (a > 0) & (b > 0)),
    Op.SAFE_POW: _safe_power,
    Op.ASIN: np.arcsin,
    Op.ACOS: np.arccos,
    Op.ASINH: np.arcsinh,
    Op.ACOSH: np.arccosh,
    Op.ATANH: np.arctanh,
    Op.LOG2: np.log2,
    Op.CBRT: np.cbrt,
    Op.ERF: partial(special, "erf"),
    Op.ERFC: partial(special, "erfc"),
    Op.GAMMA: _gamma,
    Op.SIGN: np.sign,
    Op.FLOOR: np.floor,
    Op.CEIL: np.ceil,
    Op.ROUND: np.rint,
    Op.RELU: lambda a: np.where(a <= 0, 0, a),
    Op.SAFE_LOG: _above(0, np.log),
    Op.SAFE_LOG2: _above(0, np.log2),
    Op.SAFE_LOG10: _above(0, np.log10),
    Op.SAFE_LOG1P: _above(-1, np.log1p),
    Op.SAFE_GAMMA: lambda a: np.where(np.isinf(value := _gamma(a)), np.nan, value),
}
ARITIES: list[int] = ARITY.tolist()
_VARIABLE, _PARAMETER = int(Op.VARIABLE), int(Op.PARAMETER)
_SHORT = 32


def evaluate(postfix: Postfix, X: Array, params: Array, out: Array) -> None:
    for i, values in enumerate(_values(postfix, X, params)):
        out[i] = values


def loss(postfix: Postfix, X: Array, y: Array, weights: Array | None, params: Array, kind: str, out: Array) -> None:
    slope, intercept = losses.line(kind, y, weights)
    measure = np.abs if losses.is_absolute(kind) else np.square
    X, y, weights = weighty_rows(X, y, weights)
    for i, values in enumerate(_values(postfix, X, params)):
        errors = measure(values - y)
        out[i] = slope * (errors if weights is None else errors * weights).sum(dtype=np.float64) + intercept


def weighty_rows(X: Array, y: Array, weights: Array | None) -> tuple[Array, Array, Array | None]:
    """Drop the rows of weight 0, whatever they hold."""
    return (X, y, None) if weights is None else (X[weights != 0], y[weights != 0], weights[weights != 0])


def nodes_of(postfix: Postfix, i: int) -> list[tuple[int, int]]:
    """List an expression's nodes. In a long one the larger operand comes first, which keeps the stack short.

    An operator whose operands have changed places has the argument 1.
    """
    span = slice(postfix.starts[i], postfix.starts[i + 1])
    nodes = list(zip(postfix.ops[span].tolist(), postfix.args[span].tolist(), strict=True))
    if len(nodes) <= _SHORT:
        return nodes
    start, backwards, waiting = Forest.of(postfix.part(i, i + 1)).start.tolist(), [], [len(nodes) - 1]
    while waiting:
        node = waiting.pop()
        op, arg = nodes[node]
        below = [start[node - 1] - 1, node - 1][2 - ARITIES[op] :]
        swapped = len(below) == 2 and below[1] - start[below[1]] > below[0] - start[below[0]]
        backwards.append((op, 1 if swapped else arg))
        waiting += below[::-1] if swapped else below
    return backwards[::-1]


def operands(stack: list[Item], arity: int, swapped: int) -> list[Item]:
    """Return the operands of a node from `nodes_of`, in the order in which they were written."""
    return stack[:-3:-1] if swapped else stack[-arity:]


def params_of(postfix: Postfix, params: Array, i: int) -> Array:
    """A view of expression i's. `params` is padded (2-D) or laid end to end (1-D)."""
    own: Array = params[i] if params.ndim == 2 else params[postfix.param_starts[i] :]
    return own[: postfix.param_counts[i]]


def leaf(op: int, arg: int, columns: Array, params: Array, constants: Array) -> Array:
    if op == _VARIABLE:
        return columns[arg]  # type: ignore[no-any-return]
    # Filled out, because NumPy turns a scalar power of 0.5 into sqrt, which differs at -0 and -inf.
    return np.full(columns.shape[1], params[arg] if op == _PARAMETER else constants[arg], columns.dtype)


def _values(postfix: Postfix, X: Array, params: Array) -> Iterator[Array]:
    """Yield each expression's value on every row."""
    columns = np.ascontiguousarray(X.T)
    for i in range(len(postfix)):
        own = params_of(postfix, params, i)
        stack: list[Array] = []
        for op, arg in nodes_of(postfix, i):
            if arity := ARITIES[op]:
                stack[-arity:] = [FUNCTIONS[op](*operands(stack, arity, arg))]
            else:
                stack.append(leaf(op, arg, columns, own, postfix.constants))
        yield stack[0]
