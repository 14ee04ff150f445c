"""Reads a table of measurements: delimited text, a workbook or Parquet through pandas, or a .npy file through NumPy."""

import io
import logging
import re
import tokenize
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import FileError
from gpukit.expr.files import frames, layout
from gpukit.expr.files.text import lines_of, read_text
from gpukit.expr.syntax.parser import NUMBER
from gpukit.expr.syntax.postfix import MAX_INDEX

_MAX_DIGITS = 1000
_EMPTY = "the cell is empty"
_BY_NAME = "; a gzipped file must end in .gz, and one from NumPy in .npy"
_is_number = re.compile(rf"[-+]?{NUMBER}").fullmatch
_is_summary = re.compile(
    r"\W*((grand |sub)?totals?|totale|sum|summe|somme|suma|gesamt|mean|average|avg|median|mittelwert|moyenne)\W*",
    re.IGNORECASE,
).fullmatch


@dataclass(frozen=True, eq=False)
class Column:
    """One column. `values` has NaN where a cell is no finite number, and `fault` describes the first of those."""

    place: int
    name: str
    values: NDArray[np.float64]
    is_numeric: bool
    fault: tuple[int, str] | None

    @property
    def label(self) -> str:
        return f"column {self.place + 1}" + (f" ({self.name[:40]!r})" if self.name else "")


@dataclass(frozen=True, eq=False)
class Table:
    """A table of measurements. `rows` has the number of each row in the file, counting from 1."""

    path: Path
    columns: list[Column]
    rows: NDArray[np.int64]

    def numbers(self, column: Column) -> NDArray[np.float64]:
        if column.fault:
            raise self.error(column, *column.fault)
        return column.values

    def error(self, column: Column, index: int, reason: str) -> FileError:
        return FileError(f"{self.path}: row {self.rows[index]}, {column.label}: {reason}")


def read_table(path: Path, header_row: int | None = None, sheet: str | None = None) -> Table:
    typed = {".npy": _read_npy, **dict.fromkeys(frames.PARQUET, _read_parquet)}.get(path.suffix.lower())
    table = typed(path) if typed and sheet is None else _read_text(path, header_row, sheet)
    if not len(table.rows):
        raise FileError(f"{path} has no rows of numbers")
    return table


def _read_npy(path: Path) -> Table:
    try:
        with warnings.catch_warnings(action="ignore"):
            array = np.lib.format.open_memmap(path, "r")
    except (ValueError, TypeError, LookupError, EOFError, SyntaxError, OverflowError, tokenize.TokenError) as error:
        raise FileError(f"{path} is not a whole .npy file of numbers: {error}") from None
    if array.dtype.names and array.ndim == 1:
        named = [(name, array[name]) for name in array.dtype.names if array[name].ndim == 1]
    elif array.ndim in (1, 2) and array.dtype.kind in "biuf":
        _check_width(path, array.shape[1] if array.ndim == 2 else 1)
        named = [("", column) for column in np.atleast_2d(array.T)]
    else:
        raise FileError(f"{path} must hold rows of real numbers, not {array.dtype} of shape {array.shape}")
    columns = [_column(place, name, cells, ".", "NaN") for place, (name, cells) in enumerate(named)]
    return Table(path, columns, np.arange(1, len(array) + 1))


def _read_parquet(path: Path) -> Table:
    frame = frames.read_parquet(path)
    _check_width(path, frame.shape[1])
    columns = []
    for place, (name, cells) in enumerate(frame.items()):
        cells = cells.to_numpy(np.float64 if cells.dtype.kind in "iuf" else object, na_value=np.nan)
        # pandas numbers the columns of a frame that has no names.
        columns.append(_column(place, "" if str(name) == str(place) else str(name).strip(), cells, ".", _EMPTY))
    return Table(path, columns, np.arange(1, len(frame) + 1))


def _check_width(path: Path, width: int) -> None:
    if width > MAX_INDEX:
        raise FileError(f"{path} has {width:,} columns, and the limit is {MAX_INDEX:,}")


