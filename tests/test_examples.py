"""Each example runs, and its series tell the truth about it."""

import pytest

from examples.benchmarks import prefix_sum, with_cupy, with_pycuda, with_pytorch, with_triton

pytestmark = pytest.mark.gpu


def series(case, param, *names):
    try:
        case.setup(param)
    except NotImplementedError as reason:
        pytest.skip(str(reason))
    return [getattr(case, f"track_{name}")(param) for name in names]


@pytest.mark.parametrize(
    "example", [with_pycuda.Twice, with_cupy.SortInPlace, with_pytorch.MatrixProduct, with_triton.Softmax]
)
def test_examples_kernels_are_seen(example):
    launches, registers, ratio = series(example(), example.params[0][0], "launches", "registers", "ceiling_ratio")
    assert launches >= 1
    assert 8 <= registers <= 255
    assert 0 < ratio < 10_000


def test_thrusts_hidden_allocation_is_caught():
    names = "allocations", "frees", "syncs"
    assert series(prefix_sum.PrefixSum(), "cub", *names) == [0, 0, 0]
    assert all(count >= 1 for count in series(prefix_sum.PrefixSum(), "thrust", *names))
