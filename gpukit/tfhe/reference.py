"""The server's work in plain NumPy. Ciphertexts are the rows of a matrix, and words wrap around at 2^64."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Spectra, Words, restore, roots, transform, turn

ONE = np.uint64(1)

BATCH = 16
"""Ciphertexts that are bootstrapped at a time, so that the work stays in the CPU's cache."""

Degrees = NDArray[np.int64]

Multiply = Callable[[Words, int, Degrees], Words]
"""The external product of accumulators with a step of the key, whose terms have these degrees."""


def decompose(words: Words, base_log: int, levels: int) -> Words:
    """The digits, along a new last axis and least significant first. As int64 they lie from -B/2 to B/2.

    A word is rounded to its top bits, as a signed number. A digit of B/2 becomes negative if the next would be too.
    """
    bits, half, mask = base_log * levels, np.uint64(2 ** (base_log - 1)), np.uint64(2**base_log - 1)
    up = words << np.uint64(bits - 1) >> np.uint64(62) & ONE
    kept = ((words >> np.uint64(64 - bits)) + up) & np.uint64(2**bits - 1)
    fields = [kept >> np.uint64(base_log * level) & mask for level in range(levels)]
    next_is_negative = [field >= half for field in fields[1:]] + [kept + up > np.uint64(2 ** (bits - 1))]
    digits, carry = [], np.zeros(words.shape, bool)
    for field, negative in zip(fields, next_is_negative, strict=True):
        digit = field + carry
        carry = (digit > half) | (digit == half) & negative
        digits.append(digit - carry * np.uint64(2**base_log % 2**64))
    return np.stack(digits, axis=-1)


def body_columns(key_shape: tuple[int, ...]) -> slice:
    """Return where the body goes in a flat result.

    That is an LWE's last word, a GLWE's last constant term, or the constant terms on the diagonal of a GGSW's level.
    """
    columns, size = math.prod(key_shape[2:]), key_shape[-1]
    if len(key_shape) == 5:
        return slice(0, columns, (key_shape[2] + 1) * size)
    return slice(columns - (1 if len(key_shape) == 3 else size), columns, columns)


def keyswitch(ciphertexts: Words, key: Words, base_log: int) -> Words:
    """(0, ..., 0, body) less the sum of digit j of word i times key[i, j].

    If the key is of GLWE ciphertexts, so are those results, and they are added up, the j-th of them times X^j.
    If it is of the levels of GGSW ciphertexts, each result is such a level.
    """
    matrix = key.reshape(key.shape[0] * key.shape[1], -1)
    results = np.zeros((len(ciphertexts), matrix.shape[1]), np.uint64)
    results[:, body_columns(key.shape)] = ciphertexts[:, -1:]
    for start in range(0, len(ciphertexts), BATCH):
        digits = decompose(ciphertexts[start : start + BATCH, :-1], base_log, key.shape[1])
        results[start : start + BATCH] -= np.einsum("ci,in->cn", digits.reshape(len(digits), -1), matrix)
    if key.ndim != 4:
        return results.reshape(len(results), *key.shape[2:])
    return turn(results.reshape(-1, *key.shape[2:]), np.arange(len(results))[:, None]).sum(axis=0, dtype=np.uint64)  # type: ignore[no-any-return]


def extract(glwes: Words, degrees: Degrees | int = 0) -> Words:
    """Extract one coefficient of each GLWE ciphertext, as an LWE ciphertext under the large key."""
    count, polynomials, size = glwes.shape
    turned = turn(glwes, -np.asarray(degrees)[..., None])
    masks = np.concatenate([turned[:, :-1, :1], -turned[:, :-1, :0:-1]], axis=-1)
    return np.concatenate([masks.reshape(count, (polynomials - 1) * size), turned[:, -1, :1]], axis=-1)


def switch_modulus(ciphertexts: Words, p: Parameters, entries: int) -> tuple[Degrees, Degrees]:
    """The degree of each subset of each group of mask words, and that of the body: all are modulo 2N.

    The key picks one subset of each group, so the body gives up the mean of their rounding errors. It is also moved
    to the middle of its message's stretch of a table that has so many `entries`.
    """
    unit = np.uint64(2**63 // p.polynomial_size)
    subsets = (np.arange(2**p.grouping) >> np.arange(p.grouping)[:, None] & 1).astype(np.uint64)
    sums = ciphertexts[:, :-1].reshape(len(ciphertexts), p.steps, p.grouping) @ subsets
    degrees = (sums + (unit >> ONE)) // unit
    errors = ((sums - degrees * unit).view(np.int64) >> p.grouping).sum(axis=(1, 2)).view(np.uint64)
    bodies = (ciphertexts[:, -1] - errors + np.uint64(2**62 // entries)) // unit
    return degrees.astype(np.int64), bodies.astype(np.int64)


def external_product(glwes: Words, key: Spectra, base_log: int) -> Words:
    """Multiply by `key`, the spectrum of one GGSW or of one for each, by level, row, column and frequency."""
    digits = np.moveaxis(decompose(glwes, base_log, key.shape[-4]), -1, 1)
    return restore((transform(digits)[:, :, :, None] * key).sum(axis=(1, 2)))


def blind_rotate(ciphertexts: Words, tables: Words, p: Parameters, multiply: Multiply) -> Words:
    """Multiply each table of words, as a GLWE ciphertext, by X to minus its ciphertext's phase."""
    degrees, bodies = switch_modulus(ciphertexts, p, tables.shape[-1])
    glwes = np.zeros((len(ciphertexts), p.glwe_dimension + 1, p.polynomial_size), np.uint64)
    repeated = np.repeat(tables, p.polynomial_size // tables.shape[-1], axis=-1)
    glwes[:, -1] = turn(repeated, -bodies)
    for step in range(p.steps):
        if p.grouping == 1:
            glwes += multiply(turn(glwes, degrees[:, step, 1:]) - glwes, step, degrees[:, step, :1])
        else:
            glwes = multiply(glwes, step, degrees[:, step])
    return glwes


def multiplier(key: Spectra, p: Parameters) -> Multiply:
    points = 4 * np.arange(p.polynomial_size // 2) + 1

    def multiply(glwes: Words, step: int, degrees: Degrees) -> Words:
        if p.grouping == 1:
            return external_product(glwes, key[step, 0], p.bootstrap_base_log)
        monomials = roots(p.polynomial_size)[degrees[..., None] * points % (2 * p.polynomial_size)]
        return external_product(glwes, np.einsum("ctf,tlrkf->clrkf", monomials, key[step]), p.bootstrap_base_log)

    return multiply


def bootstrap(ciphertexts: Words, tables: Words, key: Spectra, p: Parameters, coefficients: Sequence[int]) -> Words:
    """Look up each ciphertext, and extract these coefficients. `tables` has a row of words for each, or for all."""
    result = np.empty((len(coefficients), len(ciphertexts), p.large_dimension + 1), np.uint64)
    tables = np.broadcast_to(tables, (len(ciphertexts), tables.shape[-1]))
    for start in range(0, len(ciphertexts), BATCH):
        rows = slice(start, start + BATCH)
        glwes = blind_rotate(ciphertexts[rows], tables[rows], p, multiplier(key, p))
        result[:, rows] = [extract(glwes, coefficient) for coefficient in coefficients]
    return result
