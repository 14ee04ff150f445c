"""The primitives in plain NumPy."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError
from gpukit.primitives.operators import Function, Reduction

Host = NDArray[Any]


def apply(function: Function, x: Host) -> Host:
    assert function.cpu
    with np.errstate(all="ignore"):
        return np.broadcast_to(function.cpu(x), x.shape)


def _items(x: Host, reduction: Reduction) -> Host:
    items = apply(reduction.transform, x)
    if reduction.integers_only and items.dtype.kind == "f":
        raise ArgumentError("transform gives floats, so dtype must name the type to work in")
    with np.errstate(all="ignore"):
        return items.astype(reduction.item)


def scan(x: Host, reduction: Reduction, exclusive: bool) -> Host:
    items = _items(x, reduction)
    with np.errstate(all="ignore"):
        if isinstance(reduction.cpu, np.ufunc):
            # A float32 sum from left to right stops growing at 2^24 times its terms. The GPU's tree does not.
            wide = np.float64 if reduction.rounds else reduction.item
            inclusive = reduction.cpu.accumulate(items, dtype=wide).astype(reduction.item)
        else:
            inclusive = np.array(
                list(itertools.accumulate(items, functools.partial(_combine, reduction))), reduction.item
            )
    return np.insert(inclusive, 0, reduction.identity)[:-1] if exclusive else inclusive


def reduce(x: Host, reduction: Reduction) -> Any:
    return _reduce(_items(x.ravel(), reduction), reduction, 0)


def segmented_reduce(x: Host, offsets: Host, reduction: Reduction) -> Host:
    items = _items(x, reduction)
    return np.array(
        [_reduce(items[a:b], reduction, a) for a, b in itertools.pairwise(offsets.tolist())], reduction.result
    )


def _reduce(items: Host, reduction: Reduction, start: int) -> Any:
    if reduction.indexed:
        return start + reduction.cpu(items) if items.size else -1
    with np.errstate(all="ignore"):
        if isinstance(reduction.cpu, np.ufunc):
            return reduction.cpu.reduce(items, dtype=reduction.item, initial=reduction.identity)
        return functools.reduce(functools.partial(_combine, reduction), items, reduction.identity)


def _combine(reduction: Reduction, a: Any, b: Any) -> Any:
    return np.asarray(reduction.cpu(a, b)).astype(reduction.item)[()]


def partition(x: Host, tested: Host, predicate: Function) -> tuple[Host, int]:
    kept = apply(predicate, tested).astype(bool)
    return np.concatenate([x[kept], x[~kept]]), int(kept.sum())


def run_length_encode(x: Host) -> tuple[Host, Host]:
    heads = np.flatnonzero(np.append(True, x[1:] != x[:-1])[: x.size])
    return x[heads], np.diff(heads, append=x.size)


def argsort(keys: Host, descending: bool, bits: tuple[int, int]) -> Host:
    begin, end = bits
    if end - begin < 8 * keys.itemsize:
        sign = np.uint64(-np.iinfo(keys.dtype).min)
        keys = ((keys.astype(np.uint64) ^ sign) >> np.uint64(begin)) & np.uint64((1 << (end - begin)) - 1)
    if descending:
        return keys.size - 1 - np.argsort(keys[::-1], kind="stable")[::-1]
    return np.argsort(keys, kind="stable")


def histogram(x: Host, edges: Host) -> Host:
    common = np.result_type(x.dtype, edges.dtype)
    x, edges = x.astype(common), edges.astype(common)
    inside = x[(x >= edges[0]) & (x <= edges[-1])]
    return np.bincount(np.searchsorted(edges[:-1], inside, side="right") - 1, minlength=edges.size - 1)
