"""What `Embedding` and `EmbeddingBag` share: their settings, their steps and their state."""

import dataclasses
import functools
import math
import numbers
import reprlib
import weakref
from collections.abc import Callable
from typing import Any, Self

import torch

from gpukit.errors import ArgumentError
from gpukit.files import PathLike
from gpukit.runtime.checks import choose, integer
from gpukit.table.request import MAX_KEYS
from gpukit.table.torch import checkpoint
from gpukit.table.torch.autograd import Gradients, Pooling
from gpukit.table.torch.rows import DTYPES, STATES, Bags, Initializer, RowFormat, Settings
from gpukit.table.torch.tiers import Tiers

MAX_CAPACITY, MAX_DIM = 2**31, 1024
"""The gradient's terms are sorted by rows of 32 bits, and a vector is held in the registers of one warp."""


class Layer(torch.nn.Module):  # type: ignore[misc]
    """Vectors by id, which the backward pass updates. `lr`, `betas` and `eps` may be changed between steps."""

    def __init__(
        self,
        capacity: int,
        dim: int,
        optimizer: str = "adagrad",
        lr: float = 0.1,
        store: PathLike | None = None,
        device: str | torch.device = "cuda",
        *,
        dtype: str | torch.dtype = "float32",
        initializer: float | Callable[[torch.Tensor], torch.Tensor] = 1.0,
        seed: int | None = None,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float | None = None,
        device_budget: int | None = None,
    ) -> None:
        super().__init__()
        choose("optimizer", optimizer, *STATES)
        row_format = RowFormat(integer(dim, "dim", 1, MAX_DIM), _dtype_name(dtype), optimizer)
        self.lr, self.betas, self.eps = lr, betas, (1e-8 if optimizer == "adam" else 1e-10) if eps is None else eps
        self._settings()
        self._make_vectors = functools.partial(initializer) if callable(initializer) else None  # so it is no submodule
        self._deviation = 0.0 if callable(initializer) else _number(initializer, "initializer")
        seed = int(torch.randint(2**62, (), device="cpu")) if seed is None else seed
        self._seed, self._gradients = integer(seed, "seed", 0, checkpoint.MAX_NUMBER), Gradients()
        self._tiers = Tiers(
            integer(capacity, "capacity", 1, MAX_CAPACITY), row_format, str(device), device_budget, store
        )
        self._add_anchor(requires_grad=True)

    @property
    def capacity(self) -> int:
        return self._tiers.table.capacity

    @property
    def dim(self) -> int:
        return self._tiers.format.dim

    @property
    def optimizer(self) -> str:
        return self._tiers.format.optimizer

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self._tiers.format.dtype]

    @property
    def device(self) -> torch.device:
        return self.anchor.device

    def count(self) -> tuple[int, int]:
        """Return how many ids are in the table and how many in the store. This waits for the GPU."""
        return self._tiers.count()

    def save(self, path: PathLike) -> None:
        """Write both tiers and the optimiser's state to one file, which appears whole or not at all."""
        checkpoint.save(path, self._tiers, self._seed)

    def load(self, path: PathLike) -> None:
        """Replace all ids by those that `save` wrote. The capacity, the store and the device may be others now."""
        self._seed = checkpoint.load(path, self._tiers)

    def extra_repr(self) -> str:
        store = "" if self._tiers.folder is None else f", store={str(self._tiers.folder)!r}"
        return f"{self.capacity}, {self.dim}, optimizer={self.optimizer!r}, lr={self.lr}{store}"

    def __getstate__(self) -> Any:
        raise ArgumentError("a layer cannot be pickled or copied this way; use state_dict, or save and load")

    def _tensor(self, value: object, name: str, *dtypes: torch.dtype) -> torch.Tensor:
        """Return an argument as a contiguous tensor of the first type, if it has one of them."""
        if not isinstance(value, torch.Tensor) or value.is_nested or value.layout != torch.strided:
            raise ArgumentError(f"{name} must be a dense tensor, not {reprlib.repr(value)}")
        if value.dtype not in dtypes:
            raise ArgumentError(f"{name} must hold {' or '.join(map(str, dtypes))}, not {value.dtype}")
        if value.device != self.device:
            raise ArgumentError(f"{name} is on {value.device}, but the layer is on {self.device}")
        if value.numel() > MAX_KEYS:
            raise ArgumentError(f"{name} has {value.numel():,} elements, but a call takes at most {MAX_KEYS:,}")
        return (value if value.dtype == dtypes[0] else value.to(dtypes[0])).contiguous()

    def _pool(self, ids: torch.Tensor, bags: Bags) -> torch.Tensor:
        initializer = Initializer(self._given(ids), self._seed, self._deviation) if self.training else None
        read = functools.partial(self._tiers.read, ids, initializer=initializer)
        if not torch.is_grad_enabled():
            return read([bags])[0]
        return Pooling.apply(self.anchor if self.training else None, bags.weights, ids, bags, read, self._gradients)

    def _given(self, ids: torch.Tensor) -> torch.Tensor | None:
        if self._make_vectors is None:
            return None
        with torch.no_grad():
            vectors, shape = self._make_vectors(ids), (len(ids), self.dim)
        if not isinstance(vectors, torch.Tensor) or vectors.shape != shape:
            found = tuple(vectors.shape) if isinstance(vectors, torch.Tensor) else type(vectors).__name__
            raise ArgumentError(f"the initializer must return a tensor of shape {shape}, not {found}")
        return vectors.detach().to(self.device, self.dtype).contiguous()

    def _settings(self) -> Settings:
        if not isinstance(self.betas, (tuple, list)) or len(self.betas) != 2:
            raise ArgumentError(f"betas must be two numbers, not {self.betas!r}")
        beta1, beta2 = (_number(beta, "betas", below=1) for beta in self.betas)
        return Settings(_number(self.lr, "lr"), beta1, beta2, _number(self.eps, "eps"))

    def _add_anchor(self, requires_grad: bool) -> None:
        """Add the one parameter, which is empty. Its hook holds the layer weakly, so that memory is freed at once."""
        gpu, owner = self._tiers.table._gpu, weakref.ref(self)
        self.anchor = torch.nn.Parameter(torch.empty(0, dtype=self.dtype, device=gpu.ordinal if gpu else "cpu"))

        def step(anchor: torch.Tensor) -> None:
            anchor.grad = None
            if (layer := owner()) and (calls := layer._gradients.take()):
                if max(sum(call.bags.n for call in calls), sum(call.bags.count for call in calls)) > MAX_KEYS:
                    raise ArgumentError(f"a step takes at most {MAX_KEYS:,} ids and as many bags")
                layer._tiers.update(calls, layer._settings())

        self.anchor.register_post_accumulate_grad_hook(step)
        self.anchor.requires_grad_(requires_grad)

    def _apply(self, convert: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """Move all rows to a new table, if `to`, `cuda` or their like changes the device or the type."""
        wanted, old = convert(self.anchor.detach()), self._tiers
        if (wanted.device, wanted.dtype) != (self.device, self.dtype):
            row_format = dataclasses.replace(old.format, dtype=_dtype_name(wanted.dtype))
            new = Tiers(self.capacity, row_format, str(wanted.device), old.budget, old.folder)

            def converted(rows: Any) -> Any:
                return row_format.rows(old.format.columns(torch.from_numpy(rows))).numpy()

            with old.lock:
                chunks = (dataclasses.replace(each, values=converted(each.values)) for each in old.chunks())
                new.replace(chunks, old.engine.steps)
            self._tiers = new
            self._add_anchor(self.anchor.requires_grad)
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in checkpoint.to_tensors(self._tiers, self._seed).items():
            destination[prefix + name] = tensor

    def _load_from_state_dict(
        self,
        state: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        names = checkpoint.tensor_names(self._tiers.format)
        given = {name: state[prefix + name] for name in names if prefix + name in state}
        missing += [prefix + name for name in names if name not in given]
        unexpected += [key for key in state if key.startswith(prefix) and key.removeprefix(prefix) not in names]
        if "ids" in given and "weight" in given:
            try:
                self._seed = checkpoint.from_tensors(given, self._tiers, self._seed)
            except ArgumentError as error:
                errors.append(f"{prefix.rstrip('.') or type(self).__name__}: {error}")


def _dtype_name(dtype: object) -> str:
    choose("dtype", name := str(dtype).removeprefix("torch."), *DTYPES)
    return name


def _number(value: Any, name: str, below: float = math.inf) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or not 0 <= float(value) < below:
        limit = "" if below == math.inf else f" and below {below}"
        raise ArgumentError(f"{name} must be a finite number of at least 0{limit}, not {value!r}")
    return float(value)
