"""The file that a table is saved in. docs/table.md describes the format."""

import contextlib
import os
import stat
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from gpukit import files
from gpukit.errors import ArgumentError, FileError
from gpukit.files import PathLike
from gpukit.runtime.checks import choose, integer
from gpukit.table.entries import Entries
from gpukit.table.layout import DTYPES, Layout
from gpukit.table.scoring import STRATEGIES, Clock

MAGIC, VERSION = b"gpukit table", 2
"""Version 1 has the same fields. Its readers know no bfloat16 or dim above 1,024, and have no room for guests."""

PREFIX = struct.Struct("<12sI")
FIELDS = struct.Struct("<3Q2I8s8s12s")
CHECKSUM = struct.Struct("<I")
HEADER_BYTES = PREFIX.size + FIELDS.size + CHECKSUM.size

CHUNK_BYTES = 2**24
"""About the most of a table that is on its way at a time."""


@dataclass(frozen=True)
class Header:
    """A file's header. `key_dtype` is None if the table has never had a key."""

    layout: Layout
    clock: Clock
    key_dtype: np.dtype[Any] | None
    count: int

    def pack(self) -> bytes:
        layout, clock = self.layout, self.clock
        names = layout.dtype.name, "" if self.key_dtype is None else self.key_dtype.name, clock.strategy
        numbers = layout.capacity, self.count, clock.ticks, clock.epoch, layout.dim
        data = PREFIX.pack(MAGIC, VERSION) + FIELDS.pack(*numbers, *(name.encode() for name in names))
        return data + CHECKSUM.pack(zlib.crc32(data))


def record(layout: Layout) -> np.dtype[Any]:
    """Return the type of an entry, as tables and the layers' checkpoints store it."""
    return np.dtype([("key", "<u8"), ("score", "<u8"), ("vector", layout.dtype, (layout.dim,))])


def chunk_entries(layout: Layout) -> int:
    return max(CHUNK_BYTES // (16 + layout.vector_bytes), 1)


def pack_entries(chunk: Entries, layout: Layout) -> memoryview:
    records = np.empty(chunk.count, record(layout))
    records["key"], records["score"], records["vector"] = chunk.keys.view(np.uint64), chunk.scores, chunk.values
    return records.view(np.uint8).data


def unpack_entries(data: bytes, layout: Layout, key_dtype: DTypeLike = np.uint64) -> Entries:
    records = np.frombuffer(data, record(layout))
    return Entries(records["key"].view(key_dtype), records["vector"], records["score"], records.size)


def write(path: PathLike, header: Header, chunks: Iterable[Entries]) -> None:
    with files.naming(path, "write"), files.replacing(path) as file:
        file.write(header.pack())
        checksum = 0
        for chunk in chunks:
            file.write(data := pack_entries(chunk, header.layout))
            checksum = zlib.crc32(data, checksum)
        file.write(CHECKSUM.pack(checksum))


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[tuple[Header, Iterator[Entries]]]:
    """The entries are known to be whole only when the last has been read."""
    with files.naming(path, "read"):
        file = Path(path).open("rb")  # noqa: SIM115
    with file:
        with files.naming(path, "read"):
            header, status = _read_header(file, path), os.fstat(file.fileno())
        size = HEADER_BYTES + header.count * record(header.layout).itemsize + CHECKSUM.size
        if stat.S_ISREG(status.st_mode) and status.st_size != size:
            fault = "truncated" if status.st_size < size else "damaged"
            raise FileError(f"{path} is {fault}: it has {status.st_size:,} bytes, but should have {size:,}")
        yield header, _read_entries(file, path, header)


def _read_header(file: BinaryIO, path: PathLike) -> Header:
    data = file.read(HEADER_BYTES)
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise FileError(f"{path} is not a saved table, or is damaged: it does not begin with {MAGIC.decode()!r}")
    if len(data) >= PREFIX.size and not 1 <= (version := PREFIX.unpack_from(data)[1]) <= VERSION:
        raise FileError(f"{path} is from a newer gpukit, or is damaged: its format is version {version}, not {VERSION}")
    if len(data) < HEADER_BYTES:
        raise FileError(f"{path} is truncated: it ends after {len(data)} bytes, within its header")
    if data[-CHECKSUM.size :] != CHECKSUM.pack(zlib.crc32(data[: -CHECKSUM.size])):
        raise FileError(f"{path} is damaged: its header does not match its checksum")
    capacity, count, ticks, epoch, dim, *padded = FIELDS.unpack_from(data, PREFIX.size)
    dtype, key_dtype, strategy = (name.rstrip(b"\0").decode(errors="replace") for name in padded)
    try:
        choose("dtype", dtype, *DTYPES)
        choose("key type", key_dtype, "int64", "uint64", "")
        choose("strategy", strategy, *STRATEGIES)
        layout = Layout.checked(capacity, dim, dtype, None)
        clock = Clock(strategy, epoch, integer(ticks, "clock", 0, 2**63))
        return Header(layout, clock, np.dtype(key_dtype) if key_dtype else None, integer(count, "count", 0, capacity))
    except ArgumentError as error:
        raise FileError(f"{path} has an impossible header: {error}") from None


def _read_entries(file: BinaryIO, path: PathLike, header: Header) -> Iterator[Entries]:
    def read(nbytes: int) -> bytes:
        with files.naming(path, "read"):
            data = file.read(nbytes)
        if len(data) < nbytes:
            raise FileError(f"{path} is truncated: it ends before its {header.count:,} entries and their checksum do")
        return data

    checksum, step = 0, chunk_entries(header.layout)
    for start in range(0, header.count, step):
        data = read(min(step, header.count - start) * record(header.layout).itemsize)
        checksum = zlib.crc32(data, checksum)
        yield unpack_entries(data, header.layout)
    if read(CHECKSUM.size) != CHECKSUM.pack(checksum):
        raise FileError(f"{path} is damaged: its entries do not match their checksum")
    if file.read(1):
        raise FileError(f"{path} is damaged: it goes on after its last checksum")
