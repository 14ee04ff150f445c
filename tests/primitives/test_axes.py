"""`axis=` of scans, reductions and sorts."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import gpukit
from gpukit import primitives
from tests.primitives.cases import AFFINE, assert_same_bits, compose, keys_of, maps, numbers, placed, stable_order

# Around a vector, a row of lanes, a warp tile and a tile; then many tiles to a row.
ROWS = [(3001, n) for n in (1, 2, 3, 5, 127, 128, 129)] + [(301, n) for n in (1023, 1024, 1025, 2049)]
ROWS += [(41, 8191), (40, 8192), (3, 700_001), (20, 300_000)]
# Narrow, odd and wide; short and long.
COLUMNS = [
    (1, 300_001, 2),
    (1, 70_001, 3),
    (1, 9001, 36),
    (1, 2051, 1024),
    (3, 1025, 131),
    (2001, 5, 12),
    (1, 2, 70_001),
]


def shapes(all_shapes, device):
    return all_shapes if device == "cuda" else all_shapes[2:5]


@pytest.mark.parametrize("dtype", ["int32", "float32", "bfloat16", "int8"])
@pytest.mark.parametrize("kind", ["rows", "columns"])
def test_sums_along_an_axis(kind, dtype, device):
    for shape in shapes(ROWS if kind == "rows" else COLUMNS[:: 1 if dtype == "float32" else 3], device):
        x = numbers(shape, dtype)
        sums = np.cumsum(x.astype("i8"), 1)
        options = {"axis": 1, "dtype": dtype, "device": device}
        assert_same_bits(primitives.scan(x, **options), sums.astype(dtype))
        assert_same_bits(primitives.reduce(x, **options), sums[:, -1].astype(dtype))


@pytest.mark.parametrize("shape", [(301, 3), (9, 1025), (2, 20_001), (1, 9001, 4), (5, 300, 7)])
def test_operator_is_applied_in_order_along_an_axis(shape, device):
    x = maps(shape)
    expected = np.apply_along_axis(
        lambda row: np.array([np.uint64(1 << 32), *itertools.accumulate(row, compose)]), 1, x
    )
    assert_same_bits(primitives.scan(x, AFFINE, True, axis=1, device=device), expected[:, :-1])
    assert_same_bits(primitives.reduce(x, AFFINE, axis=1, device=device), expected[:, -1])


@pytest.mark.parametrize(("op", "dtype"), [("argmax", "float32"), ("argmin", "float16")])
def test_indices_count_along_the_axis_and_nan_wins(op, dtype, device):
    for shape in shapes(ROWS + COLUMNS[::3], device):
        x = numbers(shape, dtype)
        x.flat[::9973] = np.nan
        assert_same_bits(getattr(primitives, op)(x, axis=1, device=device), getattr(np, op)(x, 1))


def test_defaults_tuples_and_keepdims(device):
    x = numbers((4, 5, 6, 3), "int32")
    assert_same_bits(primitives.scan(x, device=device), x.cumsum(-1))
    assert_same_bits(primitives.scan(x, axis=None, device=device), x.cumsum())
    assert_same_bits(primitives.sort(x, axis=None, device=device), np.sort(x, None))
    for axis, keepdims in itertools.product([None, -1, (2, 1), (0, 2), (0, 3), ()], [False, True]):
        assert_same_bits(
            primitives.reduce(x, axis=axis, keepdims=keepdims, device=device), x.sum(axis, keepdims=keepdims)
        )


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 0, 4), (0, 0)])
def test_empty_axes(shape, device):
    x = np.empty(shape, "i4")
    for axis in range(x.ndim):
        assert_same_bits(primitives.scan(x, axis=axis, device=device), x.cumsum(axis))
        assert_same_bits(primitives.reduce(x, axis=axis, device=device), x.sum(axis))
        assert_same_bits(primitives.argmin(x, axis=axis, device=device), x.sum(axis) - 1)
        assert_same_bits(primitives.argsort(x, axis=axis, device=device), x.argsort(axis))
        assert primitives.topk(x, 0, axis, device=device)[1].size == 0


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(7, 300_001), (1, 20_001, 256), (1, 1_000_001, 4)])
def test_float_sums_have_the_same_bits_wherever_the_arrays_start(shape):
    host = np.random.default_rng(0).standard_normal(shape, np.float32)
    x = gpukit.to_device(host)
    shifted = gpukit.to_device(np.append(np.float32(0), host))
    shifted = gpukit.DeviceArray(shifted.pointer + 4, shape, x.dtype, (), shifted)
    for operation, exact in (primitives.scan, np.cumsum), (primitives.reduce, np.sum):
        first = operation(x, axis=1).numpy()
        assert np.allclose(first, exact(host, 1, np.float64), rtol=0, atol=0.02)
        for array in [x, shifted] * 3:
            assert_same_bits(operation(array, axis=1), first)


@pytest.mark.parametrize("length", [1, 2, 7, 32, 33, 1000, 1024, 1025, 8192, 8193, 70_001])
def test_rows_of_every_length_sort_bit_for_bit(length, device):
    keys = keys_of((300_000 // length + 1 if device == "cuda" else 2, length), "float32")
    keys[1] = np.random.default_rng(0).choice(keys[1, :5], length)
    for descending in False, True:
        order = stable_order(keys, descending)
        found = primitives.sort(keys, descending=descending, return_indices=True, device=device)
        assert_same_bits(found[1], order)
        assert_same_bits(found[0], np.take_along_axis(keys, order, 1))


@pytest.mark.parametrize(
    ("key", "value"),
    [("bfloat16", "int64"), ("float16", "int8"), ("int64", "float32"), ("float64", "int64"), ("bool", "int16")],
)
@pytest.mark.parametrize("shape", [(70, 100), (3, 5000), (3, 20_001)])
def test_rows_of_pairs_sort_in_place(key, value, shape, device):
    host = np.random.default_rng(0).choice(keys_of(1000, key), shape), numbers(shape, value)
    order, arrays = stable_order(host[0], True), [placed(array, device) for array in host]
    assert_same_bits(primitives.argsort(arrays[0], True, device=device), order)
    primitives.sort(*arrays, True, out=arrays, device=device)
    for found, array in zip(arrays, host, strict=True):
        assert_same_bits(found, np.take_along_axis(array, order, 1))


@pytest.mark.parametrize("shape", [(9, 300), (2, 9000), (1, 9000), (1, 700_001)])
@pytest.mark.parametrize("end", [11, 27, 32])
def test_rows_sort_on_some_bits_in_place_with_indices(shape, end, device):
    host = numbers(shape, "uint32")
    order, keys = stable_order(host.astype("i8") % 2**end >> 3), placed(host, device)
    out = keys, placed(np.empty(shape, "i8"), device)
    primitives.sort(keys, return_indices=True, bits=(3, end), out=out, device=device)
    assert_same_bits(out[1], order)
    assert_same_bits(keys, np.take_along_axis(host, order, 1))


@pytest.mark.parametrize("shape", [(100, 67), (3, 100, 17), (9001, 3), (5, 3, 2, 70)])
def test_sorts_go_along_any_axis(shape, device):
    keys = keys_of(shape, "float32")
    for axis in 0, -2:
        order = stable_order(keys, axis=axis)
        found = primitives.sort(placed(keys, device), axis=axis, return_indices=True, device=device)
        assert_same_bits(found[0], np.take_along_axis(keys, order, axis))
        assert_same_bits(found[1], order)
        assert_same_bits(primitives.argsort(keys, axis=axis, device=device), order)


@settings(max_examples=25)
@given(shape=array_shapes(max_dims=4, min_side=0, max_side=4), data=st.data())
def test_any_shape_gives_what_numpy_does(shape, data, device):
    x, axis = numbers(shape, "int64") >> 8, data.draw(st.integers(-len(shape), len(shape) - 1))
    assert_same_bits(primitives.scan(x, axis=axis, device=device), x.cumsum(axis))
    assert_same_bits(primitives.reduce(x, axis=axis, device=device), x.sum(axis))
    assert_same_bits(primitives.sort(x, axis=axis, device=device), np.sort(x, axis))
