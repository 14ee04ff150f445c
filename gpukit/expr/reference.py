"""The NumPy path, which is also the specification."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.expr.postfix import Op, Postfix

Array = NDArray[Any]

_UFUNCS: dict[int, np.ufunc] = {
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
}


def evaluate(postfix: Postfix, X: Array, params: Array, out: Array) -> None:
    with np.errstate(all="ignore"):
        for i, values in enumerate(_values(postfix, X, params)):
            out[i] = values


def loss(postfix: Postfix, X: Array, y: Array, params: Array, out: Array) -> None:
    with np.errstate(all="ignore"):
        for i, values in enumerate(_values(postfix, X, params)):
            out[i] = np.square(values - y).sum(dtype=np.float64) / len(y)


def _values(postfix: Postfix, X: Array, params: Array) -> Iterator[Array]:
    """Each expression's value on every row. `params` is padded (2-D) or laid end to end (1-D)."""
    columns, constants = np.ascontiguousarray(X.T), postfix.constants.astype(X.dtype)
    for i in range(len(postfix)):
        own = params[i] if params.ndim == 2 else params[postfix.param_starts[i] :]
        nodes = slice(postfix.starts[i], postfix.starts[i + 1])
        stack: list[Array] = []
        for op, arg in zip(postfix.ops[nodes].tolist(), postfix.args[nodes].tolist(), strict=True):
            if ufunc := _UFUNCS.get(op):
                stack[-ufunc.nin :] = [ufunc(*stack[-ufunc.nin :])]
            elif op == Op.VARIABLE:
                stack.append(columns[arg])
            else:
                # Filled out, because NumPy turns a scalar power of 0.5 into sqrt, which differs at -0 and -inf.
                stack.append(np.full(len(X), own[arg] if op == Op.PARAMETER else constants[arg]))
        yield stack[0]
