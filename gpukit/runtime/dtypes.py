"""The types of element that a GPU array can have: NumPy's own, and the bfloat16 of `ml_dtypes`."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpukit.errors import ArgumentError

BFLOAT16 = "bfloat16"


def as_dtype(dtype: DTypeLike, name: str) -> np.dtype[Any]:
    """Return the NumPy type. `ml_dtypes` can take a second to import, so it waits until bfloat16 is asked for."""
    if isinstance(dtype, str) and dtype == BFLOAT16:
        import ml_dtypes

        dtype = ml_dtypes.bfloat16
    try:
        return np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{name}: {error}") from None


def plain_dtype(dtype: DTypeLike, name: str) -> np.dtype[Any]:
    """Return the NumPy type, unless its bytes mean nothing on a GPU."""
    checked = as_dtype(dtype, name)
    if checked.kind not in "biufcV" or checked.hasobject or not checked.isnative:
        raise ArgumentError(f"{name} must hold numbers in the machine's byte order, not {checked}")
    return checked


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ == BFLOAT16 and dtype.isnative


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type that arithmetic is done in: float32 for the two floats of 16 bits, and else the type itself."""
    return np.dtype(np.float32) if dtype.itemsize == 2 and is_float(dtype) else dtype
