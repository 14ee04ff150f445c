"""Structs, prepared launches, graphs, and calls on a second GPU."""

import ctypes
import dataclasses

import cuda.bindings
import numpy as np
import pytest

import gpukit
from gpukit import ArgumentError, Kernel, Stream, expr, primitives, runtime, tfhe
from gpukit.runtime import Call, ContextGuard, Struct, driver
from gpukit.runtime.diagnose import find_nvcc
from gpukit.runtime.driver import check, cu
from gpukit.runtime.pinned import PinnedAllocation
from gpukit.table import HashTable
from tests.support import Graph, fill_late, nvcc_directly, python
from tests.tfhe.cases import TOY

gpu = pytest.mark.gpu

SOURCE = """
struct Range { short low; int high; };
struct Job { bool on; float* out; Range range; unsigned char tail; };
extern "C" __global__ void run(Job job, const float* x, int n) {
    *job.out = job.on + job.range.low + job.range.high + job.tail + (x ? *x : 0) + n;
}
"""
RANGE = Struct("Range", low="i2", high="i4")
FIELDS = {"on": "?", "out": "pointer", "range": RANGE, "tail": "u1"}
JOB = Struct("Job", **FIELDS)


def compile_with(source, **fields):
    return nvcc_directly(find_nvcc(), Kernel(source, "run", structs=[Struct("Job", **fields)]).unit.text, [])


@pytest.mark.nvcc
def test_struct_that_differs_from_the_compilers_is_refused():
    assert compile_with(SOURCE, **FIELDS)
    with pytest.raises(AssertionError, match=r"(?s)Job\.out differs.*Job\.range\.low differs.*Job\.tail differs"):
        compile_with(SOURCE, **FIELDS | {"out": "u8", "range": Struct("Range", low="i4", high="i4"), "tail": "i1"})
    with pytest.raises(AssertionError, match="Python's layout of Job"):  # the new field hides in the padding
        compile_with(SOURCE.replace("tail; }", "tail, more; }"), **FIELDS)


def test_struct_packs_as_numpy_lays_it_out():
    [record] = np.frombuffer(JOB.pack(True, 2**40, -3, 4, 5), JOB.dtype)
    assert record.tolist() == (True, 2**40, (-3, 4), 5)


@gpu
def test_prepared_launch_checks_every_argument():
    launch, out = Kernel(SOURCE, "run", structs=[JOB]).prepare(grid=1, block=1), gpukit.to_device(np.float32([0.5]))
    job = JOB.pack(True, out.pointer, -3, 40, 200)
    with Call(None, [out]) as call:
        for arguments, message in [
            ((job, None), "takes 3 arguments, not 2"),
            ((job[:-8], None, 0), "argument 1 of run takes 32 bytes"),
            ((job, gpukit.empty(1, "f8"), 0), "argument 2 of run points to float32, but the array holds float64"),
            ((job, np.zeros(1, "f4"), 0), "argument 2 of run takes an array or None, not a ndarray"),
            ((job, None, 2**31), "argument 3 of run has type int32, which cannot hold"),
        ]:
            with pytest.raises(ArgumentError, match=message):
                launch(call, arguments)
        launch(call, (job, out, 1000))
    assert float(out) == 1238.5


@gpu
def test_what_cannot_be_captured_is_refused_and_the_capture_goes_on():
    stream, x, out = Stream(), gpukit.to_device(np.arange(4)), gpukit.empty(4, "i8")
    garbage = [gpukit.empty(1000), Stream(), Kernel(SOURCE, "run").load(), PinnedAllocation(1000)]
    primitives.scan(x, out=out, stream=stream)
    with Graph(stream) as graph:
        for refused, message in [
            (lambda: primitives.scan(np.arange(4), out=out, stream=stream), "copy a host array"),
            (lambda: primitives.scan(x, out=np.empty(4, "i8"), stream=stream), "copy a host array"),
            (lambda: primitives.scan(x, stream=stream), "own a new result; give out="),
            (out.numpy, "give a result to the host"),
            (stream.synchronize, "make the host wait"),
        ]:
            with pytest.raises(ArgumentError, match=f"a CUDA graph is being captured, and cannot {message}"):
                refused()
        garbage.clear()
        primitives.scan(x, "max", transform="x * 12345", out=out, stream=stream)  # not even loaded yet
    graph.replay()
    assert out.numpy().tolist() == [0, 12345, 24690, 37035]


