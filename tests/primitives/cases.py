"""Inputs and lengths that the primitives' tests share."""

import numpy as np

import gpukit
from gpukit.primitives import tuning

TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45]


def numbers(n, dtype, seed=0):
    """Integers fill their type. Floats are small whole numbers, so that their sums are exact in any order."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return rng.integers(-8, 9, n).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, n, dtype, endpoint=True)


def around(*edges):
    return sorted({max(edge + step, 0) for edge in edges for step in (-1, 0, 1)})


def lengths(kernel, dtype):
    """Around each edge of a vector, a row, a warp tile and a tile, for the small tiles and for the large."""
    small, large = (tuning.streaming(kernel, np.dtype(dtype).itemsize, is_small) for is_small in (True, False))
    row = 32 * small.vector_width
    many = (tuning.SMALL // large.size + 2) * large.size
    edges = small.vector_width, row, row * small.rows, small.size, 2 * small.size, 33 * small.size, tuning.SMALL
    return around(0, *edges, many, many + 32 * large.vector_width * large.rows)


def placed(host, device):
    return gpukit.to_device(host) if device == "cuda" else host.copy()


def assert_same_bits(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert np.array_equal(found.view(f"u{found.itemsize}"), expected.view(f"u{found.itemsize}"))
