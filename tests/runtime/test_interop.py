import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import gpukit
from gpukit import Kernel, Stream, primitives, runtime
from gpukit.table import HashTable
from tests.support import fill_late, late_fill

pytestmark = pytest.mark.gpu

copy = Kernel('extern "C" __global__ void copy(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x]; }', "copy")


@pytest.fixture(autouse=True)
def _loaded():
    """Loading a module synchronises, which would hide a missing wait."""
    copy.load()
    late_fill.load()


def foreign(array, **changes):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__ | changes, keep=array)


def zeros():
    return gpukit.to_device(np.zeros(8, "f4"))


def test_work_waits_for_the_stream_that_an_array_names():
    producer, x, y = Stream(), zeros(), zeros()
    fill_late(x, 7, producer)
    assert x.__cuda_array_interface__["stream"] == producer.handle
    copy(foreign(x), y, grid=1, block=8, stream=Stream())
    assert set(y.numpy()) == {7}


def test_an_arrays_stream_waits_for_work_on_another():
    owner, other, x, y = Stream(), Stream(), zeros(), zeros()
    late_fill(foreign(x, stream=owner.handle), 8, 7, 50_000_000, grid=1, block=8, stream=other)
    copy(foreign(x, stream=None), y, grid=1, block=8, stream=owner)
    assert set(y.numpy()) == {7}


def test_unusable_interface_is_refused():
    x, host = zeros(), np.zeros(8, "f4")
    for changes, message in [
        ({"data": (host.ctypes.data, False)}, "does not point to GPU memory"),
        ({"data": (x.pointer + 1, False)}, "not aligned"),
        ({"mask": x}, "masked"),
    ]:
        with pytest.raises(gpukit.ArgumentError, match=message):
            copy(foreign(x, **changes), zeros(), grid=1, block=4)


def test_pytorch_shares_memory_both_ways_on_its_current_stream():
    torch = pytest.importorskip("torch")
    y = zeros()
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(8, device="cuda")
        torch.cuda._sleep(50_000_000)
        x += 7
        assert runtime.as_device_array(x).pointer == x.data_ptr()
        copy(x, y, grid=1, block=8)
        assert y.stream.handle == torch.cuda.current_stream().cuda_stream
        shared = torch.as_tensor(y, device="cuda")
        assert shared.data_ptr() == y.pointer
        del y
        assert shared.tolist() == [7] * 8
    with pytest.raises(gpukit.ArgumentError, match="grad"):
        copy(x.requires_grad_(), zeros(), grid=1, block=8)


def test_cupy_shares_memory_both_ways_on_its_current_stream():
    cupy = pytest.importorskip("cupy")
    y = zeros()
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(8, "f4")
        fill_late(x, 7, None)
        copy(x, y, grid=1, block=8)
    del x  # the result keeps the stream alive
    shared = cupy.asarray(y)
    assert shared.data.ptr == y.pointer
    assert shared.tolist() == [7] * 8


def test_pinned_host_array_may_change_as_soon_as_the_call_returns():
    cupyx = pytest.importorskip("cupyx")
    stream, x, y = Stream(), cupyx.zeros_pinned(8, "f4"), zeros()
    fill_late(y, 1, stream)
    copy(x, y, grid=1, block=8, stream=stream)
    x[:] = 9
    assert set(y.numpy()) == {0}


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_dlpack_orders_the_consumers_stream_after_the_producers(library):
    module = pytest.importorskip(library)
    for _ in range(2):  # the first round loads the library's kernels, which synchronises
        x, y = zeros(), zeros()
        fill_late(x, 7, Stream())
        with module.cuda.Stream() if library == "torch" else module.cuda.Stream(non_blocking=True):
            shared = module.from_dlpack(x) + 1
            fill_late(runtime.as_device_array(shared), 9, None)
            copy(OnlyDlpack(shared), y, grid=1, block=8, stream=Stream())
            assert set(y.numpy()) == {9}
            fill_late(x, 5, Stream())
            assert module.from_dlpack(x[::2]).tolist() == [5] * 4


