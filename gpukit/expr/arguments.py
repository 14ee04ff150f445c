"""Checks of a batch's array arguments. Each returns a NumPy array or a view of a device array."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.expr.fitting.method import MAX_PARAMS
from gpukit.expr.postfix import Op, Postfix
from gpukit.runtime import DeviceArray, as_device_array, empty, is_device_array
from gpukit.runtime.arguments import Array, check_fillable, contiguous, given_array, host_array, overlap


def data(X: object, postfix: Postfix, dtype: np.dtype[Any]) -> Array:
    """X, with any strides."""
    array = _real(X, "X", dtype)
    if array.ndim != 2:
        raise ArgumentError(f"X must have the shape (rows, variables), not {array.shape}")
    if array.shape[1] < postfix.columns:
        node = np.argmax((postfix.ops == Op.VARIABLE) & (postfix.args >= array.shape[1]))
        line = np.searchsorted(postfix.starts, node, side="right")
        raise ArgumentError(f"X has shape {array.shape}, but expression {line} reads column {postfix.args[node] + 1}")
    return array


def column(value: object, name: str, rows: int, dtype: np.dtype[Any]) -> Array:
    """y or the weights, with any stride."""
    array = _real(value, name, dtype)
    if array.shape != (rows,):
        raise ArgumentError(f"{name} must have the shape ({rows},), a value for each row of X, not {array.shape}")
    return array


def weights(value: object, rows: int, dtype: np.dtype[Any]) -> Array:
    """Those on the device cannot be read without waiting. A bad one there makes every loss NaN."""
    array = column(value, "weights", rows, dtype)
    if isinstance(array, np.ndarray) and (bad := np.flatnonzero(~((array >= 0) & (array < np.inf)))).size:
        raise ArgumentError(f"weights must be finite and not negative, but weights[{bad[0]}] is {array[bad[0]]}")
    return array


def is_ragged(params: Any) -> bool:
    is_list = isinstance(params, (list, tuple)) or (isinstance(params, np.ndarray) and params.dtype == object)
    return is_list and any(isinstance(row, (list, tuple, np.ndarray)) for row in params)


def parameters(params: object, postfix: Postfix, dtype: np.dtype[Any]) -> Array:
    """params, contiguous, and either padded (2-D) or laid end to end (1-D)."""
    if params is None:
        if postfix.max_params:
            raise ArgumentError(f"params is missing, but {_needs(postfix, 0)}")
        return np.empty((len(postfix), 0), dtype)
    if is_ragged(params):
        return _ragged(params, postfix, dtype)  # type: ignore[arg-type]
    array = contiguous(_real(params, "params", dtype), "params")
    padded, flat = (len(postfix), postfix.max_params), (int(postfix.param_starts[-1]),)
    if array.ndim == 2 and array.shape[0] == len(postfix):
        if array.shape[1] < postfix.max_params:
            raise ArgumentError(f"params has shape {array.shape}, but {_needs(postfix, array.shape[1])}")
    elif array.shape != flat:
        raise ArgumentError(
            f"params has shape {array.shape}, but must be a list for each expression, padded to {padded}, "
            f"or laid end to end as {flat}"
        )
    return array


def result(
    out: object, shape: tuple[int, ...], dtype: np.dtype[Any], inputs: dict[str, Any], name: str = "out"
) -> Array:
    """`out`: writable, contiguous if on the device, and apart from the inputs. Or a new array, where they are."""
    if out is None:
        on_device = any(isinstance(array, DeviceArray) for array in inputs.values())
        return empty(shape, dtype) if on_device else np.empty(shape, dtype)
    array = given_array(out, name)
    check_fillable(array, name, shape, dtype)
    for other_name, other in inputs.items():
        if overlap(array, other):
            raise ArgumentError(f"{name} overlaps {other_name}")
    return array


def fields(out: object, kind: type) -> dict[str, Any]:
    """The arrays of an `out` that is a dataclass, by the names that errors give them."""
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


def _real(value: object, name: str, dtype: np.dtype[Any]) -> Array:
    """Host data is converted to `dtype`. Device data is used in place, so it must have it already."""
    if is_device_array(value):
        array = as_device_array(value, name)
        if array.dtype != dtype:
            raise ArgumentError(f"{name} holds {array.dtype}, but the batch's dtype is {dtype}")
        return array
    host = host_array(value, name)
    if host.dtype.kind not in "biuf":
        raise ArgumentError(f"{name} must hold real numbers, not {host.dtype}")
    with np.errstate(over="ignore"):
        return host.astype(dtype, copy=False)


def _ragged(rows: Sequence[Any], postfix: Postfix, dtype: np.dtype[Any]) -> Array:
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
    array = _real(list(itertools.chain.from_iterable(used)), "params", dtype)
    if array.ndim != 1:
        raise ArgumentError("params must hold a flat list of numbers for each expression")
    return array


def _needs(postfix: Postfix, given: int | NDArray[np.int64]) -> str:
    first = np.argmax(postfix.param_counts > given)
    return f"expression {first + 1} uses p{postfix.param_counts[first]}"
