"""Reads a file of expressions in chunks: one a line, or a column of a table."""

import csv
import itertools
import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from gpukit.errors import ArgumentError, FileError
from gpukit.expr.files.text import open_text
from gpukit.expr.parser import MAX_CHARACTERS

CHUNK_CHARACTERS = 16_000_000
"""With the limit on lines, this bounds the memory that a chunk takes."""

HEADINGS = ("expression", "equation", "formula", "model", "expr", "infix", "function")
"""What a column of expressions may be called, in any case, without being named by --column."""

_SAMPLE_LINES = 50
_BLOCK = 1 << 20
_DELIMITERS, _NO_DELIMITER = ",;\t", "\x1f"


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


def read_candidates(path: Path, column: str | None, chunk_lines: int) -> Generator[Chunk, None, None]:
    """`column` is a name, or a place from 1."""
    with open_text(path) as opened:
        sample = dict(itertools.islice(_content(enumerate(_lines(opened.text), 1)), _SAMPLE_LINES))
        if not sample:
            return
        columns = _find_columns(path, sample, column)
        opened.text.seek(0)
        numbered = enumerate(_lines(opened.text), 1)
        entries = _cells(path, numbered, columns) if columns else _content(numbered)
        while taken := _take(entries, chunk_lines):
            lines, texts, *params = ([entry[i] for entry in taken] for i in range(len(taken[0])))
            yield Chunk(lines, texts, params[0] if params else None, opened.share_read())  # type: ignore[arg-type]


def _lines(text: IO[str]) -> Iterator[str]:
    """A line past the limit is cut just past it, so that it is refused without being held whole."""
    rest = ""
    while block := text.read(_BLOCK):
        *whole, rest = (rest + block).split("\n")
        rest = rest[: MAX_CHARACTERS + 1]
        yield from whole
    yield rest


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
    lines = ("" if n < columns.first_line or line.lstrip().startswith("#") else line + "\n" for n, line in numbered)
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
    """None for a plain list. A table has a header, or a delimiter outside parentheses on most lines."""
    outside = [_outside(line) for line in sample.values()]
    delimiter = max(_DELIMITERS, key=lambda candidate: sum(candidate in line for line in outside))
    rows = {
        number: [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        for number, line in sample.items()
    }
    place = int(column) - 1 if column and re.fullmatch(r"[1-9][0-9]{0,5}", column) else None
    wanted = HEADINGS if column is None or place is not None else (column.strip().lower(),)
    for number, cells in rows.items():
        names = [cell.lower() for cell in cells]
        found = [names.index(name) for name in wanted if name in names]
        if found and (len(cells) > 1 or number == min(rows) or column):
            params = names.index("params") if "params" in names else None
            return _Columns(
                delimiter if len(cells) > 1 else _NO_DELIMITER, number + 1, found[0] if place is None else place, params
            )
    if column is not None and place is None:
        raise ArgumentError(f"--column: {path} has no column {column!r} in its first {_SAMPLE_LINES} lines")
    if place is not None:
        if place >= max(map(len, rows.values())):
            raise ArgumentError(f"--column: {path} has fewer than {column} columns")
        return _Columns(delimiter, 1, place, None)
    delimited = 2 * sum(delimiter in line for line in outside) > len(outside)
    if delimited and not all(_is_spare(cell) for cells in rows.values() for cell in cells[1:]):
        if delimiter != "\t" and path.suffix.lower() not in (".csv", ".tsv") and len(rows) < 3:
            return None
        raise FileError(f"{path} has several columns; name the one with the expressions in --column")
    quoted = any(line.lstrip().startswith('"') for line in sample.values()) and ".csv" in map(str.lower, path.suffixes)
    return _Columns(delimiter, 1, 0, None) if delimited or quoted else None


def _outside(line: str) -> str:
    """What is in neither parentheses nor quotation marks."""
    parts = re.split(r"([()])", re.sub(r'"[^"]*"', "q", line[: MAX_CHARACTERS // 40].strip()))
    depths = itertools.accumulate((part == "(") - (part == ")") for part in parts)
    return "".join(part for part, depth in zip(parts, depths, strict=True) if depth <= 0)


def _is_spare(cell: str) -> bool:
    """Whether a cell beside an expression holds only numbers, such as a loss."""
    return bool(re.fullmatch(r"[-+\d.,;\s\[\]eE]*|[-+]?(?:nan|inf)", cell, re.IGNORECASE))
