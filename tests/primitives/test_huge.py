"""More than 2^32 elements. The input repeats with a prime period, so every right answer has a formula."""

import math

import numpy as np
import pytest

import gpukit
from gpukit import primitives, runtime

pytestmark = pytest.mark.gpu

N, PERIOD = 2**32 + 2**20 + 3, 251
CYCLES, REST = divmod(N, PERIOD)
COUNTS = np.array([CYCLES + (value < REST) for value in range(PERIOD)])

EACH = """
extern "C" __global__ void each(T* a, long long n, unsigned long long* wrong) {
    for (long long i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) {
        if (!wrong) a[i] = FORMULA;
        else if (a[i] != T(FORMULA)) atomicAdd(wrong, 1);
    }
}
"""


def each(array, formula, wrong):
    constants = {"T": array.dtype, "FORMULA": f"({formula})", "P": PERIOD, "C": CYCLES, "R": REST}
    gpukit.Kernel(EACH, "each", constants=constants)(array, math.prod(array.shape), wrong, grid=4096, block=256)


def made(formula, gigabytes, shape=N):
    runtime.release_scratch()
    if runtime.memory_info()[0] < gigabytes * 1e9:
        pytest.skip(f"needs {gigabytes} GB of free GPU memory")
    x = gpukit.empty(shape, np.uint8)
    each(x, formula, None)
    return x


def mistakes(array, formula):
    wrong = np.zeros(1, np.uint64)
    each(array, formula, wrong)
    return wrong[0]


def test_scan():
    x = made("i % P", 5)
    assert (
        mistakes(primitives.scan(x, exclusive=True, out=x), "i / P * (P * (P - 1) / 2) + i % P * (i % P - 1) / 2") == 0
    )


def test_reductions_and_histogram():
    x = made("i % P", 5)
    total = int(COUNTS @ np.arange(PERIOD))
    assert int(primitives.reduce(x, dtype="int64")) == total
    assert np.array_equal(primitives.histogram(x, PERIOD, (0, PERIOD)), COUNTS)
    assert int(primitives.histogram(x, 1, (0, PERIOD))) == N
    last = sum(i % PERIOD for i in range(N - 1000, N))
    assert primitives.segmented_reduce(x, [0, N - 1000, N], dtype="int64").numpy().tolist() == [total - last, last]
    each(x, "i == n - 2", None)
    assert int(primitives.argmax(x)) == N - 2


def test_select_and_partition():
    x = made("i == 5 ? 255 : (i - (i > 5)) % P", 10)
    kept = primitives.select(x, "x != 255")
    assert (len(kept), mistakes(kept, "i % P")) == (N - 1, 0)
    parted, count = primitives.partition(x, "x == 255", out=kept.buffer)
    assert (int(count), mistakes(parted, "i ? (i - 1) % P : 255")) == (1, 0)


def test_run_length_encode():
    x = made("i < n - 1000 ? 255 : (n - 1 - i) / 10", 40)
    values, counts = primitives.run_length_encode(x, out=(x, gpukit.empty(N, np.int64)))
    assert values.numpy().tolist() == [255, *range(99, -1, -1)]
    assert counts.numpy().tolist() == [N - 1000] + [10] * 100


def test_sort_and_argsort():
    x = made("i % P", 45)
    value, earlier = (
        "(i < R * (C + 1ll) ? i / (C + 1) : (i - R) / C)",
        "(i < R * (C + 1ll) ? i % (C + 1) : (i - R) % C)",
    )
    assert mistakes(primitives.sort(x), value) == 0
    assert mistakes(primitives.argsort(x), f"{earlier} * P + {value}") == 0


def test_rows_and_columns():
    rows, length = 2**24 + 1024, 256
    x = made("(i + i / 256) % 256", 15, (rows, length))
    assert mistakes(primitives.sort(x), "i % 256") == 0
    assert mistakes(primitives.topk(x, 1, largest=False)[1], "-i & 255") == 0
    assert mistakes(primitives.argmin(x, axis=1), "-i & 255") == 0
    assert mistakes(primitives.reduce(x, axis=0), f"{rows // 256 * 255 * 128}") == 0
    each(x, "1", None)
    assert mistakes(primitives.scan(x, dtype="uint8"), "i + 1") == 0
    assert mistakes(primitives.scan(x, axis=0, out=x), "i / 256 + 1") == 0


def test_segments_top_and_search():
    x = made("i < n - 3 ? i % P : 255", 15)
    assert primitives.topk(x, 5)[1].numpy().tolist() == [N - 3, N - 2, N - 1, PERIOD - 1, 2 * PERIOD - 1]
    each(x, "1", None)
    primitives.segmented_scan(x, [0, 5, N - 7], exclusive=True, out=x)
    assert mistakes(x, "i < 5 ? i : i < n - 7 ? i - 5 : i - n + 7") == 0
    each(x, "i == 9 ? 1 : i < n - 7 ? 0 : n - i", None)
    primitives.segmented_sort(x, [0, N - 7], out=x)
    assert mistakes(x, "i < n - 8 ? 0 : i == n - 8 ? 1 : i - n + 8") == 0
    assert primitives.searchsorted(x, np.uint8([1, 7])).numpy().tolist() == [N - 8, N - 1]


def test_unique():
    x = made("i % P", 60)
    values, counts = primitives.unique(x[: N // 2], return_counts=True)
    assert (values.numpy().tolist(), counts.numpy().sum()) == (list(range(PERIOD)), N // 2)
    del values, counts
    assert primitives.unique(x).numpy().tolist() == list(range(PERIOD))
