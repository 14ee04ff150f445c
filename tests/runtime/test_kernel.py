import concurrent.futures

import numpy as np
import pytest

import gpukit
from gpukit import Kernel

pytestmark = pytest.mark.gpu

axpy = Kernel(
    """
    typedef long long Count;
    extern "C" __global__ void axpy(Real a, const Real* __restrict__ x, Real* y, Count n) {
        const Count i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] += a * x[i];
    }
    """,
    "axpy",
    constants={"Real": np.float32},
)


@pytest.mark.parametrize("n", [0, 1, 255, 1001])
@pytest.mark.parametrize("place", [np.array, gpukit.to_device])
def test_kernel_updates_host_and_device_arrays(n, place):
    x, y = np.arange(n, dtype="f4"), place(np.ones(n, "f4"))
    axpy(2, place(x), y, n, grid=-(-n // 256), block=256)
    np.testing.assert_array_equal(np.asarray(y), 1 + 2 * x)


def test_strided_host_array_is_updated_in_place():
    y = np.zeros(8, "f4")
    axpy(1.0, np.ones(4, "f4"), y[::2], 4, grid=1, block=4)
    assert y.tolist() == [1, 0] * 4


def test_every_kind_of_parameter_arrives():
    kernel = Kernel(
        """
        struct Pair { int a; float b; };
        extern "C" __global__ void mix(signed char a, double b, bool c, unsigned long long d, short e, Pair f,
                                       const void* nothing, double* out) {
            const double values[] = {double(a), b, double(c), double(d), double(e), double(f.a), f.b, double(!nothing)};
            for (int i = 0; i < 8; ++i) out[i] = values[i];
        }
        """,
        "mix",
    )
    out, pair = np.zeros(8), np.array((7, 0.5), "i4,f4")[()]
    kernel(-3, 0.1, True, 2**63, np.int64(-300), pair, None, out, grid=1, block=1)
    assert out.tolist() == [-3, 0.1, 1, 2**63, -300, 7, 0.5, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({0: "2"}, "argument 1 of axpy takes a number of type float32, not a str"),
        ({0: 1e300}, "argument 1 of axpy has type float32, which cannot hold"),
        ({1: np.ones(4)}, "argument 2 of axpy points to float32, but the array holds float64"),
        ({1: 1234}, "argument 2 of axpy takes an array or None"),
        ({2: np.broadcast_to(np.float32(1), 4)}, "argument 3 of axpy .* read-only"),
        ({3: 4.0}, "argument 4 of axpy takes a number of type int64, not a float"),
        ({3: 2**63}, "cannot hold"),
        ({4: 0}, "takes 4 arguments, not 5"),
    ],
)
def test_wrong_argument_is_refused_before_the_launch(change, message):
    y = gpukit.to_device(np.zeros(4, "f4"))
    arguments = dict(enumerate([2.0, np.ones(4, "f4"), y, 4])) | change
    with pytest.raises(gpukit.ArgumentError, match=message):
        axpy(*arguments.values(), grid=1, block=4)
    assert not y.numpy().any()


@pytest.mark.parametrize(
    "launch",
    [
        {"grid": -1},
        {"grid": (1, 2**16)},
        {"grid": 1.5},
        {"block": 0},
        {"block": (64, 64)},
        {"shared": 2**30},
        {"stream": "s"},
    ],
)
def test_impossible_launch_names_its_argument(launch):
    with pytest.raises(gpukit.ArgumentError, match=next(iter(launch))):
        axpy(1.0, None, None, 0, **{"grid": 1, "block": 1} | launch)


def test_shared_memory_beyond_48_kib_needs_no_ceremony():
    kernel = Kernel(
        "extern __shared__ volatile int s[];"
        'extern "C" __global__ void last(int* out) { s[15999] = 5; *out = s[15999]; }',
        "last",
    )
    out = np.zeros(1, "i4")
    kernel(out, grid=1, block=1, shared=64_000)
    assert out[0] == 5
    assert 0 < kernel.resources.registers < 32


def test_threads_launch_one_kernel_on_their_own_streams():
    def work(a):
        stream, x, y = gpukit.Stream(), np.ones(100, "f4"), gpukit.to_device(np.zeros(100, "f4"))
        for _ in range(50):
            axpy(a, x, y, 100, grid=1, block=128, stream=stream)
        return set(y.numpy())

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(8))) == [{50 * a} for a in range(8)]


def test_the_two_halves_are_told_apart():
    source = 'extern "C" __global__ void twice(T* x) { *x = 2 * float(*x); }'
    x = gpukit.to_device([1.5], "bfloat16")
    twice = Kernel(source, "twice", constants={"T": x.dtype})
    twice(x, grid=1, block=1)
    assert x.item() == 3
    with pytest.raises(gpukit.ArgumentError, match="points to bfloat16, but the array holds float16"):
        twice(np.ones(1, "f2"), grid=1, block=1)
