"""What needs no GPU of views and of DLPack: their arithmetic is checked against NumPy's, on host addresses."""

import ctypes
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpukit.runtime import DeviceArray, dlpack


def described(host):
    return DeviceArray(host.ctypes.data, host.shape, host.dtype, host.strides, host)


@given(st.slices(7), st.slices(7), st.sampled_from([(7,), (7, 3), (7, 0)]))
def test_views_are_where_numpys_are_and_overlap_as_they_do(first, second, shape):
    host = np.empty(shape, np.float32)
    whole = described(host)
    view, expected = whole[first], host[first]
    assert (view.shape, view.contiguous, view.owner is host) == (expected.shape, expected.flags.c_contiguous, True)
    assert not view.size or (view.pointer, view[-1].pointer) == (expected.ctypes.data, expected[-1:].ctypes.data)
    assert view.overlaps(whole[second]) == np.may_share_memory(expected, host[second])


@pytest.mark.parametrize("max_version", [None, (1, 0)])
@pytest.mark.parametrize("dtype", ["?", "u8", "f2", "c8"])
def test_capsule_names_the_gpu_and_keeps_its_owner_until_the_reader_lets_go(max_version, dtype):
    host = np.zeros((5, 6), dtype)[::-1, 1::2]
    host.flags.writeable = max_version is None
    capsule = dlpack.write(host.__array_interface__, owner := described(host), 3, max_version)
    tensor = dlpack._pointer(capsule, dlpack._name(capsule)) + 32 * bool(max_version)
    assert list((ctypes.c_int32 * 3).from_address(tensor + 8)) == [dlpack.CUDA, 3, 2]  # device, and ndim
    alive, streams, unread = weakref.ref(owner), [], [capsule]
    producer = SimpleNamespace(__dlpack__=lambda stream, **_: streams.append(stream) or unread.pop())
    interface, keeper = dlpack.read(producer, 77)
    assert (interface, streams) == (host.__array_interface__ | {"stream": 77}, [77])
    del owner, capsule
    assert alive()
    del keeper
    assert not alive()


def test_bfloat16_crosses_dlpack_under_its_own_code():
    interface = np.zeros(3, "u2").__array_interface__ | {"typestr": "bfloat16"}
    capsule = dlpack.write(interface, None, 0, None)
    assert ctypes.string_at(dlpack._pointer(capsule, dlpack._name(capsule)) + 20, 4) == bytes([4, 16, 1, 0])
    assert dlpack.read(SimpleNamespace(__dlpack__=lambda **_: capsule), 1)[0]["typestr"] == "bfloat16"
