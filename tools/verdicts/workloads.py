"""Four of gpukit's own calls whose length can be set finely, for sensitivity.py. Each takes its size.

A kernel that runs in a few long waves will not do, since its time rises in steps of more than 2%.
"""

from collections.abc import Callable

import numpy as np

import gpukit
from gpukit import primitives

Call = Callable[[], object]

GUESSES = {"reduce": 3_000_000, "scan": 6_000_000, "histogram": 72_000_000, "sort": 64_000_000}
SECONDS = {"reduce": 10e-6, "scan": 25e-6, "histogram": 100e-6, "sort": 1e-3}


def reduce(n: int) -> Call:
    x, out = gpukit.empty(n, "i4"), gpukit.empty(1, "i4")
    return lambda: primitives.reduce(x, out=out)


def scan(n: int) -> Call:
    x, out = gpukit.empty(n, "i4"), gpukit.empty(n, "i4")
    return lambda: primitives.scan(x, out=out)


def histogram(n: int) -> Call:
    x, out = gpukit.to_device(np.random.default_rng(0).random(n, np.float32)), gpukit.empty(256, "i8")
    return lambda: primitives.histogram(x, 256, (0, 1), out=out)


def sort(n: int) -> Call:
    x, out = gpukit.to_device(np.random.default_rng(0).integers(0, 2**32, n, np.uint32)), gpukit.empty(n, "u4")
    return lambda: primitives.sort(x, out=out)
