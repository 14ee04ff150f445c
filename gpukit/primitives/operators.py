"""Operators, transforms and predicates: each as CUDA text, and as Python for the reference."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.primitives.checks import INT64, number_type
from gpukit.runtime import Array, Operands
from gpukit.runtime.dtypes import is_float, widened

MAX_EXPRESSION = 10_000


@dataclass(frozen=True)
class Function:
    """A CUDA expression in `x`, such as `"x * x"`. `cpu` does the same to a NumPy array, for `device="cpu"`."""

    expression: str
    cpu: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        _check(self.expression, self.cpu)


@dataclass(frozen=True)
class Operator:
    """An associative CUDA expression in `a` and `b`, such as `"a ^ b"`, and the value that it leaves unchanged.

    `a` always stands for earlier elements than `b`. `cpu` does the same to two NumPy numbers, for `device="cpu"`.
    """

    expression: str
    identity: int | float
    cpu: Callable[[Any, Any], Any] | None = None
    _spelling: str = field(init=False, repr=False)  # so that operators with 0.0 and with -0.0 are not equal

    def __post_init__(self) -> None:
        _check(self.expression, self.cpu)
        if not isinstance(self.identity, (int, float, np.bool_, np.integer, np.floating)):
            raise ArgumentError(f"identity must be a number, not {self.identity!r}")
        object.__setattr__(self, "_spelling", repr(self.identity))


def _check(expression: object, cpu: object) -> None:
    if not isinstance(expression, str) or not expression.strip():
        raise ArgumentError(f"expression must be CUDA text, not {expression!r}")
    if len(expression) > MAX_EXPRESSION:
        raise ArgumentError(f"expression has {len(expression):,} characters, and the limit is {MAX_EXPRESSION:,}")
    if not (cpu is None or callable(cpu)):
        raise ArgumentError(f"cpu must be a function, not {cpu!r}")


UNCHANGED = Function("x", lambda x: x)
NONZERO = Function("x != 0", lambda x: x != 0)


def function(value: object, name: str, on_cpu: bool) -> Function:
    """Check a transform or a predicate, given as a Function or as its text."""
    checked = Function(value) if isinstance(value, str) else value
    if not isinstance(checked, Function):
        raise ArgumentError(f"{name} must be a CUDA expression in x or a Function, not a {type(value).__name__}")
    if on_cpu and checked.cpu is None:
        raise ArgumentError(f'device="cpu" cannot run the CUDA text of {name}; give Function(expression, cpu=...)')
    return checked


@dataclass(frozen=True, eq=False)
class Reduction:
    """A checked operator. It combines items, which `transform` makes from the elements, into totals of type `dtype`.

    If it is `indexed`, its expression says whether `a` beats `b`, and its result is the winner's index. If
    `integers_only`, the caller has not chosen the integer type, so a transform must not give it floats to cut short.
    """

    expression: str
    identity_bits: int
    cpu: Any
    dtype: np.dtype[Any]
    transform: Function = UNCHANGED
    commutes: bool = False
    rounds: bool = False
    indexed: bool = False
    integers_only: bool = False

    @property
    def item(self) -> np.dtype[Any]:
        return widened(self.dtype)

    @property
    def value_bytes(self) -> int:
        """The size of a total in the tile state."""
        return 16 if self.indexed else max(self.item.itemsize, 4)

    @property
    def identity(self) -> Any:
        return np.array(self.identity_bits, f"u{self.item.itemsize}").view(self.item)[()]

    @property
    def result(self) -> np.dtype[Any]:
        return INT64 if self.indexed else self.dtype


_NAMES = ("add", "min", "max")
_INDEXED = ("argmin", "argmax")


def checked_reduction(
    operands: Operands,
    x: Array,
    op: object,
    transform: object,
    dtype: Any,
    out: object,
    *,
    indexed: bool,
    out_name: str = "out",
) -> Reduction:
    """Return the reduction of a call on `x`. If the call has an `out`, a sum takes its type."""
    given = operands.given(out, out_name)
    return reduction_for(
        op, transform, x.dtype, dtype, operands.on_cpu, indexed, None if given is None else given.dtype
    )


def reduction_for(
    op: object,
    transform: object,
    elements: np.dtype[Any],
    dtype: Any,
    on_cpu: bool,
    indexed: bool = False,
    out: np.dtype[Any] | None = None,
) -> Reduction:
    """Check an operation's arguments. `indexed` allows argmin and argmax, and `out` is the type of the result."""
    try:
        return _remembered(op, transform, elements, dtype, on_cpu, indexed, out)
    except TypeError:  # it cannot be remembered, or is refused
        pass
    return _remembered.__wrapped__(op, transform, elements, dtype, on_cpu, indexed, out)


