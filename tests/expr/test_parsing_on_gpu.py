"""The GPU's parser and lowering must give exactly what Python's do."""

import dataclasses
import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpukit
from benchmarks.population import generate
from gpukit.expr import Batch, parse
from gpukit.expr.interpreter import cuda_lowering, lowering
from gpukit.expr.syntax import constants, parser
from gpukit.expr.syntax import cuda as parsing
from gpukit.expr.syntax.dialects import Syntax
from gpukit.expr.syntax.postfix import offsets
from tests.expr.formulas import balanced, formulas, many

gpu = pytest.mark.gpu


@pytest.fixture
def left_to_host(monkeypatch):
    """Sends even one line to the GPU, and gathers the lines that it hands back."""
    monkeypatch.setattr(parsing, "MIN_EXPRESSIONS", 1)
    lines, parse_each = [], parser.parse_each

    def spy(texts, syntax, errors=None, places=None):
        lines.extend(texts[place] for place in places or ())
        return parse_each(texts, syntax, errors, places)

    monkeypatch.setattr(parser, "parse_each", spy)
    return lines


def assert_same(got, expected):
    for field in dataclasses.fields(expected):
        np.testing.assert_array_equal(np.asarray(getattr(got, field.name)), getattr(expected, field.name), strict=True)


def assert_parses_alike(texts, syntax):
    errors, expected_errors = {}, {}
    got, expected = parsing.parse(texts, syntax, errors), parser.parse_each(texts, syntax, expected_errors)
    assert_same(got, expected)
    for summary in "param_counts", "column_uses", "has_extras":
        np.testing.assert_array_equal(getattr(got, summary), getattr(expected, summary), strict=True)
    assert got.kinds == expected.kinds
    assert constants.fold(got, np.dtype("f4")).nodes == constants.fold(expected, np.dtype("f4")).nodes
    assert {place: e.args for place, e in errors.items()} == {place: e.args for place, e in expected_errors.items()}
    return {texts[place] for place in errors}


@gpu
def test_ordinary_lines_are_parsed_on_the_gpu(left_to_host):
    assert not assert_parses_alike(generate(3001) + many(3000, variables=30), Syntax.of("gpukit"))
    assert len(left_to_host) < 20  # those with a number halfway between two doubles


@gpu
@pytest.mark.parametrize(
    "syntax", [*map(Syntax.of, ["gpukit", "pysr", "operon", "esr"]), Syntax.of("gpukit", ["θ", "x1", "log", "e", "pi"])]
)
def test_any_text_gives_the_same_nodes_or_the_same_error(left_to_host, syntax):
    rng = random.Random(0)
    pieces = [*"()+-*/^ .,e10E\t\n\0²θ\ud800", "x1", "X1", "x0", "x01", "x", "p2", "a0", "pi", "log", "min(", "Abs("]
    texts = ["".join(rng.choices(pieces, k=rng.randint(0, 7))) for _ in range(20_001)]
    malformed = assert_parses_alike(texts, syntax)
    assert 1000 < len(malformed) < len(set(texts)) - 100
    assert len(set(left_to_host) - malformed) < 10


@gpu
@pytest.mark.parametrize(("dialect", "names"), [("pysr", ["x1", "p1"]), ("esr", ["x", "a0"])])
def test_dialects_signs_and_absolute_values_are_parsed_on_the_gpu(left_to_host, dialect, names):
    texts = [re.sub(r"p\d+", names[1], re.sub(r"x\d+", names[0], text)) for text in many(2000)]
    texts += ["-2 ^ 3", "- (1) ^ 2", "-2 ** 3", "-.5 ^ -2 ^ 3", "pow(1 - 2, 3 - log(-4)) ^ sqrt (5)"]
    assert not assert_parses_alike(texts, Syntax.of(dialect))
    assert len(left_to_host) < 20


@gpu
@given(st.lists(formulas(extras=True) | formulas(rare=True), min_size=1, max_size=4))
def test_random_formulas_parse_and_lower_alike(left_to_host, texts):
    assert not assert_parses_alike(texts, Syntax.of("gpukit"))
    assert_same(cuda_lowering.lower(parse(texts), np.dtype("f8")), lowering.lower(parse(texts)))


