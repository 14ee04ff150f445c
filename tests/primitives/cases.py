"""Inputs and lengths that the primitives' tests share."""

import numpy as np

import gpukit
from gpukit.primitives import Operator, tuning
from gpukit.runtime.dtypes import as_dtype, is_float

TYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
BFLOAT16 = as_dtype("bfloat16", "dtype")
HALVES = ["float16", "bfloat16"]
SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45]


def numbers(n, dtype, seed=0):
    """Integers fill their type. Floats are small whole numbers, so that their sums are exact in any order."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(n) < 0.5
    if is_float(dtype):
        return rng.integers(-8, 9, n).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, n, dtype, endpoint=True)


def keys_of(shape, dtype):
    """Floats of random bits, with NaNs of many kinds, and some of every special value."""
    if not is_float(np.dtype(dtype)):
        return numbers(shape, dtype)
    keys = numbers(shape, f"u{np.dtype(dtype).itemsize}").view(dtype)
    keys.flat[::150] = np.resize(SPECIAL, keys.flat[::150].size).astype(dtype)
    return keys


def ranks_of(keys):
    """Small integers in the same order as the keys."""
    with np.errstate(invalid="ignore"):
        return np.unique(keys.astype("f8") if is_float(keys.dtype) else keys, return_inverse=True)[1].reshape(
            keys.shape
        )


def stable_order(keys, descending=False, axis=-1):
    return np.argsort(-ranks_of(keys) if descending else ranks_of(keys), axis, kind="stable")


def around(*edges):
    return sorted({max(edge + step, 0) for edge in edges for step in (-1, 0, 1)})


def lengths(kernel, dtype):
    """Around each edge of a vector, a row, a warp tile and a tile, for the small tiles and for the large."""
    small, large = (tuning.streaming(kernel, np.dtype(dtype).itemsize, is_small) for is_small in (True, False))
    row = 32 * small.vector_width
    many = (tuning.SMALL // large.size + 2) * large.size
    edges = small.vector_width, row, row * small.rows, small.size, 2 * small.size, 33 * small.size, tuning.SMALL
    return around(0, *edges, many, many + 32 * large.vector_width * large.rows)


def compose(a, b):
    """A uint64 is the map t -> high * t + low, modulo 2^32. Composing two is associative and not commutative."""
    a, b = int(a), int(b)
    return np.uint64(((a >> 32) * (b >> 32) % 2**32) << 32 | ((b >> 32) * a + b) % 2**32)


AFFINE = Operator("(a >> 32) * (b >> 32) << 32 | unsigned((b >> 32) * a + b)", 1 << 32, compose)


def maps(n):
    return numbers(n, "uint64") | np.uint64(1 << 32)  # odd factors, so that no map is ever forgotten


CUTS = ["one", "none", "short", "medium", "skewed", "empty", "tile edges", "every size", "inner"]


def offsets_of(kind, n):
    rng, tile = np.random.default_rng(1), tuning.streaming("segmented_reduce", 4, False).size
    cuts = {
        "one": [0, n],
        "none": [7],
        "short": np.cumsum(rng.integers(0, 8, n // 50)),
        "medium": np.cumsum(rng.integers(0, 200, n // 150)),
        "skewed": [0, 0, 1, n // 2, *range(n // 2, n // 2 + 3000), n - 1, n, n],
        "empty": [0] * 1000 + [tile] * 1000 + [n] * 1000,
        "tile edges": around(*range(0, n - 1, tile)),
        "every size": np.minimum(np.cumsum(around(*2 ** np.arange(15)) * 2), n),
        "inner": [3 * tile + 5, 4 * tile, n - 2 * tile],
    }
    return np.array(cuts[kind], np.int64)


def placed(host, device):
    return gpukit.to_device(host) if device == "cuda" else host.copy()


def assert_same_bits(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert np.array_equal(found.view(f"u{found.itemsize}"), expected.view(f"u{found.itemsize}"))
