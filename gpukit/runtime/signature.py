"""A kernel's parameter types as the compiler saw them, and arguments checked against them."""

import enum
import functools
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime.array import DeviceArray, as_device_array, is_device_array, plain_dtype
from gpukit.runtime.compiler import located

SYMBOL = "gpukit_parameters"


class Passing(enum.IntEnum):
    END = 0
    VALUE = 1
    READS = 2
    WRITES = 3


def table_source(kernel: str) -> str:
    """C++ that defines the table of `kernel`'s parameters under SYMBOL."""
    header = Path(__file__).with_name("kernels").joinpath("signature.cuh").read_text()
    table = f'extern "C" {{ __device__ gpukit_signature::Table<decltype({kernel})> {SYMBOL}{{}}; }}'
    names = sorted(set(re.findall(r"\b[A-Za-z_]\w*", re.sub("//.*", "", header))))
    undefined = "".join(f"#undef {name}\n" for name in names)  # the source's macros may have any of these names
    return undefined + located(header, "signature.cuh") + located(table, f"the kernel name '{kernel}'")


@dataclass(frozen=True)
class Parameter:
    """`dtype` is that of the value or the pointee; None for a pointer that takes any array."""

    label: str
    passing: Passing
    dtype: np.dtype[Any] | None

    @functools.cached_property
    def format(self) -> str:
        """Its code for `struct`."""
        if self.passing is not Passing.VALUE or self.dtype is None:
            return "Q"
        codes = {"b": " ?", "i": " bh i   q", "u": " BH I   Q", "f": "  e f   d"}
        size = self.dtype.itemsize
        return f"{size}s" if self.dtype.kind == "V" else codes[self.dtype.kind][size]

    def check(self, value: Any) -> Any:
        """`value` as an array, a number or bytes; ArgumentError if the kernel would misread it."""
        if self.passing is not Passing.VALUE:
            return None if value is None else self._array(value)
        assert self.dtype is not None
        if self.dtype.kind == "V":
            data = value.tobytes() if isinstance(value, np.generic) else value
            if isinstance(data, bytes) and len(data) == self.dtype.itemsize:
                return data
            raise ArgumentError(f"{self.label} takes {self.dtype.itemsize} bytes, as bytes or a NumPy record")
        return self._number(value, self.dtype)

    def _number(self, value: Any, dtype: np.dtype[Any]) -> Any:
        if not isinstance(value, _ACCEPTED[dtype.kind]):
            raise ArgumentError(f"{self.label} takes a number of type {dtype}, not a {type(value).__name__}")
        try:
            struct.pack(f"={self.format}", value)
        except (struct.error, OverflowError):
            raise ArgumentError(f"{self.label} has type {dtype}, which cannot hold {value}") from None
        return value

    def _array(self, value: Any) -> DeviceArray | NDArray[Any]:
        array: DeviceArray | NDArray[Any]
        if isinstance(value, np.ndarray):
            array, readonly = value, not value.flags.writeable
            plain_dtype(value.dtype, self.label)
        elif is_device_array(value):
            array = as_device_array(value, self.label)
            readonly = array.readonly
            if not array.contiguous:
                raise ArgumentError(f"{self.label} must be C-contiguous, but has strides {array.strides}")
        else:
            raise ArgumentError(f"{self.label} takes an array or None, not a {type(value).__name__}")
        if self.dtype is not None and array.dtype != self.dtype:
            raise ArgumentError(f"{self.label} points to {self.dtype}, but the array holds {array.dtype}")
        if readonly and self.passing is Passing.WRITES:
            raise ArgumentError(f"{self.label} is not a pointer to const, but the array is read-only")
        return array


_INTEGERS = (int, np.integer)
_ACCEPTED = {"b": (bool, np.bool_), "i": _INTEGERS, "u": _INTEGERS, "f": (*_INTEGERS, float, np.floating)}


def read_table(table: bytes, kernel: str) -> tuple[Parameter, ...]:
    """Decode the bytes of SYMBOL."""
    return tuple(
        Parameter(f"argument {i} of {kernel}", Passing(passing), np.dtype(f"{chr(kind)}{size}") if size else None)
        for i, (passing, kind, size) in enumerate(struct.iter_unpack("=3i", table), 1)
        if passing != Passing.END
    )
