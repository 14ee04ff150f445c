"""Arrays in GPU memory, which other libraries can share, and copies between them and the host."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime import dlpack
from gpukit.runtime.driver import ContextGuard, Device, check, cu, device
from gpukit.runtime.dtypes import BFLOAT16, as_dtype, is_bfloat16, plain_dtype
from gpukit.runtime.memory import Allocation, Cell
from gpukit.runtime.stream import DEFAULT, Stream, copy_stream


@dataclass(eq=False)
class DeviceArray:
    """An array in GPU memory. PyTorch, CuPy and JAX share it through their `from_dlpack`.

    `strides` are in bytes, and may be given as () for C order. `stream` holds the work that last wrote the array;
    None means that none is pending. Indexing takes an integer or a slice for the first axis, and gives a view.
    """

    pointer: int = field(repr=False)
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...] = field(repr=False)
    owner: object = field(repr=False)
    stream: Stream | None = field(default=None, repr=False)
    readonly: bool = field(default=False, repr=False)
    gpu: Device | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.shape, self.strides, self.ndim, self.size, self.nbytes, self.contiguous, self._low, self._high = _layout(
            self.shape, self.strides, self.dtype.itemsize
        )

    def __getitem__(self, index: Any) -> "DeviceArray":
        if not self.shape or not isinstance(index, (int, np.integer, slice)):
            raise ArgumentError(f"a device array of shape {self.shape} cannot be indexed by {index!r}")
        rows, step = range(self.shape[0])[index], self.strides[0]
        if isinstance(rows, int):
            first, shape, strides = rows, self.shape[1:], self.strides[1:]
        else:
            first, shape, strides = rows.start, (len(rows), *self.shape[1:]), (rows.step * step, *self.strides[1:])
        return replace(self, pointer=self.pointer + first * step, shape=shape, strides=strides)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.pointer if self.size else 0, self.readonly),
            "strides": None if self.contiguous else self.strides,
            "stream": self.stream.handle if self.stream else None,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, (self.gpu or device()).ordinal

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        if copy or tuple(dl_device or self.__dlpack_device__()) != self.__dlpack_device__():
            raise BufferError("a device array is only shared as it is; copy what you get, or use .numpy()")
        with ContextGuard(self.gpu) as gpu:
            if self.stream and stream != -1:
                Stream.wrap(stream or 0).wait_for(self.stream)
        interface = self.__cuda_array_interface__ | {"data": (self.pointer, self.readonly)}
        if is_bfloat16(self.dtype):
            interface["typestr"] = BFLOAT16
        return dlpack.write(interface, self, gpu.ordinal, max_version)

    def overlaps(self, other: "DeviceArray") -> bool:
        """Return whether the ranges of addresses that the two span meet."""
        distance = other.pointer - self.pointer
        return self._low - other._high < distance < self._high - other._low and self.size > 0 and other.size > 0

    def numpy(self) -> NDArray[Any]:
        """Wait for the array's stream, and copy the array to the host."""
        span = np.empty(self._high - self._low, np.uint8)
        with ContextGuard(self.gpu):
            download(self.pointer + self._low, span, self.stream or DEFAULT)
        strides = None if self.contiguous else self.strides
        return np.asarray(np.ndarray(self.shape, self.dtype, span, -self._low, strides), order="C")

    def item(self) -> Any:
        """Wait for an array of one element, and return it as a Python number."""
        if self.size != 1:
            raise ArgumentError(f"only an array of one element is a number, and this has shape {self.shape}")
        return self.numpy().item()

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a device array cannot become a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> Any:
        raise ArgumentError("a device array cannot be pickled or copied this way; use .numpy()")


Array = NDArray[Any] | DeviceArray


@functools.lru_cache(4096)
def _layout(
    shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int
) -> tuple[tuple[int, ...], tuple[int, ...], int, int, int, bool, int, int]:
    """Return what follows from a shape, ending with the offsets of the first byte and of that after the last."""
    shape = tuple(map(int, shape))
    size, dense = math.prod(shape), tuple(math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape)))
    strides = tuple(map(int, strides)) or dense
    contiguous = not size or all(n == 1 or own == right for n, own, right in zip(shape, strides, dense, strict=True))
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + itemsize
    return shape, strides, len(shape), size, size * itemsize, contiguous, low * bool(size), high * bool(size)


def empty(shape: int | Sequence[int], dtype: DTypeLike = "float32") -> DeviceArray:
    """Allocate an array on the current GPU, uninitialised."""
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    except TypeError:
        raise ArgumentError(f"shape must be made of integers, not {shape!r}") from None
    if min(lengths, default=0) < 0:
        raise ArgumentError(f"shape {lengths} has a negative length")
    checked = plain_dtype(dtype, "dtype")
    memory = Allocation(math.prod(lengths) * checked.itemsize)
    return DeviceArray(memory.pointer, lengths, checked, (), memory, gpu=memory.gpu)


def scalar(dtype: np.dtype[Any], gpu: Device) -> DeviceArray:
    """Make an array of shape () in a Cell, which costs no allocation."""
    if dtype.itemsize > Cell.BYTES:
        raise ArgumentError(f"a single result may have {Cell.BYTES} bytes, and {dtype} has {dtype.itemsize}")
    cell = Cell(gpu)
    return DeviceArray(cell.pointer, (), dtype, (), cell, gpu=gpu)


def to_device(array: ArrayLike, dtype: DTypeLike | None = None) -> DeviceArray:
    """Copy a host array to the current GPU. The copy is complete on return, so any stream may use it."""
    host = np.asarray(array, None if dtype is None else as_dtype(dtype, "dtype"), order="C")
    result = empty(host.shape, plain_dtype(host.dtype, "array"))
    with ContextGuard() as gpu:
        upload(host, result.pointer, copy_stream(gpu))
        copy_stream(gpu).synchronize()
    return result


def upload(host: NDArray[Any], target: int, stream: Stream) -> None:
    """Enqueue a copy of a contiguous array, which may be changed as soon as this returns."""
    if host.nbytes:
        check(cu.cuMemcpyHtoDAsync(target, host.ctypes.data, host.nbytes, stream.handle))
        # The driver has staged pageable memory by now, but reads pinned memory only when the stream gets there.
        if gpu_of(host.ctypes.data) is not None:
            stream.synchronize()


def download(source: int, host: NDArray[Any], stream: Stream) -> None:
    """Copy into a contiguous array, and wait for it."""
    stream.refuse_capture("give a result to the host")
    if host.nbytes:
        check(cu.cuMemcpyDtoHAsync(host.ctypes.data, source, host.nbytes, stream.handle))
    stream.synchronize()


def gpu_of(pointer: int) -> int | None:
    """Return the GPU that an address belongs to or is pinned for, or None if CUDA does not know the address."""
    keys = cu.CUpointer_attribute
    asked = [keys.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, keys.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL]
    known, ordinal = check(cu.cuPointerGetAttributes(len(asked), asked, pointer))
    return int(ordinal) if known else None
