"""Weighted sums of numbered sources, which share their terms with the sums that they were made from.

A sum is a tuple of sorted runs, each longer than all that follow it together. Adding a term then merges only short
runs, nearly always, so a running sum of n terms takes O(n log n). Weights wrap around at 2^64, as ciphertexts do.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpukit.tfhe.search.fronts import Integers

SHORT = 256
"""Runs of up to so many terms are always merged, which costs less than keeping them apart."""

_ONE = np.ones(1, np.int64)


class Run(NamedTuple):
    """Distinct sources in rising order. Their weights have yet to be multiplied by `factor`."""

    sources: Integers
    weights: Integers
    factor: int = 1


Sum = tuple[Run, ...]


def single(source: int) -> Sum:
    return (Run(np.array([source]), _ONE),)


def add(parts: Iterable[tuple[Sum, int]]) -> Sum:
    """Return the total of sums, each times its factor."""
    runs = [run if factor == 1 else _scaled(run, factor) for part, factor in parts for run in part]
    runs.sort(key=lambda run: -len(run.sources))
    following = sum(len(run.sources) for run in runs)
    for i, run in enumerate(runs[:-1]):
        following -= len(run.sources)
        if len(run.sources) <= max(following, SHORT):
            return *runs[:i], merged(runs[i:])
    return tuple(runs)


def merged(runs: Sequence[Run]) -> Run:
    """Return one run, whose factor is 1."""
    weights = [run.weights if run.factor == 1 else run.weights * run.factor for run in runs]
    if len(runs) == 1:
        return Run(runs[0].sources, weights[0])
    sources = np.concatenate([run.sources for run in runs])
    sources = sources.take(order := sources.argsort(kind="stable"))
    starts = np.flatnonzero(np.concatenate([[True], sources[1:] != sources[:-1]]))
    return Run(sources.take(starts), np.add.reduceat(np.concatenate(weights).take(order), starts))


def _scaled(run: Run, factor: int) -> Run:
    return Run(run.sources, run.weights, (run.factor * factor + 2**63) % 2**64 - 2**63)
