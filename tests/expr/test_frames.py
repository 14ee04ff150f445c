"""Workbooks and Parquet give what the same table gives as text."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest

import gpukit
from gpukit.expr.files import frames
from gpukit.expr.files.candidates import read_candidates
from gpukit.expr.files.table import read_table

openpyxl = pytest.importorskip("openpyxl")

ROWS = [["x", "y"], [1, 0.123456789012345], [2.5, -1e-300], [3, 1234567.0]]


@pytest.fixture
def workbook(tmp_path):
    def write(hidden=(), **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


def numbers(table):
    return [[column.name, *table.numbers(column)] for column in table.columns if column.is_numeric]


def texts(path, **options):
    return [
        pair
        for chunk in read_candidates(path, None, 9, **options)
        for pair in zip(chunk.lines, chunk.texts, strict=True)
    ]


DAY = datetime.datetime(2020, 1, 2, 3, 4)
SHEETS = {
    "plain": ROWS,
    "titles and a total": [["Pipe flow, 1933"], [], *(["run", *row] for row in ROWS), [], ["Total", 6.5, 7]],
    "from B3": [[], [], *([None, *row] for row in ROWS)],
    "notes and dates": [[*ROWS[0], "note", "when"], *([*row, 'a\t"b";\nc, d', DAY] for row in ROWS[1:])],
    "numbers as text": [[str(cell) for cell in row] for row in ROWS],
}


@pytest.mark.parametrize("rows", SHEETS.values(), ids=SHEETS)
def test_sheet_gives_its_numbers(workbook, rows):
    assert numbers(read_table(workbook(data=rows))) == [*map(list, zip(*ROWS, strict=True))]


@pytest.mark.parametrize("cell", ["#DIV/0!", "=A1*2", None, "1,5"])
def test_bad_cell_is_named_by_its_row_in_the_sheet(workbook, cell):
    with pytest.raises(gpukit.FileError, match=r"row 7, column 1 \('x'\)"):
        numbers(read_table(workbook(data=[["Title"], [], *ROWS, [cell, 4]])))


def test_sheet_is_chosen_only_where_there_is_no_doubt(workbook):
    assert len(read_table(workbook(["old"], old=ROWS[:2], data=ROWS)).rows) == 3
    path = workbook(models=[["p1 * x"], [], ["max(x, 2)"]], Data=ROWS)
    assert len(read_table(path, sheet="data").rows) == 3
    assert texts(path, sheet="models") == [(1, "p1 * x"), (3, "max(x, 2)")]
    for read, message in [
        (lambda: read_table(path), "the sheets 'models', 'Data'; choose one with --sheet"),
        (lambda: texts(path), "choose one with --expression-sheet"),
        (lambda: read_table(path, sheet="other"), "no sheet 'other'"),
        (lambda: read_table(path.with_suffix(".npy"), sheet="data"), "is not a workbook"),
        (lambda: read_table(workbook()), "is empty"),
    ]:
        with pytest.raises(gpukit.Error, match=message):
            read()


@pytest.mark.parametrize("first", [1, None])
def test_far_cell_is_refused_before_the_gap_is_filled(tmp_path, first):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = first, 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(gpukit.FileError, match="cells from A1 to its last, and the limit is 10,000,000"):
        read_table(tmp_path / "far.xlsx")


def test_parquet_keeps_its_values_names_and_named_index(tmp_path, monkeypatch):
    frame = pd.DataFrame({"t": [1, 2], "x": np.float32([0.1, 3]), "ok": [True, False], "day": [DAY, DAY]})
    frame["y"], frame["n"] = [decimal.Decimal("1.5"), decimal.Decimal(2)], pd.array([7, 8], "Int64")
    frame.set_index("t").to_parquet(path := tmp_path / "data.parquet")
    assert numbers(read_table(path)) == [["t", 1, 2], ["x", float(np.float32(0.1)), 3], ["y", 1.5, 2], ["n", 7, 8]]
    pd.DataFrame([[1.0], [None]], index=[5, 3]).to_parquet(path)
    with pytest.raises(gpukit.FileError, match="row 2, column 1: the cell is empty"):
        numbers(read_table(path))
    monkeypatch.setattr(frames, "MAX_PARQUET_CELLS", 1)
    with pytest.raises(gpukit.FileError, match=r"the limit is 1$"):
        read_table(path)


def test_parquet_holds_expressions_with_their_parameters(tmp_path):
    values = [[0.123456789012345, 2.0], []]
    pd.DataFrame({"loss": [1, 2], "equation": ["max(p1, p2)", "x1"], "params": values}).to_parquet(tmp_path / "a.pq")
    [chunk] = read_candidates(tmp_path / "a.pq", None, 9)
    assert (chunk.texts, chunk.params) == (["max(p1, p2)", "x1"], [*map(str, values)])


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_damaged_file_is_named(tmp_path, name):
    path, frame = tmp_path / name, pd.DataFrame(ROWS[1:], columns=ROWS[0])
    frame.to_excel(path) if name.endswith("xlsx") else frame.to_parquet(path)
    whole = path.read_bytes()
    assert len(read_table(path).rows) == 3
    for data in b"", whole[:-40], b"x,y\n1,2\n":
        path.write_bytes(data)
        with pytest.raises(gpukit.FileError, match="cannot be read as"):
            read_table(path)


def test_pysrs_older_file_has_bars_and_unquoted_commas(tmp_path):
    (path := tmp_path / "hall_of_fame.csv").write_text("Complexity|MSE|Equation\n#REF!|0.5|x0\n3|1.0e-5|pow(x0, 2.0)\n")
    assert texts(path) == [(2, "x0"), (3, "pow(x0, 2.0)")]
    path.write_text("|x1|\n2 * |x1|\n")
    assert texts(path) == [(1, "|x1|"), (2, "2 * |x1|")]
