"""The variances that each step should give, on the torus, after the model of Zama's Concrete optimizer."""

import math

from gpukit.tfhe.parameters import Parameters

_LAST_BIT = 2.0**-128
"""The square of a word's last bit."""

_FFT_ERROR = 2**19.42277506


def rounding(base_log: int, levels: int) -> float:
    """Twelve times the variance of what a decomposition drops."""
    return 4.0 ** (-base_log * levels) - _LAST_BIT


def digits(base_log: int, levels: int) -> float:
    """The expected sum of the squares of a word's digits."""
    return levels * (4.0**base_log + 2) / 12


def external_product(k: int, size: int, base_log: int, levels: int, key_variance: float, terms: int = 1) -> float:
    """A multi-bit step adds up several `terms`, and always keeps the rounding error that a key bit keeps half of."""
    d, fft = k * size, _FFT_ERROR * levels * 4.0**base_log * size**2 * (k + 1)
    from_key = (k + 1) * size * digits(base_log, levels) * key_variance
    dropped = rounding(base_log, levels) * (1 + d / 2) / 24 + (d / 32 + (1 - d) ** 2 / 64) * _LAST_BIT
    return terms * (from_key + fft * _LAST_BIT) + min(terms, 2) * dropped


def bootstrap_variance(p: Parameters) -> float:
    """Of a bootstrap's result, whatever went in."""
    shape = p.glwe_dimension, p.polynomial_size, p.bootstrap_base_log, p.bootstrap_levels
    return p.steps * external_product(*shape, p.glwe_noise.variance, p.bootstrap_key_shape[1])


def keyswitch_variance(p: Parameters) -> float:
    """What a keyswitch adds."""
    split = p.keyswitch_base_log, p.keyswitch_levels
    return p.large_dimension * (rounding(*split) / 24 + digits(*split) * p.lwe_noise.variance + _LAST_BIT / 16)


def modulus_switch_variance(p: Parameters) -> float:
    """What the centred switch adds. Centring leaves a classic set n/48 of a rounding step squared, not n/24."""
    return (1 + p.steps * (1 - 2.0**-p.grouping) ** 2) / 12 / (2 * p.polynomial_size) ** 2


def failure_log2(p: Parameters, norm: float = 1) -> float:
    """The log2 of the chance that `apply` is wrong, on a sum of results of `apply` whose weights have this 2-norm."""
    variance = norm**2 * bootstrap_variance(p) + keyswitch_variance(p) + modulus_switch_variance(p)
    x = 2.0 ** (-p.message_bits - 2) / math.sqrt(2 * variance)
    chance = math.erfc(x)
    return math.log2(chance) if chance else -x * x / math.log(2) - math.log2(x * math.sqrt(math.pi))
