"""A training step on the wall clock: an EmbeddingBag of 2^24 vectors of 64 floats sums 2^20 Zipf ids in bags of 16."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .harness import needs, needs_compiler

ROWS, DIM, IDS, BAG, LR = 2**24, 64, 2**20, 16, 0.125
WARMING, STEPS = 10, 100

Trainer = tuple[Any, Callable[[Any, Any], None]]
"""A layer whose vectors start at zero, and a function that takes a step with ids and offsets."""


class Step:
    """The median time of a step, from an idle GPU until it is idle again. Subclasses have the method `trainer`."""

    version, unit, timeout = "1", "seconds", 300.0
    params, param_names = [["sgd", "adagrad"]], ["optimizer"]

    def setup(self, optimizer: str) -> None:
        needs_compiler()
        torch = self.torch = needs("torch")
        if torch.cuda.mem_get_info()[0] < (wanted := 10 * ROWS * DIM):
            raise NotImplementedError(f"needs {wanted / 1e9:.0f} GB of free GPU memory")
        self.ids = torch.as_tensor(np.random.default_rng(0).zipf(1.05, IDS) * 2654435761 % ROWS, device="cuda")
        self.offsets = torch.arange(0, IDS, BAG, device="cuda")
        self.layer, self.step = self.trainer(torch, optimizer)

    def track_wall(self, optimizer: str) -> float:
        times = []
        for _ in range(WARMING + STEPS):
            start = time.perf_counter()
            self.step(self.ids, self.offsets)
            self.torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
        self.check(optimizer, len(times))
        return statistics.median(times[WARMING:])

    def check(self, optimizer: str, steps: int) -> None:
        """An id's gradient is always its number of occurrences, which Adagrad cancels."""
        _, inverse, counts = self.ids.unique(return_inverse=True, return_counts=True)
        moved = steps * counts if optimizer == "sgd" else (np.arange(1, steps + 1) ** -0.5).sum() * (counts > 0)
        expected = -LR * moved[inverse].view(-1, BAG).sum(1, keepdim=True).float()
        if not self.layer.eval()(self.ids, self.offsets).allclose(expected, rtol=1e-4):
            raise AssertionError(f"wrong weights after {optimizer}")
