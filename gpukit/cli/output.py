"""What commands print. In messages and tables, neither rich's markup nor a terminal's escapes are acted on."""

import contextlib
import gzip
import io
import os
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gpukit import files

_UNWRAPPED = 1000
"""The width of output that goes to a file or a pipe, where a row should stay on one line."""


def printable(text: str) -> str:
    """Spell out the control characters in `text`, and those that the output cannot encode."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def width() -> int:
    """The terminal's columns, or 100 for a file or a pipe."""
    return max(shutil.get_terminal_size((100, 0)).columns, 40)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


@contextlib.contextmanager
def checked_stdout() -> Iterator[None]:
    """Makes output that is cut short an OSError within the block, and not a silent loss or a complaint at exit."""
    if isinstance(raw := getattr(sys.stdout, "buffer", None), io.FileIO):  # unbuffered, so it drops what is left over
        whole = io.BufferedWriter(io.FileIO(raw.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(whole, sys.stdout.encoding, sys.stdout.errors, line_buffering=True)
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again
            raise


@contextlib.contextmanager
def writing(output: Path | None, inputs: Iterable[Path] = ()) -> Iterator[IO[str]]:
    """UTF-8 text, for the file or else for standard output. A file is gzipped if its name ends in .gz.

    It takes its place only when the block ends without an error, and may not be one of the `inputs`.
    """
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        yield sys.stdout
        return
    files.refuse_overwriting(output, inputs)
    with files.replacing(output) as file:
        packed = gzip.GzipFile("", "wb", 6, file) if output.suffix == ".gz" else file
        with io.TextIOWrapper(packed, "utf-8", "backslashreplace", newline="") as text:
            yield text


def deliver(document: str, output: Path | None, inputs: Iterable[Path] = ()) -> None:
    with writing(output, inputs) as text:
        text.write(document)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: Collection[str] = ()) -> None:
    columns = (
        Column(Text(printable(name)), justify="right" if name in numeric else "left", overflow="fold")
        for name in headings
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _UNWRAPPED).print(table)
