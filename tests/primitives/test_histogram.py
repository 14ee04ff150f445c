import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpukit import ArgumentError, primitives
from gpukit.primitives.bins import even_bins
from tests.primitives.cases import SPECIAL, TYPES, assert_same_bits, lengths, numbers, placed


def near_edges(dtype, bins, ends):
    edges = np.histogram_bin_edges(np.empty(0, dtype), bins, ends).astype(dtype)
    inside = np.random.default_rng(0).uniform(*map(float, ends), 5000).astype(dtype)
    return np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), inside])


@pytest.mark.parametrize("dtype", TYPES)
def test_counts_are_numpys_for_every_type(dtype, device):
    x = numbers(100_003, dtype)
    ends = float(x.min()) * 0.75 + 1, float(x.max()) * 0.75
    assert_same_bits(primitives.histogram(x, 37, ends, device=device), np.histogram(x, 37, ends)[0])


def test_every_tile_edge(device):
    sizes = lengths("histogram", "float32")
    x = np.random.default_rng(0).random(max(sizes), np.float32)
    for n in sizes:
        assert_same_bits(primitives.histogram(x[:n], 256, (0, 1), device=device), np.histogram(x[:n], 256, (0, 1))[0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("bins", "ends"),
    [
        (1, (0, 1)),
        (10, (0.1, 0.7)),
        (300, (-1e6, 1e-3)),
        (255, (1000, 1000.1)),
        (7, (3, 3)),
        (100, (np.float32(0.1), np.float32(9.7))),
        (100, (np.float64(0.1), np.float64(9.7))),
        (5000, (-3, 3)),
        (100_000, (-3, 3)),
    ],
)
def test_values_on_and_beside_each_edge(dtype, bins, ends, device):
    x = np.append(near_edges(dtype, bins, ends), np.array([*SPECIAL, 3e38, -3e38], dtype))
    assert_same_bits(primitives.histogram(x, bins, ends, device=device), np.histogram(x, bins, ends)[0])


def test_range_wider_than_the_type_can_subtract(device):
    x = np.float32([-3e38, -1, 1, 2.9e38, 3e38, np.inf])
    assert primitives.histogram(x, 4, (-3e38, 3e38), device=device).tolist() == [1, 1, 1, 2]


def test_integers_that_lie_on_the_edges(device):
    x = numbers(50_000, "uint16") % 300
    assert_same_bits(primitives.histogram(x, 300, (0, 300), device=device), np.bincount(x))


@pytest.mark.parametrize(
    ("dtype", "edges"),
    [
        ("float32", [-np.inf, -2, 0.1, 0.1, 3, 8]),
        ("int8", [-100, 0, 0, 5, 127]),
        ("int64", [-(2**62), 2**53 + 1, 2**62]),
    ],
)
def test_given_edges(dtype, edges, device):
    x = np.append(numbers(20_000, dtype), np.array([2**53, 2**53 + 1]).astype(dtype))
    found = primitives.histogram(x, placed(np.array(edges), device), device=device)
    assert_same_bits(found, np.histogram(x, edges)[0])


@pytest.mark.parametrize("bins", [4, 100_000])
def test_out_is_overwritten(bins, device):
    out = placed(np.full(bins, 9), device)
    primitives.histogram(np.ones((700, 900), np.float32), bins, (0, 1), out=out, device=device)
    assert np.array_equal(out, [0] * (bins - 1) + [630_000])


ENDS = st.floats(-1e6, 1e6, width=32).flatmap(lambda end: st.sampled_from([end * 1.1, np.float32(end)]))


@settings(max_examples=150)
@given(dtype=st.sampled_from(["float32", "float64", "int32"]), bins=st.integers(1, 2000), ends=st.tuples(ENDS, ENDS))
def test_described_edges_are_numpys_and_the_margin_is_safe(dtype, bins, ends):
    low, high = sorted(ends)
    try:
        described = even_bins(np.dtype(dtype), bins, low, high)
    except ArgumentError:
        assume(False)
    edges = np.histogram_bin_edges(np.empty(0, dtype), bins, (low, high))
    assert np.array_equal(described.edges(), edges)
    x = np.concatenate(
        [edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), edges[1:] / 2 + edges[:-1] / 2]
    )
    position = (x - edges[0]) * described.scale
    below, above = np.floor(position - described.margin), np.floor(position + described.margin)
    assert np.array_equal(below[below == above], np.searchsorted(edges, x[below == above], side="right") - 1)
