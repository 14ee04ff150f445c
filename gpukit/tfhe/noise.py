"""The variances that each step should give, on the torus, after the model of Zama's Concrete optimizer.

The functions of numbers take arrays too. Those of a parameter set describe gpukit's kernels.
"""

import math
from typing import Any

import numpy as np

from gpukit.tfhe.parameters import Parameters

Numbers = Any
"""A number, or an array of them."""

SECURITY = {128: (-0.025696778711484593, 2.675931372549016), 132: (-0.024891456582633045, 2.65734593837534)}
"""For each level in bits, the slope and the bias of log2 of the least secure deviation, against the dimension."""

LEAST_SECURE_DIMENSION = 450

_LAST_BIT = 2.0**-128
"""The square of a word's last bit."""

_FFT_ERROR = 2**19.42277506


def secure_variance(dimension: Numbers, security: int) -> Numbers:
    slope, bias = SECURITY[security]
    return 4.0 ** np.maximum(slope * dimension + bias, -62)


def rounding(base_log: Numbers, levels: Numbers) -> Numbers:
    """Twelve times the variance of what a decomposition drops."""
    return 4.0 ** (-base_log * levels) - _LAST_BIT


def digits(base_log: Numbers, levels: Numbers, balanced: bool = False) -> Numbers:
    """The expected sum of the squares of a word's digits.

    The keyswitch's are `balanced`: a digit of B/2 takes the sign that makes the next one smaller, which saves B/4.
    """
    base = 2.0**base_log
    ties = (levels - 1 + (1 - (-1 / base) ** (levels - 1)) / (base + 1)) / (base + 1) if balanced else 0
    return levels * (base**2 + 2) / 12 - ties * base / 4


def fft_error(k: Numbers, size: Numbers, base_log: Numbers, levels: Numbers) -> Numbers:
    return _FFT_ERROR * levels * 4.0**base_log * size**2 * (k + 1) * _LAST_BIT


def external_product(
    k: Numbers, size: Numbers, base_log: Numbers, levels: Numbers, key_variance: Numbers, terms: int = 1
) -> Numbers:
    """A multi-bit step adds up several `terms`, and always keeps the rounding error that a key bit keeps half of."""
    d, from_key = k * size, (k + 1) * size * digits(base_log, levels) * key_variance
    dropped = rounding(base_log, levels) * (1 + d / 2) / 24 + (d / 32 + (1 - d) ** 2 / 64) * _LAST_BIT
    return terms * (from_key + fft_error(k, size, base_log, levels)) + min(terms, 2) * dropped


def word_switch(base_log: Numbers, levels: Numbers, key_variance: Numbers, balanced: bool) -> Numbers:
    """What a keyswitch adds for each word of the mask."""
    return rounding(base_log, levels) / 24 + digits(base_log, levels, balanced) * key_variance + _LAST_BIT / 16


def packing(d: Numbers, base_log: Numbers, levels: Numbers, key_variance: Numbers) -> Numbers:
    """What the packing keyswitch of a circuit bootstrap adds."""
    dropped = rounding(base_log, levels) * (5 + d) / 48 + (d + (1 - d / 2) ** 2) * _LAST_BIT / 16
    return (d + 1) * digits(base_log, levels) * key_variance + dropped


def modulus_switch(size: Numbers, steps: Numbers, centred: bool, grouping: int = 1) -> Numbers:
    """Return a modulus switch's variance. gpukit's is `centred`: n/48 of a rounding step squared, not n/24."""
    if centred:
        return (1 + steps * (1 - 2.0**-grouping) ** 2) / 12 / (2 * size) ** 2
    return (1 / 12 + steps / 24) / (2 * size) ** 2 + (steps / 48 - 1 / 12) * _LAST_BIT


def margin(precision: Numbers) -> Numbers:
    """The least error that changes a message of so many bits."""
    return 2.0 ** (-precision - 2)


def bootstrap_variance(p: Parameters) -> float:
    """Return the variance of a bootstrap's result, which does not depend on its input."""
    shape = p.glwe_dimension, p.polynomial_size, p.bootstrap_base_log, p.bootstrap_levels
    return float(p.steps * external_product(*shape, p.glwe_noise.variance, p.bootstrap_key_shape[1]))


def keyswitch_variance(p: Parameters) -> float:
    """What a keyswitch adds."""
    each = word_switch(p.keyswitch_base_log, p.keyswitch_levels, p.lwe_noise.variance, balanced=True)
    return float(p.large_dimension * each)


def modulus_switch_variance(p: Parameters) -> float:
    return float(modulus_switch(p.polynomial_size, p.steps, centred=True, grouping=p.grouping))


def lookup_variance(p: Parameters) -> float:
    """Return the variance of a result of `apply`. In WoP-PBS, each bit of the index adds an external product."""
    if not p.is_wop:
        return bootstrap_variance(p)
    packed = packing(p.large_dimension, p.packing_base_log, p.packing_levels, p.glwe_noise.variance)
    shape = p.glwe_dimension, p.polynomial_size, p.circuit_base_log, p.circuit_levels
    return float(sum(p.residue_bits) * external_product(*shape, packed + bootstrap_variance(p) / 2))


def reading(p: Parameters, variance: float) -> tuple[float, float]:
    """Return the variance that `apply` meets in an input of this variance, and the bits of precision that it needs.

    WoP-PBS multiplies a residue up to read its lowest bit, and the model gives it a margin of 1/(4 * modulus).
    """
    switches = keyswitch_variance(p) + modulus_switch_variance(p)
    if p.is_wop:
        return 4 ** (max(p.residue_bits) - 1) * variance + switches, math.log2(max(p.moduli))
    return variance + switches, p.message_bits


def failure_log2(p: Parameters, norm: float = 1) -> float:
    """The log2 of the chance that `apply` is wrong, on a sum of results of `apply` whose weights have this 2-norm."""
    return misreading_log2(*reading(p, norm**2 * lookup_variance(p)))


def misreading_log2(variance: float, precision: float) -> float:
    """The log2 of the chance that noise of this variance changes a message of so many bits."""
    if not variance:
        return -math.inf
    x = margin(precision) / math.sqrt(2 * variance)
    chance = math.erfc(x)
    return math.log2(chance) if chance else float(-x * x / math.log(2) - math.log2(x * math.sqrt(math.pi)))


def packing_variance(p: Parameters, base_log: int, levels: int, count: int) -> float:
    """What packing `count` ciphertexts adds. The key's noise from each of them falls on every coefficient."""
    from_key = min(count, p.polynomial_size) * p.glwe_noise.variance
    return float(p.large_dimension * word_switch(base_log, levels, from_key, balanced=True))


def weakness(p: Parameters) -> str | None:
    """Why the set has less than 128 bits of security, or None if both of its keys are on the curve or above it."""
    for key, dimension, name in ("small", p.lwe_dimension, "lwe_noise"), ("large", p.large_dimension, "glwe_noise"):
        if dimension < LEAST_SECURE_DIMENSION:
            return f"the {key} key has {dimension} bits, and needs {LEAST_SECURE_DIMENSION} or more"
        if (variance := getattr(p, name).variance) < (least := secure_variance(dimension, 128)) * (1 - 1e-9):
            found, needed = math.log2(variance) / 2, math.log2(least) / 2
            return f"{name} has a deviation of 2^{found:.2f}, and a key of {dimension:,} bits needs 2^{needed:.2f}"
    return None
