import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpukit
from gpukit.expr.files import table
from gpukit.expr.files.measurements import Measurements
from gpukit.expr.files.table import read_table
from gpukit.expr.syntax import parser

CLEAN = "a,b,y\n1.5,2,10.25\n0.1,-3,1200.5\n3,4e-2,7\n"
BODY = CLEAN.partition("\n")[2]
X, Y = [[1.5, 2], [0.1, -3], [3, 0.04]], [10.25, 1200.5, 7]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, dialect="gpukit", header_row=None, name="data", **roles):
        content, name = content if isinstance(content, tuple) else (content, name)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Measurements.of(read_table(tmp_path / name, header_row), dialect, **roles)

    return read


def columns_of(text, data):
    postfix = parser.parse_each([text], data.syntax)
    data.check_used(postfix)
    return data.X[:, postfix.args[postfix.ops == 0]].tolist()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue(), "data.npy"


WITH_HEADER = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "  " + CLEAN.replace(",", "  \t ").replace("\n", " \n  "),
    "spaced": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "byte order mark and CRLF": "\ufeff" + GERMAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": ("Größen in µm\n" + GERMAN).encode("cp1252"),
    "gzip": (gzip.compress(CLEAN.encode()), "data.csv.gz"),
    "semicolons in a label": "pipe,a,b,y\nglass,1.5,2,10.25\nsteel; old;,0.1,-3,1200.5\nbrass,3,4e-2,7\n",
    "a semicolon in every label": "pipe," + CLEAN.replace("\n", "\nrun;1,", 3),
    "a tab in a label": "pipe," + CLEAN.replace("\n", "\nr,", 3).replace("r,0.1", "r\t7\t,0.1"),
    "empty columns": "gap,a,none,b,y,notes\n,1.5,NA,2,10.25,\n,0.1,NA,-3,1200.5,\n,3,,4e-2,7,\n",
    "totals": "id," + CLEAN.replace("\n", "\nr,", 3) + "\nTotal:,4.6,-0.96,1217.75\nMean,1.5,-0.3,405.9\n",
    "a total among the numbers": GERMAN + "Summe;-0,96;1217,75\n",
    "title": "Friction in pipes\n\n" + CLEAN,
    "title with commas": "Friction, rough pipes, 1933\n" + CLEAN,
    "title with as many words": "Rough pipe friction\n" + CLEAN.replace(",", "\t"),
    "padded title": "Run;2024;\n;;\n" + GERMAN,
    "title with a quote": 'The 2" pipe,"a\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n   \n"),
    "comments": "# by hand, 1, 2\n" + CLEAN.replace("7\n", '7\n# a "b, c, d, e, f\n'),
    "header in a comment": "# " + CLEAN.replace(",", " "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "text columns": 'id,a,b,y,note\nr1,1.5,2,10.25,"ok, 2\n3"\nr2,0.1,-3,1200.5,\nr3,3,4e-2,7,#3\n',
    "text with spaces": "a\twho\tb\ty\n1.5\tA 1\t2\t10.25\n0.1\tB 2\t-3\t1200.5\n3\tC 3\t4e-2\t7\n",
    "dates and flags": "on;ok;" + GERMAN.replace("\n", "\n05.01.2024;True;", 3),
    "row index": ",a,b,y\n0,1.5,2,10.25\n1,0.1,-3,1200.5\n2,3,4e-2,7\n",
    "typeset minus": CLEAN.replace("-3", "\N{MINUS SIGN}3"),
    "named npy": npy(np.rec.fromarrays([*np.transpose(X), Y, ["u", "v", "w"]], names="a,b,y,note")),
}
WITHOUT_HEADER = {
    "commas": BODY,
    "spaces": BODY.replace(",", " "),
    "decimal commas": GERMAN.partition("\n")[2],
    "title": "Measured in 1933\n" + BODY,
    "text column": BODY.replace("\n", ",ok\n"),
    "npy": npy(np.asfortranarray(np.column_stack([X, Y]).astype(">f8"))),
}


@pytest.mark.parametrize("content", WITH_HEADER.values(), ids=WITH_HEADER)
def test_every_way_of_writing_a_table_gives_the_same_numbers(read, content):
    data = read(content)
    assert columns_of("a + b", data) == columns_of("x1 + x2", data) == X
    assert (data.target.name, data.y.tolist()) == ("y", Y)


