"""Weighted sums of numbered sources, which share their terms with the sums that they were made from.

A sum is a tuple of sorted runs, each longer than all that follow it together. Adding a term then merges only short
runs, nearly always, so a running sum of n terms takes O(n log n). Each run remembers what was found when a sum was
last read, so reading it at every step takes about as long. Weights wrap around at 2^64, as ciphertexts do.
"""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpukit.tfhe.search.fronts import Integers

SHORT = 64
"""Runs of up to so many terms are always merged, which costs less than keeping them apart."""

_ONE = np.ones(1, np.int64)


Squares = tuple[int, int]
"""The sums of the squares of the weights: of the sources below 0, and of the others."""


@dataclass(eq=False, slots=True)
class Memo:
    """The `squares` of a run with those before it, which `key` names; and its sources that may be `unread`."""

    key: tuple[object, ...] = ()
    squares: Squares = 0, 0
    unread: set[int] | None = None


class Run(NamedTuple):
    """Distinct sources in rising order. Their weights have yet to be multiplied by `factor`."""

    sources: Integers
    weights: Integers
    memo: Memo
    factor: int = 1


Sum = tuple[Run, ...]


def single(source: int) -> Sum:
    return (Run(np.array([source]), _ONE, Memo()),)


def add(parts: Iterable[tuple[Sum, int]]) -> Sum:
    """Return the total of sums, each times its factor."""
    runs = [run if factor == 1 else _scaled(run, factor) for part, factor in parts for run in part]
    if len(runs) == 1:
        return (runs[0],)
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
    sources = np.concatenate([run.sources for run in runs])
    sources = sources.take(order := sources.argsort(kind="stable"))
    starts = np.flatnonzero(np.concatenate([[True], sources[1:] != sources[:-1]]))
    return Run(sources.take(starts), np.add.reduceat(np.concatenate(weights).take(order), starts), Memo())


def read(runs: Sum, unread: set[int]) -> Squares:
    """Return a sum's exact squares, and remove from `unread` the sources whose weight is not 0.

    No source of these runs may be added to `unread` later.
    """
    if len(runs) == len(runs[0].sources) == 1:
        source, weight = runs[0].sources.item(), _wrapped(runs[0].weights.item() * runs[0].factor)
        if weight:
            unread.discard(source)
        return (weight**2, 0) if source < 0 else (0, weight**2)
    _mark_read(runs, unread)
    return _squares(runs)


def _squares(runs: Sum) -> Squares:
    """Let each run correct only the terms that it changes. A sum's sign does not matter."""
    total, earlier, sign = (0, 0), tuple[object, ...](), -1 if runs[0].factor < 0 else 1
    for i, run in enumerate(runs):
        key = *earlier, sign * run.factor
        earlier = *key, run.memo
        if run.memo.key != key:
            before, split = _weights_at(runs[:i], run.sources), run.sources.searchsorted(0)
            old, new = before.tolist(), (before + run.weights * run.factor).tolist()
            below = _square(new[:split]) - _square(old[:split])
            above = _square(new[split:]) - _square(old[split:])
            run.memo.key, run.memo.squares = key, (total[0] + below, total[1] + above)
        total = run.memo.squares
    return total


def _mark_read(runs: Sum, unread: set[int]) -> None:
    for run in runs:
        if own := unread.intersection(run.sources.tolist() if run.memo.unread is None else run.memo.unread):
            sources = np.fromiter(own, np.int64, len(own))
            read = sources.compress(_weights_at(runs, sources)).tolist()
            unread.difference_update(read)
            own.difference_update(read)
        run.memo.unread = own


def _weights_at(runs: Sequence[Run], sources: Integers) -> Integers:
    total = np.zeros(len(sources), np.int64)
    for run in runs:
        places = run.sources.searchsorted(sources)
        total += run.weights.take(places, mode="clip") * (run.sources.take(places, mode="clip") == sources) * run.factor
    return total


def _square(weights: list[int]) -> int:
    return sum(map(operator.mul, weights, weights))


def _scaled(run: Run, factor: int) -> Run:
    return Run(run.sources, run.weights, run.memo, _wrapped(run.factor * factor))


def _wrapped(weight: int) -> int:
    return (weight + 2**63) % 2**64 - 2**63
