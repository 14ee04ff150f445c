"""Operators, transforms and predicates: each as CUDA text, and as Python for the reference."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.primitives.checks import number_type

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
        if not isinstance(self.identity, (int, float, np.integer, np.floating)):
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
    """A checked operator. It combines items of type `item`, which `transform` makes from the elements.

    If it is `indexed`, its expression says whether `a` beats `b`, and its result is the winner's index. If
    `integers_only`, the caller has not chosen the integer type, so a transform must not give it floats to cut short.
    """

    expression: str
    identity_bits: int
    cpu: Any
    item: np.dtype[Any]
    transform: Function = UNCHANGED
    commutes: bool = False
    rounds: bool = False
    indexed: bool = False
    integers_only: bool = False

    @property
    def identity(self) -> Any:
        return np.array(self.identity_bits, f"u{self.item.itemsize}").view(self.item)[()]

    @property
    def result(self) -> np.dtype[Any]:
        return np.dtype(np.int64) if self.indexed else self.item


_NAMES = ("add", "min", "max")
_INDEXED = ("argmin", "argmax")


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
        item = number_type(dtype, "dtype")
    else:
        item = _sum_type(elements, out) if isinstance(op, str) and op == "add" else elements
    if item.kind == "b":
        raise ArgumentError("x holds bool, so dtype must name the type of number to work in")
    if transform is None:
        return _with_operator(op, item, UNCHANGED, on_cpu, indexed)
    checked = _with_operator(op, item, function(transform, "transform", on_cpu), on_cpu, indexed)
    return replace(checked, integers_only=True) if dtype is None and item.kind != "f" else checked


def _sum_type(elements: np.dtype[Any], out: np.dtype[Any] | None) -> np.dtype[Any]:
    """Return the type of `out`, unless it would drop fractions; or else that of `numpy.sum`."""
    if out is not None and (elements.kind != "f" or out.kind == "f"):
        return number_type(out, "the type of out")
    return elements if elements.kind == "f" else np.dtype(np.uint64 if elements.kind == "u" else np.int64)


def _with_operator(op: object, item: np.dtype[Any], change: Function, on_cpu: bool, indexed: bool) -> Reduction:
    if isinstance(op, Operator):
        if on_cpu and op.cpu is None:
            raise ArgumentError('device="cpu" cannot run the CUDA text of op; give Operator(..., cpu=...)')
        return Reduction(op.expression, _bits(op.identity, item), op.cpu, item, change, rounds=item.kind == "f")
    names = _NAMES + _INDEXED if indexed else _NAMES
    if not isinstance(op, str) or op not in names:
        raise ArgumentError(f"op must be {', '.join(map(repr, names))} or Operator(expression, identity), not {op!r}")
    return _named(op, item, change)


def _named(name: str, item: np.dtype[Any], transform: Function) -> Reduction:
    floating = item.kind == "f"
    if name == "add":
        # Signed overflow is undefined in C++, and a sum must wrap around as NumPy's does.
        expression = "a + b" if floating else f"{'0ull' if item.itemsize == 8 else '0u'} + a + b"
        return Reduction(expression, 0, np.add, item, transform, commutes=True, rounds=floating)
    least, greatest = (-np.inf, np.inf) if floating else (np.iinfo(item).min, np.iinfo(item).max)
    sign, identity = ("<", greatest) if name.endswith("min") else (">", least)
    # As in NumPy, a NaN beats every number.
    if name in _INDEXED:
        beats = f"a {sign} b || (a != a && b == b)" if floating else f"a {sign} b"
        return Reduction(beats, _bits(identity, item), getattr(np, name), item, transform, commutes=True, indexed=True)
    expression = f"a {sign} b || a != a ? a : b" if floating else f"a {sign} b ? a : b"
    return Reduction(expression, _bits(identity, item), getattr(np, f"{name}imum"), item, transform, commutes=True)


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