@pytest.mark.parametrize("content", WITHOUT_HEADER.values(), ids=WITHOUT_HEADER)
def test_so_does_every_way_without_a_header(read, content):
    data = read(content)
    assert (columns_of("x1 + x2", data), data.y.tolist()) == (X, Y)


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), (" ", ".")]),
    st.sampled_from(["", "a,y\n", "A title\na,y\n"]),
)
def test_every_float_is_read_exactly(read, rows, marks, top):
    text = top + "".join(f"{a!r},{y!r}\n" for a, y in rows)
    data = read(text.replace(",", marks[0]).replace(".", marks[1]))
    assert list(zip(data.X[:, 0], data.y, strict=True)) == rows


def test_a_table_may_be_very_wide_but_not_past_the_limit(read, monkeypatch):
    wide = (",".join(["0.5" + "0" * 140] * 1000) + "\n") * 8
    assert read(wide).X.shape == (8, 999)
    monkeypatch.setattr(table, "MAX_INDEX", 999)
    with pytest.raises(gpukit.FileError, match="1,000 columns, and the limit is 999"):
        read(wide)


def test_a_row_that_is_skipped_as_a_comment_earns_a_warning(read, caplog):
    assert read("id,a,y\nr1,1,2\n# a remark\n#2,3,4\nr3,5,6\n").y.tolist() == [2, 6]
    assert "line 4 and any other that opens with # is skipped" in caplog.text


def test_a_decimal_comma_far_down_is_still_one(read):
    assert read("a;y\n" + "1;2\n" * 500 + "1;2,5\n").y[-1] == 2.5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.1", ""), r"row 3, column 1 \('a'\): the cell is empty"),
        ("Title\n\n" + CLEAN.replace("1.5", "oops"), r"row 4, column 1 \('a'\): 'oops' is not a finite number"),
        (CLEAN.replace("1.5,2", "NA,NA"), r"row 2, column 1 \('a'\): 'NA' is not"),
        (CLEAN.replace("0.1", "#DIV/0!"), "row 3, column 1 .* '#DIV/0!' is not"),
        (CLEAN.replace("0.1", "inf"), "row 3, column 1 .* 'inf' is not"),
        (CLEAN.replace(",7", ""), r"row 4, column 3 \('y'\): the cell is empty"),
        (CLEAN.replace("1200.5", '"1,200.5"'), "row 3, column 3 .* decimal mark"),
        (CLEAN.replace("y\n", "y\nm,s,kg\n"), "row 2, column 3 .* 'kg' is not"),
        (BODY.replace("1.5", "x"), "row 1, column 1: 'x' is not"),
        ("a\ty\n1\t1,200\n2\t3,400\n", "row 2, column 2 .* '1,200' is not"),
        ("a,y\n1,5%\n2,7%\n", "row 2, column 2 .* '5%' is not"),
        (gzip.compress(CLEAN.encode()), "a gzipped file must end in .gz"),
        ('a,y,note\n1,2,"two\nlines"\n,3,x\n', "row 3, column 1"),
        (CLEAN + "1,2,3,4\n", "row 5 has more cells than the table's 3 columns"),
        (CLEAN + "1,2,3\n" * 300 + "1,2,3,4,5,6\n", "line 305"),
        (CLEAN + '"1,2,3\n', "not a well-formed table"),
        (npy([[1, 2], [np.nan, 3]]), "row 2, column 1: NaN"),
        (npy(np.ones((2, 2, 2))), "must hold rows of real numbers"),
        (npy(np.ones((0, 2))), "no rows of numbers"),
        (npy(np.array([{}], object)), "not a whole .npy file of numbers"),
        ((npy(np.ones((50, 2)))[0][:-9], "a.npy"), "not a whole .npy file"),
        ((gzip.compress(CLEAN.encode())[:-9], "a.gz"), "damaged gzip file"),
        ((b"PK\x03\x04", "a.ods"), "save it as CSV"),
        ("a,b,y\n", "no rows of numbers"),
        ("", "no rows of numbers"),
    ],
    ids=range(25),
)
def test_what_cannot_be_read_is_named(read, content, message):
    with pytest.raises(gpukit.FileError, match=message):
        columns_of("x1", read(content))


def test_a_bad_cell_matters_only_in_a_column_that_is_used(read):
    data = read("a,b,y,note\n1,,2,ok\n3,4,5,ok\n")
    assert columns_of("a", data) == [[1], [3]]
    with pytest.raises(gpukit.FileError, match=r"row 2, column 4 \('note'\): 'ok'"):
        columns_of("note", data)


