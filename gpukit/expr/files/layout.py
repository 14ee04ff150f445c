"""Finds, from its first lines, how a table of numbers is written: delimiter, decimal mark, and header."""

import collections
import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

SAMPLE_LINES = 200
"""The header must be among so many lines that are not blank."""

SAMPLE_CHARACTERS, MIN_SAMPLE_LINES = 500_000, 5
"""Of a very wide table, fewer lines are looked at."""

WHITESPACE = " "
_DELIMITERS = ("\t", ";", ",", WHITESPACE)

COMMENT = re.compile(r"^[ \t]*#(?!N/A|[A-Z/0]+[!?]|#+[,;\t]).*", re.MULTILINE)
"""A line that opens with a spreadsheet's error, such as #DIV/0!, is data."""

looks_numeric = re.compile(
    r"(?!\d+\.\d\d?\.)[-+\N{MINUS SIGN}(]?[$€£]?\s?[.,]?\d[\d.,'\u00a0\u202f]*(?:[eE][-+]?\d+)?\s?[%$€£)]?"
).fullmatch
"""Wider than what can be read, so that a column of 1,234.5 or 5% is an error when used, and not skipped as text.
A date with dots is text."""

is_missing = re.compile(r"|[-?]+|n/?a|[-+]?nan|null|none|[-+]?inf|#.*", re.IGNORECASE).fullmatch
_is_two_numbers = re.compile(r"[-+.\deE]*\d\s+[-+.]*\d[-+.\deE\s]*").fullmatch
_is_grouped = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}").fullmatch

Rows = dict[int, list[str]]
"""Cells by their line's number."""


@dataclass(frozen=True)
class Layout:
    """`names` is empty without a header. Rows have `width` cells, and none in the sample has more than `widest`.

    `decimal` is empty if it could be either, because the sample has only whole numbers.
    """

    delimiter: str
    decimal: str
    names: list[str]
    first_row: int
    width: int
    widest: int


def sample(text: Iterable[str]) -> dict[int, str]:
    """The first lines that are not blank, by their numbers."""
    lines, room = {}, SAMPLE_CHARACTERS
    for number, line in enumerate(text, 1):
        if line.strip():
            lines[number], room = line.rstrip("\n"), room - len(line)
        if len(lines) >= (SAMPLE_LINES if room > 0 else MIN_SAMPLE_LINES):
            break
    return lines


def find_layout(lines: dict[int, str], header_row: int | None = None) -> Layout | None:
    """None if no line holds a number. `header_row` overrides the search for a header, and 0 means none."""
    content = {number: line for number, line in lines.items() if not COMMENT.match(line)}
    delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(_split(content, candidate), candidate))
    rows = _split(content, delimiter)
    numeric = {n: cells for n, cells in rows.items() if any(map(looks_numeric, cells)) and n > (header_row or 0)}
    if not numeric:
        return None
    width = _usual_width(numeric)
    body = {n: cells for n, cells in numeric.items() if len(cells) == width}
    counts = [sum(map(bool, map(looks_numeric, column))) for column in zip(*body.values(), strict=True)]
    columns = [c for c, count in enumerate(counts) if 2 * count >= len(body)]
    clear = (n for n, cells in body.items() if 2 * sum(bool(looks_numeric(cells[c])) for c in columns) > len(columns))
    above = range(1, next(clear, min(body)))
    remarks = _split({n: line.lstrip(" \t#") for n, line in lines.items() if n not in content}, delimiter)
    if header_row is None:
        header_row = _header({n: rows[n] for n in above if n in rows}, columns, delimiter)
        # NumPy and gnuplot write the header as a comment.
        header_row = header_row or _header(
            {n: remarks[n] for n in above[-1:] if len(remarks.get(n, ())) == width}, columns, delimiter
        )
    names = (rows | remarks).get(header_row, [])
    # Without a header, a line with a number is data unless it is mostly words, as a title is.
    data = (n for n, cells in numeric.items() if n in body or all(map(looks_numeric, filter(None, cells))))
    first_row = header_row + 1 if header_row else next(data)
    cells = [cell for n, row in numeric.items() if n >= first_row for cell in row if looks_numeric(cell)]
    widest = max(len(row) for n, row in rows.items() if n >= first_row)
    return Layout(delimiter, _decimal(cells, delimiter), names, first_row, max(width, len(names)), widest)


def _split(lines: dict[int, str], delimiter: str) -> Rows:
    if delimiter == WHITESPACE:
        lines = {number: line.replace("\t", " ").strip() for number, line in lines.items()}
    rows = {n: next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for n, line in lines.items()}
    return {n: [cell.strip() for cell in cells] for n, cells in rows.items() if "".join(cells).strip()}


def _usual_width(rows: Rows) -> int:
    """In a tie the lowest rows decide, since titles are at the top."""
    return collections.Counter(map(len, reversed(rows.values()))).most_common(1)[0][0]


def _regularity(rows: Rows, delimiter: str) -> float:
    """The share of the rows with numbers that a delimiter cuts alike. 0 if it is not the delimiter at all."""
    numeric = {n: cells for n, cells in rows.items() if any(map(looks_numeric, cells))}
    if not numeric:
        return 0
    width = _usual_width(numeric)
    alike = [cells for cells in numeric.values() if len(cells) == width]
    if width == 1:
        return 0.01 if delimiter == WHITESPACE else 0
    if all(any(map(_is_two_numbers, cells)) for cells in alike):
        return 0.005
    # Decimal commas cut rows evenly too, so a semicolon that cuts most of them is enough.
    share = len(alike) / len(numeric)
    return 1.0 if delimiter in ";\t" and 2 * len(alike) > len(rows) and (delimiter == ";" or share > 0.9) else share


def _header(rows: Rows, columns: Sequence[int], delimiter: str) -> int:
    """The line that names the numeric columns, or 0.

    Of several, it is the last: the others are titles. But where a delimiter cuts two of them into single words,
    it is the first, so that a row of units or a bad row of data is reported and not dropped.
    """

    def names(cells: list[str]) -> list[str]:
        # A first column without a name is a row index.
        own = [cells[c] if c < len(cells) else "" for c in columns if c or cells[0] or len(columns) == 1]
        return [] if any(looks_numeric(cell) or is_missing(cell) for cell in own) else own

    candidates = {n: names(cells) for n, cells in rows.items() if names(cells)}
    plain = [n for n, own in candidates.items() if " " not in "".join(own) and len(own) > 1]
    return plain[0] if plain and delimiter != WHITESPACE else max(candidates, default=0)


def _decimal(cells: list[str], delimiter: str) -> str:
    """Where 1,234 may be a thousand and more, it is left to be refused."""
    commas, points = [cell for cell in cells if "," in cell], [cell for cell in cells if "." in cell]
    if delimiter == ";":
        return "." if len(points) > len(commas) else "," if commas else ""
    return "," if len(commas) > len(points) and not all(map(_is_grouped, commas)) else "."
