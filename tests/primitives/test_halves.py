"""float16, bfloat16 and bool, in the primitives that have no tests of their own for every type."""

import numpy as np
import pytest

import gpukit
from gpukit import primitives
from gpukit.primitives import Function, Operator, tuning
from tests.primitives.cases import HALVES, assert_same_bits, keys_of, numbers

each_half = pytest.mark.parametrize("dtype", HALVES)


@each_half
def test_sums_are_float32_sums_rounded_once(dtype, device):
    for n in 1001, tuning.SMALL + 77:
        x = numbers(n, dtype)
        sums = np.cumsum(x.astype("f4"))
        assert_same_bits(primitives.scan(x, device=device), sums.astype(dtype))
        assert_same_bits(primitives.reduce(x, device=device), sums[-1].astype(dtype))
    totals = primitives.segmented_reduce(x, [0, 5, 5, n], device=device)
    assert_same_bits(totals, np.array([sums[4], 0, sums[-1] - sums[4]]).astype(dtype))


@each_half
def test_ones_are_counted_past_where_a_half_stops(dtype, device):
    x = np.ones(70_001, dtype)
    assert primitives.reduce(x[:4096], device=device) == 4096
    assert_same_bits(primitives.reduce(x, dtype="float32", device=device), np.float32(x.size))
    assert primitives.scan(x, out=np.empty(x.size, "f4"), device=device)[-1] == x.size
    assert_same_bits(primitives.reduce(np.ones(4096, "i1"), dtype=dtype, device=device), np.array(4096, dtype))


@each_half
def test_extremes_and_expressions(dtype, device):
    x = np.random.default_rng(0).standard_normal(5001).astype(dtype)
    wide = x.astype("f4")
    assert_same_bits(primitives.scan(x, "max", device=device), np.maximum.accumulate(wide).astype(dtype))
    assert primitives.argmin(x, device=device) == wide.argmin()
    large = Function("x * 60000 > 70000", lambda x: x * 60000 > 70000)
    assert_same_bits(primitives.select(x, large, device=device), x[wide * 60000 > 70000])
    assert primitives.partition(x, large, device=device)[1] == (wide * 60000 > 70000).sum()
    x[77] = np.nan
    assert primitives.argmin(x, device=device) == 77
    assert primitives.reduce(x, Operator("fmaxf(a, b)", -np.inf, np.fmax), device=device) == wide.max()


@each_half
def test_runs_and_histograms_compare_values_and_not_bits(dtype, device):
    x = np.array([0.0, -0.0, np.nan, np.nan, 1, 1, 1], dtype)
    assert primitives.run_length_encode(x, device=device)[1].tolist() == [2, 1, 1, 3]
    x, edges = keys_of(30_001, dtype), np.array([-3, -0.1, 0, 1e-3, 7], dtype)
    with np.errstate(invalid="ignore"):
        wide = x.astype("f4")
    assert_same_bits(primitives.histogram(x, 1000, (-2, 3), device=device), np.histogram(wide, 1000, (-2, 3))[0])
    assert_same_bits(primitives.histogram(x, edges, device=device), np.histogram(wide, edges.astype("f4"))[0])


def test_least_and_greatest_of_bools_are_all_and_any(device):
    x = np.arange(5001) == 3000
    assert_same_bits(primitives.scan(x, "max", device=device), np.logical_or.accumulate(x))
    assert_same_bits(primitives.reduce(~x, "min", device=device), np.False_)
    assert primitives.argmax(x, device=device) == 3000
    odd = Operator("a != b", False, np.not_equal)
    assert_same_bits(primitives.scan(~x, odd, device=device), np.cumsum(~x) % 2 == 1)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_bfloat16_comes_and_goes_as_the_callers_own(library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip("jax.numpy" if library == "jax" else library)
    x = module.from_dlpack(gpukit.to_device([[1, 3, 2], [6, 5, 4]], "bfloat16"))
    sums, (best, indices) = primitives.scan(x), primitives.topk(x, 1, axis=0)
    assert (type(sums), x.dtype, sums.dtype, best.dtype) == (type(x), *[module.bfloat16] * 3)
    assert (sums.tolist(), best.tolist(), indices.tolist()) == ([[1, 4, 6], [6, 11, 15]], [[6, 5, 4]], [[1, 1, 1]])
    assert primitives.unique(x).values.tolist() == [1, 2, 3, 4, 5, 6]


def test_pytorchs_bfloat16_on_the_host_is_taken_like_its_other_types(device):
    torch = pytest.importorskip("torch")
    found = primitives.scan(torch.tensor([1.5, 2], dtype=torch.bfloat16), device=device)
    assert_same_bits(found, np.array([1.5, 3.5], "bfloat16"))
