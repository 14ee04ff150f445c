import functools
import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import gpukit
from gpukit import primitives
from gpukit.primitives import Function, Operator, tuning
from tests.primitives.cases import (
    AFFINE,
    CUTS,
    TYPES,
    around,
    assert_same_bits,
    compose,
    lengths,
    maps,
    numbers,
    offsets_of,
    placed,
)

UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum}


@pytest.mark.parametrize("dtype", TYPES)
def test_sums_are_right_at_every_tile_edge(dtype, device):
    x = numbers(max(lengths("scan", dtype) + lengths("reduce", dtype)), dtype)
    sums = np.cumsum(x, dtype=dtype)
    for n in lengths("scan", dtype):
        assert np.array_equal(primitives.scan(x[:n], dtype=dtype, device=device), sums[:n]), n
    for n in lengths("reduce", dtype):
        total = primitives.reduce(x[:n], dtype=dtype, device=device)
        assert (type(total), total) == (np.dtype(dtype).type, sums[n - 1] if n else 0), n


@pytest.mark.parametrize("dtype", [*TYPES, "bool"])
def test_sums_have_numpys_types_and_values(dtype, device):
    x = numbers(tuning.SMALL + 77, "int8") > 0 if dtype == "bool" else numbers(tuning.SMALL + 77, dtype)
    for part in x[:1001], x:
        offsets = [0, 3, 3, 700, part.size]
        assert_same_bits(primitives.scan(part, device=device), np.cumsum(part))
        assert_same_bits(primitives.reduce(part, device=device), part.sum())
        totals = [part[a:b].sum() for a, b in itertools.pairwise(offsets)]
        assert_same_bits(primitives.segmented_reduce(part, offsets, device=device), totals)


@pytest.mark.parametrize(("dtype", "total"), [("uint8", 64), ("int32", 200_000), ("float32", 200_000)])
def test_type_of_out_is_that_of_the_sum(dtype, total, device):
    x = np.full(1000, 200, np.uint8)
    assert primitives.reduce(x, out=np.empty((), dtype), device=device) == total
    assert primitives.scan(x, out=np.empty(1000, dtype), device=device)[-1] == total
    assert primitives.segmented_reduce(x, [0, 1000], out=np.empty(1, dtype), device=device) == total


def test_transforms_fractions_are_not_dropped_unasked(device):
    x, half = np.arange(4), Function("x * 0.5", lambda x: x * 0.5)
    with pytest.raises(gpukit.Error, match="transform gives floats, so dtype must name"):
        primitives.reduce(x, transform=half, device=device)
    assert [primitives.reduce(x, transform=half, dtype=dtype, device=device) for dtype in ("f8", "i8")] == [3, 2]


@pytest.mark.parametrize("op", UFUNCS)
@pytest.mark.parametrize("dtype", ["int8", "int32", "uint64", "float32"])
def test_exclusive_scan_starts_with_the_identity(op, dtype, device):
    x = numbers(tuning.SMALL + 77, dtype)
    low, high = (-np.inf, np.inf) if dtype == "float32" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    found = primitives.scan(x, op, True, dtype=dtype, device=device)
    assert found[0] == {"add": 0, "min": high, "max": low}[op]
    assert np.array_equal(found[1:], UFUNCS[op].accumulate(x, dtype=dtype)[:-1])


@pytest.mark.parametrize("op", ["min", "max"])
@pytest.mark.parametrize("dtype", TYPES)
def test_extremes_and_their_first_indices(op, dtype, device):
    for n in 1, 1000, 70_001:
        x = numbers(n, dtype, n)
        assert primitives.reduce(x, op, device=device) == getattr(np, op)(x)
        assert getattr(primitives, f"arg{op}")(x, device=device) == getattr(np, f"arg{op}")(x)


@pytest.mark.parametrize("op", ["min", "max"])
def test_nan_wins_as_in_numpy(op, device):
    x = numbers(1_000_005, "float32")
    x[[700_001, 900_000]], x[[5, 6]] = np.nan, [np.inf, -np.inf]
    assert math.isnan(primitives.reduce(x, op, device=device))
    assert primitives.reduce(x, f"arg{op}", device=device) == 700_001
    assert np.array_equal(primitives.scan(x, op, device=device), UFUNCS[op].accumulate(x), equal_nan=True)


def test_elements_equal_to_the_identity_still_have_an_index(device):
    assert primitives.argmin(np.full(5000, np.inf, np.float32), device=device) == 0
    assert primitives.argmax(np.zeros(5000, np.uint8), device=device) == 0


def test_empty_input_gives_the_identity(device):
    x = np.empty(0, np.int32)
    found = [primitives.reduce(x, op, device=device) for op in ("add", "min", "max", "argmin")]
    assert found == [0, 2**31 - 1, -(2**31), -1]


def test_reduce_takes_any_shape(device):
    x = numbers(6000, "int32").reshape(20, 300).T
    assert primitives.reduce(x, device=device) == x.sum()
    assert primitives.argmax(x, device=device) == x.argmax()


