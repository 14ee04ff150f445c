"""Operations to compare with NumPy's, and keys that hide nothing, with which programs run at NumPy's speed."""

import functools
import operator

import numpy as np

from gpukit import tfhe
from tests.tfhe.cases import toy

DTYPES = [np.dtype(f"{kind}int{bits}") for bits in (8, 16, 32, 64) for kind in ("u", "")]

BINARY = {
    name: getattr(operator, name)
    for name in ("add", "sub", "mul", "lt", "le", "gt", "ge", "eq", "ne", "and_", "or_", "xor", "lshift", "rshift")
} | {"minimum": np.minimum, "maximum": np.maximum}

UNARY = {"neg": operator.neg, "abs": abs, "invert": operator.invert}


@functools.cache
def clear_keys():
    """The secret is all zeros, so a body is its own phase, and a bootstrap reads its table at the nearest entry."""
    p = toy(16, message_bits=4, lwe_dimension=1, failure=1)
    client = tfhe.ClientKey(p, "00" * 16, np.zeros(1, "u8"), np.zeros((1, 16), "u8"))
    server = client.server_key("cpu")

    def bootstrap(rows, tables, coefficients):
        assert np.abs((rows[:, -1] << np.uint64(5)).view("i8")).max(initial=0) < 2**30, "an input is between entries"
        results, circle = np.zeros((len(coefficients), *rows.shape), "u8"), np.hstack([tables, -tables])
        for result, coefficient in zip(results, coefficients, strict=True):
            result[:, -1] = circle[np.arange(len(rows)), (((rows[:, -1] + 2**58) >> 59) + coefficient) % 32]
        return results

    server._evaluator.switch, server._evaluator.bootstrap_on_cpu = lambda rows: rows, bootstrap
    return client, server


def extremes(dtype):
    """The ends, and what carries or borrows all the way or stops halfway."""
    bits = 8 * np.dtype(dtype).itemsize
    top, half, ones = 2 ** (bits - 1), 2 ** (bits // 2), 2**bits - 1
    numbers = [0, 1, 2, bits - 1, bits, half - 1, half, ones // 3, top - 1, top, top + 1, ones - half, ones - 1, ones]
    return np.array(numbers, "u8").astype(dtype)


def random_integers(dtype, shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def assert_same(client, found, expected):
    """Each block must also be a clean digit, with nothing in its carry bits."""
    np.testing.assert_array_equal(client.decrypt(found), expected, strict=True)
    digits = (client._phases(found) + 2**58) >> 59
    assert digits.max(initial=0) <= (1 if found.dtype == bool else 3)
