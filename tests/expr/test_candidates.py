import gzip

import pytest

import gpukit
from gpukit.expr.files import candidates
from gpukit.expr.syntax.parser import MAX_CHARACTERS

PLAIN = "x1 + 1\npow(x1, 2)\n-θ\n"
TEXTS = PLAIN.split("\n")[:3]
QUOTED = 'x1 + 1\n"pow(x1, 2)"\n-θ\n'


@pytest.fixture
def chunks(tmp_path):
    def chunks(content, column=None, name="models", size=2):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(candidates.read_candidates(tmp_path / name, column, size))

    return chunks


FORMS = {
    "plain": (PLAIN, {}, [1, 2, 3]),
    "no last newline": (PLAIN[:-1], {}, [1, 2, 3]),
    "Windows": ("\ufeff" + PLAIN.replace("\n", "\r\n"), {}, [1, 2, 3]),
    "UTF-16": (PLAIN.encode("utf-16"), {}, [1, 2, 3]),
    "gzip": (gzip.compress(PLAIN.encode()), {"name": "a.gz"}, [1, 2, 3]),
    "comments": ("# a, b\n\n" + PLAIN.replace("\n", " # c, d\n \n"), {}, [3, 5, 7]),
    "one column": (QUOTED, {"name": "a.csv"}, [1, 2, 3]),
    "one column with a header": ("Formula\n" + QUOTED, {}, [2, 3, 4]),
    "commas inside parentheses": (PLAIN, {"name": "a.csv"}, [1, 2, 3]),
    "commas inside parentheses, with a header": ("expression\n" + PLAIN, {}, [2, 3, 4]),
    "headerless": (QUOTED.replace("\n", ",,1.0\n"), {}, [1, 2, 3]),
    "PySR's hall of fame": ("Complexity,Loss,Equation\n1,0.5," + QUOTED.replace("\n", "\n1,0.5,", 2), {}, [2, 3, 4]),
    "title and empty rows": ("Run 7\nnote;Expression\n;\na;" + PLAIN.replace("\n", "\nb;", 2), {}, [4, 5, 6]),
    "by name": ("id\tf(x)\n1\t" + PLAIN.replace("\n", "\n2\t", 2), {"column": "f(x)"}, [2, 3, 4]),
    "by number, under any header": ("size,f\n1," + QUOTED.replace("\n", "\n2,", 2), {"column": "2"}, [2, 3, 4]),
    "first, under any header": ("f,loss\n" + QUOTED.replace("\n", ",1.0\n"), {}, [2, 3, 4]),
    "semicolons in a label": ("a;b;c," + QUOTED.replace("\n", "\nb,", 2), {"column": "2"}, [1, 2, 3]),
    "by number": ("a," + QUOTED.replace("\n", "\nb,", 2), {"column": "2"}, [1, 2, 3]),
}


@pytest.mark.parametrize(("content", "options", "lines"), FORMS.values(), ids=FORMS)
def test_every_form_gives_the_expressions_with_their_lines(chunks, content, options, lines):
    found = chunks(content, **options)
    assert [len(chunk.texts) for chunk in found] == [2, 1]
    assert [text.strip() for chunk in found for text in chunk.texts] == TEXTS
    assert [line for chunk in found for line in chunk.lines] == lines


def test_a_stray_comma_in_a_list_does_not_make_it_a_table(chunks):
    assert chunks("x1 * 1,5\nx2\n")[0].texts == ["x1 * 1,5", "x2"]
    assert chunks("1,5 * x1\n")[0].texts == ["1,5 * x1"]


def test_delimiter_after_a_parenthesis_counts_and_one_within_does_not(chunks):
    assert chunks("exp(x1);0.5\nmin(x1, 2);0.25\n")[0].texts == ["exp(x1)", "min(x1, 2)"]


def test_no_expression_is_taken_for_a_header_in_silence(chunks, caplog):
    assert chunks("x1\nmodel\nx2\n", size=9)[0].texts == ["x1", "model", "x2"]
    assert chunks("x1,failed\nx2,0.5\nx3,1\n")[0].texts == ["x2", "x3"]
    assert "line 1 is taken for a header" in caplog.text


def test_a_column_of_parameters_comes_along(chunks):
    assert chunks('expression,params\np1,"[1, 2]"\nx1\n')[0].params == ["[1, 2]", ""]


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        ("a,x1\nb,x2\nc,x3\n", None, "several columns; name the one with the expressions in --column"),
        ("size,loss\n1,0.5\n3,0.25\n", None, "name the one with the expressions"),
        ("a,b\n", "c", "no column 'c'"),
        ("a,b\n", "3", "fewer than 3 columns"),
        ('expression,loss\n"x1,1\nx2,1\nx3,1\n', None, "models:2: a quotation mark here is not closed"),
    ],
    ids=range(5),
)
def test_what_cannot_be_read_is_named(chunks, content, column, message):
    with pytest.raises(gpukit.Error, match=message):
        chunks(content, column, size=10**5)


def test_long_lines_make_short_chunks(chunks, monkeypatch):
    monkeypatch.setattr(candidates, "CHUNK_CHARACTERS", 100)
    first, second = chunks("1" * 3 * MAX_CHARACTERS + "\nx1\n", size=1000)
    assert first.lines == [1]
    assert (second.lines, second.texts, second.share_read) == ([2], ["x1"], 1)
