"""A layer beside its twin in PyTorch, for the tests of the embeddings."""

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("lmdb")
torch.sparse.check_sparse_tensor_invariants.disable()
torch.set_num_threads(1)

from gpukit.table.torch import Embedding, EmbeddingBag  # noqa: E402

OPTIMIZERS = {"sgd": torch.optim.SGD, "adagrad": torch.optim.Adagrad, "adam": torch.optim.SparseAdam}
VOCABULARY, SPREAD = 1000, -(2**52) - 1


def draw(shape, seed, device, vocabulary=VOCABULARY):
    """Ids below the vocabulary, of which the lowest are hot."""
    return (torch.rand(shape, generator=torch.Generator().manual_seed(seed)) ** 3 * vocabulary).long().to(device)


def normal(shape, seed, device):
    return torch.randn(tuple(shape), generator=torch.Generator().manual_seed(seed)).to(device)


class Twins:
    """`own` knows the id k of `dense` as k * SPREAD. `dense` computes in float64, and both start alike."""

    def __init__(self, device, optimizer, dim, mode=None, capacity=VOCABULARY, **options):
        start, self.device = normal((VOCABULARY, dim), 0, device), device
        options |= {
            "optimizer": optimizer,
            "lr": 0.05,
            "device": device,
            "initializer": lambda ids: start[ids // SPREAD],
        }
        if mode:
            self.own = EmbeddingBag(capacity, dim, mode, **options)
            self.dense = torch.nn.EmbeddingBag.from_pretrained(start.double(), False, mode=mode, sparse=True)
        else:
            self.own = Embedding(capacity, dim, **options)
            self.dense = torch.nn.Embedding.from_pretrained(start.double(), False, sparse=True)
        self.optimizer = OPTIMIZERS[optimizer](self.dense.parameters(), lr=0.05)

    def step(self, loss):
        """`loss` takes a function that calls either layer."""
        self.optimizer.zero_grad()
        losses = loss(lambda ids, *rest: self.own(ids * SPREAD, *rest).double()), loss(self._call_dense)
        torch.testing.assert_close(*losses, rtol=1e-4, atol=1e-2)
        for each in losses:
            each.backward()
        self.optimizer.step()

    def _call_dense(self, ids, offsets=None, weights=None):
        return (
            self.dense(ids)
            if offsets is weights is None
            else self.dense(ids, offsets, weights if weights is None else weights.double())
        )

    def assert_alike(self):
        state = self.own.state_dict()
        rows = state["ids"] // SPREAD
        assert len(rows)
        for name, dense in {"weight": self.dense.weight.detach(), **self.optimizer.state[self.dense.weight]}.items():
            if name not in ("step", "momentum_buffer"):
                torch.testing.assert_close(state[name].double(), dense.cpu()[rows], rtol=2e-3, atol=2e-4)


def train(layer, steps, size=(40, 5), first=0):
    """Each step's gradient depends on the vectors that it read."""
    for step in range(first, first + steps):
        result = layer(draw(size, step, layer.device) * SPREAD)
        (result - normal(result.shape, step, layer.device)).square().sum().backward()
    return layer


def assert_same_state(own, other):
    """Bit for bit, apart from when each id was last used, which the disk does not keep."""
    own, other = ({k: v for k, v in each.state_dict().items() if k != "last_used"} for each in (own, other))
    torch.testing.assert_close(own, other, rtol=0, atol=0)
