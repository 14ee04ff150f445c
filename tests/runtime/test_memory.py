import pickle

import numpy as np
import pytest

import gpukit
from gpukit import runtime
from gpukit.runtime import Call, Stream
from gpukit.runtime.memory import Workspace
from tests.support import fill_late, late_fill

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def _empty_pool():
    late_fill.load()
    runtime.synchronize()
    runtime.release_scratch()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (7,), (3, 5, 2)])
@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "c16"])
def test_array_comes_back_from_the_device_unchanged(shape, dtype):
    host = np.random.default_rng(0).integers(0, 100, shape).astype(dtype).T
    np.testing.assert_array_equal(gpukit.to_device(host).numpy(), host, strict=True)


@pytest.mark.parametrize("array", [["a"], [object()], np.zeros(2, ">f4")])
def test_data_with_no_meaning_on_a_gpu_is_refused(array):
    with pytest.raises(gpukit.ArgumentError, match="must hold numbers"):
        gpukit.to_device(array)


@pytest.mark.parametrize("wanted", [2**41, 2**70])
def test_running_out_of_memory_gives_the_sizes_and_leaves_the_process_usable(wanted):
    with pytest.raises(gpukit.OutOfMemoryError, match=f"wanted {wanted:,} bytes, and [0-9,]+ are free") as caught:
        gpukit.empty(wanted, "u1")
    assert 0 < pickle.loads(pickle.dumps(caught.value)).free < wanted  # noqa: S301
    assert gpukit.to_device([1, 2]).numpy().tolist() == [1, 2]


def test_idle_scratch_is_given_up_when_memory_runs_out():
    most = runtime.memory_info()[0] * 2 // 3
    with Call(None, []) as call:
        call.scratch((most,), "u1")
    del call
    assert gpukit.empty(most, "u1").nbytes == most
    assert not Workspace.idle


def test_only_the_scratch_of_a_finished_part_is_reused():
    with runtime.Call(None, ()) as call:
        kept = call.reserve(4000)
        with call.reusing_scratch():
            first, second = call.reserve(4000), call.reserve(4000)
        assert len({kept, first, second}) == 3
        assert {call.reserve(4000), call.reserve(4000)} == {first, second}


def busy_scratch(stream):
    with Call(stream, []) as call:
        scratch = call.scratch((1000,), "f4")
        fill_late(scratch, 1, stream, seconds=0.2)
    return scratch.pointer


def test_scratch_is_reused_on_its_stream_but_not_shared_with_another_until_it_is_idle():
    first, second, third = Stream(), Stream(), Stream()
    mine = busy_scratch(first)
    assert busy_scratch(first) == mine
    other = busy_scratch(second)
    assert other != mine
    runtime.synchronize()
    assert busy_scratch(third) in (mine, other)


def test_columns_lie_apart_and_a_scalar_outlives_its_call():
    with Call(None, []) as call:
        first, second = call.columns(1001, "u1", "f8")
        total = call.scalar("i4")
        call.clear(total.pointer, total.nbytes, 1)
        with pytest.raises(gpukit.ArgumentError, match="may have 8 bytes"):
            call.scalar("c16")
    assert (first.overlaps(second), second.pointer % 8, second.shape, int(total)) == (False, 0, (1001,), 0x01010101)


def test_growing_requests_leave_no_trail_of_blocks():
    for size in range(100_000, 200_000, 1000):
        with Call(None, []) as call:
            call.scratch((size,), "u1")
    assert sum(workspace.nbytes for workspace in Workspace.idle) < 2 * 200_000
