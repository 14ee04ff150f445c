"""What holds when a layer is on the GPU."""

import pytest

from gpukit.bench import audit
from tests.support import assert_sanitized
from tests.table.layers import OPTIMIZERS, Embedding, EmbeddingBag, assert_same_state, draw, normal, torch, train

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_warm_step_makes_no_wait_on_the_host(optimizer):
    layer, offsets = EmbeddingBag(5000, 16, "sum", optimizer), torch.arange(0, 4000, 7, device="cuda")
    batches, weights = (
        [draw(4000, seed, "cuda", 10**6) for seed in range(4)],
        normal([4000], 0, "cuda").requires_grad_(),
    )

    def step(ids):
        (layer(ids, offsets) * layer(ids.flip(0), offsets, weights)).sum().backward()

    for ids in batches[:3]:
        step(ids)
    with audit() as counts:
        step(batches[3])
    assert (counts.allocations, counts.frees, counts.syncs) == (0, 0, 0)
    assert layer.count() == (5000, 0)


@pytest.mark.parametrize("n", [45, 200_001])
def test_replayed_steps_see_new_ids_and_settings_and_keep_the_clock(n):
    gpu, cpu = (EmbeddingBag(n // 2, 12, "mean", "adam", device=device, seed=0) for device in ("cuda", "cpu"))
    ids = draw((n // 9, 9), 0, "cuda")
    for step in range(12):
        ids.copy_(draw(ids.shape, step, "cuda", n))
        for layer, batch in (gpu, ids), (cpu, ids.cpu()):
            layer.lr = 0.1 if step < 8 else 0.3
            layer(batch).sum().backward()
    assert {key[0] for key, recording in gpu._tiers.table._recordings.items() if recording} >= {
        "_insert_and_pool",
        "_update",
    }
    torch.testing.assert_close(gpu.state_dict(), cpu.state_dict(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("capacity", [100, 700])
@pytest.mark.parametrize("budget", [None, 20_000])
def test_table_that_evicts_keeps_the_references_ids(capacity, budget):
    gpu, cpu = (
        train(Embedding(capacity, 12, device=device, seed=0, device_budget=budget), 12).state_dict()
        for device in ("cuda", "cpu")
    )
    assert len(gpu["ids"]) == capacity
    torch.testing.assert_close(gpu, cpu, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_step_can_be_captured_in_a_graph(optimizer):
    captured, eager = (EmbeddingBag(1000, 12, "mean", optimizer, seed=0) for _ in range(2))
    ids, graph, stream = draw((50, 9), 0, "cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def step(layer):
        layer(ids).square().sum().backward()

    step(eager)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(captured)
    with torch.cuda.graph(graph, stream=stream):
        step(captured)
    for seed in range(1, 5):
        ids.copy_(draw((50, 9), seed, "cuda"))
        graph.replay()
        step(eager)
    torch.testing.assert_close(captured.state_dict(), eager.state_dict(), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:The AccumulateGrad node")
def test_calls_on_other_streams_join_one_step():
    layers = [Embedding(1000, 12, seed=0) for _ in range(2)]
    ids, main = draw((2, 500), 0, "cuda"), torch.cuda.current_stream()
    for layer, side in zip(layers, [main, torch.cuda.Stream()], strict=True):
        for _ in range(3):
            first = layer(ids[0])
            side.wait_stream(main)
            with torch.cuda.stream(side):
                torch.cuda._sleep(10**7)
                second = layer(ids[1]).tanh()
            main.wait_stream(side)
            (first * second).sum().backward()
    assert_same_state(*layers)


def test_compiled_model_trains_alike():
    models = [torch.nn.Sequential(Embedding(1000, 12, seed=0), torch.nn.Tanh()) for _ in range(2)]
    for model in models[0], torch.compile(models[1], backend="eager"):
        for seed in range(3):
            model(draw(99, seed, "cuda")).sum().backward()
    assert_same_state(models[0][0], models[1][0])


def exercise():
    """Every kernel of the layers, on both kinds of memory, briefly enough for a sanitizer."""
    offsets = torch.tensor([0, 0, 700, 2000], device="cuda")
    for dim, dtype, optimizer in (133, "bfloat16", "adam"), (12, "float32", "adagrad"):
        layer = EmbeddingBag(700, dim, "mean", optimizer, dtype=dtype, device_budget=40_000)
        for seed in range(2):
            (layer(draw(2001, seed, "cuda", 2000), offsets) + layer(draw((4, 99), seed, "cuda", 3))).sum().backward()
        assert layer.state_dict()["weight"].isfinite().all()


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_sanitizer_finds_nothing(tool, monkeypatch):
    monkeypatch.setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")  # so that each tensor has bounds of its own
    assert_sanitized(tool, f"from {__name__} import exercise; exercise()")
