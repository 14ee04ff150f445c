from types import SimpleNamespace

import numpy as np
import pytest

import gpukit
from gpukit import Kernel, Stream, runtime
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
        ({"shape": (4,), "strides": (8,)}, "must be C-contiguous"),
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
