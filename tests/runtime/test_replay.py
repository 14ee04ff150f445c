"""A call that is repeated on the same memory is replayed, and must give just what it would have given."""

import contextlib

import numpy as np
import pytest

import gpukit
from gpukit import expr, primitives, runtime
from gpukit.runtime import Operands
from gpukit.table import HashTable
from tests.support import Graph, fill_late
from tests.table.cases import STRATEGIES, contents

pytestmark = pytest.mark.gpu


class Library:
    def __init__(self, name):
        self.module = pytest.importorskip(name)
        self.stream = self.module.cuda.Stream

    def array(self, host):
        return self.module.from_dlpack(gpukit.to_device(host))

    def fill(self, array, host):
        array[...] = self.array(host)


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    return Library(request.param)


@pytest.fixture
def checked(monkeypatch):
    """Gains an item for each call on the GPU that is not replayed."""
    calls, call = [], Operands.call
    monkeypatch.setattr(Operands, "call", lambda *given: calls.append(1) or call(*given))
    return calls


@pytest.mark.parametrize("n", [1001, 2**20 + 3])
@pytest.mark.parametrize("own_stream", [False, True])
def test_primitives_see_new_contents_and_moved_scratch(library, n, own_stream, checked):
    with library.stream() if own_stream else contextlib.nullcontext():
        x, sums, keys, values = (library.array(np.zeros(size, "i8")) for size in (2 * n, n, n, n))
        counts, total = library.array(np.zeros(20_000, "i8")), library.array(np.zeros(1, "i8"))
        for turn in range(10):
            library.fill(x, host := np.random.default_rng(turn).integers(0, 20_000, 2 * n))
            checked.clear()
            assert primitives.scan(x[::2], out=sums) is sums
            primitives.sort(x[:n], x[n:], out=(keys, values))
            primitives.histogram(x, 20_000, (0, 20_000), out=counts)
            primitives.reduce(x, "max", out=total)
            assert turn not in (4, 9) or not checked
            expected = host[::2].cumsum(), host[n:][host[:n].argsort(kind="stable")], np.bincount(host, None, 20_000)
            for found, right in zip((sums, values, counts, total), (*expected, [host.max()]), strict=True):
                np.testing.assert_array_equal(runtime.as_device_array(found).numpy(), right)
            if turn == 4:
                runtime.release_scratch()


def test_any_other_argument_or_layout_is_not_taken_for_the_recorded_call(library):
    x, out = library.array(np.arange(8, dtype="f4")), library.array(np.zeros(4, "f4"))
    for _ in range(4):
        assert primitives.scan(x[:4], out=out).tolist() == [0, 1, 3, 6]
        assert primitives.scan(x[::2], out=out).tolist() == [0, 2, 6, 12]
        assert primitives.scan(x[4:], out=out).tolist() == [4, 9, 15, 22]
        assert primitives.scan(x[:4], exclusive=True, out=out).tolist() == [0, 0, 1, 3]
        assert primitives.scan(x[:4], "max", out=out).tolist() == [0, 1, 2, 3]
        assert primitives.scan(x[:4]) is not primitives.scan(x[:4])
        with pytest.raises(gpukit.ArgumentError, match="out overlaps x"):
            primitives.scan(x[:4], out=x[1:5])


def test_replay_is_on_the_stream_that_is_current_now(library):
    x, out = library.array(np.zeros(4, "f4")), library.array(np.zeros(4, "f4"))
    for value, stream in enumerate([library.stream()] * 4 + [library.stream()] * 4):
        with stream:
            fill_late(runtime.as_device_array(x), value, None, 0.02)
            assert primitives.scan(x, out=out).tolist()[-1] == 4 * value


def test_replay_tells_autograd_and_still_refuses_a_gradient():
    torch = pytest.importorskip("torch")
    x, out = torch.ones(4, device="cuda"), torch.ones(4, device="cuda")
    assert [primitives.scan(x, out=out)._version for _ in range(6)] == [1, 2, 3, 4, 5, 6]
    with pytest.raises(gpukit.ArgumentError, match="requires grad"):
        primitives.scan(x.requires_grad_(), out=out)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("n", [101, 5001])
def test_table_keeps_the_references_scores_through_growth_epochs_and_a_capture(library, strategy, n, checked):
    gpu, cpu = (HashTable(2**13, 2, strategy=strategy, device=device) for device in ("cuda", "cpu"))
    arrays = [library.array(np.zeros(shape, dtype)) for shape, dtype in [(n, "i8"), ((n, 2), "f4"), (n, "i8")]]
    out, used = (library.array(np.zeros((n, 2), "f4")), library.array(np.zeros(n, bool))), 2 + (strategy == "custom")
    for turn in range(15):
        rng = np.random.default_rng(turn)
        hosts = rng.integers(0, 2**14, n), rng.integers(0, 9, (n, 2)).astype("f4"), rng.integers(0, 9, n)
        for array, host in zip(arrays, hosts, strict=True):
            library.fill(array, host)
        checked.clear()
        assert gpu.find(arrays[0], out=out)[0].tolist() == cpu.find(hosts[0])[0].tolist()
        assert int(gpu.insert_or_assign(*arrays[:used])) == cpu.insert_or_assign(*hosts[:used])
        assert gpu.accumulate(*arrays[:2], out=out[1]).tolist() == cpu.accumulate(*hosts[:2]).tolist()
        assert turn % 5 < 4 or not checked
        if turn == 3 and strategy.startswith("epoch"):
            gpu.epoch = cpu.epoch = 2
        if turn == 4:
            gpu.reserve(2**14), cpu.reserve(2**14)
        if turn == 9:
            keys, found = gpukit.to_device(np.arange(3)), gpukit.empty(3, bool)
            with Graph(stream := gpukit.Stream()):
                gpu.contains(keys, out=found, stream=stream)
        assert gpu.clock == cpu.clock
    assert contents(gpu) == contents(cpu)


@pytest.mark.parametrize("engine", ["interpreter", "ptx", "auto"])
def test_batch_sees_new_parameters(library, engine, checked):
    batch = expr.Batch(["p1 * x1"], engine=engine)
    X, y, params, values, loss = map(library.array, [np.ones(s, "f4") for s in [(999, 1), 999, (1, 1), (1, 999), 1]])
    for turn in range(6):
        library.fill(params, np.float32([[turn]]))
        checked.clear()
        assert set(batch.evaluate(X, params, out=values)[0].tolist()) == {turn}
        assert batch.loss(X, y, params, weights=y, out=loss).item() == pytest.approx((turn - 1) ** 2)
    assert (checked, batch.last_engine) == ([], engine.replace("auto", "interpreter"))
