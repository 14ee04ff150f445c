"""The tier behind a table: rows by int64 key, in an LMDB database on disk."""

import contextlib
import itertools
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit import extras, files
from gpukit.errors import FileError
from gpukit.files import PathLike

FIRST_MAP_BYTES = 2**30
"""LMDB maps so much at first, and twice as much whenever that is full. Only the pages in use take room."""


class DiskTier:
    """Rows of `words` float32, in a hidden folder of their own inside `folder`.

    They are half of a table, and mean nothing without the other half. So they are never synced, and go when this object
    does; after a kill, the next process to use the folder removes them. Changes that cannot be written stay in memory,
    where every read sees them, until they can. The caller keeps threads apart.
    """

    def __init__(self, folder: PathLike, words: int) -> None:
        extras.require("lmdb", "torch")
        import lmdb

        self._lmdb, self._folder, self._row = lmdb, folder, np.dtype((np.float32, (words,)))
        self._unwritten: dict[bytes, bytes | None] = {}
        with self._naming(), contextlib.ExitStack() as stack:
            Path(folder).mkdir(parents=True, exist_ok=True)
            own = stack.enter_context(files.staging(Path(folder).resolve()))
            database = lmdb.open(str(own), FIRST_MAP_BYTES, sync=False, lock=False, readahead=False, mode=0o600)
            self._database = stack.enter_context(database)
            weakref.finalize(self, stack.pop_all().close)

    def __len__(self) -> int:
        with self._naming(), self._database.begin() as reader:
            change = sum((row is not None) - (reader.get(key) is not None) for key, row in self._unwritten.items())
            return int(self._database.stat()["entries"] + change)

    def find(self, keys: NDArray[np.int64]) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
        """Return which keys are here, and the rows of those."""
        with self._naming(), self._database.begin() as reader:
            rows = [self._unwritten[key] if key in self._unwritten else reader.get(key) for key in _packed(keys)]
        return np.array([row is not None for row in rows], bool), self._unpacked(rows)

    def change(self, removed: NDArray[np.int64], keys: NDArray[np.int64], rows: NDArray[np.float32]) -> None:
        """Remove some keys, and then store others. If this raises FileError, the change has still taken effect."""
        self._unwritten.update(dict.fromkeys(_packed(removed)))
        self._unwritten.update(zip(_packed(keys), map(bytes, np.ascontiguousarray(rows)), strict=True))
        with self._naming():
            while self._unwritten:
                try:
                    self._write()
                except self._lmdb.MapFullError:
                    self._database.set_mapsize(2 * self._database.info()["map_size"])

    def chunks(self, size: int) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float32]]]:
        """Yield all the keys and their rows, so many at a time. Nothing may be changed meanwhile."""
        with self._naming(), self._database.begin() as reader:
            written = (item for item in reader.cursor() if item[0] not in self._unwritten)
            items = itertools.chain(written, (item for item in self._unwritten.items() if item[1]))
            while chunk := list(itertools.islice(items, size)):
                keys, rows = zip(*chunk, strict=True)
                yield np.frombuffer(b"".join(keys), ">i8").astype(np.int64), self._unpacked(rows)

    def _write(self) -> None:
        with self._database.begin(write=True) as writer:
            for key, row in sorted(self._unwritten.items()):
                writer.put(key, row) if row else writer.delete(key)
        self._unwritten.clear()

    def _unpacked(self, rows: Any) -> NDArray[np.float32]:
        return np.frombuffer(bytearray().join(filter(None, rows)), self._row)

    @contextlib.contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            with files.naming(self._folder, "use the store"):
                yield
        except self._lmdb.Error as error:
            raise FileError(f"cannot use the store {self._folder}: {error}") from None


def _packed(keys: NDArray[np.int64]) -> list[bytes]:
    """Return LMDB's keys. They are big-endian, so that ids which are close share its pages."""
    packed: list[bytes] = keys.astype(">i8").view("V8").tolist()
    return packed
