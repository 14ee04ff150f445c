"""Checks of messages, lookup tables and words, and of which keys a thing belongs to."""

import re
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit import runtime
from gpukit.errors import ArgumentError
from gpukit.runtime import Array, Operands
from gpukit.runtime.checks import integer
from gpukit.runtime.operands import host_array
from gpukit.tfhe.parameters import Parameters

WORD = np.dtype(np.uint64)
ID_BYTES = 16


class Keyed:
    """Something that belongs to one client key. `key_id` is public, and says nothing about the secret."""

    def __init__(self, parameters: Parameters, key_id: str) -> None:
        expect(parameters, "parameters", Parameters)
        if not isinstance(key_id, str) or not re.fullmatch(f"[0-9a-f]{{{2 * ID_BYTES}}}", key_id):
            raise ArgumentError(f"key_id must be {2 * ID_BYTES} hexadecimal digits")
        self.parameters, self.key_id = parameters, key_id

    def __repr__(self) -> str:
        facts = [self.parameters.name, *["insecure"] * self.parameters.insecure, f"key {self.key_id[:8]}"]
        return f"<{type(self).__name__}: {', '.join(facts + self._facts())}>"

    def _facts(self) -> list[str]:
        return []

    def _admit(self, other: "Keyed", name: str) -> None:
        """Refuse what belongs to another key."""
        own, theirs = self.parameters, other.parameters
        if theirs != own:
            field = next(field for field, value in vars(own).items() if getattr(theirs, field) != value)
            raise ArgumentError(
                f"the parameter sets differ: {name} has {theirs.name}, with {field} {getattr(theirs, field)}, "
                f"but this {type(self).__name__} has {own.name}, with {getattr(own, field)}"
            )
        if other.key_id != self.key_id:
            raise ArgumentError(
                f"the keys differ: {name} has key {other.key_id}, but this {type(self).__name__} has key {self.key_id}"
            )


def expect(value: object, name: str, *kinds: type) -> None:
    if not isinstance(value, kinds):
        raise ArgumentError(f"{name} must be {' or '.join(k.__name__ for k in kinds)}, not {type(value).__name__}")


def refuse_wop(p: Parameters, what: str) -> None:
    if p.is_wop:
        raise ArgumentError(f"these parameters are for WoP-PBS, which has `apply` but no {what}")


def words(value: object, name: str, *shape: int | None, operands: Operands | None = None) -> Array:
    """Return an array of uint64. A `shape` that begins with None is that of its last axes."""
    array = (operands or Operands()).input(value, name)
    if array.dtype != WORD:
        raise ArgumentError(f"{name} must hold uint64, not {array.dtype}")
    tail = shape[1:] if shape[0] is None else shape
    if array.shape[-len(tail) if tail != shape else 0 :] != tail and tail:
        wanted = ", ".join("..." if length is None else str(length) for length in shape)
        raise ArgumentError(f"{name} must have the shape ({wanted}), not {array.shape}")
    return array


def integers(value: object, name: str, least: int, most: int, why: str = "") -> NDArray[np.int64]:
    """Return integers within a range, modulo 2^64."""
    array = host_array(value, name)
    if array.dtype.kind == "f" and isinstance(value, (list, tuple)):  # as NumPy makes of 1 beside 2^63
        exact = np.array(value, object)
        array = exact if all(isinstance(item, Integral) for item in exact.flat) else array
    huge = array.dtype == object and all(isinstance(item, Integral) for item in array.flat)
    if array.dtype.kind not in "biu" and array.size and not huge:
        raise ArgumentError(f"{name} must hold integers, not {array.dtype}")
    if array.size and not least <= int(array.min()) <= int(array.max()) <= most:
        at = np.unravel_index(array.argmin() if int(array.min()) < least else array.argmax(), array.shape)
        place = f"[{', '.join(map(str, at))}]" if at else ""
        raise ArgumentError(f"{name}{place} is {array[at]}, which is out of the range from {least} to {most}{why}")
    return np.asarray(array.astype(np.int64 if least < 0 else np.uint64)).view(np.int64)


def messages(value: object, name: str, p: Parameters, *, signed: bool = False) -> NDArray[np.int64]:
    most = 2**p.message_bits - 1
    return integers(value, name, -most * signed, most, f" that {p.message_bits} bits have")


def table(value: Any, p: Parameters, shape: tuple[int, ...], precision: int | None, operands: Operands) -> Array:
    """Return the results for each message: once, or for each of a batch of ciphertexts that has this shape."""
    entries = 2 ** (p.message_bits if precision is None else integer(precision, "precision", 1, p.message_bits))

    def tabulated(item: Any) -> Any:
        return [item(message) for message in range(entries)] if callable(item) else item

    if not runtime.is_device_array(value):
        listed = [tabulated(item) for item in value] if isinstance(value, (list, tuple)) else tabulated(value)
        value = messages(listed, "table", p)
    array = operands.input(value, "table")
    if array.dtype not in (WORD, np.dtype(np.int64)):
        raise ArgumentError(f"a table on the GPU must hold int64 or uint64, not {array.dtype}")
    if array.shape not in ((entries,), (*shape, entries)):
        each = f", or {(*shape, entries)} to give each ciphertext its own" if shape else ""
        raise ArgumentError(f"table must be a function, or have the shape ({entries},){each}; not {array.shape}")
    return array
