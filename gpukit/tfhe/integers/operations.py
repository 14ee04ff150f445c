"""Operations on encrypted integers. It settles types and shapes by NumPy's rules, and has the server run a program."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime import ceil_div
from gpukit.runtime.operands import host_array
from gpukit.tfhe import checks
from gpukit.tfhe.checks import Keyed
from gpukit.tfhe.cuda_program import MAX_OPERANDS
from gpukit.tfhe.integers import blocks, compiler
from gpukit.tfhe.integers.array import Integers, element_shape
from gpukit.tfhe.integers.blocks import Format
from gpukit.tfhe.integers.compiler import CIRCUITS, COMPARISONS, Variable
from gpukit.tfhe.program import Indices, Program
from gpukit.tfhe.server import ServerKey, current_server

Given = Integers | NDArray[Any] | int
"""An operand. As in NumPy, Python's `int` takes the type of the others."""


def compute(function: Any, *operands: object, out: Integers | None = None, stream: object = None) -> Integers:
    """Apply one of NumPy's functions, such as `np.add` or `np.where`, with the key of the enclosing `with server:`.

    The operators call this. `out` is an earlier result of the same type and shape, apart from the operands.
    """
    name = getattr(function, "__name__", repr(function))
    if not callable(function) or function not in CIRCUITS:
        known = ", ".join(sorted(each.__name__ for each in CIRCUITS))  # type: ignore[attr-defined]
        raise ArgumentError(f"encrypted integers have no {name}; they have {known} and sum")
    if len(operands) != (wanted := getattr(function, "nin", 3)):
        raise ArgumentError(f"{name} takes {wanted} operands, not {len(operands)}")
    given = [_checked(operand, f"operand {place} of {name}") for place, operand in enumerate(operands, 1)]
    if not any(isinstance(operand, Integers) for operand in given):
        raise ArgumentError(f"no operand of {name} is encrypted; make one with client.encrypt(..., dtype=)")
    if function in COMPARISONS:
        form, dtype = _comparable(given), np.dtype(bool)
    else:
        form = Format.of(dtype := _result_type(function, given[1:] if function is np.where else given))
    return _elementwise(function, given, form, dtype, out, stream)


def where(condition: object, x: object, y: object, *, out: Integers | None = None, stream: object = None) -> Integers:
    """Return `x` where `condition` is not 0, and `y` elsewhere. Any of the three may be encrypted."""
    return compute(np.where, condition, x, y, out=out, stream=stream)


def minimum(x: object, y: object, *, out: Integers | None = None, stream: object = None) -> Integers:
    """Return the lesser of each pair."""
    return compute(np.minimum, x, y, out=out, stream=stream)


def maximum(x: object, y: object, *, out: Integers | None = None, stream: object = None) -> Integers:
    """Return the greater of each pair."""
    return compute(np.maximum, x, y, out=out, stream=stream)


def astype(x: Integers, dtype: DTypeLike) -> Integers:
    target = blocks.integer_dtype(dtype)
    return _elementwise(None, [x], Format.of(target), target, None, None)


def total(
    x: Integers, axis: Any, dtype: DTypeLike | None, out: Integers | None, keepdims: bool, stream: object
) -> Integers:
    """Add up to MAX_OPERANDS terms in one program, and then the sums of those in the same way."""
    server = _server([x], out)
    target = blocks.integer_dtype(("uint64" if x.dtype.kind == "u" else "int64") if dtype is None else dtype)
    if target.kind == "b":
        raise ArgumentError("a sum's dtype must be an integer type; for whether any is not 0, compare the sum")
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    try:
        shape = x._elements().sum(axes, keepdims=keepdims).shape
    except (ValueError, TypeError) as error:
        raise ArgumentError(str(error)) from None
    count, terms = math.prod(shape), math.prod(x.shape[i] for i in axes)
    elements = np.moveaxis(x._elements(), axes, range(-len(axes), 0)).reshape(count, terms)

    stages, dtype = [], x.dtype
    while True:
        groups = max(ceil_div(terms, MAX_OPERANDS), 1)
        size = ceil_div(terms, groups)
        padded = np.pad(elements, [(0, 0), (0, groups * size - terms)], constant_values=-1)
        program = compiler.total(
            size, Format.of(dtype), Format.of(target), compiler.budget(server.parameters, count * groups)
        )
        stages.append((program, padded.reshape(count * groups, size)))
        if groups == 1:
            return _run(server, stages, [x.words], shape, target, out, stream)
        elements, terms, dtype = np.arange(count * groups).reshape(count, groups), groups, target


