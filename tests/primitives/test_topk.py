import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpukit import primitives
from tests.primitives.cases import assert_same_bits, keys_of, numbers, stable_order

# (rows, length, k), by the method that they take
IN_REGISTERS = [(1001, 1, 1), (1001, 7, 7), (1001, 256, 8), (33, 255, 3), (9, 2047, 16), (2, 520, 32)]
IN_ONE_BLOCK = [(500, 300, 40), (3, 4096, 1000)]
THROUGH_CHUNKS = [(5, 50_257, 50), (2, 131_072, 1), (1, 3_000_001, 257), (1, 4_000_001, 9001)]
BY_SORTING = [(9, 100, 99), (2, 9001, 9001), (1, 100_001, 30_000)]


def assert_top(x, k, largest, device):
    expected = stable_order(x, largest)[..., :k]
    values, indices = primitives.topk(x, k, largest=largest, device=device)
    assert_same_bits(indices, expected)
    assert_same_bits(values, np.take_along_axis(x, expected, -1))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64", "int8", "uint32", "int64", "bool"])
@pytest.mark.parametrize("method", ["registers", "chunks"])
def test_top_is_the_start_of_a_stable_sort(dtype, method, device):
    cases = IN_REGISTERS if method == "registers" else IN_ONE_BLOCK + THROUGH_CHUNKS + BY_SORTING
    for rows, length, k in (
        cases[:3] if device == "cpu" else cases if dtype in ("bfloat16", "float32") else cases[2:5:2]
    ):
        x = keys_of((rows, length), dtype)
        assert_top(x, k, True, device)
        assert_top(x, k, False, device)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["normal", "equal", "rising", "falling", "few", "nan", "zeros", "last"])
def test_any_data_in_long_rows(kind):
    for rows, length, k in THROUGH_CHUNKS[::2]:
        normal = np.random.default_rng(0).standard_normal((rows, length), np.float32)
        x = {
            "normal": lambda x: x,
            "equal": lambda x: np.full_like(x, -np.inf),
            "rising": np.sort,
            "falling": lambda x: -np.sort(x),
            "few": np.round,
            "nan": lambda x: np.where(abs(x) < 3.9, np.float32("nan"), x),
            "zeros": lambda x: x * 0,
            "last": lambda x: np.concatenate([-abs(x[:, 1:]) - 2, x[:, :1] * 0 - 1], 1),
        }[kind](normal)
        assert_top(x, k, True, "cuda")
        assert_top(x, k, False, "cuda")


@pytest.mark.parametrize(("length", "k"), [(256, 8), (50_257, 50), (50_257, 600)])
def test_unsorted_top_has_the_same_members(length, k, device):
    x = numbers((3, length), "float32")
    values, indices = primitives.topk(x, k, sorted=False, device=device)
    assert_same_bits(np.sort(indices), np.sort(stable_order(x, True)[:, :k]))
    assert_same_bits(values, np.take_along_axis(x, indices, 1))


def test_any_axis_or_none(device):
    x = numbers((40, 33, 17), "float32")
    for axis in 0, 1:
        assert_same_bits(
            primitives.topk(x, 5, axis, device=device)[1], stable_order(x, True, axis).take(range(5), axis)
        )
    assert_same_bits(primitives.topk(x, 5, None, device=device)[1], stable_order(x.ravel(), True)[:5])


@settings(max_examples=30)
@given(x=arrays(np.float32, st.sampled_from([5, 3000, 9000])), k=st.integers(0, 5), largest=st.booleans())
def test_order_is_that_of_pythons_sorted(x, k, largest, device):
    ranks = [(1, 0) if key != key else (0, key) for key in x.tolist()]
    expected = sorted(range(x.size), key=ranks.__getitem__, reverse=largest)[:k]
    assert primitives.topk(x, k, largest=largest, device=device)[1].tolist() == expected
