"""The programs against NumPy, without encryption; and their depth and noise."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukit import tfhe
from gpukit.tfhe import noise, tuning
from gpukit.tfhe.integers import compiler
from gpukit.tfhe.integers.blocks import Format
from gpukit.tfhe.integers.builder import Budget
from gpukit.tfhe.program import LOOKUPS
from tests.tfhe.integers.cases import BINARY, DTYPES, UNARY, assert_same, clear_keys, extremes, random_integers


@pytest.fixture(params=[Budget(compiler.LEAST_NORM, tuning.RIPPLE), Budget(compiler.MOST_NORM)], ids=["noisy", "quiet"])
def client(request, monkeypatch):
    """A noisy set gets other circuits than a quiet one, and a large batch than a small one."""
    monkeypatch.setattr(compiler, "budget", lambda p, count: request.param)
    client, server = clear_keys()
    with server:
        yield client


def hide(client, array):
    return client.encrypt(array, dtype=array.dtype)


@pytest.mark.parametrize("name", BINARY)
def test_operation_on_every_pair_of_extremes(client, name):
    for dtype in "uint8", "int16", "uint64" if name in ("add", "mul", "lt") else "int32":
        x, function = extremes(dtype), BINARY[name]
        a = hide(client, x)
        assert_same(client, function(a[:, None], a), function(x[:, None], x))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "le", "eq", "rshift"])
def test_operation_of_every_byte_with_some(client, name):
    x, y = np.arange(256).astype("int8"), random_integers("int8", (9, 1)) >> np.arange(9, dtype="int8")[:, None]
    assert_same(client, BINARY[name](hide(client, x), hide(client, y)), BINARY[name](x, y))


def test_carry_runs_from_any_block_to_any_other(client):
    starts, ends = np.array([*itertools.combinations(range(0, 66, 2), 2)], object).T
    x, y = (2**ends - 2**starts).astype("u8"), (2**starts).astype("u8")
    a, b = hide(client, x), hide(client, y)
    assert_same(client, a + b, x + y)
    assert_same(client, hide(client, x + y) - b, x)
    assert_same(client, a < hide(client, x ^ y), x < x ^ y)


@pytest.mark.parametrize("name", BINARY)
def test_plain_operand_on_either_side(client, name):
    x, function = extremes("int16"), BINARY[name]
    a = hide(client, x)
    for plain in 0, 1, -1, 7, 16, -32768, np.uint8(200), x[::-1], [True, False] * 7:
        assert_same(client, function(a, plain), function(x, plain))
        assert_same(client, function(plain, a), function(plain, x))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int64"])
def test_unary_operations_casts_and_every_shift(client, dtype):
    x = np.concatenate([extremes(dtype), random_integers(dtype, 9)])
    a = hide(client, x)
    for function in UNARY.values():
        assert_same(client, function(a), function(x))
    for target in [*DTYPES, bool]:
        assert_same(client, a.astype(target), x.astype(target))
    for amount in range(8 * x.itemsize + 2):
        assert_same(client, a << amount, x << amount)
        assert_same(client, a >> amount, x >> amount)


def test_bools(client):
    x = np.array([False, True])
    a = hide(client, x)
    for function in (function for name, function in BINARY.items() if name != "sub"):
        for y, b in (x, a), (True, True), (3, 3):
            assert_same(client, function(a[:, None], b), function(x[:, None], y))
    assert_same(client, ~a, ~x)
    assert_same(client, abs(a), abs(x))


def test_comparison_is_exact_whatever_the_types(client):
    x, y = extremes("uint64")[:, None], extremes("int64")
    a, b = hide(client, x), hide(client, y)
    for function in np.less, np.equal:
        assert_same(client, function(a, b), function(x, y))
        assert_same(client, function(a, y), function(x, y))
        for number in -1, -(2**70), 2**64, 2**63, np.int8(-1), np.uint64(2**64 - 1):
            assert_same(client, function(a, number), function(x, number))
            assert_same(client, function(number, b), function(number, y))


def test_where_takes_any_mixture(client):
    arrays = np.array([0, 1, 256, -1], "int16")[:, None, None], extremes("int8")[:, None], extremes("uint8")
    for kinds in itertools.product(["encrypted", "plain", "single"], repeat=3):
        plains = [array.flat[-1] if kind == "single" else array for array, kind in zip(arrays, kinds, strict=True)]
        if "encrypted" in kinds:
            given = [hide(client, x) if kind == "encrypted" else x for x, kind in zip(plains, kinds, strict=True)]
            assert_same(client, tfhe.where(*given), np.where(*plains))
    assert_same(client, np.where(hide(client, arrays[0]) > 0, 5, -7), np.where(arrays[0] > 0, 5, -7))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8"])
def test_sum_along_any_axes(client, dtype):
    x = random_integers("int8", (2, 3, 23)).astype(dtype)
    x[0] = -128 if dtype == "int8" else np.array(255).astype(dtype)
    a = hide(client, x)
    for options in {}, {"axis": 1}, {"axis": (0, -1), "keepdims": True}, {"axis": (), "dtype": "i2"}, {"dtype": "u1"}:
        assert_same(client, a.sum(**options), np.asarray(x.sum(**options)))
    assert_same(client, np.sum(a[:, :0], 1), x[:, :0].sum(1))
    assert_same(client, a[:0].sum(axis=1), x[:0].sum(axis=1))


@settings(max_examples=30)
@given(data=st.data())
def test_any_operation_on_any_types(data):
    (client, server), function = clear_keys(), data.draw(st.sampled_from([*BINARY.values()]))
    types = data.draw(st.tuples(*[st.sampled_from(DTYPES)] * 2).filter(lambda pair: np.result_type(*pair).kind != "f"))
    numbers = (st.lists(st.integers(np.iinfo(t).min, np.iinfo(t).max), min_size=3, max_size=3) for t in types)
    x, y = (np.array(data.draw(each), t) for each, t in zip(numbers, types, strict=True))
    with server:
        assert_same(client, function(hide(client, x), data.draw(st.sampled_from([hide(client, y), y]))), function(x, y))


def program_of(function, p, form=Format(64), operands=None, count=1):  # noqa: B008
    operands = operands or (compiler.Variable(form),) * getattr(function, "nin", 3)
    return compiler.elementwise(function, operands, form, compiler.budget(p, count))


def failures_log2(program, p):
    """Each lookup's chance, from the weights that really run. Sources may be fully correlated with each other."""
    for terms in (terms for layer in program.layers for terms in layer.sums.terms):
        norm = sum(np.linalg.norm(terms[terms[:, 0] == source, 2]) for source in set(terms[:, 0]))
        yield noise.misreading_log2(compiler.input_variance(p, norm), 4)


