"""Reads a file of expressions in chunks: one a line, or a column of a table."""

import csv
import itertools
import logging
import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gpukit.errors import ArgumentError, FileError
from gpukit.expr.files import layout
from gpukit.expr.files.text import lines_of, read_text

CHUNK_CHARACTERS = 16_000_000
"""With the limit on lines, this bounds the memory that a chunk takes."""

HEADINGS = ("expression", "equation", "formula", "model", "expr", "infix", "function")
"""What a column of expressions may be called, in any case, without being named by --column."""


@dataclass(frozen=True)
class Chunk:
    """Expressions, the numbers of their lines, and their cells in a column `params` if there is one."""

    lines: list[int]
    texts: list[str]
    params: list[str] | None
    share_read: float


class _Columns(NamedTuple):
    delimiter: str
    first_line: int
    expression: int
    params: int | None


def read_candidates(
    path: Path, column: str | None, chunk_lines: int, sheet: str | None = None
) -> Generator[Chunk, None, None]:
    """Read a file's expressions in chunks. `column` is a name, or a position from 1."""
    text = read_text(path, sheet, "--expression-sheet")
    columns, numbered = _find_columns(path, layout.sample(lines_of(text)), column), enumerate(lines_of(text), 1)
    entries, last = _cells(path, numbered, columns) if columns else _content(numbered), text.count("\n", 0, -1) + 1
    try:
        while taken := _take(entries, chunk_lines):
            lines, texts, *params = ([entry[i] for entry in taken] for i in range(len(taken[0])))
            yield Chunk(lines, texts, params[0] if params else None, lines[-1] / last)  # type: ignore[arg-type,operator]
    except csv.Error as error:
        raise FileError(f"{path} is not a well-formed table: {error}") from None


def _content(numbered: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    for number, line in numbered:
        if "#" in line:
            line = line.partition("#")[0]
        if line and not line.isspace():
            yield number, line


def _take(entries: Iterator[tuple[int, str] | tuple[int, str, str]], most: int) -> list[tuple[int | str, ...]]:
    taken: list[tuple[int | str, ...]] = []
    room = CHUNK_CHARACTERS
    for entry in itertools.islice(entries, most):
        taken.append(entry)
        room -= len(entry[1])
        if room < 0:
            break
    return taken


def _cells(
    path: Path, numbered: Iterable[tuple[int, str]], columns: _Columns
) -> Iterator[tuple[int, str] | tuple[int, str, str]]:
    lines = ("" if n < columns.first_line or layout.COMMENT.match(line) else line + "\n" for n, line in numbered)
    reader, number = csv.reader(lines, delimiter=columns.delimiter, skipinitialspace=True), 1
    padding = [""] * (max(columns.expression, columns.params or 0) + 1)
    for row in reader:
        if "".join(row).strip():
            row += padding
            text = row[columns.expression]
            if text.count("\n") > 1 and columns.delimiter in text:
                raise FileError(f"{path}:{number}: a quotation mark here is not closed")
            yield (number, text) if columns.params is None else (number, text, row[columns.params])
        number = reader.line_num + 1


def _find_columns(path: Path, sample: dict[int, str], column: str | None) -> _Columns | None:
    """Find the columns of a table of expressions, or return None for a plain list."""
    place = int(column) - 1 if column and re.fullmatch(r"[1-9][0-9]{0,5}", column) else None
    wanted = HEADINGS if column is None or place is not None else (column.strip().lower(),)
    if not (found := layout.find_layout(sample, headings=wanted)):
        return None
    names, delimited = [name.lower() for name in found.names], found.delimiter != layout.NO_DELIMITER
    if place is not None and place >= found.widest:
        raise ArgumentError(f"--column: {path} has fewer than {column} columns")
    place = next((names.index(name) for name in wanted if name in names), None) if place is None else place
    if place is None and column is not None:
        raise ArgumentError(f"--column: {path} has no column {column!r} in its first {layout.SAMPLE_LINES} lines")
    if place is None:
        rows = layout.split(dict(_content(row for row in sample.items() if row[0] >= found.first_row)), found.delimiter)
        only_numbers = bool(names) and all(_is_spare(cells[0]) for cells in rows.values())
        if only_numbers or not all(_is_spare(cell) for cells in rows.values() for cell in cells[1:]):
            if found.delimiter != "\t" and path.suffix.lower() not in (".csv", ".tsv") and len(sample) < 3:
                return None
            raise FileError(f"{path} has several columns; name the one with the expressions in --column")
        quoted = any(line.lstrip().startswith('"') for line in sample.values())
        if not (delimited or (quoted and ".csv" in map(str.lower, path.suffixes))):
            return None
    if names and not set(wanted) & set(names):
        logging.getLogger(__name__).warning("%s: line %d is taken for a header", path, found.first_row - 1)
    return _Columns(found.delimiter, found.first_row, place or 0, names.index("params") if "params" in names else None)


def _is_spare(cell: str) -> bool:
    """Whether a cell beside an expression holds only numbers, such as a loss."""
    return bool(re.fullmatch(r"[-+\d.,;\s\[\]eE]*|[-+]?(?:nan|inf)", cell, re.IGNORECASE))
