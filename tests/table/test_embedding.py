"""The layers train as PyTorch's do."""

import copy
import gc
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpukit
from gpukit.table import tuning
from tests.table.layers import OPTIMIZERS, Embedding, EmbeddingBag, Twins, assert_same_state, draw, normal, torch, train


def squared_error(result, seed):
    return (result - normal(result.shape, seed, result.device)).square().sum() / 8


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("dim", [1, 6, 64, 133, 1024])
def test_steps_with_repeated_ids_give_what_pytorch_gives(device, optimizer, dim):
    twins = Twins(device, optimizer, dim)
    for step in range(4):
        twins.step(lambda layer, step=step: squared_error(layer(draw((7, 3, 13), step, device)), step))
    twins.assert_alike()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_bags_train_as_in_pytorch(device, optimizer, mode):
    twins, offsets = Twins(device, optimizer, 12, mode), torch.tensor([0, 0, 1, 18, 18, 40, 333, 333], device=device)
    for step in range(3):
        twins.step(lambda layer, step=step: squared_error(layer(draw(333, step, device), offsets), step))
        twins.step(lambda layer, step=step: squared_error(layer(draw((33, 9), step, device)), step))
    twins.assert_alike()


@pytest.mark.parametrize(
    "hot", [edge + more for edge in (tuning.SHORT_RUN, tuning.GRADIENT_SEGMENT, 5120) for more in (-1, 0, 1)]
)
def test_every_occurrence_of_a_hot_id_counts(device, hot):
    layer, counts = Embedding(64, 3, "sgd", 1, device=device, initializer=0), [hot, 1, hot, 2, 700, hot, hot]
    ids = torch.arange(7).repeat_interleave(torch.tensor(counts))
    ids = ids[torch.randperm(len(ids), generator=torch.Generator().manual_seed(0))].to(device)
    gradient = (5 * normal((len(ids), 3), 0, device)).round()
    layer(ids).backward(gradient)
    assert layer(torch.arange(7, device=device)).equal(gradient.new_zeros(7, 3).index_add(0, ids, -gradient))


def test_any_bags_and_weights_train_as_in_pytorch(device):
    @given(st.lists(st.integers(0, 40), min_size=1, max_size=9).filter(any), st.sampled_from(list(OPTIMIZERS)))
    @settings(max_examples=15)
    def check(lengths, optimizer):
        twins, n = Twins(device, optimizer, 6, "sum"), sum(lengths)
        offsets, weights = torch.tensor([0, *lengths[:-1]], device=device).cumsum(0), []

        def loss(layer):
            weights.append(normal([n], n, device).requires_grad_())
            return squared_error(layer(draw(n, n, device), offsets, weights[-1]), n)

        twins.step(loss)
        twins.assert_alike()
        torch.testing.assert_close(weights[0].grad, weights[1].grad, rtol=1e-3, atol=1e-4)

    check()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_layer_that_is_called_twice_takes_one_step(device, optimizer):
    twins, offsets = Twins(device, optimizer, 12, "mean"), torch.tensor([0, 3, 50], device=device)
    for step in range(3):
        first, second = draw((3, 20), step, device), draw(99, -step, device)
        twins.step(lambda layer, a=first, b=second: (layer(a) * layer(b, offsets)).sum())
    twins.assert_alike()
    assert twins.own.state_dict()["steps"] == 3


def test_learning_rate_can_change_between_steps(device):
    layer, ids = Embedding(8, 1, "sgd", 1.0, device=device, initializer=0), torch.tensor([5], device=device)
    for layer.lr in 1.0, 0.25:
        layer(ids).sum().backward()
    assert layer(ids).item() == -1.25


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("dim", [3, 6, 12])
def test_vectors_of_16_bits_are_summed_and_updated_in_float32(device, dtype, dim):
    layer = EmbeddingBag(
        8, dim, "sum", "adam", 0.5, device=device, dtype=dtype, initializer=lambda ids: ids.new_ones(len(ids), dim)
    )
    result = layer(torch.full((1, 4096), 7, device=device))
    assert (result.dtype, result.tolist()) == (dtype, [[4096] * dim])
    result.sum().backward()
    state = layer.state_dict()
    assert (state["weight"].dtype, state["weight"].tolist()) == (dtype, [[0.5] * dim])
    torch.testing.assert_close(state["exp_avg"], torch.full((1, dim), 409.6))


def test_new_vectors_are_normal_and_depend_on_the_id_and_the_seed_alone(device):
    ids = torch.arange(-2000, 2000, device=device) << 32
    first, again, other = (Embedding(4000, 25, device=device, initializer=0.5, seed=seed) for seed in (1, 1, 2))
    vectors = first(ids).detach()
    assert vectors.equal(again(ids.flip(0)).flip(0))
    torch.testing.assert_close(vectors.cpu(), Embedding(9, 25, device="cpu", initializer=0.5, seed=1)(ids.cpu()))
    moments = torch.stack([vectors.mean(), vectors.std(), vectors.pow(4).mean()]).tolist()
    assert moments == pytest.approx([0, 0.5, 3 / 16], abs=0.006)
    columns = torch.cat([vectors[1:], vectors[:-1], other(ids)[1:]], 1).T.corrcoef()
    assert (columns - torch.eye(75, device=device)).abs().max() < 0.08


