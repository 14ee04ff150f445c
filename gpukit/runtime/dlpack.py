"""DLPack capsules for GPU memory, written and read by NumPy.

NumPy knows the format and has a deleter that is safe in any thread, but only for host memory. So a capsule's device
is overwritten on its way out and on its way in. The NumPy arrays here hold GPU addresses, and must never be read.
NumPy lacks bfloat16, so that passes through it as uint16. An interface names it by the `typestr` "bfloat16".
"""

import ctypes
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpukit.runtime.dtypes import BFLOAT16

CPU, CUDA, CUDA_MANAGED = 1, 2, 13

_READ_ONLY = 1
_UINT16, _BFLOAT16 = b"\1\x10", b"\4\x10"  # a type's code and its bits
_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _relabel(capsule: object, kind: int, ordinal: int, types: dict[bytes, bytes]) -> tuple[int, bool]:
    """Overwrite the device, and the type if it is among `types`. Return the flags, and whether it was.

    A versioned capsule has 32 bytes before its DLTensor.
    """
    address, header = _pointer(capsule, _name(capsule)), 32 * _name(capsule).endswith(b"versioned")
    (ctypes.c_int32 * 2).from_address(address + header + 8)[:] = [kind, ordinal]
    dtype = (ctypes.c_char * 2).from_address(address + header + 20)
    if retyped := dtype.raw in types:
        dtype.raw = types[dtype.raw]
    return ctypes.c_uint64.from_address(address + 24).value if header else 0, retyped


def write(interface: dict[str, Any], owner: object, ordinal: int, max_version: tuple[int, int] | None) -> object:
    """Return a capsule for the memory that an array interface describes. It keeps `owner` alive."""
    options: dict[str, Any] = {"max_version": max_version} if max_version else {}
    if disguised := interface["typestr"] == BFLOAT16:
        interface = interface | {"typestr": "<u2"}
    capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).__dlpack__(**options)
    _relabel(capsule, CUDA, ordinal, {_UINT16: _BFLOAT16} if disguised else {})
    return capsule


@dataclass
class _AsHost:
    """A producer whose capsule says that it is on the host."""

    producer: Any
    stream: int
    flags: int = 0
    disguised: bool = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.producer.__dlpack__(
            stream=self.stream, **{k: options[k] for k in options.keys() & {"max_version"}}
        )
        self.flags, self.disguised = _relabel(capsule, CPU, 0, {_BFLOAT16: _UINT16})
        return capsule


def read(producer: Any, stream: int) -> tuple[dict[str, Any], object]:
    """Return the array interface of what `producer` makes ready on `stream`, and what keeps its memory alive."""
    array = np.from_dlpack(source := _AsHost(producer, stream))
    data = array.ctypes.data, bool(source.flags & _READ_ONLY)
    typestr = BFLOAT16 if source.disguised else array.dtype.str
    return array.__array_interface__ | {"data": data, "stream": stream, "typestr": typestr}, array.base
