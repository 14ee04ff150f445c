"""What the table keeps for an id: its vector, and beside it the optimiser's state. kernels/embedding.cuh reads this."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch

from gpukit.runtime import ceil_div

DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}

STATES = {"sgd": (), "adagrad": ("sum",), "adam": ("exp_avg", "exp_avg_sq")}
"""Each optimiser's float32 vectors for an id, under PyTorch's names for them."""


@dataclass(frozen=True)
class RowFormat:
    """To the table, a row is `words` float32, whose bits it only moves."""

    dim: int
    dtype: str
    optimizer: str

    @property
    def width(self) -> int:
        """The columns that a thread loads at once."""
        return math.gcd(self.dim, 4)

    @cached_property
    def weight_words(self) -> int:
        """The words of the vector, padded so that `width` columns of a state are aligned."""
        return ceil_div(self.dim * DTYPES[self.dtype].itemsize, 4 * self.width) * self.width

    @cached_property
    def words(self) -> int:
        return self.weight_words + self.dim * len(STATES[self.optimizer])

    def columns(self, rows: torch.Tensor) -> dict[str, torch.Tensor]:
        """Return views of the vectors, as `weight`, and of each state."""
        states = rows[:, self.weight_words :].unflatten(1, (len(STATES[self.optimizer]), self.dim)).unbind(1)
        weight = rows.view(DTYPES[self.dtype])[:, : self.dim]
        return {"weight": weight, **dict(zip(STATES[self.optimizer], states, strict=True))}

    def rows(self, columns: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """Return rows on the CPU. A state that is not given is zero."""
        rows = torch.zeros(len(columns["weight"]), self.words, dtype=torch.float32, device="cpu")
        for name, column in self.columns(rows).items():
            if name in columns:
                column.copy_(columns[name].detach())
        return rows


class Bags(NamedTuple):
    """`count` bags of `n` ids in all. They begin at `offsets`; without those, each has `size` ids."""

    n: int
    count: int  # type: ignore[assignment]
    size: int = 0
    offsets: torch.Tensor | None = None
    weights: torch.Tensor | None = None
    mean: bool = False

    def of_each_id(self, device: torch.device) -> torch.Tensor:
        """Return the bag that each id is in."""
        places = torch.arange(self.n, device=device)
        if self.offsets is None:
            return places // max(self.size, 1)
        return (torch.searchsorted(self.offsets, places, right=True) - 1).clamp_(min=0)


class Backward(NamedTuple):
    """The ids and bags of one call of a layer, and the gradient of its result."""

    ids: torch.Tensor
    bags: Bags
    gradient: torch.Tensor


class Initializer(NamedTuple):
    """A new id's vector: the one `given` at its last occurrence, or else normal numbers made from it and the `seed`."""

    given: torch.Tensor | None
    seed: int
    deviation: float


class Settings(NamedTuple):
    """The optimiser's hyperparameters."""

    lr: float
    beta1: float
    beta2: float
    eps: float


BAD_OFFSETS = "offsets must begin with 0, never fall, and stay within the ids"
