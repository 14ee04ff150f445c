"""Scans and sorts of segments, and reductions of runs."""

import functools
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpukit import primitives
from tests.primitives.cases import (
    AFFINE,
    CUTS,
    assert_same_bits,
    compose,
    keys_of,
    maps,
    numbers,
    offsets_of,
    placed,
    ranks_of,
)


def segment_of(offsets, n):
    return np.searchsorted(offsets, np.arange(n), "right")


@pytest.mark.parametrize("kind", CUTS)
@pytest.mark.parametrize(("dtype", "exclusive"), [("int32", False), ("float32", True)])
def test_scan_starts_again_at_each_offset(kind, dtype, exclusive, device):
    x = numbers(700_001 if device == "cuda" else 70_001, dtype)
    offsets, before = offsets_of(kind, x.size), np.append(0, np.cumsum(x.astype("i8")))
    expected = (before[:-1] if exclusive else before[1:]) - before[np.append(0, offsets)[segment_of(offsets, x.size)]]
    array = placed(x, device)
    primitives.segmented_scan(array, offsets.astype("u4"), "add", exclusive, out=array, device=device)
    assert_same_bits(array, expected.astype(dtype))


def test_operator_is_applied_in_order(device):
    x, offsets = maps(40_000), [0, 3, 100, 4096, 4097, 30_000, 40_000]
    parts = [x[a:b] for a, b in itertools.pairwise(offsets)]
    expected = [total for part in parts for total in itertools.accumulate(part, compose)]
    assert primitives.segmented_scan(x, offsets, AFFINE, device=device).tolist() == expected
    totals = primitives.reduce_by_key(segment_of(offsets, x.size), x, AFFINE, device=device)[1]
    assert totals.tolist() == [functools.reduce(compose, part) for part in parts]


@pytest.mark.parametrize("kind", CUTS)
@pytest.mark.parametrize(("dtype", "descending"), [("float32", False), ("int8", True), ("int64", False)])
def test_each_segment_is_sorted_stably(kind, dtype, descending, device):
    keys = np.random.default_rng(0).choice(keys_of(5000, dtype), 300_001 if device == "cuda" else 70_001)
    offsets = offsets_of(kind, keys.size)
    order = np.lexsort([-ranks_of(keys) if descending else ranks_of(keys), segment_of(offsets, keys.size)])
    assert_same_bits(primitives.segmented_sort(keys, offsets, None, descending, device=device), keys[order])
    pair = placed(keys, device), placed(np.arange(keys.size, dtype="i4"), device)
    primitives.segmented_sort(pair[0], offsets, pair[1], descending, out=pair, device=device)
    assert_same_bits(pair[0], keys[order])
    assert np.array_equal(pair[1], order)


@pytest.mark.parametrize("mean", [1, 3, 500, 100_000])
def test_runs_of_keys_are_reduced(mean, device):
    n = 300_001 if device == "cuda" else 3001
    heads = np.append(True, np.random.default_rng(0).random(n - 1) < 1 / mean)
    keys, values, starts = (np.cumsum(heads) % 5).astype("i2"), numbers(n, "int32"), np.flatnonzero(heads)
    found = primitives.reduce_by_key(keys, values, device=device)
    assert_same_bits(found[0], keys[starts])
    assert_same_bits(found[1], np.add.reduceat(values.astype("i8"), starts))
    best = primitives.reduce_by_key(keys, values, "argmax", device=device)[1]
    assert_same_bits(values[best], np.maximum.reduceat(values, starts))


@settings(max_examples=30)
@given(x=arrays(np.int32, st.integers(0, 20_000)), cuts=st.lists(st.floats(0, 1), min_size=1))
def test_segments_give_what_their_parts_do_alone(x, cuts, device):
    offsets = (np.sort(cuts) * x.size).astype(np.int64)
    parts = np.split(x, offsets)
    assert_same_bits(primitives.segmented_scan(x, offsets, device=device), np.concatenate([*map(np.cumsum, parts)]))
    assert_same_bits(primitives.segmented_sort(x, offsets, device=device), np.concatenate([*map(np.sort, parts)]))
    totals = primitives.reduce_by_key(segment_of(offsets, x.size), x, device=device)[1]
    assert totals.tolist() == [part.sum() for part in parts if part.size]
