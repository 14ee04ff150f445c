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
        self._writer.writerows(compress(_cells(row), self._shown) for row in rows)


def _cells(row: Row) -> tuple[object, ...]:
    line, text, loss, params, error, size, converged = row
    if error:
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:_MAX_BAD_CHARACTERS])
        text += "..." * (len(row.expression) > _MAX_BAD_CHARACTERS)  # or what is left might read as an expression
        # Parentheses could mend a bad line, so it gets the mark that spreadsheets use for text.
        text = f"'{text}" if text.startswith(_FORMULA_STARTS) else text
        return line, text, "", "", f"line {line}, column {error.column}: {error.reason}", "", ""
    if not text.isprintable():
        text = " ".join(text.split())
    # The brackets around the parameters, and the space before -inf, keep those cells from opening with a minus.
    return (
        line,
        f"({text})" if text.startswith(_FORMULA_STARTS) else text,
        " -inf" if loss == -math.inf else loss,
        params,
        "",
        size,
        "yes" if converged else "no",
    )
