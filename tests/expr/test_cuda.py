import weakref

import numpy as np
import pytest

import gpukit
from benchmarks import oracle
from benchmarks.population import Workload
from gpukit import runtime, to_device
from gpukit.expr import Batch
from gpukit.runtime.memory import Allocation
from tests.expr.formulas import inputs
from tests.support import Graph, fill_late, overwrite

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("rows", [362, 20_001])
def test_warm_call_is_one_launch_with_no_allocation_copy_or_wait(driver_calls, rows):
    work = Workload.make(500, rows)
    batch, stream, (X, y, params) = (
        Batch(work.expressions),
        gpukit.Stream(),
        map(to_device, (work.X, work.y, work.params)),
    )
    matrix, losses = batch.evaluate(X, params, stream=stream), batch.loss(X, y, params, stream=stream)
    driver_calls.clear()
    batch.evaluate(X, params, out=matrix, stream=stream)
    batch.loss(X, y, params, out=losses, stream=stream)
    assert {name: len(calls) for name, calls in driver_calls.items()} == {"cuLaunchKernelEx": 2}
    oracle.verify(work, matrix.numpy(), samples=20)
    oracle.verify(work, losses.numpy(), samples=20)


def test_tuning_loop_sends_only_its_parameters(driver_calls):
    X, y, params = inputs(100, 362)
    batch, X, y = Batch(["p1 * x1"] * 100), to_device(X), to_device(y)
    out = batch.loss(X, y, params)
    driver_calls.clear()
    batch.loss(X, y, params + 1, out=out)
    assert [size for _, _, size, _ in driver_calls.pop("cuMemcpyHtoDAsync")] == [params.nbytes]
    assert list(driver_calls) == ["cuLaunchKernelEx"]


@pytest.mark.parametrize(("count", "rows"), [(20_000, 362), (10_000, 10_860), (1000, 300_001)])
@pytest.mark.parametrize("lone_leaves", [False, True])
def test_loss_takes_at_most_16_bytes_a_node(monkeypatch, count, rows, lone_leaves):
    work = Workload.make(count, rows)
    texts = ["x1", "p1", "2.5", "x2"] * 5000 if lone_leaves else work.expressions
    X, y, params = map(to_device, (work.X, work.y, np.resize(work.params, (len(texts), 6))))
    out = gpukit.empty(len(texts))
    runtime.release_scratch()
    made, allocate = weakref.WeakSet(), Allocation.__init__
    monkeypatch.setattr(Allocation, "__init__", lambda self, nbytes: allocate(self, nbytes) or made.add(self))
    batch = Batch(texts, fastmath=True)
    batch.loss(X, y, params, out=out)
    assert 0 < sum(memory.nbytes for memory in made) <= 16 * batch.postfix.nodes
    oracle.verify(Workload(texts, work.X, work.y, params.numpy()), out.numpy(), samples=8)


def test_widest_batch_fits_in_shared_memory():
    X = np.random.default_rng(0).random((1024, 16))
    loss = Batch([" + ".join(f"x{i}" for i in range(1, 17))], dtype="float64").loss(X, X[:, 0])
    np.testing.assert_allclose(loss, np.mean(X[:, 1:].sum(axis=1) ** 2))


@pytest.mark.parametrize("engine", ["interpreter", "ptx", "auto"])
@pytest.mark.parametrize("rows", [362, 50_001])
def test_graph_is_replayed_with_new_contents(engine, rows):
    work, stream = Workload.make(200, rows), gpukit.Stream()
    batch, arrays = Batch(work.expressions, engine=engine), [to_device(a) for a in (work.X, work.y, work.params)]

    def calls(X, y, params, out=(None,) * 5):
        return (
            batch.evaluate(X, params, out=out[0], stream=stream),
            batch.loss(X, y, params, "r2", out=out[1], stream=stream),
            batch.gradient(X, y, params, out=out[2], stream=stream),
            batch.fit(X, y, params, 3, 2, out=out[3], stream=stream),
            batch.fit(X, y, iterations=3, out=out[4], stream=stream),
        )

    out = calls(*arrays)
    with Graph(stream) as graph:
        calls(*arrays, out)
    for scale in 0.5, 0.75:
        contents = [scale * array for array in (work.X, work.y, work.params)]
        overwrite(arrays, contents)
        graph.replay()
        for found, expected in zip(out, calls(*contents), strict=True):
            for name in ("params", "loss", "converged") if hasattr(found, "loss") else ("",):
                np.testing.assert_array_equal(getattr(found, name, found).numpy(), getattr(expected, name, expected))


