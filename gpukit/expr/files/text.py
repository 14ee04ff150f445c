"""Opens a text file whatever its encoding, and whether or not it is gzipped."""

import contextlib
import csv
import gzip
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from gpukit.errors import FileError

MAX_CELL_CHARACTERS = 8_000_000

_SAMPLE_BYTES = 1 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""The first that fits is taken: text is seldom valid UTF-8 by chance."""


@dataclass(frozen=True)
class Opened:
    """`text` can be read again from its start. `stored` is the file as it lies on the disk."""

    text: IO[str]
    stored: IO[bytes]

    def share_read(self) -> float:
        return self.stored.tell() / max(os.fstat(self.stored.fileno()).st_size, 1)


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[Opened]:
    """Every kind of line end reads as a newline. Damage is a FileError, even when it is found late."""
    import charset_normalizer

    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with contextlib.ExitStack() as stack:
        stored: IO[bytes] = stack.enter_context(path.open("rb"))
        if not stored.seekable():  # a pipe
            pipe, stored = stored, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, stored)
            stored.seek(0)
        is_gzip = stored.read(2) == b"\x1f\x8b"
        stored.seek(0)
        raw = gzip.GzipFile(fileobj=stored, mode="rb") if is_gzip else stored
        try:
            sample = raw.read(_SAMPLE_BYTES)
            raw.seek(0)
            if sample.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                raise FileError(f"{path} is a workbook or an archive, not text; save it as CSV")
            if len(sample) == _SAMPLE_BYTES:
                sample = sample.rstrip(bytes(range(128, 256)))  # it may end inside a character
            guesses = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100)
            possible = {name for guess in guesses for name in guess.could_be_from_charset}
            encoding = next((name for name in _ENCODINGS if name in possible), "utf_8").replace("utf_8", "utf_8_sig")
            yield Opened(io.TextIOWrapper(raw, encoding, errors="replace"), stored)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise FileError(f"{path} is a damaged gzip file: {error}") from None
        except csv.Error as error:
            raise FileError(f"{path} is not a well-formed table: {error}") from None