def test_variables_are_numbered_without_the_target_and_the_weights(read):
    data = read("y,s,a,b\n1,2,3,4\n", target="1", sigma="s")
    assert (columns_of("x1 + x2", data), data.y.tolist(), data.weights.tolist()) == ([[3, 4]], [1], [0.25])
    assert read("a,y,w\n1,2,3\n", weights="w").target.name == "y"
    for text in ("x3", "y"):
        with pytest.raises(gpukit.ParseError, match=text):
            columns_of(text, data)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"target": "z"}, "--target: .* no column 'z'; give 'a', 'b', 'y', or a number from 1 to 3"),
        ({"weights": "4"}, "--weights: .* no column '4'"),
        ({"weights": "b"}, "row 3, column 2 .* a weight is negative"),
        ({"sigma": "b"}, "an error must be above 0"),
        ({"weights": "a", "sigma": "a"}, "not both"),
    ],
)
def test_a_wrong_role_is_refused(read, roles, message):
    with pytest.raises(gpukit.Error, match=message):
        read(CLEAN, **roles)


def test_a_header_that_counts_from_0_is_never_mixed_with_counting_from_1(read):
    data = read("x0,x1,y\n1,2,3\n")
    assert columns_of("x0 + x1", data) == [[1, 2]]
    with pytest.raises(gpukit.ParseError, match="unknown name 'x2'"):
        columns_of("x2", data)


@pytest.mark.parametrize(
    ("header", "dialect", "name", "other", "by_name", "by_number"),
    [
        ("x1,x2", "pysr", "x1", r"column 2 \('x2'\) by pysr's", 1, 2),
        ("X2,X1", "operon", "X2", r"column 2 \('X1'\) by operon's", 1, 2),
    ],
)
def test_header_that_disagrees_with_the_numbering_needs_a_choice(
    read, header, dialect, name, other, by_name, by_number
):
    content = f"{header},y\n1,2,3\n"
    with pytest.raises(gpukit.ArgumentError, match=f"{name} is column 1 .* but {other} .* --variables names"):
        read(content, dialect)
    found = [columns_of(name, read(content, dialect, variables=choice)) for choice in ("names", "numbers")]
    assert found == [[[by_name]], [[by_number]]]


def test_target_with_a_variables_name_needs_a_choice_too(read):
    with pytest.raises(gpukit.ArgumentError, match=r"x0 is column 1 .* but column 2"):
        read("x0,a\n1,2\n", "pysr", target="x0")
    assert columns_of("x0", read("x0,x1\n1,2\n", "pysr")) == [[1]]


def test_column_named_like_a_parameter_needs_a_choice_once_that_name_is_used(read):
    content = "t,p1,y\n1,2,3\n"
    assert columns_of("p2 * t", read(content)) == [[1]]
    with pytest.raises(gpukit.ArgumentError, match=r"p1 is column 2 .* but also a parameter"):
        columns_of("p1 * t", read(content))
    assert columns_of("p1 * t", read(content, variables="names")) == [[2, 1]]
    assert columns_of("p1 * t", read(content, variables="numbers")) == [[1]]


def test_what_is_left_out_is_named(read, caplog):
    assert read("id,a,b,y\nr,1,2,\nr,3,4,\nTotal,4,6,\n").y.tolist() == [2, 4]
    assert "row 4 is labelled 'Total', so it is left out" in caplog.text
    assert "column 4 ('y') is empty" in caplog.text
    assert read("kind,y\nmean,1\npeak,2\nmean,3\n").y.tolist() == [1, 2, 3]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_keep_their_letters(read, encoding):
    assert columns_of("ΔT", read("ΔT,y\n1,2\n".encode(encoding))) == [[1]]


def test_no_damage_to_a_npy_header_gives_a_traceback(read):
    (whole, name), refused = npy(np.rec.fromarrays([[1.0], [2.0]], names="a,y")), 0
    for at in range(110):
        for byte in b"\0(['\"-9,\n":
            try:
                read((whole[:at] + bytes([byte]) + whole[at + 1 :], name))
            except gpukit.FileError:
                refused += 1
    assert refused > 700


def test_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("gpukit.expr.files.text.MAX_BYTES", 2**21)
    with pytest.raises(gpukit.FileError, match="more than the limit of 2,097,152 bytes"):
        read((gzip.compress(bytes(2**23)), "a.gz"))


def test_esrs_x_is_the_first_variable_unless_a_column_has_that_name(read):
    assert columns_of("x", read("z,t,y\n1,2,3\n", "esr")) == [[1]]
    assert columns_of("x", read("z,x,y\n1,2,3\n", "esr")) == [[2]]


def test_the_header_can_be_pointed_out(read):
    assert read("0,1\n5,6\n7,8\n").y.tolist() == [1, 6, 8]
    assert read("0,1\n5,6\n7,8\n", header_row=1).y.tolist() == [6, 8]
