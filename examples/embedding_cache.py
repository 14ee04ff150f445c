"""Train a recommender whose embeddings are ten times the size of their tables, with the rest on disk.

Run it as `python examples/embedding_cache.py FOLDER [cuda|cpu]`. It needs the extra `torch`. If it is stopped or
killed, it goes on from the last checkpoint in the folder.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from gpukit.table.torch import Embedding, EmbeddingBag

ITEMS, HISTORY, BATCH = 20_000, 8, 512


class Recommender(torch.nn.Module):
    """Scores an item by its vector's product with the mean vector of the items that a user has seen."""

    def __init__(self, folder: Path, device: str) -> None:
        super().__init__()
        options = {"optimizer": "adagrad", "lr": 0.2, "store": folder, "device": device, "initializer": 0.1}
        self.seen = EmbeddingBag(ITEMS // 10, 16, mode="mean", seed=1, **options)
        self.offered = Embedding(ITEMS // 10, 16, seed=2, **options)

    def forward(self, seen: torch.Tensor, offered: torch.Tensor) -> torch.Tensor:
        return (self.seen(seen) * self.offered(offered)).sum(dim=1)


def batch(step: int, device: str) -> list[torch.Tensor]:
    """Make up some users. Each has one of four tastes, and clicks the items of that taste. Ids may be any int64."""
    rng = np.random.default_rng(step)
    popular, taste = 4 * (rng.zipf(1.2, (BATCH, HISTORY + 1)) % (ITEMS // 4)), rng.integers(0, 4, (BATCH, 2))
    seen, offered = popular[:, 1:] + taste[:, :1], popular[:, 0] + taste[:, 1]
    arrays = seen << 40, offered << 40, np.float32(taste[:, 0] == taste[:, 1])
    return [torch.as_tensor(array, device=device) for array in arrays]


def train(folder: Path, device: str = "cuda", steps: int = 300) -> Recommender:
    model, checkpoint, done = Recommender(folder, device), folder / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        model.load_state_dict(saved["model"])
        print(f"going on from step {(done := saved['step'])}")
    for step in range(done + 1, steps + 1):
        seen, offered, clicked = batch(step, device)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(seen, offered), clicked)
        loss.backward()  # this updates the embeddings; other parameters would need an optimiser's step
        if step % 50 == 0:
            torch.save({"model": model.state_dict(), "step": step}, folder / "next.pt")
            (folder / "next.pt").replace(checkpoint)  # so that a kill leaves the last one whole
            in_table, on_disk = model.seen.count()
            print(f"step {step}: loss {loss.item():.3f}, {in_table:,} ids in the table, {on_disk:,} on disk")
    return model


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    train(Path(sys.argv[1]), *sys.argv[2:])
