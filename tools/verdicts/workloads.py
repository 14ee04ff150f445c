"""Four of gpukit's own calls whose length can be set finely, for sensitivity.py. Each takes its size."""

from collections.abc import Callable

import numpy as np

import gpukit
from gpukit import expr, primitives

Call = Callable[[], object]

GUESSES = {"reduce": 3_000_000, "scan": 6_000_000, "loss": 10_000, "sort": 64_000_000}
SECONDS = {"reduce": 10e-6, "scan": 25e-6, "loss": 100e-6, "sort": 1e-3}


def reduce(n: int) -> Call:
    x, out = gpukit.empty(n, "i4"), gpukit.empty(1, "i4")
    return lambda: primitives.reduce(x, out=out)


def scan(n: int) -> Call:
    x, out = gpukit.empty(n, "i4"), gpukit.empty(n, "i4")
    return lambda: primitives.scan(x, out=out)


def loss(n: int) -> Call:
    """Of `n` expressions on 10,860 rows."""
    batch = expr.Batch(["exp(x1 * p1) / (x2 + p2) - log(x1)"] * n, fastmath=True, engine="interpreter")
    arrays = [gpukit.to_device(np.full(shape, 1.5, "f4")) for shape in [(10_860, 2), 10_860, (n, 2)]]
    out = gpukit.empty(n)
    return lambda: batch.loss(*arrays, out=out)


def sort(n: int) -> Call:
    x, out = gpukit.to_device(np.random.default_rng(0).integers(0, 2**32, n, np.uint32)), gpukit.empty(n, "u4")
    return lambda: primitives.sort(x, out=out)