@pytest.mark.parametrize("name", ["4bit", "4bit-multibit"])
def test_no_lookup_fails_more_often_than_2_to_the_minus_128_nor_any_multibit_operation(name):
    p, signed = tfhe.NAMED[name], Format(64, signed=True)
    programs = [program_of(function, p, signed) for function in compiler.CIRCUITS if function is not np.invert]
    programs += [
        program_of(np.add, p, count=1024),
        program_of(np.multiply, p, operands=(compiler.Variable(signed), 2**64 - 1)),
    ]
    programs += [compiler.total(64, Format(bits), Format(64), compiler.budget(p, 1)) for bits in (1, 64)]
    for program in programs:
        chances = [*failures_log2(program, p)]
        assert max(chances) < -128
        assert name == "4bit" or math.log2(sum(2**chance for chance in chances)) < -128
        assert program.results < compiler.MAX_LOOKUPS


@pytest.mark.parametrize(
    ("function", "count", "layers", "rotations"),
    [(np.add, 1, 6, 65), (np.add, 1024, 11, 50), (np.less, 1, 3, 21), (np.multiply, 1, 13, 1750)],
)
def test_64_bits_take_few_layers_and_rotations(function, count, layers, rotations):
    program = program_of(function, tfhe.NAMED["4bit-multibit"], count=count)
    assert len(program.layers) <= layers
    assert sum(len(layer.tables) for layer in program.layers) <= rotations


def test_no_two_blocks_of_a_result_are_the_same_ciphertext():
    """The upper blocks here all hold the sign."""
    form = Format(64, signed=True)
    outputs = program_of(np.right_shift, tfhe.NAMED["4bit"], form, (compiler.Variable(form), 62)).outputs.terms[:, 0]
    assert len({block for source, block, _ in outputs if source == LOOKUPS}) == 31
