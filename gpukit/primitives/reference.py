"""The primitives in plain NumPy. Those that have an axis work along the rows of a matrix."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError
from gpukit.primitives.operators import Function, Reduction
from gpukit.primitives.order import Order
from gpukit.runtime.dtypes import widened

Host = NDArray[Any]


def wide(x: Host) -> Host:
    with np.errstate(invalid="ignore"):
        return x.astype(widened(x.dtype), copy=False)


def apply(function: Function, x: Host) -> Host:
    assert function.cpu
    with np.errstate(all="ignore"):
        return np.broadcast_to(function.cpu(wide(x)), x.shape)


def _items(x: Host, reduction: Reduction) -> Host:
    items = apply(reduction.transform, x)
    if reduction.integers_only and items.dtype.kind == "f":
        raise ArgumentError("transform gives floats, so dtype must name the type to work in")
    with np.errstate(all="ignore"):
        return items.astype(reduction.item, order="C")


def scan(x: Host, reduction: Reduction, exclusive: bool) -> Host:
    items = _items(x, reduction)
    with np.errstate(all="ignore"):
        if isinstance(reduction.cpu, np.ufunc):
            # A float32 sum from left to right stops growing at 2^24 times its terms. The GPU's tree does not.
            totals = reduction.cpu.accumulate(items, 1, np.float64 if reduction.rounds else reduction.item)
        else:
            rows = [list(itertools.accumulate(row, functools.partial(_combine, reduction))) for row in items]
            totals = np.array(rows, reduction.item).reshape(x.shape)
        totals = np.insert(totals, 0, reduction.identity, 1)[:, :-1] if exclusive else totals
        return totals.astype(reduction.item).astype(reduction.result)


def segmented_scan(x: Host, offsets: Host, reduction: Reduction, exclusive: bool) -> Host:
    return np.concatenate([scan(part[None], reduction, exclusive)[0] for part in np.split(x, offsets.tolist())])


def reduce(x: Host, reduction: Reduction) -> Host:
    return segmented_reduce(x.ravel(), np.arange(len(x) + 1) * x.shape[1], reduction, from_start=False)


def segmented_reduce(x: Host, offsets: Host, reduction: Reduction, from_start: bool = True) -> Host:
    items, offsets = _items(x, reduction), offsets.astype(np.int64)
    totals = np.full(offsets.size - 1, -1 if reduction.indexed else reduction.identity)
    filled = np.diff(offsets) > 0
    starts = offsets[:-1][filled]
    parts = (items[a:b] for a, b in itertools.pairwise([*starts.tolist(), offsets[-1]]))
    with np.errstate(all="ignore"):
        if reduction.indexed:
            totals[filled] = np.fromiter(map(reduction.cpu, parts), np.int64) + starts * from_start
        elif isinstance(reduction.cpu, np.ufunc):
            found = reduction.cpu.reduceat(items[: offsets[-1]], starts, dtype=reduction.item)
            totals[filled] = reduction.cpu(reduction.identity, found)
        else:
            combine = functools.partial(_combine, reduction)
            totals[filled] = [functools.reduce(combine, part, reduction.identity) for part in parts]
        return totals.astype(reduction.result)


def _combine(reduction: Reduction, a: Any, b: Any) -> Any:
    return np.asarray(reduction.cpu(a, b)).astype(reduction.item)[()]


def partition(x: Host, tested: Host, predicate: Function) -> tuple[Host, int]:
    kept = apply(predicate, tested).astype(bool)
    return np.concatenate([x[kept], x[~kept]]), int(kept.sum())


def run_length_encode(x: Host) -> tuple[Host, Host]:
    heads = np.flatnonzero(np.append(True, wide(x[1:]) != wide(x[:-1]))[: x.size])
    return x[heads], np.diff(heads, append=x.size)


def unique(x: Host) -> tuple[Host, Host, Host]:
    values, inverse, counts = np.unique(wide(x.ravel()), return_inverse=True, return_counts=True)
    if values.dtype.kind == "f":  # one NaN stands for all, and 0.0 for both zeros
        nans = np.isnan(values)
        values = np.where(nans | (values == 0), 0, values).astype(x.dtype)
        values.view(f"u{x.itemsize}")[nans] = 2 ** (8 * x.itemsize - 1) - 1
    return values, inverse.reshape(x.shape), counts


def argsort(keys: Host, order: Order) -> Host:
    (begin, end), keys = order.bits, wide(keys)
    if not order.whole:
        sign = np.uint64(-np.iinfo(keys.dtype).min)
        keys = ((keys.astype(np.uint64) ^ sign) >> np.uint64(begin)) & np.uint64((1 << (end - begin)) - 1)
    if order.descending:
        return np.asarray(keys.shape[1] - 1 - np.argsort(keys[:, ::-1], kind="stable")[:, ::-1])
    return np.argsort(keys, kind="stable")


def segmented_argsort(keys: Host, offsets: Host, order: Order) -> Host:
    by_key = argsort(keys[None], order)[0]
    return np.take(by_key, np.argsort(np.searchsorted(offsets.astype(np.int64), by_key, "right"), kind="stable"))


def searchsorted(a: Host, v: Host, right: bool) -> Host:
    return np.asarray(np.searchsorted(wide(a), wide(v), "right" if right else "left"))


def histogram(x: Host, edges: Host) -> Host:
    common = np.result_type(widened(x.dtype), widened(edges.dtype))
    x, edges = x.astype(common), edges.astype(common)
    inside = x[(x >= edges[0]) & (x <= edges[-1])]
    return np.bincount(np.searchsorted(edges[:-1], inside, side="right") - 1, minlength=edges.size - 1)
