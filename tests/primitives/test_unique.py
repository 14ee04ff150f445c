"""`unique` and `searchsorted`."""

import bisect
import collections

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpukit import primitives
from gpukit.primitives.cuda_select import EMPTY_BYTE
from tests.primitives.cases import assert_same_bits, keys_of, numbers, ranks_of, stable_order


def assert_unique(x, device):
    values, inverse, counts = primitives.unique(x, return_inverse=True, return_counts=True, device=device)
    assert_same_bits(inverse, ranks_of(x))
    assert_same_bits(counts, np.bincount(inverse.ravel()))
    with np.errstate(invalid="ignore"):
        assert (values.dtype, values.size) == (x.dtype, counts.size)
        assert ((values[inverse] == x) | (values[inverse] != values[inverse]) & (x != x)).all()
    return values, inverse, counts


@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "float32", "uint32", "int64", "float64"])
def test_any_share_of_distinct_elements(dtype, device):
    rng = np.random.default_rng(0)
    for n, distinct in (0, 1), (1, 1), (5001, 5001), (300_001, 3), (300_001, 20_000), (300_001, 10**6):
        x = rng.choice(keys_of(distinct, dtype), n if device == "cuda" else n % 7000)
        x.view("u1")[: 40 * x.itemsize * (dtype != "bool")] = EMPTY_BYTE
        assert_unique(x, device)


def test_each_result_comes_alone_and_the_inverse_has_the_shape(device):
    x = numbers((70, 30, 11), "int64") % 9000 - 5
    values, inverse, counts = assert_unique(x, device)
    assert_same_bits(primitives.unique(x, device=device), values)
    assert_same_bits(primitives.unique(x, return_inverse=True, device=device)[1], inverse)
    assert_same_bits(primitives.unique(x, return_counts=True, device=device)[1], counts)


def test_one_nan_and_one_zero_stand_for_all(device):
    x = np.array([-np.nan, -0.0, 1, np.nan, -0.0, -np.inf], "f4")
    assert primitives.unique(x, device=device).view("u4").tolist() == [0xFF800000, 0, 0x3F800000, 0x7FFFFFFF]


@settings(max_examples=30)
@given(x=arrays(np.int64, st.integers(0, 3000)))
def test_counts_are_those_of_a_counter(x, device):
    found = primitives.unique(x, return_counts=True, device=device)
    assert list(zip(*found, strict=True)) == sorted(collections.Counter(x.tolist()).items())


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float64", "uint64", "bool"])
def test_search_follows_the_order_of_a_sort(dtype, side, device):
    for n in 0, 1, 2, 1000, 4097:
        keys = keys_of(n + 1500, dtype)
        order, ranks = stable_order(keys[:n]), ranks_of(keys)
        found = primitives.searchsorted(keys[order], keys[:1500].reshape(30, 50), side, device=device)
        assert_same_bits(found, np.searchsorted(ranks[order], ranks[:1500], side).reshape(30, 50))


@pytest.mark.parametrize("length", [0, 1, 2, 5, 2048, 100_003])
def test_many_values_are_searched_for(length, device):
    a, v = np.sort(numbers(length, "int16")), numbers(300_001, "int16", 1)
    below = np.append(0, np.bincount(a.astype(int) + 2**15, minlength=2**16).cumsum())
    assert_same_bits(primitives.searchsorted(a, v, device=device), below[v.astype(int) + 2**15])


@settings(max_examples=30)
@given(a=st.lists(st.integers(-100, 100), min_size=1).map(sorted), value=st.floats(-101, 101))
def test_value_of_another_type_is_not_rounded(a, value, device):
    found = primitives.searchsorted(np.int8(a), value, device=device)
    assert (type(found), found) == (np.int64, bisect.bisect_left(a, value))
