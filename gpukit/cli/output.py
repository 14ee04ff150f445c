"""What commands print. In messages and tables, neither rich's markup nor a terminal's escapes are acted on."""

import shutil
import sys
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gpukit import files

_UNWRAPPED = 1000
"""The width of output that goes to a file or a pipe, where a row should stay on one line."""


def printable(text: str) -> str:
    """`text` with control characters, and those that the output cannot encode, spelled out."""
    plain = "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return plain.encode(encoding, "backslashreplace").decode(encoding)


def width() -> int:
    """The terminal's columns, or 100 for a file or a pipe."""
    return max(shutil.get_terminal_size((100, 0)).columns, 40)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def deliver(document: str, output: Path | None) -> None:
    """Write it to the file, or else to standard output: the same bytes either way."""
    if output:
        files.write_text(output, document)
    else:
        sys.stdout.buffer.write(document.encode(errors="backslashreplace"))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: Collection[str] = ()) -> None:
    columns = (
        Column(Text(printable(name)), justify="right" if name in numeric else "left", overflow="fold")
        for name in headings
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _UNWRAPPED).print(table)