@pytest.mark.gpu
def test_reduce_is_right_where_a_warp_takes_several_tiles():
    edge = tuning.REDUCE_BLOCKS * tuning.streaming("reduce", 4, False).size
    x = numbers(edge + 50_000, "int32")
    for n in *around(edge), x.size:
        assert primitives.reduce(x[:n]) == x[:n].sum()


def test_operator_is_applied_in_order(device):
    x = maps(tuning.SMALL + 9 if device == "cuda" else 3000)
    expected = np.array(list(itertools.accumulate(x, compose)))
    for n in 1, 33, 3000, x.size:
        assert np.array_equal(primitives.scan(x[:n], AFFINE, device=device), expected[:n])
        assert primitives.reduce(x[:n], AFFINE, device=device) == expected[n - 1]
    assert np.array_equal(primitives.scan(x, AFFINE, True, device=device), [np.uint64(1 << 32), *expected[:-1]])


def test_float_operator_is_applied_in_order(device):
    fill = Operator("b != b ? a : b", np.nan, lambda a, b: a if np.isnan(b) else b)
    x = np.full(300_000 if device == "cuda" else 3000, np.nan, np.float32)
    known = np.sort(np.random.default_rng(0).choice(x.size, 12, replace=False))
    x[known] = known
    expected = np.repeat([np.nan, *known], np.diff([0, *known, x.size]))
    assert np.array_equal(primitives.scan(x, fill, device=device), expected, equal_nan=True)


def test_transform_and_wider_type_are_fused(device):
    x = numbers(50_001, "int8")
    square = Function("x * x + 1", lambda x: x.astype(np.int32) ** 2 + 1)
    expected = np.cumsum(x.astype(np.int64) ** 2 + 1)
    assert_same_bits(primitives.scan(x, transform=square, dtype="int64", device=device), expected)
    assert primitives.reduce(x, transform=square, dtype="int64", device=device) == expected[-1]
    assert primitives.argmin(x, transform=square, dtype="int32", device=device) == np.argmax(x == 0)


def test_bools_are_counted_in_a_type_of_choice(device):
    x = numbers(5001, "int8") > 0
    assert_same_bits(primitives.scan(x, dtype="uint16", device=device), np.cumsum(x, dtype=np.uint16))


def test_narrower_result_type(device):
    x = numbers(5001, "float64")
    positive = Function("x > 0", lambda x: x > 0)
    found = primitives.scan(x, transform=positive, dtype="uint8", device=device)
    assert_same_bits(found, np.cumsum(x > 0, dtype=np.uint8))


def test_scan_in_place(device):
    x = numbers(tuning.SMALL + 12_345, "int32")
    array = placed(x, device)
    assert primitives.scan(array, out=array, device=device) is array
    assert np.array_equal(array, np.cumsum(x, dtype=np.int32))


def test_float32_sums_keep_growing_past_2_to_the_24(device):
    x = np.random.default_rng(0).random(2**25 + 2**24, np.float32)
    exact = np.cumsum(x, dtype=np.float64)
    assert np.abs(primitives.scan(x, device=device) / exact - 1).max() < 1e-5
    assert primitives.reduce(x, device=device) == pytest.approx(exact[-1], rel=1e-6)


@pytest.mark.parametrize("kind", CUTS)
def test_segments_of_any_length(kind, device):
    x = numbers(700_001, "int32")
    offsets = offsets_of(kind, x.size)
    sums = np.append(0, np.cumsum(x, dtype=np.int64))
    assert_same_bits(primitives.segmented_reduce(x, offsets, device=device), np.diff(sums[offsets]))
    best = [a + x[a:b].argmax() if a < b else -1 for a, b in itertools.pairwise(offsets)]
    assert primitives.segmented_reduce(x, offsets.astype(np.int32), "argmax", device=device).tolist() == best


@pytest.mark.parametrize("dtype", TYPES)
def test_segments_of_every_type(dtype, device):
    tile = tuning.streaming("segmented_reduce", np.dtype(dtype).itemsize, False).size
    for n in around(1, tile, 3 * tile):
        x = numbers(n, dtype)
        offsets = np.array([0, n // 7, n // 7, n // 6, n])
        expected = np.array([x[a:b].sum(dtype=dtype) for a, b in itertools.pairwise(offsets)])
        assert np.array_equal(primitives.segmented_reduce(x, offsets, dtype=dtype, device=device), expected), n


def test_segments_are_folded_in_order(device):
    x, offsets = maps(40_000), [0, 3, 100, 4096, 4097, 30_000, 40_000]
    expected = [functools.reduce(compose, x[a:b]) for a, b in itertools.pairwise(offsets)]
    assert primitives.segmented_reduce(x, offsets, AFFINE, device=device).tolist() == expected


@settings(max_examples=40)
@given(x=arrays(np.int32, st.integers(0, 5000)), cuts=st.lists(st.floats(0, 1), min_size=1))
def test_scan_reduce_and_segments_agree(x, cuts, device):
    offsets = (np.sort(cuts) * x.size).astype(np.int64)
    before = primitives.scan(np.append(x, np.int32(0)), exclusive=True, device=device)
    assert np.array_equal(np.diff(before), x)
    assert before[-1] == primitives.reduce(x, device=device)
    assert np.array_equal(primitives.segmented_reduce(x, offsets, device=device), np.diff(before[offsets]))