@gpu
def test_kernel_and_pinned_memory_outlast_their_queued_work():
    out, stream = gpukit.to_device(np.float32([0])), Stream()
    for keep_kernel in False, True:
        kernel, pinned = Kernel(SOURCE, "run").load(), PinnedAllocation(4)
        ctypes.c_float.from_address(pinned.pointer).value = 5 + keep_kernel
        fill_late(out, 0, stream, 0.2)
        with Call(stream, [out]) as call:
            kernel.prepare(grid=1, block=1)(call, (JOB.pack(False, out.pointer, 0, 0, 0), pinned.pointer, 0))
        kernel, pinned = (kernel, None) if keep_kernel else (None, pinned)
        assert float(out) == 5 + keep_kernel


@gpu
def test_count_that_a_graph_writes_is_never_lent_again():
    stream, x, out = Stream(), gpukit.to_device(np.arange(4)), gpukit.empty(4, "i8")
    primitives.select(x, "x > 0", out=out, stream=stream)
    with Graph(stream) as graph:
        primitives.select(x, "x > 0", out=out, stream=stream)
    totals = [primitives.reduce(x) for _ in range(2 * 4096)]
    graph.replay()
    stream.synchronize()
    assert set(map(int, totals)) == {6}


@pytest.fixture
def second_gpu(monkeypatch):
    """A second context on the one card. A launch of the other context's kernel fails in it, as on another GPU."""
    with ContextGuard() as first:
        parameters = [None] * (cuda.bindings.__version__ >= "13")
        context = check(cu.cuCtxCreate(*parameters, 0, first.ordinal))
    monkeypatch.setitem(driver._opened, 1, dataclasses.replace(first, ordinal=1, context=int(context)))
    yield driver._opened[1]
    runtime.release_scratch()


@gpu
def test_calls_run_on_the_gpu_of_their_arrays(second_gpu):
    first, host = runtime.device(), np.arange(100_000)[::-1]
    with ContextGuard(second_gpu):
        x, X = gpukit.to_device(host), gpukit.to_device(np.ones((3, 1), "f4"))
    for array in gpukit.to_device(host), x:
        ordered, total = primitives.sort(array), primitives.reduce(array[::2])
        assert (ordered.gpu, total.gpu, runtime.device()) == (array.gpu, array.gpu, first)
        assert (ordered.numpy().tolist(), int(total)) == (sorted(host), host[::2].sum())
    with pytest.raises(ArgumentError, match="an array is on GPU 0, and the call on GPU 1"):
        primitives.scan(x, out=gpukit.empty(x.size, x.dtype))

    table = HashTable(100, 1, device="cuda:1")
    table.insert_or_assign(x[:3], X)
    assert (len(table), table.find(host[:1])[0].tolist()) == (3, [[1]])
    for engine in "interpreter", "ptx":
        assert expr.Batch(["x1 + 1"] * 500, engine=engine, device="cuda:1").evaluate(X).numpy().sum() == 3000
    client, server = tfhe.keygen(TOY, seed=0, device="cuda:1")
    assert client.decrypt(server.apply(client.encrypt([1, 2]), lambda m: 7 - m)).tolist() == [6, 5]
    with pytest.raises(ArgumentError, match="an array is on GPU 1, and the call on GPU 0"):
        HashTable(100, 1).find(x)


@gpu
def test_gpu_that_does_not_exist_is_named():
    with pytest.raises(ArgumentError, match="there is no GPU 99"):
        primitives.scan([1], device="cuda:99")


@gpu
def test_older_architecture_gets_its_own_code_and_limits():
    script = """
import numpy, gpukit
kernel = gpukit.Kernel('extern "C" __global__ void k(int* out) { *out = __CUDA_ARCH__; }', "k")
kernel(out := numpy.zeros(1, "i4"), grid=1, block=1, shared=2**16)
print(out[0])
kernel(out, grid=1, block=1, shared=2**16 + 1)
"""
    done = python("-c", script, GPUKIT_ARCH="compute_75")
    assert (done.stdout, "but k can have 0 to 65536" in done.stderr) == ("750\n", True)
    assert "GPUKIT_ARCH is 'sm_75', but must be compute_75" in python("-c", script, GPUKIT_ARCH="sm_75").stderr
