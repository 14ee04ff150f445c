"""Reads the tables that are not text, through pandas: Excel's workbooks, and Parquet."""

import contextlib
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpukit.errors import ArgumentError, Error, FileError
from gpukit.extras import require

WORKBOOKS, PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")

MAX_WORKBOOK_BYTES, MAX_WORKBOOK_CELLS = 2**29, 10**7
"""Once it is unpacked, and of a sheet from A1 to its last cell."""

MAX_PARQUET_CELLS, MAX_PARQUET_BYTES = 2**28, 2**31


def workbook_text(path: Path, sheet: str | None, option: str) -> str:
    """Return a sheet with a line for each row, so that it is read as its export as text would be.

    Without a `sheet`, only one may be both visible and filled. `option` is what names it.
    """
    import pandas as pd

    require("openpyxl", "tables")
    with path.open("rb") as file, _reading(path, "an Excel workbook"):
        size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        _limit(path, size, MAX_WORKBOOK_BYTES, "bytes once it is unpacked")
        with pd.ExcelFile(file, engine="openpyxl") as book:
            chosen = _sheet(path, book.book.worksheets, sheet, option)
            if not chosen.max_row:  # some writers leave the size out
                chosen.calculate_dimension(force=True)
            _limit(path, _cells(chosen), MAX_WORKBOOK_CELLS, "cells from A1 to its last")
            return as_text(book.parse(chosen.title, header=None, dtype=object, keep_default_na=False), header=False)


def read_parquet(path: Path) -> Any:
    """Return a DataFrame. An index that has a name comes back as columns."""
    import pandas as pd

    require("pyarrow", "tables")
    from pyarrow import parquet

    with path.open("rb") as file, _reading(path, "a Parquet file"):
        about = parquet.read_metadata(file)
        _limit(path, about.num_rows * about.num_columns, MAX_PARQUET_CELLS, "cells")
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        _limit(path, size, MAX_PARQUET_BYTES, "bytes once it is unpacked")
        frame = pd.read_parquet(file, engine="pyarrow")
        return frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)


def as_text(frame: Any, header: bool) -> str:
    """Return tab-separated text, in which no cell spans lines."""
    text = frame.map(_on_one_line).to_csv(sep="\t", header=header, index=False, lineterminator="\n")
    return re.sub(r'(?m)^""$', "", text)  # that is how a lone empty cell is written


def _on_one_line(cell: object) -> object:
    if isinstance(cell, np.ndarray):  # as the parameters are
        return str(cell.tolist())
    return " ".join(cell.split()) if isinstance(cell, str) else cell


def _sheet(path: Path, sheets: list[Any], name: str | None, option: str) -> Any:
    if name is None:
        found = [each for each in sheets if each.sheet_state == "visible" and _is_filled(each)]
    else:
        found = [each for each in sheets if each.title.casefold() == name.strip().casefold()]
    if len(found) == 1:
        return found[0]
    names = ", ".join(repr(each.title) for each in (found or sheets)[:20])
    if name is not None:
        raise ArgumentError(f"{option}: {path} has no sheet {name!r}; it has {names}")
    raise FileError(f"{path} has the sheets {names}; choose one with {option}" if found else f"{path} is empty")


def _is_filled(sheet: Any) -> bool:
    """A sheet that is too large is not searched, since its rows come padded to its width."""
    return _cells(sheet) > MAX_WORKBOOK_CELLS or any(cell is not None for row in sheet.values for cell in row)


def _cells(sheet: Any) -> int:
    return int((sheet.max_row or 0) * (sheet.max_column or 0))


def _limit(path: Path, count: int, most: int, what: str) -> None:
    if count > most:
        raise FileError(f"{path} has {count:,} {what}, and the limit is {most:,}")


@contextlib.contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    """A damaged file makes these libraries raise almost anything. Their warnings are of styles that they drop."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise FileError(f"{path} cannot be read as {kind}: {error}") from None