def test_default_seed_follows_pytorchs_generator():
    def first_vectors(seed):
        torch.manual_seed(seed)
        return [Embedding(1, 2, device="cpu")(torch.tensor(0)).tolist() for _ in range(2)]

    assert first_vectors(0) == first_vectors(0) != first_vectors(1)
    assert first_vectors(0)[0] != first_vectors(0)[1]


def test_repeats_of_a_new_id_share_the_vector_of_its_last_occurrence(device, tmp_path):
    def places(ids):
        return torch.arange(len(ids))[:, None]

    for store in None, tmp_path:
        layer = Embedding(8, 1, store=store, device=device, initializer=places)
        assert layer(torch.tensor([9, 4, 9], device=device)).tolist() == [[2], [1], [2]]
        assert layer(torch.tensor([4, 5], device=device).int()).tolist() == [[1], [1]]


def test_eval_inserts_nothing_and_changes_nothing(device):
    layer, ids = EmbeddingBag(8, 2, device=device), torch.tensor([[1], [2]], device=device)
    known, before = layer(ids[:1]).detach(), layer.state_dict()
    weights = torch.ones(2, 1, device=device, requires_grad=True)
    result = layer.eval()(ids, per_sample_weights=weights)
    result.sum().backward()
    assert result.tolist() == [known[0].tolist(), [0, 0]]
    assert weights.grad.tolist() == [[known.sum().item()], [0]]
    torch.testing.assert_close(layer.state_dict(), before, rtol=0, atol=0)


def test_only_a_whole_backward_pass_takes_a_step(device):
    layer, ids = EmbeddingBag(8, 1, "sum", "sgd", 1, device=device, initializer=0), torch.tensor([[1]], device=device)
    weights = torch.ones(1, 1, device=device, requires_grad=True)
    torch.autograd.grad(layer(ids, per_sample_weights=weights).sum(), weights)
    failing = layer(ids)
    failing.register_hook(lambda gradient: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (failing + layer(ids)).sum().backward()
    model = torch.nn.Sequential(layer).requires_grad_(False)
    layer(ids, per_sample_weights=weights).sum().backward()
    assert model.requires_grad_()(ids).item() == 0
    model(ids).sum().backward()
    assert layer(ids).item() == -1


def test_ids_that_are_changed_before_the_backward_pass_are_refused(device):
    ids = torch.tensor([1], device=device)
    loss = Embedding(8, 1, device=device)(ids).sum()
    ids += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_update_of_an_id_that_has_left_touches_no_other(device):
    layer = Embedding(4, 1, "sgd", 1, device=device, initializer=0)
    early = layer(torch.arange(4, device=device))
    late = layer(torch.arange(4, 7, device=device))
    (early.sum() + 10 * late.sum()).backward()
    state = layer.state_dict()
    assert (state["ids"][1:].tolist(), state["weight"].tolist()) == ([4, 5, 6], [[-1], [-10], [-10], [-10]])


@pytest.mark.parametrize("stored", [False, True])
def test_empty_input_works(device, stored, tmp_path):
    layer = EmbeddingBag(8, 3, "mean", store=tmp_path if stored else None, device=device)
    none = torch.empty(0, dtype=torch.int64, device=device)
    for arguments, count in ((none, none), 0), ((none, none.new_zeros(2)), 2), ((none.view(4, 0),), 4):
        result = layer(*arguments)
        result.sum().backward()
        assert result.tolist() == [[0, 0, 0]] * count
    assert Embedding(8, 3, device=device)(none.view(0, 2)).shape == (0, 2, 3)
    layer.load_state_dict(layer.state_dict())
    assert layer.count() == (0, 0)


def test_offsets_may_include_the_end_and_arguments_may_be_strided(device):
    ids, offsets = draw(60, 0, device)[::2], torch.tensor([0, 9, 4, 9, 30, 9], device=device).int()[::2]
    plain, csr = (EmbeddingBag(64, 4, device=device, seed=0, include_last_offset=last) for last in (False, True))
    assert csr(ids, offsets).equal(plain(ids.contiguous(), offsets[:2].long()))


def test_layer_trains_beside_dense_parameters_and_moves_with_its_model(device):
    layer = train(Embedding(1000, 4, "adam", device="cpu", seed=0), 2)
    model = torch.nn.Sequential(layer, torch.nn.Linear(4, 1)).to(device)
    assert_same_state(layer, train(Embedding(1000, 4, "adam", device="cpu", seed=0), 2))
    optimizer, ids = torch.optim.AdamW(model.parameters(), 0.05), torch.arange(50, device=device)
    for _ in range(60):
        optimizer.zero_grad()
        (loss := (model(ids)[:, 0] - ids % 3).square().mean()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    assert loss < 0.01
    vectors = layer(ids)
    assert model.bfloat16()[0](ids).equal(vectors.bfloat16())


def test_dropping_a_layer_frees_it_at_once(tmp_path):
    gc.disable()
    try:
        table = weakref.ref(train(Embedding(8, 1, store=tmp_path, device="cpu"), 1)._tiers.table)
        assert (table(), list(tmp_path.iterdir())) == (None, [])
    finally:
        gc.enable()


@pytest.mark.parametrize("offsets", [[1, 2], [0, 3, 2], [0, 5], [0, -1], [0, 2**40]])
def test_bad_offsets_are_reported_and_train_nothing(device, offsets):
    layer, ids = EmbeddingBag(8, 1, device=device, initializer=0), torch.arange(4, device=device)

    def steps():
        result = layer(ids, torch.tensor(offsets, device=device))
        result.square().sum().backward()
        assert result.isnan().any()
        layer(ids[None])

    with pytest.raises(gpukit.ArgumentError, match="offsets must begin with 0, never fall, and stay within the ids"):
        steps()
    layer(ids[None]).sum().backward()
    assert layer(ids[None]).item() == pytest.approx(-0.4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"capacity": 2**31 + 1}, "capacity must be an integer from 1 to 2,147,483,648"),
        ({"dim": 1025}, "dim must be an integer from 1 to 1,024"),
        ({"mode": "max"}, "mode must be 'sum' or 'mean'"),
        ({"optimizer": torch.optim.SGD}, "optimizer must be 'sgd' or 'adagrad' or 'adam'"),
        ({"lr": -1}, "lr must be a finite number of at least 0"),
        ({"lr": float("nan")}, "lr must be"),
        ({"betas": (0.9, 1)}, "betas must be .* below 1"),
        ({"betas": 0.9}, "betas must be two numbers"),
        ({"dtype": torch.float64}, "dtype must be 'float32' or 'float16' or 'bfloat16', not 'float64'"),
        ({"initializer": "zeros"}, "initializer must be"),
        ({"seed": -1}, "seed must be"),
        ({"store": 3}, "path must be the name of a file"),
        ({"device": "meta"}, "device must be 'cuda' or 'cpu'"),
    ],
)
def test_impossible_layer_is_refused(change, message):
    with pytest.raises(gpukit.ArgumentError, match=message):
        EmbeddingBag(**{"capacity": 8, "dim": 2, "device": "cpu"} | change)


