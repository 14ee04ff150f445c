"""CUPTI's activity records: what ran on the GPU and when, from any library and inside CUDA graphs too."""

import contextlib
import ctypes
import struct
from collections.abc import Callable, Iterator
from ctypes import POINTER, c_size_t, c_uint32, c_void_p
from typing import NamedTuple

from . import cupti

MEMSET = "memset"

BUFFER_BYTES = 2**23
"""Room for 38,000 kernels, so that CUPTI's own thread has no full buffer to hand to Python in the middle of a call."""

SAFE_TO_DETACH = 24
"""The CUPTI of CUDA 12.6. An older one can crash a process with CUDA graphs when it is attached again."""

_MEMCPY, _MEMSET, _CONCURRENT_KERNEL, _FORCED = 1, 2, 10, 1
_DIRECTIONS = {1: "HtoD", 2: "DtoH", 8: "DtoD", 9: "HtoH", 10: "PtoP"}

# The first fields of CUpti_ActivityKernel4 and its successors, and those that a memcpy's and a memset's share.
KERNEL_RECORD = struct.Struct("<6xH8xQQ16xI3i3iii8xI8xQ")
TRANSFER_RECORD = struct.Struct("<4xB3xQQQ8xII")


class Activity(NamedTuple):
    """A kernel, a copy or a memset. Times are in nanoseconds, and `call` numbers the driver calls in their order.

    `size` is a block's shared memory for a kernel, and else the bytes written.
    """

    name: str
    call: int
    stream: int
    start: int
    end: int
    size: int
    registers: int = 0
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()


_lent: dict[int, ctypes.Array[ctypes.c_uint64]] = {}
_spare: list[ctypes.Array[ctypes.c_uint64]] = []
_completed: list[Activity] = []
_attached: set[ctypes.CDLL] = set()


@contextlib.contextmanager
def tracing() -> Iterator[Callable[[], list[Activity]]]:
    """Trace within the block. It gets a function for when the GPU is idle, which returns what has run since."""
    library, kinds = cupti.library(), (_CONCURRENT_KERNEL, _MEMCPY, _MEMSET)

    def take() -> list[Activity]:
        cupti.require(library.cuptiActivityFlushAll(_FORCED))
        taken, _completed[:] = _completed[:], []
        return taken

    cupti.require(library.cuptiActivityRegisterCallbacks(_lend_buffer, _read_buffer))
    _attached.add(library)
    with cupti.raising_from_callbacks():
        try:
            for kind in kinds:
                cupti.require(library.cuptiActivityEnable(kind))
            yield take
        finally:
            for kind in kinds:
                library.cuptiActivityDisable(kind)
            take()


def detach() -> None:
    """Undo what tracing has left in the driver, which makes every launch cost the host a microsecond more."""
    if _attached and not cupti.in_use():
        library, version = _attached.pop(), c_uint32()
        if not library.cuptiGetVersion(ctypes.byref(version)) and version.value >= SAFE_TO_DETACH:
            library.cuptiFinalize()


def _lend(
    address: "ctypes._Pointer[c_void_p]", size: "ctypes._Pointer[c_size_t]", most: "ctypes._Pointer[c_size_t]"
) -> None:
    buffer = _spare.pop() if _spare else (ctypes.c_uint64 * (BUFFER_BYTES // 8))()
    _lent[ctypes.addressof(buffer)] = buffer
    address[0], size[0], most[0] = ctypes.addressof(buffer), BUFFER_BYTES, 0


def _read(_context: int, _stream: int, address: int, _size: int, used: int) -> None:
    record = c_void_p()
    while not cupti.library().cuptiActivityGetNextRecord(c_void_p(address), c_size_t(used), ctypes.byref(record)):
        if (activity := parse(record.value or 0)) and 0 < activity.start <= activity.end:
            _completed.append(activity)
    ctypes.memset(address, 0, used)
    if (buffer := _lent.pop(address, None)) is not None:  # or else it was lent by an earlier user of CUPTI
        _spare.append(buffer)


_lend_buffer = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))(_lend)
_read_buffer = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)(_read)


def parse(address: int) -> Activity | None:
    """The record at `address`, if it is of a kind that is traced."""
    kind = c_uint32.from_address(address).value
    if kind == _CONCURRENT_KERNEL:
        fields = KERNEL_RECORD.unpack(ctypes.string_at(address, KERNEL_RECORD.size))
        registers, start, end, stream, *shape, static, dynamic, call, name = fields
        symbol = ctypes.string_at(name).decode(errors="replace") if name else "unnamed"
        return Activity(symbol, call, stream, start, end, static + dynamic, registers, (*shape[:3],), (*shape[3:],))
    if kind in (_MEMCPY, _MEMSET):
        way, size, start, end, stream, call = TRANSFER_RECORD.unpack(ctypes.string_at(address, TRANSFER_RECORD.size))
        name = MEMSET if kind == _MEMSET else f"memcpy {_DIRECTIONS.get(way, 'of an array')}"
        return Activity(name, call, stream, start, end, size)
    return None
