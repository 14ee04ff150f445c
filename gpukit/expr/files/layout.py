"""Finds, from its first lines, how a table is written: delimiter, decimal mark, and header."""

import collections
import csv
import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

SAMPLE_LINES = 200
"""The header must be among so many lines that are not blank."""

SAMPLE_CHARACTERS, MIN_SAMPLE_LINES = 500_000, 5
"""Of a very wide table, fewer lines are looked at."""

MAX_CELL_CHARACTERS = 8_000_000

WHITESPACE, NO_DELIMITER = " ", "\x1f"
_DELIMITERS = ("\t", ";", ",")

COMMENT = re.compile(r"^[ \t]*#(?!N/A|[A-Z/0]+[!?]|#+[,;\t]).*", re.MULTILINE)
"""A line that opens with a spreadsheet's error, such as #DIV/0!, is data."""

looks_numeric = re.compile(
    r"(?!\d+\.\d\d?\.)[-+\N{MINUS SIGN}(]?[$€£]?\s?[.,]?\d[\d.,'\u00a0\u202f]*(?:[eE][-+]?\d+)?\s?[%$€£)]?"
).fullmatch
"""Wider than what can be read, so that a column of 1,234.5 or 5% is an error when used, and not skipped as text.
A date with dots is text."""

is_missing = re.compile(r"|[-?]+|n/?a|[-+]?nan|null|none|[-+]?inf|#.*", re.IGNORECASE).fullmatch
_is_several_numbers = re.compile(
    r"[-+.\deE]*\d\s+[-+.]*\d[-+.\deE\s]*|(?![-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$)[-+.\deE]*(,[-+.\deE]+){2,}"
).fullmatch
_is_grouped = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}").fullmatch

Rows = dict[int, list[str]]
"""Cells by their line's number."""


@dataclass(frozen=True)
class Layout:
    """How a table is written. Rows have `width` cells, and at most `widest`; `names` is empty without a header.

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
            lines[number], room = line[:MAX_CELL_CHARACTERS], room - len(line)
        if len(lines) >= (SAMPLE_LINES if room > 0 else MIN_SAMPLE_LINES):
            break
    return lines


def find_layout(lines: dict[int, str], header_row: int | None = None, headings: Collection[str] = ()) -> Layout | None:
    """Find how a table is written, or None if it has no data. `header_row` names the header, and 0 means none.

    With `headings` it is a table of expressions: it need hold no number, and neither a space nor what stands within
    parentheses delimits it. A line with one of them, in any case, is its header.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    content = {number: line for number, line in lines.items() if not COMMENT.match(line)}
    delimiter = _delimiter_of_text(content, headings) if headings else _delimiter_of_numbers(content)
    rows = split(content, delimiter)
    if headings:  # further down in a plain list, such a word is a variable
        header_row = _line_with(dict(list(rows.items())[:1]) if delimiter == NO_DELIMITER else rows, headings) or None
    numeric = {n: cells for n, cells in rows.items() if any(map(looks_numeric, cells)) and n > (header_row or 0)}
    if headings and rows and (header_row or not numeric or delimiter == NO_DELIMITER):
        widest = max(map(len, rows.values()))
        return Layout(delimiter, "", rows.get(header_row or 0, []), (header_row or 0) + 1, widest, widest)
    if not numeric:
        return None
    width = _usual_width(numeric)
    body = {n: cells for n, cells in numeric.items() if len(cells) == width}
    counts = [sum(map(bool, map(looks_numeric, column))) for column in zip(*body.values(), strict=True)]
    columns = [c for c, count in enumerate(counts) if 2 * count >= len(body)]
    if headings:  # where the first column is mostly numbers, they may be expressions
        columns = [c for c in columns if c] or columns
    clear = (n for n, cells in body.items() if 2 * sum(bool(looks_numeric(cells[c])) for c in columns) > len(columns))
    above = range(1, next(clear, min(body)))
    remarks = split({n: line.lstrip(" \t#") for n, line in lines.items() if n not in content}, delimiter)
    if header_row is None:
        header_row = _header({n: rows[n] for n in above if n in rows}, columns, delimiter)
        # NumPy and gnuplot write the header as a comment.
        header_row = header_row or _header(
            {n: remarks[n] for n in above[-1:] if len(remarks.get(n, ())) == width}, columns, delimiter
        )
    names = (rows | remarks).get(header_row, [])
    # Without a header, a line with a number is data unless it is mostly words, as a title is.
    data = (n for n, cells in numeric.items() if n in body or all(map(looks_numeric, filter(None, cells))))
    first_row = header_row + 1 if header_row or headings else next(data)
    cells = [cell for n, row in numeric.items() if n >= first_row for cell in row if looks_numeric(cell)]
    widest = max(len(row) for n, row in rows.items() if n >= first_row)
    return Layout(delimiter, _decimal(cells, delimiter), names, first_row, max(width, len(names)), widest)