def _read_text(path: Path, header_row: int | None, sheet: str | None) -> Table:
    import pandas as pd

    text = read_text(path, sheet)
    found = layout.find_layout(layout.sample(lines_of(text)), header_row)
    if found is None:
        raise FileError(f"{path} has no rows of numbers in its first {layout.SAMPLE_LINES} lines{_BY_NAME}")
    # What is skipped becomes blank lines, so that pandas counts lines as the file does.
    skipped = found.first_row - 1
    text = _without_comments(path, "\n" * skipped + text.split("\n", skipped)[-1], found)
    _check_width(path, found.width)
    decimal = found.decimal or ("," if re.search(r"(?m)(?:^|;)[-+ ]*\d+,\d", text) else ".")
    # Before 3.1, pandas rounds correctly only when asked. From then on, asking is deprecated.
    exact = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}
    try:
        frame = pd.read_csv(
            io.BytesIO(text.replace("\0", "\N{REPLACEMENT CHARACTER}").encode()),
            sep=r"\s+" if found.delimiter == layout.WHITESPACE else found.delimiter,
            decimal=decimal,
            names=range(max(found.width, found.widest) + 1),
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            **exact,
        ).dropna(how="all")
    except pd.errors.ParserError as error:
        raise FileError(f"{path} is not a well-formed table: {str(error).rpartition(': ')[2].strip()}") from None
    frame = _without_summaries(path, frame)
    rows, surplus = frame.index.to_numpy() + 1, frame.iloc[:, found.width :].notna().any(axis=1).to_numpy()
    if surplus.any():
        raise FileError(f"{path}: row {rows[surplus.argmax()]} has more cells than the table's {found.width} columns")
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(bool), object))  # True and False are text
    names = found.names + [""] * found.width
    columns = [_column(c, names[c], frame[c].to_numpy(), decimal, _EMPTY) for c in range(found.width)]
    for column in columns:
        if not column.is_numeric and np.isfinite(column.values).any():
            logging.getLogger(__name__).warning("%s: %s is mostly text, so it has no number", path, column.label)
        elif column.name and column.fault and not column.is_numeric and frame[column.place].isna().all():
            logging.getLogger(__name__).warning("%s: %s is empty, so it has no number", path, column.label)
    return Table(path, columns, rows)


def _without_summaries(path: Path, frame: Any) -> Any:
    """A last row with a label such as Total is left out, unless other rows have that label too."""
    while len(frame) > 1:
        labels = [(c, cell) for c, cell in frame.iloc[-1].items() if isinstance(cell, str) and _is_summary(cell)]
        if not labels or any((frame[c].iloc[:-1] == label).any() for c, label in labels):
            break
        row, label, frame = frame.index[-1] + 1, labels[0][1].strip(), frame.iloc[:-1]
        logging.getLogger(__name__).warning("%s: row %d is labelled %r, so it is left out", path, row, label)
    return frame


def _without_comments(path: Path, text: str, found: layout.Layout) -> str:
    """A label such as #7 in a first column looks the same as a row that was commented out, so that earns a warning."""
    for comment in layout.COMMENT.finditer(text):
        cells = comment[0].split(None if found.delimiter == layout.WHITESPACE else found.delimiter)
        if len(cells) == found.width and any(layout.looks_numeric(cell.strip()) for cell in cells[1:]):
            line = text.count("\n", 0, comment.start()) + 1
            logging.getLogger(__name__).warning("%s: line %d and any other that opens with # is skipped", path, line)
            break
    return layout.COMMENT.sub("", text)


def _column(place: int, name: str, cells: NDArray[Any], decimal: str, when_nan: str) -> Column:
    """A column is numeric unless most of its filled cells are text, or none is filled."""
    if cells.dtype.kind in "biuf":
        values, texts = cells.astype(np.float64), None
        is_numeric = not np.isnan(values).all()
    else:
        texts = ["" if isinstance(cell, float) and np.isnan(cell) else str(cell).strip() for cell in cells]
        values = np.array([_number(text, decimal) for text in texts], np.float64)
        filled = [text for text in texts if not layout.is_missing(text)]
        is_numeric = 2 * sum(map(bool, map(layout.looks_numeric, filled))) >= max(len(filled), 1)
    if np.isfinite(values).all():
        return Column(place, name, values, is_numeric, None)
    first = int(np.isfinite(values).argmin())
    cell = texts[first] if texts else "" if np.isnan(values[first]) else str(values[first])
    hint = f" with {decimal!r} as its decimal mark and no other" if re.fullmatch(r"[-+]?\d+[.,][\d.,]+", cell) else ""
    reason = f"{cell[:40]!r} is not a finite number{hint}" if cell else when_nan
    return Column(place, name, np.where(np.isfinite(values), values, np.nan), is_numeric, (first, reason))


def _number(text: str, decimal: str) -> float:
    if decimal == ",":
        text = text.replace(".", "?").replace(",", ".")
    text = text.replace("\N{MINUS SIGN}", "-")
    return float(text) if len(text) <= _MAX_DIGITS and _is_number(text) else np.nan
