"""How an integer is held: as digits of base 4, least significant first, each in a ciphertext with room for 4 bits."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Words

BITS, BASE = 2, 4

PRECISION, ENTRIES, SHIFT = 4, 16, 59
"""A lookup reads the 4 bits below the padding bit, whatever the set's `message_bits`."""


class Format(NamedTuple):
    """The bits of an integer in two's complement. A bool has 1, and any other an even number."""

    bits: int
    signed: bool = False

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> Self:
        return cls(1 if dtype.kind == "b" else 8 * dtype.itemsize, dtype.kind == "i")

    @classmethod
    def holding(cls, low: int, high: int) -> Self:
        bits = max((~low).bit_length(), high.bit_length()) + 1 if low < 0 else max(high.bit_length(), 1)
        return cls(bits + bits % BITS, low < 0)

    @property
    def blocks(self) -> int:
        return (self.bits + 1) // BITS

    @property
    def low(self) -> int:
        return -(self.signed << self.bits - 1)

    @property
    def high(self) -> int:
        return self.low + (1 << self.bits) - 1


def integer_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        found = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        found = None
    if found is None or found.kind not in "biu":
        raise ArgumentError(f"dtype must be bool, or int8 to int64 or uint8 to uint64; not {dtype!r}")
    return np.dtype(found.name)


def require_room(p: Parameters) -> None:
    if p.is_wop or p.message_bits < PRECISION:
        found = "are for WoP-PBS" if p.is_wop else f"have {p.message_bits}"
        raise ArgumentError(
            f"integers need parameters with {PRECISION} message bits or more, and these {found}; take '4bit-multibit'"
        )


def encode(numbers: NDArray[Any]) -> Words:
    """Return the words of the blocks, along a new last axis."""
    places = np.arange(Format.of(numbers.dtype).blocks, dtype=np.uint64) * BITS
    return (numbers.astype(np.uint64)[..., None] >> places) % BASE << SHIFT  # type: ignore[return-value]


def decode(phases: Words, dtype: np.dtype[Any]) -> NDArray[Any]:
    digits = ((phases + 2 ** (SHIFT - 1)) >> SHIFT) % BASE
    return np.asarray((digits << np.arange(phases.shape[-1], dtype=np.uint64) * BITS).sum(axis=-1)).astype(dtype)