def split(lines: dict[int, str], delimiter: str) -> Rows:
    if delimiter == WHITESPACE:
        lines = {number: line.replace("\t", " ").strip() for number, line in lines.items()}
    rows = {n: next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for n, line in lines.items()}
    return {n: [cell.strip() for cell in cells] for n, cells in rows.items() if "".join(cells).strip()}


def _delimiter_of_numbers(lines: dict[int, str]) -> str:
    cuts = {delimiter: split(lines, delimiter) for delimiter in (*_DELIMITERS, WHITESPACE)}
    numeric = {
        delimiter: {n: cells for n, cells in rows.items() if any(map(looks_numeric, cells))}
        for delimiter, rows in cuts.items()
    }
    most = max(map(len, numeric.values()))
    return max(cuts, key=lambda delimiter: _regularity(numeric[delimiter], most, len(cuts[delimiter]), delimiter))


def _delimiter_of_text(lines: dict[int, str], headings: Collection[str]) -> str:
    """That of the header, or else one that cuts most lines. Of two that cut them all, a comma may be a decimal one."""
    for delimiter in *_DELIMITERS, "|":  # PySR's older files; without a header, a bar is a mistake in an expression
        if _line_with({n: cells for n, cells in split(lines, delimiter).items() if len(cells) > 1}, headings):
            return delimiter
    outside = [_outside(line.partition("#")[0]) for line in lines.values()]
    counts = {delimiter: sum(delimiter in line for line in outside) for delimiter in _DELIMITERS}
    best = max(_DELIMITERS, key=counts.__getitem__)
    return best if 2 * counts[best] > len(outside) else NO_DELIMITER


def _outside(line: str) -> str:
    """What is in neither parentheses nor quotation marks."""
    parts = re.split(r"([()])", re.sub(r'"[^"]*"', "q", line[:SAMPLE_CHARACTERS].strip()))
    depths = itertools.accumulate((part == "(") - (part == ")") for part in parts)
    return "".join(part for part, depth in zip(parts, depths, strict=True) if depth <= 0)


def _line_with(rows: Rows, headings: Collection[str]) -> int:
    return next((n for n, cells in rows.items() if any(cell.lower() in headings for cell in cells)), 0)


def _usual_width(rows: Rows) -> int:
    """Return the commonest number of cells. In a tie the lowest rows decide, since titles are at the top."""
    return collections.Counter(map(len, reversed(rows.values()))).most_common(1)[0][0]


def _regularity(numeric: Rows, most: int, rows: int, delimiter: str) -> float:
    """The rows with numbers that a delimiter cuts alike, as a share of the `most` in which any finds numbers.

    0 if it is not the delimiter at all.
    """
    if not numeric:
        return 0
    width = _usual_width(numeric)
    alike = [cells for cells in numeric.values() if len(cells) == width]
    if width == 1:
        return 0.01 if delimiter == WHITESPACE else 0
    if all(any(map(_is_several_numbers, cells)) for cells in alike):
        return 0.005
    # Decimal commas cut rows evenly too, so a semicolon that cuts most of them is enough.
    share = len(alike) / most
    return 1.0 if delimiter in ";\t" and 2 * len(alike) > rows and (delimiter == ";" or share > 0.9) else share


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
    """Find the decimal mark. A number such as 1,234 that may have a thousands separator is refused later."""
    commas, points = [cell for cell in cells if "," in cell], [cell for cell in cells if "." in cell]
    if delimiter == ";":
        return "." if len(points) > len(commas) else "," if commas else ""
    return "," if len(commas) > len(points) and not all(map(_is_grouped, commas)) else "."
