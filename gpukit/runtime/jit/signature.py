"""A kernel's parameter types as the compiler saw them, arguments checked against them, and structs."""

import enum
import functools
import re
import struct
from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.runtime.array import DeviceArray
from gpukit.runtime.dtypes import BFLOAT16, plain_dtype
from gpukit.runtime.jit.compiler import located

SYMBOL = "gpukit_parameters"


class Passing(enum.IntEnum):
    END = 0
    VALUE = 1
    READS = 2
    WRITES = 3


def _format(dtype: np.dtype[Any]) -> str:
    codes = {"b": " ?", "i": " bh i   q", "u": " BH I   Q", "f": "  e f   d"}
    return f"{dtype.itemsize}s" if dtype.kind == "V" else codes[dtype.kind][dtype.itemsize]


class Struct:
    """A C++ struct as Python fills it. A kernel that is given it compiles only if the two layouts agree.

    Each field is a NumPy type, `"pointer"`, or another Struct. `pack` takes a value for each in order, with addresses
    for pointers and those of an inner struct in its place. `dtype` is for arrays of the struct.
    """

    def __init__(self, name: str, /, **fields: Any) -> None:
        self.name, self._fields = name, fields
        types = {n: t.dtype if isinstance(t, Struct) else "u8" if t == "pointer" else t for n, t in fields.items()}
        self.dtype: Any = np.dtype([(n, plain_dtype(t, f"{name}.{n}")) for n, t in types.items()], align=True)
        layout = "="
        for _, offset, dtype, _ in self._leaves():
            layout += f"{offset - struct.calcsize(layout)}x{_format(dtype)}"
        self.pack = struct.Struct(f"{layout}{self.dtype.itemsize - struct.calcsize(layout)}x").pack

    def _leaves(self) -> Iterator[tuple[Any, ...]]:
        """Yield the name, offset and type of each number or pointer, and whether it is a pointer."""
        for name, kind in self._fields.items():
            dtype, offset = self.dtype.fields[name][:2]
            if isinstance(kind, Struct):
                yield from ((f"{name}.{inner}", offset + at, *leaf) for inner, at, *leaf in kind._leaves())
            else:
                yield name, offset, dtype, kind == "pointer"

    def checks(self) -> str:
        """Return C++ that asserts the size, the number of fields, and the offset and type of each."""
        name, fields = self.name, ", ".join(self._fields)
        lines = [
            f'static_assert(sizeof({name}) == {self.dtype.itemsize}, "{name} has another size in Python");',
            f"__device__ inline void gpukit_count_fields({name}& all) {{ [[maybe_unused]] auto& [{fields}] = all; }}",
        ]
        for field, offset, dtype, pointer in self._leaves():
            kind, size = ("'P'", 8) if pointer else (repr(dtype.kind), dtype.itemsize)
            same = f"gpukit_signature::has_type<decltype((({name}*)0)->{field}), {kind}, {size}>"
            lines.append(f'static_assert(offsetof({name}, {field}) == {offset} && {same}, "{name}.{field} differs");')
        return located("\n".join(lines), f"Python's layout of {name}")


def table_source(kernel: str, structs: Sequence[Struct]) -> str:
    """Return C++ that defines the table of `kernel`'s parameters under SYMBOL, and checks the structs."""
    header = Path(__file__).with_name("signature.cuh").read_text()
    table = f'extern "C" {{ __device__ gpukit_signature::Table<decltype({kernel})> {SYMBOL}{{}}; }}'
    names = sorted(set(re.findall(r"\b[A-Za-z_]\w*", re.sub("//.*", "", header))))
    undefined = "".join(f"#undef {name}\n" for name in names)  # the source's macros may have any of these names
    checks = "".join(each.checks() for each in structs)
    return undefined + located(header, "signature.cuh") + located(table, f"the kernel name '{kernel}'") + checks


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel. `dtype` is that of the value or the pointee; None for a pointer to anything."""

    label: str
    passing: Passing
    dtype: np.dtype[Any] | None

    @property
    def is_pointer(self) -> bool:
        return self.passing is not Passing.VALUE

    @property
    def size(self) -> int:
        return 0 if self.dtype is None else self.dtype.itemsize

    @functools.cached_property
    def format(self) -> str:
        """The parameter's code for `struct`."""
        return "Q" if self.is_pointer or self.dtype is None else _format(self.dtype)

    def check(self, value: Any, *, addresses: bool = False) -> Any:
        """Return `value` as an array, a number or bytes. Raise ArgumentError if the kernel would misread it."""
        if self.is_pointer:
            if value is None or (addresses and isinstance(value, _INTEGERS)):
                return value
            if not isinstance(value, DeviceArray if addresses else (DeviceArray, np.ndarray)):
                raise ArgumentError(f"{self.label} takes an array or None, not a {type(value).__name__}")
            if self.dtype is not None and value.dtype != self.dtype:
                raise ArgumentError(f"{self.label} points to {self.dtype}, but the array holds {value.dtype}")
            plain_dtype(value.dtype, self.label)
            return value
        assert self.dtype is not None
        if self.dtype.kind == "V":
            data = value.tobytes() if isinstance(value, np.generic) else value
            if isinstance(data, bytes) and len(data) == self.size:
                return data
            raise ArgumentError(f"{self.label} takes {self.size} bytes, as bytes or a NumPy record")
        if not isinstance(value, _ACCEPTED[self.dtype.kind]):
            raise ArgumentError(f"{self.label} takes a number of type {self.dtype}, not a {type(value).__name__}")
        try:
            struct.pack(f"={self.format}", value)
        except (struct.error, OverflowError):
            raise ArgumentError(f"{self.label} has type {self.dtype}, which cannot hold {value}") from None
        return value


def check_count(kernel: str, parameters: Sized, arguments: Sized) -> None:
    if len(arguments) != len(parameters):
        raise ArgumentError(f"{kernel} takes {len(parameters)} arguments, not {len(arguments)}")


_INTEGERS = (int, np.integer)
_ACCEPTED = {"b": (bool, np.bool_), "i": _INTEGERS, "u": _INTEGERS, "f": (*_INTEGERS, float, np.floating)}


def read_table(table: bytes, kernel: str) -> tuple[Parameter, ...]:
    """Decode the bytes of SYMBOL."""
    return tuple(
        Parameter(f"argument {i} of {kernel}", Passing(passing), _dtype(chr(kind), size) if size else None)
        for i, (passing, kind, size) in enumerate(struct.iter_unpack("=3i", table), 1)
        if passing != Passing.END
    )


def _dtype(kind: str, size: int) -> np.dtype[Any]:
    return plain_dtype(BFLOAT16 if kind == "E" else f"{kind}{size}", "parameter")


def from_formats(formats: Sequence[str], kernel: str) -> tuple[Parameter, ...]:
    """Describe the parameters of a kernel in PTX, from codes of `struct`. A `Q` is a pointer."""
    types = [None if c == "Q" else np.dtype(f"V{c[:-1]}" if c.endswith("s") else c) for c in formats]
    return tuple(
        Parameter(f"argument {i} of {kernel}", Passing.WRITES if dtype is None else Passing.VALUE, dtype)
        for i, dtype in enumerate(types, 1)
    )
