"""The PyTorch embedding cache."""

import numpy as np
import pytest


@pytest.mark.parametrize("capacity", [50, 400])
def test_cache_trains_as_a_dense_embedding_does(device, capacity):
    torch = pytest.importorskip("torch")
    from examples.embedding_cache import CachedEmbedding

    cached, dense = CachedEmbedding(capacity, 3, 0.01, device), torch.zeros(1000, 3, device=device, requires_grad=True)
    rng = np.random.default_rng(0)
    for _ in range(20):
        ids, goals = (
            torch.as_tensor(a, device=device) for a in (rng.integers(0, 1000, (40, 5)), rng.random((40, 5, 3)))
        )
        for vectors in cached(ids), dense[ids]:
            (vectors - goals).square().sum().backward()
        dense = (dense - 0.01 * dense.grad).detach().requires_grad_()
    assert len(cached.table) == capacity < len(cached.cold)
    with torch.no_grad():
        torch.testing.assert_close(cached(torch.arange(1000, device=device)), dense)
