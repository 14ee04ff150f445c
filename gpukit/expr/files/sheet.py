"""Writes results as CSV in which a spreadsheet finds no formula to run."""

import csv
import math
from collections.abc import Iterable
from itertools import compress
from typing import IO

from gpukit.expr.files.scoring import Row

COLUMNS = ("line", "expression", "loss", "params", "error", "size", "converged")

_FORMULA_STARTS = ("=", "+", "-", "@")
_MAX_BAD_CHARACTERS = 1000


class Sheet:
    def __init__(self, file: IO[str], with_size: bool, fitted: bool) -> None:
        self._writer, self._shown = csv.writer(file, lineterminator="\n"), [*[True] * 5, with_size, fitted]

    def write_header(self) -> None:
        self._writer.writerow(compress(COLUMNS, self._shown))

    def write(self, rows: Iterable[Row]) -> None:
        self._writer.writerows(compress(cells(row), self._shown) for row in rows)


def as_text(text: str) -> str:
    """Return printable text, with the mark that spreadsheets use for text if it looks like a formula."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def number(value: float) -> float | str:
    return " -inf" if value == -math.inf else value


def cells(row: Row) -> tuple[object, ...]:
    line, text, loss, params, error, size, converged = row
    if error:
        text = as_text(text[:_MAX_BAD_CHARACTERS])  # parentheses could mend a bad line
        text += "..." * (len(row.expression) > _MAX_BAD_CHARACTERS)  # or what is left might read as an expression
        return line, text, "", "", f"line {line}, column {error.column}: {error.reason}", "", ""
    if not text.isprintable():
        text = " ".join(text.split())
    # The brackets around the parameters keep that cell from opening with a minus.
    return (
        line,
        f"({text})" if text.startswith(_FORMULA_STARTS) else text,
        number(loss),
        params,
        "",
        size,
        "yes" if converged else "no",
    )
