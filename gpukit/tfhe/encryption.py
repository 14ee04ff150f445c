"""All the work that needs a secret. It stays on the host."""

from collections.abc import Callable

import numpy as np

from gpukit.tfhe.parameters import Noise, Parameters
from gpukit.tfhe.polynomials import Words, times_secret
from gpukit.tfhe.randomness import Randomness

PIECE_WORDS = 2**18
"""About so many are made at a time, which bounds the memory beside the result."""


def lwe(plains: Words, secret: Words, noise: Noise, random: Randomness) -> Words:
    """A ciphertext for each word, along a new last axis."""

    def fill(rows: Words, own: Words) -> None:
        rows[:, :-1] = masks = random.words(len(rows), secret.size)
        rows[:, -1] = masks @ secret + random.noise(noise, len(rows)) + own

    return _in_pieces(plains, (secret.size + 1,), fill)


def glwe(plains: Words, secret: Words, noise: Noise, random: Randomness) -> Words:
    """A ciphertext for each word, as a constant polynomial, along two new last axes. `secret` is k by N."""
    k, size = secret.shape

    def fill(rows: Words, own: Words) -> None:
        rows[:, :-1] = masks = random.words(len(rows), k, size)
        rows[:, -1] = times_secret(masks, secret) + random.noise(noise, len(rows), size)
        rows[:, -1, 0] += own

    return _in_pieces(plains, (k + 1, size), fill)


def lwe_phases(ciphertexts: Words, secret: Words) -> Words:
    """Return the phases of the LWE ciphertexts in the rows of a matrix."""
    return ciphertexts[:, -1] - ciphertexts[:, :-1] @ secret


def glwe_phases(ciphertexts: Words, secret: Words) -> Words:
    return ciphertexts[..., -1, :] - times_secret(ciphertexts[..., :-1, :], secret)


def gadget(bits: Words, base_log: int, levels: int) -> Words:
    """Multiply each bit by the weight of each level, along a new last axis and least significant first."""
    return bits[..., None] << (64 - base_log * np.arange(levels, 0, -1)).astype(np.uint64)


def keyswitch_key(p: Parameters, small: Words, large: Words, random: Randomness) -> Words:
    return lwe(gadget(large.ravel(), p.keyswitch_base_log, p.keyswitch_levels), small, p.lwe_noise, random)


def bootstrap_key(p: Parameters, small: Words, large: Words, random: Randomness) -> Words:
    """A classic step encrypts its bit of the small key. Term t of a multi-bit one encrypts whether its bits spell t."""
    bits = small.reshape(p.steps, p.grouping)
    if p.grouping > 1:
        spelt = bits.view(np.int64) @ (1 << np.arange(p.grouping))
        bits = (spelt[:, None] == np.arange(2**p.grouping)).astype(np.uint64)
    return ggsw(gadget(bits, p.bootstrap_base_log, p.bootstrap_levels), large, p.glwe_noise, random)


def circuit_key(p: Parameters, large: Words, random: Randomness) -> Words | None:
    if not (p.packing_base_log and p.packing_levels):
        return None
    return ggsw(gadget(large.ravel(), p.packing_base_log, p.packing_levels), large, p.glwe_noise, random)


def ggsw(plains: Words, secret: Words, noise: Noise, random: Randomness) -> Words:
    """Encrypt each word as one level of a GGSW ciphertext, along three new last axes."""
    key = glwe(np.zeros((*plains.shape, len(secret) + 1), np.uint64), secret, noise, random)
    for row in range(len(secret) + 1):
        key[..., row, row, 0] += plains
    return key


def _in_pieces(plains: Words, tail: tuple[int, ...], fill: Callable[[Words, Words], None]) -> Words:
    flat = plains.ravel()
    rows = np.empty((flat.size, *tail), np.uint64)
    step = max(PIECE_WORDS // int(np.prod(tail)), 1)
    for start in range(0, flat.size, step):
        fill(rows[start : start + step], flat[start : start + step])
    return rows.reshape(*plains.shape, *tail)