def test_misuse_is_named():
    layer, ids, start = EmbeddingBag(8, 2, device="cpu"), torch.arange(4), torch.tensor([0])
    for call, message in [
        (lambda: layer([[1]]), r"ids must be a dense tensor, not \[\[1\]\]"),
        (lambda: layer(ids.float(), start), "ids must hold torch.int64 or"),
        (lambda: layer(ids.to("meta"), start), "ids is on meta, but the layer is on cpu"),
        (lambda: layer(ids), "one dimension with offsets, or two without"),
        (lambda: layer(ids[None], start), "one dimension with offsets, or two without"),
        (lambda: layer(ids, start[:0]), "offsets must be a vector that begins each bag"),
        (lambda: layer(ids, start, torch.ones(3)), r"per_sample_weights has the shape \(3,\)"),
        (lambda: layer(ids, start, torch.ones(4).double()), "per_sample_weights must hold torch.float32"),
        (lambda: EmbeddingBag(8, 2, "mean", device="cpu")(ids, start, torch.ones(4)), 'need the mode "sum"'),
        (lambda: Embedding(8, 2, device="cpu", initializer=lambda ids: ids)(ids), r"shape \(4, 2\), not \(4,\)"),
        (lambda: copy.deepcopy(layer), "use state_dict, or save and load"),
        (layer.double, "dtype must be"),
    ]:
        with pytest.raises(gpukit.ArgumentError, match=message):
            call()
    assert layer.count() == (0, 0)


@pytest.mark.parametrize("reentrant", [False, True])
def test_no_gradient_is_lost_under_activation_checkpointing(reentrant):
    """The reentrant kind runs a backward pass inside another, which has reached one call and not yet the other."""
    from torch.utils.checkpoint import checkpoint

    layer, ids = Embedding(8, 1, "sgd", 1, device="cpu", initializer=0), torch.tensor([3])
    early = 100 * layer(ids)
    inner = checkpoint(lambda x: x * layer(ids), torch.ones(1, requires_grad=True), use_reentrant=reentrant)
    (early + inner + 10 * layer(ids)).sum().backward()
    assert layer(ids).item() == -111


def test_gradient_of_a_pass_that_took_no_step_is_not_kept():
    layer, weights = EmbeddingBag(8, 1, device="cpu"), torch.ones(1, 1, requires_grad=True)
    torch.autograd.grad(layer(ids := torch.tensor([[1]]), None, weights).sum(), weights)
    held = torch.multiprocessing.reductions.StorageWeakRef(ids.untyped_storage())
    del ids
    assert held.expired()
