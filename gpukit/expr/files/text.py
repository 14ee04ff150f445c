"""Reads a file as text. It may be gzipped, or a table that pandas turns into text."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from gpukit.errors import ArgumentError, FileError
from gpukit.expr.files import frames

MAX_BYTES = 2**31
"""Of a file, once it is unpacked."""

_BLOCK = 1 << 20
_NOT_TEXT = (".xls", ".xlsb", ".ods", ".zip")


def read_text(path: Path, sheet: str | None = None, option: str = "--sheet") -> str:
    """Decode a file from UTF-8, UTF-16 or Windows-1252. Every kind of line end becomes a newline."""
    if path.suffix.lower() in frames.WORKBOOKS:
        return frames.workbook_text(path, sheet, option)
    if sheet is not None:
        raise ArgumentError(f"{option}: {path} is not a workbook")
    if path.suffix.lower() in frames.PARQUET:
        return frames.as_text(frames.read_parquet(path), header=True)
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(_read_bytes(path), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return re.sub(r"\r\n?", "\n", text or "")


def lines_of(text: str) -> Iterator[str]:
    """A block at a time, since a list of them all would be several times the size of the text."""
    start = 0
    while (end := text.find("\n", start + _BLOCK)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    yield from text[start:].split("\n")


def _read_bytes(path: Path) -> bytes:
    if path.suffix.lower() in _NOT_TEXT:
        raise FileError(f"{path} is a kind of workbook or archive that gpukit does not read; save it as CSV or .xlsx")
    blocks: list[bytes] = []
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while block := file.read(_BLOCK):
                blocks.append(block)
                if len(blocks) * _BLOCK > MAX_BYTES:
                    raise FileError(f"{path} has more than the limit of {MAX_BYTES:,} bytes; split it")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise FileError(f"{path} is a damaged gzip file: {error}") from None
    return b"".join(blocks)