@gpu
@pytest.mark.parametrize("lines", [1, 33, parsing.PIECE_LINES, 2 * parsing.PIECE_LINES + 1])
def test_line_ends_are_found_in_a_text_small_enough_for_racecheck(lines):
    lengths = np.random.default_rng(lines).choice([0, 1, 7, 5000], lines, p=[0.5, 0.3, 0.199, 0.001])
    _, ends = parsing._upload(parsing._join(["x" * length for length in lengths]), lines)
    np.testing.assert_array_equal(ends.numpy(), np.cumsum(lengths + 1) - 1)


@gpu
def test_numbers_are_rounded_correctly(left_to_host):
    rng = random.Random(0)
    texts = [repr(rng.random() * 10.0 ** rng.randint(-200, 200)) for _ in range(20_000)]
    texts += [f"{rng.getrandbits(59)}e{rng.randint(-240, 240)}" for _ in range(20_000)]
    hard = ["9007199254740993", "4.9e-324", "1.7976931348623157e308", "1e400", "0." + "3" * 40, "1e99999", "1e23"]
    assert parsing.parse(texts + hard, Syntax.of("gpukit")).constants.tolist() == list(map(float, texts + hard))
    assert len(left_to_host) < 400


@gpu
def test_long_and_deep_lines_are_left_to_the_host(left_to_host):
    texts = ["(" * depth + "x1 + 2" + ")" * depth for depth in range(120, 135)] + ["x1" + " + 3" * 6000, "1.5"]
    assert not assert_parses_alike(texts, Syntax.of("gpukit"))
    assert texts[0] not in left_to_host
    assert texts[-3:-1] == left_to_host[-2:]


@gpu
def test_a_large_batch_lowers_to_the_same_words():
    deep = ["abs(x3) - (" * 300 + "-x1" + ")" * 300, balanced(12)[0], balanced(9, ["x29", "-p1", "2"])[0]]
    postfix = parse(many(5000, variables=30) + deep + generate(1000))
    assert_same(cuda_lowering.lower(postfix, np.dtype("f8")), lowering.lower(postfix))


@gpu
def test_nodes_and_bytecode_never_visit_the_host(driver_calls):
    texts, X = [" + ".join(["x1 * p1", "2 * x2"] * 50)] * 1000, gpukit.to_device(np.ones((3, 2), "f4"))
    batch = Batch(texts, engine="interpreter")
    values = batch.evaluate(X, np.full(1000, 3))
    assert sum(size for _, _, size, _ in driver_calls["cuMemcpyDtoHAsync"]) < 2 * batch.postfix.nodes
    assert (values.numpy() == 250).all()
    assert_same(batch.postfix, parse(texts))  # they are parsed again when they are asked for


def test_counts_become_offsets_row_by_row_in_64_bits():
    counts = np.array([[2**31 - 1, 0, 5], [0, 3, 1]], "i4")
    expected = [[0, 2**31 - 1, 2**31 - 1, 2**31 + 4], [0, 0, 3, 4]]
    assert offsets(counts).tolist() == [offsets(row).tolist() for row in counts] == expected
    assert offsets(counts[0, :0]).tolist() == [0]


def test_the_first_bad_line_of_a_large_batch_is_the_one_reported(device):
    with pytest.raises(gpukit.ParseError, match=r"^expression 701, column 4: "):
        Batch(["x1"] * 700 + ["x1 x2", "("], device=device)
    with pytest.raises(gpukit.ArgumentError, match="expression 701 must be a string"):
        Batch(["x1"] * 700 + [None], device=device)


@given(st.lists(st.tuples(formulas(), st.none() | formulas()), max_size=6))
def test_replacing_expressions_is_like_parsing_the_new_list(pairs):
    places = np.flatnonzero([new is not None for _, new in pairs])
    others = parse([new for _, new in pairs if new])
    assert_same(parse([old for old, _ in pairs]).replacing(places, others), parse([new or old for old, new in pairs]))
