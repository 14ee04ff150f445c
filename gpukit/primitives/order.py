"""The order that keys are sorted into, as the bit patterns that the kernels need."""

import operator
from typing import Any, NamedTuple

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.runtime.dtypes import is_float

DIGIT_BITS, RADIX = 8, 256


class Order(NamedTuple):
    """How keys of type `dtype` are to be sorted."""

    dtype: np.dtype[Any]
    descending: bool
    bits: tuple[int, int]

    @staticmethod
    def of(dtype: np.dtype[Any], descending: object = False, bits: Any = None) -> "Order":
        """Check a sort's arguments."""
        width = 8 * dtype.itemsize
        if bits is None:
            return Order(dtype, bool(descending), (0, width))
        if dtype.kind not in "iu":
            raise ArgumentError(f"bits needs integer keys, not {dtype}")
        try:
            begin, end = map(operator.index, bits)
        except (TypeError, ValueError):
            raise ArgumentError(f"bits must be two integers, (begin, end), not {bits!r}") from None
        if not 0 <= begin < end <= width:
            raise ArgumentError(f"bits must have 0 <= begin < end <= {width} for {dtype}, not {bits!r}")
        return Order(dtype, bool(descending), (begin, end))

    @property
    def shifts(self) -> range:
        return range(*self.bits, DIGIT_BITS)

    @property
    def whole(self) -> bool:
        return self.bits == (0, 8 * self.dtype.itemsize)

    @property
    def flip(self) -> int:
        """The bits to invert, so that unsigned ascending order is this order."""
        sign = 1 << (8 * self.dtype.itemsize - 1)
        return (sign if self.dtype.kind == "i" else 0) ^ (2 * sign - 1 if self.descending else 0)

    @property
    def last(self) -> int:
        """The bits of a key that none sorts after."""
        if is_float(self.dtype):
            return int(np.array(-np.inf if self.descending else np.nan, self.dtype).view(f"u{self.dtype.itemsize}"))
        return self.flip ^ ((1 << 8 * self.dtype.itemsize) - 1)
