"""What `axis=` means for an array, and the views that bring its axes to where the kernels want them."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime import Array, Call, DeviceArray
from gpukit.runtime.checks import integer


class Axes(NamedTuple):
    """The `chosen` axes of a shape, in rising order.

    With the axes in `order`, the array is `outer` matrices of `length` rows and `inner` columns, and the work goes
    down the columns. That order is the array's own, unless the chosen axes are not neighbours. With the axes in the
    order `last`, the chosen ones come last, and the work goes along `rows` rows.
    """

    shape: tuple[int, ...]
    chosen: tuple[int, ...]
    order: tuple[int, ...]
    last: tuple[int, ...]
    outer: int
    length: int
    inner: int

    @property
    def rows(self) -> int:
        return self.outer * self.inner

    def resized(self, length: int | None) -> tuple[int, ...]:
        """Return the shape with this length along the chosen axes, or without them."""
        lengths = (length if axis in self.chosen else n for axis, n in enumerate(self.shape))
        return tuple(n for n in lengths if n is not None)


def one_axis(array: Array, axis: object) -> Axes:
    """Check the axis of an operation that keeps it. For None, the result has one axis, of all the elements."""
    if axis is None:
        return _axes((array.size,), (0,))
    return _axes(array.shape, (_checked(array, axis),))


def some_axes(array: Array, axis: object) -> Axes:
    """Check the axes of a reduction: one, a tuple of them, or None for all."""
    if axis is None:
        return _axes(array.shape, tuple(range(array.ndim)))
    chosen = sorted(_checked(array, each) for each in (axis if isinstance(axis, tuple) else [axis]))
    if len(set(chosen)) < len(chosen):
        raise ArgumentError(f"axis must name each axis at most once, and is {axis!r}")
    return _axes(array.shape, tuple(chosen))


def _checked(array: Array, axis: object) -> int:
    if not array.ndim:
        raise ArgumentError("the array is a single number, so it has no axis; give axis=None, or reshape it")
    return integer(axis, "axis", -array.ndim, array.ndim - 1) % array.ndim


@functools.lru_cache(4096)
def _axes(shape: tuple[int, ...], chosen: tuple[int, ...]) -> Axes:
    others = [axis for axis in range(len(shape)) if axis not in chosen]
    before = [axis for axis in others if not chosen or axis < chosen[-1]]
    groups = before, chosen, others[len(before) :]
    outer, length, inner = (math.prod(shape[axis] for axis in group) for group in groups)
    return Axes(
        shape, chosen, tuple(axis for group in groups for axis in group), (*others, *chosen), outer, length, inner
    )


def read(call: Call, array: Array, order: tuple[int, ...]) -> DeviceArray:
    """Return a contiguous device array with its axes in this order."""
    if _is_sorted(order):
        return call.input(array)
    return call.input(_transposed(array if isinstance(array, DeviceArray) else call.input(array), order))


def written(call: Call, array: Array, order: tuple[int, ...]) -> DeviceArray:
    """Return where to write an array with its axes in this order."""
    return call.output(array) if _is_sorted(order) else call.output(_transposed(call.output(array), order))


def host_rows(array: Array, axes: Axes) -> NDArray[Any]:
    """Return a host array as a matrix, with the chosen axes along its rows."""
    return np.asarray(array).reshape(axes.shape).transpose(axes.last).reshape(axes.rows, axes.length)


def fill_rows(result: Array, axes: Axes, rows: NDArray[Any]) -> None:
    """Undo `host_rows`, into a result that has the same axes."""
    view = np.asarray(result).transpose(axes.last)
    view[...] = rows.reshape(view.shape)


@functools.cache
def _is_sorted(order: tuple[int, ...]) -> bool:
    return list(order) == sorted(order)


def _transposed(array: DeviceArray, order: tuple[int, ...]) -> DeviceArray:
    shape, strides = (tuple(values[axis] for axis in order) for values in (array.shape, array.strides))
    return dataclasses.replace(array, shape=shape, strides=strides)
