"""The bytecode and its segments, checked without a GPU by carrying out each instruction with NumPy."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukit.expr import Batch, parse
from gpukit.expr.interpreter import bytecode, segments
from gpukit.expr.interpreter.bytecode import Code, Operand, Prelude
from gpukit.expr.interpreter.lowering import lower
from gpukit.expr.reference import FUNCTIONS
from gpukit.expr.syntax.postfix import MAX_NODES, Op
from tests.expr.formulas import balanced, formulas, inputs

UNARY = {op.name: FUNCTIONS[op] for op in Op if op.arity == 1}
BINARY = {op.name: FUNCTIONS[op] for op in Op if op.arity == 2}


def apply(name, a, b, safe=False):
    name = re.sub("(POW|^LOG)$", r"SAFE_\1", name) if safe and "SAFE" not in name else name
    if name in UNARY:
        return UNARY[name](a)
    return BINARY[name](a, b) if name in BINARY else BINARY[name.removeprefix("R")](b, a)


def preludes(op):
    """Those that the kernel has an entry for."""
    first, _, rest = op.name.partition("_")
    if op == Code.END or rest == "SCALAR" or rest in UNARY:
        return set(Prelude)
    if op in (Code.UNIFORM_LOAD, Code.CALL, Code.SELECT) or (rest == "COLUMN" and first != "LOAD") or first in UNARY:
        return set(Prelude) - {Prelude.UNIFORM}
    return {Prelude.NONE}


def execute(code, number, X, params, safe=False):
    """The values of one expression. Nothing is left over from another, so reading too early fails."""
    columns, spilled = dict(enumerate(X.T[code.columns])), [None] * bytecode.MAX_SPILLS
    constants, accumulator, uniform = iter(code.constants[code.constant_starts[number] :]), None, None
    pair = ""
    for word in code.words[code.starts[number] : code.starts[number + 1]].tolist():
        op, index = Code(word & bytecode.CODE_MASK), word >> bytecode.INDEX_SHIFT
        prelude = word >> bytecode.PRELUDE_SHIFT & 3
        assert prelude in preludes(op)
        if prelude == Prelude.PUSH_LOAD:
            columns[bytecode.SLOT] = accumulator
        if prelude in (Prelude.LOAD, Prelude.PUSH_LOAD):
            accumulator = columns[word >> bytecode.COLUMN_SHIFT & bytecode.COLUMN_MASK]
        match word >> bytecode.OPERAND_SHIFT & 3:
            case Operand.COLUMN:
                operand = columns[index]
            case Operand.PARAMETER:
                operand = np.full(len(X), params[index])
            case Operand.CONSTANT:
                operand = np.full(len(X), next(constants))
            case _:
                operand = uniform if prelude == Prelude.UNIFORM else None
        match op:
            case Code.END:
                return uniform if prelude == Prelude.UNIFORM else accumulator
            case Code.UNIFORM_LOAD:
                uniform = operand
            case Code.CALL:
                accumulator = FUNCTIONS[index](accumulator)
            case Code.UNIFORM_CALL:
                uniform = FUNCTIONS[index](uniform)
            case Code.SELECT:
                pair = Op(index).name
            case Code.SPREAD:
                accumulator = uniform
            case Code.LOAD_GLOBAL:
                accumulator = X[:, index].copy()
            case Code.PUSH:
                columns[bytecode.SLOT] = accumulator
            case Code.SPILL:
                spilled[index] = accumulator
            case Code.RELOAD:
                columns[bytecode.SLOT] = spilled[index]
            case _ if op.name.startswith("UNIFORM") and op.name.split("_")[1] in UNARY:
                uniform = apply(op.name.split("_")[1], operand, None, safe)
            case _ if op.name.startswith("UNIFORM"):
                uniform = apply(op.name.split("_")[1].replace("PAIR", pair), uniform, operand, safe)
            case _:
                accumulator = apply(op.name.split("_")[0].replace("PAIR", pair), accumulator, operand, safe)
    raise AssertionError("no END")


def assert_same_as_reference(texts, variables):
    X, _, params = inputs(len(texts), 8, variables, "f8")
    batch = Batch(texts, dtype="float64", device="cpu")
    code = lower(postfix := parse(texts))  # with its constants not folded
    distinct = [*{text: i for i, text in enumerate(texts)}.values()]
    with np.errstate(all="ignore"):
        got = [execute(code, i, X, params[i], postfix.is_safe) for i in distinct]
    np.testing.assert_array_equal(got, batch.evaluate(X, params)[distinct])


@settings(max_examples=300)
@given(st.lists(formulas() | formulas(extras=True) | formulas(rare=True), min_size=1, max_size=5))
def test_bytecode_computes_exactly_what_the_postfix_does(texts):
    assert_same_as_reference(texts, 3)


@given(st.lists(formulas(variables=30), max_size=5))
def test_variables_beyond_shared_memory_are_loaded_from_x(texts):
    assert_same_as_reference([*texts, "-".join(f"x{i}" for i in range(1, 31))], 30)


def test_the_bushiest_expression_that_parses_fits_the_spill_area():
    levels = MAX_NODES.bit_length() - 2
    near = " + ".join(f"x{i % 16 + 2}" for i in range(2**levels + 16))
    # x1 is now the least used variable, so even as a bare leaf it makes its sibling wait.
    assert_same_as_reference([*[near] * 16, balanced(levels, ["x1"])[0], balanced(levels, ["-p1", "-x2"])[0]], 17)


@pytest.mark.parametrize(("words", "tail"), [(8, 0), (128, 0), (128, 600)])
@given(st.lists(formulas() | st.just("x1" + "+1" * 300), max_size=60))
@settings(max_examples=20)
def test_segments_cover_each_expression_once(words, tail, texts):
    code = lower(Batch([*texts, *["x1"] * 100], device="cpu").postfix)
    table = np.sort(segments.cut(code, words, 16, tail), order="expression")
    bounds = np.concatenate([[0], np.cumsum(table["expressions"])])
    assert bounds[-1] == len(texts) + 100
    assert table["expressions"].max() <= 16
    assert table["expression"].tolist() == bounds[:-1].tolist()
    assert table["word"].tolist() == code.starts[bounds[:-1]].tolist()
    assert table["words"].tolist() == np.diff(code.starts[bounds]).tolist()
    assert table["constant"].tolist() == code.constant_starts[bounds[:-1]].tolist()


def test_a_long_expression_starts_first():
    code = lower(Batch(["x1 + 1"] * 500 + ["x1" + "+1" * 5000], device="cpu").postfix)
    assert segments.cut(code, 128, 16)["words"][0] > 5000


def test_the_tail_is_cut_into_ever_shorter_segments():
    code = lower(Batch(["x1"] * 64, device="cpu").postfix)
    assert segments.cut(code, 16, 16, tail=48)["expressions"].tolist() == [16, 8, 8, 8, 8, 4, 4, 4, 4]