def test_dlpack_array_is_held_until_its_work_is_over():
    x, y, stream = zeros(), zeros(), Stream()
    alive = weakref.ref(x)
    fill_late(y, 1, stream)
    copy(OnlyDlpack(x), y, grid=1, block=8, stream=stream)
    del x
    assert alive()
    stream.synchronize()
    copy(y, y, grid=1, block=8)
    assert not alive()


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_results_are_the_callers_arrays_in_order_on_the_current_stream(library):
    module = pytest.importorskip(library)
    for explicit in None, None, Stream():
        with module.cuda.Stream() if library == "torch" else module.cuda.Stream(non_blocking=True):
            x = module.from_dlpack(gpukit.to_device(np.zeros((4, 6), "f4")))
            fill_late(runtime.as_device_array(x), 2, None)
            sums = primitives.scan(x[:, 1], stream=explicit)
            assert (type(sums), (sums + 1).tolist()) == (type(x), [3, 5, 7, 9])
            assert primitives.reduce(x.T[::2], stream=explicit).item() == 24
            primitives.scan(sums, out=x[:, 0], stream=explicit)
            assert x[:, :2].tolist() == [[2, 2], [6, 2], [12, 2], [20, 2]]


def test_pytorch_is_told_of_writes_and_refused_where_its_memory_would_mislead():
    torch = pytest.importorskip("torch")
    x, weight = torch.ones(4, device="cuda"), torch.ones(4, device="cuda", requires_grad=True)
    loss = (weight * x).sum()
    primitives.scan(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert primitives.scan(x, out=torch.empty_like(x)).tolist() == [1, 3, 6, 10]
    for tensor, message in (
        (x.to(torch.float8_e5m2), "float8_e5m2"),
        (x._neg_view(), "lazy view"),
        (x.to_sparse(), "cannot be shared"),
    ):
        with pytest.raises(gpukit.ArgumentError, match=message):
            primitives.scan(tensor)


def test_pytorchs_graph_takes_calls_without_out_too():
    torch = pytest.importorskip("torch")
    x, table, graph = torch.zeros(1000, device="cuda"), HashTable(4096, 1), torch.cuda.CUDAGraph()

    def step():
        keys = primitives.argsort(x)
        table.insert_or_assign(keys, primitives.scan(x)[:, None])
        return table.find(keys[:3])[0], primitives.select(x, "x > 1")

    step()
    with torch.cuda.graph(graph):
        found, kept = step()
    for value in 1, 2:
        x.fill_(value)
        graph.replay()
        assert (found[:, 0].tolist(), len(kept)) == ([value, 2 * value, 3 * value], 1000 * (value - 1))
    assert table.clock == 6


def test_jax_arrays_give_jax_arrays_with_all_their_bits(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x = jax.numpy.full(2**22, 2**20, "int32") + 1
    sums, kept = primitives.scan(x), primitives.select(jax.numpy.arange(9.0), "x > 6")
    assert isinstance(sums, jax.Array)
    assert np.asarray(sums)[-1] == int(primitives.reduce(x)) == 2**22 * (2**20 + 1)
    assert (kept.values + 1).tolist() == [8, 9]
    evicted = HashTable(1, 1).insert_and_evict([2**40, 2**41], jax.numpy.ones((2, 1)))
    assert evicted.numpy().keys.tolist() == [2**40]
    fill_late(late := zeros(), 7, Stream())
    assert float(jax.numpy.from_dlpack(late).sum()) == 56
    with pytest.raises(gpukit.ArgumentError, match="out is read-only"):
        primitives.sort(x, out=x)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
def test_transposed_arrays_are_copied_both_ways(dtype):
    for shape in (1, 64, 128), (3, 65, 17), (2, 16, 1001):
        host = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
        source, target = gpukit.to_device(host), gpukit.to_device(np.zeros_like(host))
        view = host[::-1, 1:, 1:].swapaxes(1, 2)
        offset = view.ctypes.data - host.ctypes.data
        views = [gpukit.DeviceArray(a.pointer + offset, view.shape, a.dtype, view.strides, a) for a in (source, target)]
        with runtime.Call(None, views) as call:
            dense = call.input(views[0])
            call.copy(call.output(views[1]).pointer, dense.pointer, dense.nbytes)
            assert np.array_equal(dense.numpy(), view)
        host[:, 0] = host[:, :, 0] = 0
        assert np.array_equal(target.numpy(), host)
