"""Train more embeddings than the GPU has room for, with a hash table as their cache.

Run it as `python examples/embedding_cache.py [cuda|cpu]`. It needs PyTorch.
"""

import sys
from typing import Any

import numpy as np
import torch

from gpukit.table import HashTable


class CachedEmbedding(torch.nn.Module):
    """A vector for any int64 id, trained by SGD during the backward pass. A new id starts at zero.

    The ids in use live in the table. What it evicts goes to `cold`, a dictionary here and a parameter server or a
    disk in earnest. Each id is in exactly one of the two.
    """

    def __init__(self, capacity: int, dim: int, learning_rate: float, device: str = "cuda") -> None:
        super().__init__()
        self.table, self.learning_rate = HashTable(capacity, dim, device=device), learning_rate
        self.cold: dict[int, np.ndarray] = {}
        self.lookups = self.hits = 0

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        keys, places = ids.unique(return_inverse=True)
        vectors, found = torch.empty(len(keys), self.table.dim, device=ids.device), torch.empty_like(keys, dtype=bool)
        self.table.find(shared(keys), out=(shared(vectors), shared(found)))
        missing = keys[~found]
        self.lookups, self.hits = self.lookups + len(keys), self.hits + len(keys) - len(missing)
        if len(missing):
            zeros = np.zeros(self.table.dim, np.float32)
            fetched = torch.from_numpy(np.stack([self.cold.pop(key, zeros) for key in missing.tolist()])).to(ids.device)
            vectors[~found] = fetched
            evicted = self.table.insert_and_evict(shared(missing), shared(fetched), unique=True).numpy()
            self.cold.update(zip(evicted.keys.tolist(), map(np.copy, evicted.values), strict=True))
        if torch.is_grad_enabled():
            vectors.requires_grad_().register_hook(lambda gradient: self._descend(keys, gradient))
        return vectors[places]

    def _descend(self, keys: torch.Tensor, gradient: torch.Tensor) -> None:
        steps, found = (-self.learning_rate * gradient).contiguous(), torch.empty_like(keys, dtype=bool)
        self.table.accumulate(shared(keys), shared(steps), unique=True, out=shared(found))
        for key, step in zip(keys[~found].tolist(), steps[~found].cpu().numpy(), strict=True):
            self.cold[key] += step  # it was evicted after the forward pass


def shared(tensor: torch.Tensor) -> Any:
    """The table uses a tensor on the GPU in place, on PyTorch's current stream. On the CPU it takes NumPy arrays."""
    return tensor if tensor.is_cuda else tensor.numpy()


def main(device: str = "cuda") -> None:
    """Learn a rating for each of some Zipf-distributed ids."""
    rng, embedding = np.random.default_rng(0), CachedEmbedding(8192, 16, 0.02, device)
    for step in range(1, 201):
        ids = torch.as_tensor(rng.zipf(1.2, 2048), device=device)
        errors = embedding(ids).sum(dim=1) - ids % 5
        _, places, counts = ids.unique(return_inverse=True, return_counts=True)
        (errors**2 / counts[places]).sum().backward()  # so that the step of a hot id is no larger
        if step == 1 or step % 50 == 0:
            print(
                f"step {step}: loss {errors.detach().square().mean():.3f}, {len(embedding.table):,} ids cached, "
                f"{len(embedding.cold):,} cold, {embedding.hits / embedding.lookups:.0%} of lookups hit"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