def _elementwise(
    function: object, given: Sequence[Given], form: Format, dtype: np.dtype[Any], out: Integers | None, stream: object
) -> Integers:
    """A single plain number is compiled into the program, which is then shorter."""
    server, shapes = _server(given, out), [getattr(operand, "shape", ()) for operand in given]
    try:
        shape = np.broadcast_shapes(*shapes, *([] if out is None else [out.shape]))
    except ValueError:
        listed = " and ".join(map(str, shapes + ([] if out is None else [out.shape])))
        raise ArgumentError(f"the shapes {listed} cannot be broadcast together") from None
    signature, arrays, columns = list[Variable | int](), list[object](), []
    for operand in given:
        if isinstance(operand, int) or (isinstance(operand, np.ndarray) and operand.size == 1):
            signature.append(operand if isinstance(operand, int) else int(operand.item()))
            continue
        signature.append(Variable(Format.of(operand.dtype), is_plain=isinstance(operand, np.ndarray)))
        arrays.append(operand.words if isinstance(operand, Integers) else blocks.encode(operand)[..., None])
        columns.append(np.broadcast_to(np.arange(operand.size).reshape(operand.shape), shape).ravel())
    program = compiler.elementwise(
        function, tuple(signature), form, compiler.budget(server.parameters, math.prod(shape))
    )
    return _run(server, [(program, np.stack(columns, axis=1))], arrays, shape, dtype, out, stream)


def _run(
    server: ServerKey,
    stages: Sequence[tuple[Program, Indices]],
    arrays: Sequence[object],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    out: Integers | None,
    stream: object,
) -> Integers:
    p = server.parameters
    if out is not None and (out.dtype, out.shape) != (dtype, shape):
        raise ArgumentError(f"out must be {dtype} of shape {shape}, not {out.dtype} of shape {out.shape}")
    room = None if out is None else out.words
    words = server._evaluator.run(stages, arrays, (*shape, *element_shape(p, dtype)), room, stream)
    return Integers(p, server.key_id, words, dtype) if out is None else out


def _server(given: Sequence[Given], out: Integers | None) -> ServerKey:
    server = current_server()
    for operand in given:
        if isinstance(operand, Integers):
            server._admit(operand, "an operand")
    if out is not None:
        checks.expect(out, "out", Integers)
        server._admit(out, "out")
    return server


def _checked(operand: object, name: str) -> Given:
    if isinstance(operand, Integers) or type(operand) is int:
        return operand
    if isinstance(operand, Keyed):
        raise ArgumentError(
            f"{name} is {type(operand).__name__}, not Integers; client.encrypt needs a dtype= for those"
        )
    array = host_array(operand, name)
    if array.dtype.kind not in "biu":
        raise ArgumentError(f"{name} must hold integers of one NumPy type, not {array.dtype}")
    return array


def _result_type(function: Any, given: Sequence[Given]) -> np.dtype[Any]:
    types = [0 if isinstance(operand, int) else operand.dtype for operand in given]
    dtype = np.result_type(*types)
    if dtype.kind == "f":
        raise ArgumentError(
            f"no integer type holds both {' and '.join(map(str, types))}; convert one with astype, or give a plain "
            "array the type of the encrypted one"
        )
    if dtype.kind == "b" and function in (np.subtract, np.negative):
        raise ArgumentError(f"bools have no {function.__name__}, as in NumPy; use ^ or ~, or convert with astype")
    form = Format.of(dtype)
    for operand in given:
        if isinstance(operand, int) and not form.low <= operand <= form.high:
            raise ArgumentError(f"{operand} is out of the range of {dtype}, which is from {form.low} to {form.high}")
    return np.dtype(np.int8) if dtype.kind == "b" and function in (np.left_shift, np.right_shift) else dtype


def _comparable(given: list[Given]) -> Format:
    """Return a format that holds both operands exactly. A number beyond the other's range is moved up to its edge."""
    forms = [Format.of(operand.dtype) for operand in given if isinstance(operand, Integers)]
    low, high = min(form.low for form in forms), max(form.high for form in forms)
    for place, operand in enumerate(given):
        if isinstance(operand, np.ndarray) and operand.size > 1:
            low, high = min(low, Format.of(operand.dtype).low), max(high, Format.of(operand.dtype).high)
        elif isinstance(operand, int):
            given[place] = number = min(max(operand, low - 1), high + 1)
            low, high = min(low, number), max(high, number)
        elif isinstance(operand, np.ndarray) and operand.size:
            low, high = min(low, int(operand.item())), max(high, int(operand.item()))
    return Format.holding(low, high)
