import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpukit import primitives
from gpukit.primitives import Function, tuning
from tests.primitives.cases import SPECIAL, TYPES, assert_same_bits, lengths, numbers, placed

POSITIVE = Function("x > 0", lambda x: x > 0)
SIZES = ["int8", "uint16", "int32", "float64"]


def coin(n, chance=0.5):
    return np.random.default_rng(2).random(n) < chance


@pytest.mark.parametrize("dtype", SIZES)
def test_flags_at_every_tile_edge(dtype, device):
    sizes = lengths("select_items", dtype)
    everything, all_flags = numbers(max(sizes), dtype), coin(max(sizes))
    for n in sizes:
        x, flags = everything[:n], all_flags[:n]
        assert_same_bits(primitives.select(x, flags, device=device), x[flags])
        parted, count = primitives.partition(x, flags, device=device)
        assert_same_bits(parted, np.concatenate([x[flags], x[~flags]]))
        assert count == flags.sum()


@pytest.mark.parametrize("dtype", TYPES)
def test_predicate_sees_the_elements_own_type(dtype, device):
    x = numbers(30_001, dtype)
    assert_same_bits(primitives.select(x, POSITIVE, device=device), x[x > 0])
    parted, count = primitives.partition(x, POSITIVE, device=device)
    assert_same_bits(parted, np.concatenate([x[x > 0], x[x <= 0]]))
    assert count == (x > 0).sum()


def test_padding_is_not_kept_by_a_predicate_that_likes_zero(device):
    zero = Function("x == 0", lambda x: x == 0)
    assert primitives.select(np.int32([0, 1, 0]), zero, device=device).tolist() == [0, 0]
    assert primitives.partition(np.int32([0, 1, 0]), zero, device=device)[1] == 2


@pytest.mark.parametrize("chance", [0, 1e-5, 1])
def test_none_few_or_all_flagged(chance, device):
    x, flags = numbers(tuning.SMALL + 3, "int32"), coin(tuning.SMALL + 3, chance)
    assert_same_bits(primitives.select(x, flags, device=device), x[flags])


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_any_flag_but_zero_keeps(dtype, device):
    x, flags = numbers(9001, "int16"), (numbers(9001, dtype) & 2) << (np.dtype(dtype).itemsize * 8 - 3)
    assert_same_bits(primitives.select(x, flags, device=device), x[flags != 0])
    assert primitives.partition(x, flags, device=device)[1] == np.count_nonzero(flags)


def runs(n, dtype, longest):
    counts = np.random.default_rng(3).integers(1, longest + 1, 3 * n // longest + 9)
    return np.repeat(numbers(counts.size, dtype), counts)[:n]


def assert_runs_of(x, values, counts):
    values, counts = np.asarray(values), np.asarray(counts)
    assert counts.dtype == np.int64
    assert (counts > 0).all()
    assert (values[1:] != values[:-1]).all()
    assert_same_bits(np.repeat(values, counts), x)


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("longest", [1, 5, 50_000])
def test_runs_at_every_tile_edge(dtype, longest, device):
    sizes = lengths("run_length_encode", dtype)
    x = runs(max(sizes), dtype, longest)
    for n in sizes:
        assert_runs_of(x[:n], *primitives.run_length_encode(x[:n], device=device))


def test_equal_elements_are_one_run(device):
    values, counts = primitives.run_length_encode(np.zeros(tuning.SMALL + 1, np.int32), device=device)
    assert (values.tolist(), counts.tolist()) == ([0], [tuning.SMALL + 1])


def test_each_nan_is_a_run_and_the_zeros_are_one(device):
    values, counts = primitives.run_length_encode(np.array(SPECIAL), device=device)
    assert counts.tolist() == [1, 1, 1, 1, 2, 1, 1]
    assert_same_bits(values, np.delete(SPECIAL, 5))


@pytest.mark.parametrize("chance", [0.5, 0.9999])
def test_in_place(chance, device):
    x, flags = numbers(3 * tuning.SMALL + 1, "int32"), coin(3 * tuning.SMALL + 1, chance)
    array = placed(x, device)
    assert_same_bits(primitives.select(array, flags, out=array, device=device), x[flags])
    array = placed(x, device)
    primitives.partition(array, flags, out=array, device=device)
    assert_same_bits(array, np.concatenate([x[flags], x[~flags]]))
    x = np.cumsum(flags, dtype=np.int32)
    array, counts = placed(x, device), placed(np.empty(x.size, np.int64), device)
    assert_runs_of(x, *primitives.run_length_encode(array, out=(array, counts), device=device))


@settings(max_examples=40)
@given(x=arrays(np.int32, st.integers(0, 3000), elements=st.integers(-1, 2)))
def test_results_are_those_of_plain_python(x, device):
    items = x.tolist()
    assert primitives.select(x, POSITIVE, device=device).tolist() == [item for item in items if item > 0]
    assert primitives.partition(x, POSITIVE, device=device)[0].tolist() == sorted(items, key=lambda item: item <= 0)
    found = zip(*primitives.run_length_encode(x, device=device), strict=True)
    assert list(found) == [(value, len(list(group))) for value, group in itertools.groupby(items)]