@functools.lru_cache(1024)
def _remembered(
    op: Any, transform: Any, elements: np.dtype[Any], dtype: Any, on_cpu: bool, indexed: bool, out: Any
) -> Reduction:
    if dtype is not None:
        total = number_type(dtype, "dtype")
    else:
        total = _sum_type(elements, out) if isinstance(op, str) and op == "add" else elements
    if transform is None:
        return _with_operator(op, total, UNCHANGED, on_cpu, indexed)
    if dtype is None and total.kind == "b":
        raise ArgumentError("x holds bool, so dtype must name the type that transform gives")
    checked = _with_operator(op, total, function(transform, "transform", on_cpu), on_cpu, indexed)
    return replace(checked, integers_only=True) if dtype is None and not is_float(total) else checked


def _sum_type(elements: np.dtype[Any], out: np.dtype[Any] | None) -> np.dtype[Any]:
    """Return the type of `out`, unless it is bool or would drop fractions; or else that of `numpy.sum`."""
    if out is not None and out.kind != "b" and (is_float(out) or not is_float(elements)):
        return number_type(out, "the type of out")
    return elements if is_float(elements) else np.dtype(np.uint64 if elements.kind == "u" else np.int64)


def _with_operator(op: object, total: np.dtype[Any], change: Function, on_cpu: bool, indexed: bool) -> Reduction:
    if isinstance(op, Operator):
        if on_cpu and op.cpu is None:
            raise ArgumentError('device="cpu" cannot run the CUDA text of op; give Operator(..., cpu=...)')
        identity = _bits(op.identity, widened(total))
        return Reduction(op.expression, identity, op.cpu, total, change, rounds=is_float(total))
    names = _NAMES + _INDEXED if indexed else _NAMES
    if not isinstance(op, str) or op not in names:
        raise ArgumentError(f"op must be {', '.join(map(repr, names))} or Operator(expression, identity), not {op!r}")
    return _named(op, total, change)


def _named(name: str, total: np.dtype[Any], transform: Function) -> Reduction:
    item, floating = widened(total), is_float(total)
    if name == "add":
        # Signed overflow is undefined in C++, and a sum must wrap around as NumPy's does.
        expression = "a + b" if floating else f"{'0ull' if item.itemsize == 8 else '0u'} + a + b"
        return Reduction(expression, 0, np.add, total, transform, commutes=True, rounds=floating)
    least, greatest = (-np.inf, np.inf) if floating else (0, 1)
    if item.kind in "iu":
        least, greatest = np.iinfo(item).min, np.iinfo(item).max
    sign, identity = ("<", _bits(greatest, item)) if name.endswith("min") else (">", _bits(least, item))
    # As in NumPy, a NaN beats every number.
    if name in _INDEXED:
        beats = f"a {sign} b || (a != a && b == b)" if floating else f"a {sign} b"
        return Reduction(beats, identity, getattr(np, name), total, transform, commutes=True, indexed=True)
    expression = f"a {sign} b || a != a ? a : b" if floating else f"a {sign} b ? a : b"
    return Reduction(expression, identity, getattr(np, f"{name}imum"), total, transform, commutes=True)


def _bits(identity: Any, item: np.dtype[Any]) -> int:
    try:
        with np.errstate(all="raise"):
            value = np.array(identity if item.kind == "f" else int(identity), item)
        fits = item.kind == "f" or value.item() == identity
    except (ArithmeticError, ValueError):
        fits = False
    if not fits:
        raise ArgumentError(f"{item} cannot hold the identity {identity!r}")
    return int(value.view(f"u{item.itemsize}"))
