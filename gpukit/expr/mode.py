"""What the kernels of both engines are specialised for, and how they are handed their data."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpukit.expr import losses
from gpukit.expr.syntax import postfix
from gpukit.runtime import Constant, DeviceArray

FOLDER = Path(__file__).with_name("kernels")


class Mode(NamedTuple):
    """A kernel's variant. It stores every value, or with `loss` the mean of the squared or `absolute` errors."""

    dtype: np.dtype[Any]
    fastmath: bool
    loss: bool = False
    absolute: bool = False
    weighted: bool = False
    extras: bool = False
    safe: bool = False

    def giving(self, kind: str | None, weighted: bool) -> "Mode":
        """Return the same arithmetic, for a kind of loss or else for the values."""
        loss = kind is not None
        return Mode(self.dtype, self.fastmath, loss, losses.is_absolute(kind or ""), loss and weighted)

    def running(self, batch: postfix.Postfix) -> "Mode":
        """Return the same, with the operators that a batch needs."""
        return self._replace(extras=batch.has_extras, safe=batch.is_safe)

    def kernel_constants(self) -> dict[str, Constant]:
        return {
            **postfix.kernel_constants(),
            "Real": self.dtype,
            "FAST_MATH": self.fastmath,
            "LOSS": self.loss,
            "ABSOLUTE": self.absolute,
            "WEIGHTED": self.weighted,
            "EXTRAS": self.extras,
            "SAFE": self.safe,
        }


class Data(NamedTuple):
    X: DeviceArray
    y: DeviceArray | None = None
    weights: DeviceArray | None = None

    @property
    def rows(self) -> int:
        return self.X.shape[0]

    def arguments(self, unit: int) -> list[Any]:
        """List X and its strides, the rows, y and its stride, and the same of the weights, in units of `unit` bytes."""
        X, y, weights = self
        values = [X, X.strides[0] // unit, X.strides[1] // unit, X.shape[0]]
        for column in (y, weights):
            values += (None, 0) if column is None else (column, column.strides[0] // unit)
        return values


def stride_of(params: DeviceArray) -> int:
    """Return the stride as kernels/parameters.cuh takes it."""
    return params.shape[1] if params.ndim == 2 else -1