@pytest.mark.parametrize("engine", ["interpreter", "ptx"])
def test_loss_has_the_same_bits_on_every_run_and_stream(engine):
    work = Workload.make(300, 50_000)
    batch, arrays = Batch(work.expressions, engine=engine), [to_device(a) for a in (work.X, work.y, work.params)]
    streams = [gpukit.Stream(), gpukit.Stream()]
    outs = [gpukit.empty(300) for _ in range(10)]
    for i, out in enumerate(outs):
        batch.loss(*arrays, out=out, stream=streams[i % 2])
    assert len({out.numpy().tobytes() for out in outs}) == 1


def test_evaluation_waits_for_the_stream_of_its_input():
    batch, X, out = Batch(["x1 + 1"]), to_device(np.zeros((5, 1), "f4")), gpukit.empty((1, 5))
    batch.evaluate(X, out=out)
    fill_late(X, 7, gpukit.Stream())
    assert batch.evaluate(X, out=out, stream=gpukit.Stream()).numpy().tolist() == [[8] * 5]


@pytest.mark.parametrize("engine", ["interpreter", "ptx"])
def test_cupy_views_are_read_in_place_whatever_their_strides(engine):
    cupy = pytest.importorskip("cupy")
    table, _, params = inputs(2, 777, variables=5)
    batch = Batch(["x1 * p1 - x2", "x2"], engine=engine)
    for arrange in [lambda t: t, lambda t: t.T.copy().T, lambda t: t[::-3, 1::2]]:
        host, view = arrange(table), arrange(cupy.asarray(table))
        matrix, losses = batch.evaluate(view, params), batch.loss(view, view[:, -1], params)
        np.testing.assert_array_equal(cupy.asarray(matrix).get(), batch.evaluate(host, params))
        np.testing.assert_array_equal(cupy.asarray(losses).get(), batch.loss(host, host[:, -1], params))


@pytest.mark.parametrize("rows", [1, 361, 362, 1000])
@pytest.mark.parametrize("offset", range(4))
def test_pytorch_out_at_any_offset_is_filled_and_nothing_around_it(rows, offset):
    torch = pytest.importorskip("torch")
    X = torch.rand(rows, 1, device="cuda")
    around = torch.full((50 * rows + 16,), -1.0, device="cuda")
    out = around[8 + offset :][: 50 * rows].view(50, rows)
    assert Batch([f"x1 + {i}" for i in range(50)]).evaluate(X, out=out) is out
    assert torch.equal(out, X.T + torch.arange(50, device="cuda")[:, None])
    assert (around == -1).sum() == 16


def test_wrong_device_array_is_refused():
    batch, X = Batch(["x1"]), to_device(np.ones((4, 1), "f4"))
    with pytest.raises(gpukit.ArgumentError, match="X holds float64, but the batch's dtype is float32"):
        batch.evaluate(to_device(np.ones((4, 1))))
    with pytest.raises(gpukit.ArgumentError, match="out overlaps X"):
        batch.evaluate(X, out=runtime.DeviceArray(X.pointer, (1, 4), X.dtype, (16, 4), X))


@pytest.mark.parametrize(("count", "rows"), [(5000, 2**20 + 1), (1, 2**32 + 5)])
@pytest.mark.parametrize("engine", ["interpreter", "ptx"])
def test_offsets_beyond_32_bits(count, rows, engine):
    torch = pytest.importorskip("torch")
    if runtime.memory_info()[0] < 12 * count * rows:
        pytest.skip("needs 60 GB of GPU memory")
    X = torch.ones(rows, 1, device="cuda")
    X[-1] = 2**20
    batch, params = Batch(["x1 + p1"] * count, engine=engine), np.arange(count, dtype="f4")
    matrix = torch.as_tensor(batch.evaluate(X, params), device="cuda")
    assert matrix[-1, -2:].tolist() == [count, count - 1 + 2**20]
    assert matrix[:, :-1].amax(dim=1).tolist() == matrix[:, :-1].amin(dim=1).tolist() == (params + 1).tolist()
    loss = batch.loss(X, X[:1, 0].expand(rows), params).tolist()
    np.testing.assert_allclose(loss[0], (2**20 - 1) ** 2 / rows, rtol=1e-6)
    del X, matrix
    torch.cuda.empty_cache()
