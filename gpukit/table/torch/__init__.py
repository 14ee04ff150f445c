"""PyTorch embeddings of any int64 id, which live in a hash table and train themselves in the backward pass."""

from gpukit import extras

extras.require("torch", "torch")

from gpukit.table.torch.modules import Embedding, EmbeddingBag  # noqa: E402

__all__ = ["Embedding", "EmbeddingBag"]
