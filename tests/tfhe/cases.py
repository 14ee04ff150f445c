"""Parameter sets that are small and have no security, and arithmetic on Python's integers to check against."""

import functools
from dataclasses import replace

import numpy as np

from gpukit import tfhe

Q = 2**64

TOY = tfhe.Parameters(
    message_bits=3,
    lwe_dimension=12,
    glwe_dimension=1,
    polynomial_size=256,
    lwe_noise=tfhe.TUniform(30),
    glwe_noise=tfhe.TUniform(10),
    bootstrap_base_log=20,
    bootstrap_levels=1,
    keyswitch_base_log=5,
    keyswitch_levels=4,
    insecure=True,
)


def toy(size, k=1, split=(22, 1), **others):
    base_log, levels = split
    shape = {"polynomial_size": size, "glwe_dimension": k, "bootstrap_base_log": base_log, "bootstrap_levels": levels}
    return replace(TOY, **{"message_bits": 1} | shape | others)


# These have every number of passes and of stages left over, both sizes of accumulator, and every grouping.
SHAPES = {
    "least": toy(16, lwe_dimension=1),
    "many masks": toy(32, 8, (7, 3), lwe_dimension=5),
    "every bit": toy(64, 2, (16, 4)),
    "binary digits": toy(128, 3, (1, 20), lwe_dimension=7),
    "gaussian": toy(256, lwe_noise=tfhe.Gaussian(2.0**-30), glwe_noise=tfhe.Gaussian(2.0**-50)),
    "odd steps": toy(1024, 2, (18, 2), lwe_dimension=3),
    "five masks": toy(256, 5),
    "as 2bit": toy(512, 4, (23, 1)),
    "as 4bit": toy(2048, 1, (23, 1), lwe_dimension=33),
    "large": toy(4096, 1, (12, 2), lwe_dimension=5),
    "as 6bit": toy(8192, 1, (15, 2), lwe_dimension=5, glwe_noise=tfhe.TUniform(3)),
    "most": toy(16384, 1, (15, 2), lwe_dimension=2),
    "pairs": toy(64, 2, (10, 2), grouping=2),
    "fours": toy(128, 2, (11, 2), grouping=4),
    "threes": toy(16, 1, (20, 1), grouping=3, lwe_dimension=3),
    "as multibit": toy(2048, grouping=4),
}

FOR_INTEGERS = toy(256, message_bits=4, lwe_dimension=4)

WOP = toy(
    128,
    2,
    (12, 3),
    message_bits=4,
    lwe_dimension=3,
    circuit_base_log=7,
    circuit_levels=2,
    packing_base_log=17,
    packing_levels=2,
)


def keys(parameters, device="cpu"):
    return _keys(parameters, parameters.failure, device)


@functools.cache
def _keys(parameters, _, device):
    return tfhe.keygen(parameters, seed=1, device=device)


def random_words(seed, *shape):
    return np.random.default_rng(seed).integers(0, Q, shape, np.uint64)


def exact_digits(word, base_log, levels):
    bits, base = base_log * levels, 2**base_log
    top, up = divmod(2 * int(word) >> (64 - bits), 2)
    v = (top + up) % 2**bits
    if v > 2 ** (bits - 1) or (v == 2 ** (bits - 1) and up):
        v -= 2**bits
    digits = []
    for _ in range(levels):
        v, digit = divmod(v, base)
        if 2 * digit > base or (2 * digit == base and v >> (base_log - 1) & 1):
            digit, v = digit - base, v + 1
        digits.append(digit)
    return digits


def awkward_words(base_log, levels, count, seed=0):
    """Every level, and what lies below them, is at a tie or an end."""
    rng, base, below = np.random.default_rng(seed), 2**base_log, 2 ** (64 - base_log * levels)

    def pick(limit):
        return [0, 1, limit // 2 - 1, limit // 2, limit // 2, limit // 2 + 1, limit - 1][rng.integers(7)] % limit

    return np.array(
        [pick(below) + below * sum(pick(base) * base**j for j in range(levels)) for _ in range(count)], "u8"
    )


def exact_product(a, b):
    """Of two polynomials modulo X^N + 1 and 2^64, term by term."""
    full = np.append(np.convolve(np.asarray(a, np.uint64), np.asarray(b, np.uint64)), np.uint64(0))
    return full[: len(a)] - full[len(a) :]


def distance(a, b):
    """The greatest, on the torus."""
    return np.abs((np.asarray(a) - np.asarray(b)).view(np.int64).astype(float)).max() / Q
