"""Checks of the arguments that are not arrays."""

import operator
from typing import Any

from gpukit.errors import ArgumentError
from gpukit.runtime.driver import Device, device


def choose(name: str, value: object, *choices: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def integer(value: Any, name: str, least: int, most: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool) or not least <= number <= most:
        raise ArgumentError(f"{name} must be an integer from {least:,} to {most:,}, not {value!r}")
    return number


def find_gpu(where: object) -> Device | None:
    """Return the GPU that a `device=` argument names, or None for the CPU."""
    kind, colon, ordinal = str(where).partition(":")
    if not (kind == "cuda" and ordinal.isdecimal() if colon else kind in ("cuda", "cpu")):
        raise ArgumentError(f"device must be 'cuda' or 'cpu', or name a GPU as 'cuda:1' does, not {where!r}")
    return None if kind == "cpu" else device(int(ordinal) if colon else None)


def parts(out: object, name: str, *meanings: str) -> tuple[object, ...]:
    """Return the arrays in the `out` of an operation with several results."""
    if out is None:
        return (None,) * len(meanings)
    if not isinstance(out, (tuple, list)) or len(out) != len(meanings):
        raise ArgumentError(f"{name} must be a tuple of {len(meanings)}: {', '.join(meanings)}")
    return tuple(out)
