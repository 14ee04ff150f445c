"""Polynomials modulo X^N + 1, with their coefficients along the last axis."""

import functools
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.uint64]
Spectra = NDArray[np.complex128]


@functools.cache
def roots(size: int) -> Spectra:
    """The 2N powers of z = exp(i pi / N), each correct to its last bit where the machine has a long double."""
    angles = np.arange(2 * size) * (np.arccos(np.longdouble(-1)) / size)
    return np.cos(angles).astype(np.float64) + 1j * np.sin(angles).astype(np.float64)  # type: ignore[no-any-return]


def transform(coefficients: NDArray[Any]) -> Spectra:
    """The N/2 values at z^(4f + 1). Words count as signed."""
    signed = coefficients.view(np.int64) if coefficients.dtype == np.uint64 else coefficients
    half = signed.shape[-1] // 2
    return np.fft.ifft((signed[..., :half] + 1j * signed[..., half:]) * roots(2 * half)[:half], norm="forward")


def restore(spectra: Spectra) -> Words:
    """The inverse of `transform`, rounded and reduced modulo 2^64."""
    half = spectra.shape[-1]
    folded = np.fft.fft(spectra, norm="forward") * roots(2 * half)[:half].conj()
    reals = np.concatenate([folded.real, folded.imag], axis=-1)
    reals -= np.floor(reals * 2.0**-64 + 0.5) * 2.0**64
    return np.rint(reals).astype(np.int64).view(np.uint64)  # type: ignore[no-any-return]


def times_secret(masks: Words, secret: Words) -> Words:
    """The sum of k polynomials, each times its binary one. It is exact, as halves of a word leave the FFT 7 bits."""
    low = masks.astype(np.uint32).view(np.int32).astype(np.int64)
    high = (masks.view(np.int64) - low) >> 32
    spectra = transform(secret)
    lower, upper = (restore((transform(half) * spectra).sum(axis=-2)) for half in (low, high))
    return lower + (upper << np.uint64(32))


def turn(polynomials: Words, degrees: ArrayLike) -> Words:
    """Multiply each polynomial by X to its degree. `degrees` is broadcast over all the axes but the last."""
    size = polynomials.shape[-1]
    cycles = sliding_window_view(np.concatenate([polynomials, -polynomials, polynomials], axis=-1), size, axis=-1)
    return cycles[*np.indices(polynomials.shape[:-1], sparse=True), -np.asarray(degrees) % (2 * size)].copy()  # type: ignore[no-any-return]
