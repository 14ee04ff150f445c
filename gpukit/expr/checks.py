"""Checks of a batch's array arguments. Each returns a NumPy array or a view of a device array."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.expr.fitting.method import MAX_PARAMS
from gpukit.expr.syntax.postfix import Op, Postfix
from gpukit.runtime import Array, Operands
from gpukit.runtime.operands import host_array


def data(operands: Operands, X: object, postfix: Postfix, dtype: np.dtype[Any]) -> Array:
    """Return X, which may have any strides."""
    array = _real(operands, X, "X", dtype)
    if array.ndim != 2:
        raise ArgumentError(f"X must have the shape (rows, variables), not {array.shape}")
    if array.shape[1] < postfix.columns:
        node = np.argmax((postfix.ops == Op.VARIABLE) & (postfix.args >= array.shape[1]))
        line = np.searchsorted(postfix.starts, node, side="right")
        raise ArgumentError(f"X has shape {array.shape}, but expression {line} reads column {postfix.args[node] + 1}")
    return array


def column(operands: Operands, value: object, name: str, rows: int, dtype: np.dtype[Any]) -> Array:
    """Return y or the weights, which may have any stride."""
    array = _real(operands, value, name, dtype)
    if array.shape != (rows,):
        raise ArgumentError(f"{name} must have the shape ({rows},), a value for each row of X, not {array.shape}")
    return array


def weights(operands: Operands, value: object, rows: int, dtype: np.dtype[Any]) -> Array:
    """Return the weights. Those on the device are not read, and a bad one there makes every loss NaN."""
    array = column(operands, value, "weights", rows, dtype)
    if isinstance(array, np.ndarray) and (bad := np.flatnonzero(~((array >= 0) & (array < np.inf)))).size:
        raise ArgumentError(f"weights must be finite and not negative, but weights[{bad[0]}] is {array[bad[0]]}")
    return array


def is_ragged(params: Any) -> bool:
    is_list = isinstance(params, (list, tuple)) or (isinstance(params, np.ndarray) and params.dtype == object)
    return is_list and any(isinstance(row, (list, tuple, np.ndarray)) for row in params)


def parameters(operands: Operands, params: object, postfix: Postfix, dtype: np.dtype[Any]) -> Array:
    """Return params, either padded (2-D) or laid end to end (1-D)."""
    if params is None:
        raise ArgumentError(f"params is missing, but {_needs(postfix, 0)}")
    if is_ragged(params):
        return _ragged(operands, params, postfix, dtype)  # type: ignore[arg-type]
    array = _real(operands, params, "params", dtype)
    if array.ndim == 2 and array.shape[0] == len(postfix):
        if array.shape[1] < postfix.max_params:
            raise ArgumentError(f"params has shape {array.shape}, but {_needs(postfix, array.shape[1])}")
    elif array.shape != (flat := (int(postfix.param_starts[-1]),)):
        raise ArgumentError(
            f"params has shape {array.shape}, but must be a list for each expression, "
            f"padded to {len(postfix), postfix.max_params}, or laid end to end as {flat}"
        )
    return array


def fields(out: object, kind: type) -> dict[str, Any]:
    """Return the arrays of an `out` that is a dataclass, by the names that errors give them."""
    if out is not None and not isinstance(out, kind):
        raise ArgumentError(f"out must be a {kind.__name__}, not a {type(out).__name__}")
    return {f"out.{field.name}": getattr(out, field.name, None) for field in dataclasses.fields(kind)}


def float_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        if dtype is not None and np.dtype(dtype) in (np.float32, np.float64):
            return np.dtype(dtype)
    except TypeError:
        pass
    raise ArgumentError(f"dtype must be 'float32' or 'float64', not {dtype!r}")


def check_fittable(postfix: Postfix) -> None:
    if postfix.max_params > MAX_PARAMS:
        first = np.argmax(postfix.param_counts > MAX_PARAMS)
        raise ArgumentError(
            f"expression {first + 1} has {postfix.param_counts[first]:,} parameters, "
            f"and the limit for gradients and fits is {MAX_PARAMS}"
        )


def _real(operands: Operands, value: object, name: str, dtype: np.dtype[Any]) -> Array:
    """Convert host data to `dtype`. Device data is used in place, so it must have that type already."""
    if array := operands.view(value, name):
        if array.dtype != dtype:
            raise ArgumentError(f"{name} holds {array.dtype}, but the batch's dtype is {dtype}")
        return array
    host = host_array(value, name)
    if host.dtype.kind not in "biuf":
        raise ArgumentError(f"{name} must hold real numbers, not {host.dtype}")
    with np.errstate(over="ignore"):
        return operands.input(host.astype(dtype, copy=False), name)


def _ragged(operands: Operands, rows: Sequence[Any], postfix: Postfix, dtype: np.dtype[Any]) -> Array:
    if len(rows) != len(postfix):
        raise ArgumentError(f"params has {len(rows)} lists, but there are {len(postfix)} expressions")
    try:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    except TypeError:
        raise ArgumentError("params mixes lists with single values") from None
    if (lengths < postfix.param_counts).any():
        given = lengths[np.argmax(lengths < postfix.param_counts)]
        raise ArgumentError(f"{_needs(postfix, lengths)}, but its list in params has length {given}")
    used = map(itertools.islice, rows, postfix.param_counts.tolist())
    array = _real(operands, list(itertools.chain.from_iterable(used)), "params", dtype)
    if array.ndim != 1:
        raise ArgumentError("params must hold a flat list of numbers for each expression")
    return array


def _needs(postfix: Postfix, given: int | NDArray[np.int64]) -> str:
    first = np.argmax(postfix.param_counts > given)
    return f"expression {first + 1} uses p{postfix.param_counts[first]}"
