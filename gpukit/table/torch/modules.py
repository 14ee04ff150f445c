"""The two layers, which take their arguments as PyTorch's of the same names do."""

from typing import Any

import torch

from gpukit.errors import ArgumentError
from gpukit.runtime.checks import choose
from gpukit.table.torch.layer import Layer
from gpukit.table.torch.rows import Bags

INDEX_TYPES = torch.int64, torch.int32


class Embedding(Layer):
    """Gives a vector for each id, and updates those vectors in the backward pass.

    Args:
        capacity: The number of ids that the table holds, up to 2^31. Beyond it, the least recently used leave.
        dim: The length of a vector, from 1 to 1,024.
        optimizer: `"sgd"`, `"adagrad"` or `"adam"`, which is PyTorch's `SparseAdam`.
        lr: The learning rate.
        store: A folder on disk for the ids that leave the table. Without one, they are forgotten.
        device: `"cuda"`, a name such as `"cuda:1"`, or `"cpu"` for the reference.
        dtype: That of the vectors: float32, float16 or bfloat16. The optimiser's state is always float32.
        initializer: The standard deviation of a new id's normal vector, or a function from ids to their vectors.
        seed: With the id, it decides those normal numbers. By default it is drawn from PyTorch's generator.
        betas: Adam's rates of decay.
        eps: What is added to the denominator: by default 1e-10 for Adagrad and 1e-8 for Adam.
        device_budget: The most bytes for the table on the GPU. The rows that do not fit are in pinned host memory.
    """

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        """Return a tensor with the shape of `ids`, and one more dimension of length `dim`."""
        flat = self._tensor(ids, "ids", *INDEX_TYPES, torch.uint64).view(-1)
        return self._pool(flat, Bags(len(flat), len(flat), 1)).view(*ids.shape, self.dim)


class EmbeddingBag(Layer):
    """Gives the sum or the mean of the vectors of each bag of ids, without storing them one by one.

    Args:
        capacity: As for `Embedding`.
        dim: As for `Embedding`.
        mode: `"sum"` or `"mean"`.
        *arguments: The other arguments of `Embedding`.
        include_last_offset: Whether the offsets end with the number of ids, as those of a CSR matrix do.
        **options: The other arguments of `Embedding`.
    """

    def __init__(
        self,
        capacity: int,
        dim: int,
        mode: str = "sum",
        *arguments: Any,
        include_last_offset: bool = False,
        **options: Any,
    ) -> None:
        choose("mode", mode, "sum", "mean")
        super().__init__(capacity, dim, *arguments, **options)
        self.mode, self.include_last_offset = mode, include_last_offset

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(
        self, ids: torch.Tensor, offsets: torch.Tensor | None = None, per_sample_weights: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Return a row for each bag, and zeros for an empty one.

        Args:
            ids: A matrix with a bag in each row, or else all the bags end to end.
            offsets: Where each bag begins, if `ids` has one dimension.
            per_sample_weights: A factor for each id, if the mode is `"sum"`. It gets a gradient too.
        """
        ids, weights = self._tensor(ids, "ids", *INDEX_TYPES, torch.uint64), per_sample_weights
        if weights is not None:
            if self.mode != "sum":
                raise ArgumentError('per_sample_weights need the mode "sum"')
            weights = self._tensor(weights, "per_sample_weights", self.dtype)
            if weights.shape != ids.shape:
                raise ArgumentError(
                    f"per_sample_weights has the shape {tuple(weights.shape)}, and ids {tuple(ids.shape)}"
                )
            weights = weights.view(-1)
        if ids.ndim != (2 if offsets is None else 1):
            raise ArgumentError(f"ids must have one dimension with offsets, or two without, and it has {ids.ndim}")
        if offsets is None:
            (count, size), ids = ids.shape, ids.view(-1)
        else:
            offsets = self._tensor(offsets, "offsets", *INDEX_TYPES)
            count, size = offsets.numel() - self.include_last_offset, 0
            if offsets.ndim != 1 or count < bool(len(ids)):
                raise ArgumentError(
                    f"offsets must be a vector that begins each bag, not of shape {tuple(offsets.shape)}"
                )
        return self._pool(ids, Bags(len(ids), count, size, offsets, weights, self.mode == "mean"))

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"
