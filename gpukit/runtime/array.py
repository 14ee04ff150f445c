"""Device arrays, and their exchange with other libraries through `__cuda_array_interface__`."""

import functools
import math
import operator
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime.driver import Active, check, cu, device
from gpukit.runtime.memory import Allocation
from gpukit.runtime.stream import DEFAULT, Stream


@dataclass(eq=False)
class DeviceArray:
    """An array in GPU memory. `torch.as_tensor(a, device="cuda")` and `cupy.asarray(a)` share it.

    `strides` are in bytes. `stream` holds the work that last wrote it; None means that none is pending.
    """

    pointer: int = field(repr=False)
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...] = field(repr=False)
    owner: object = field(repr=False)
    stream: Stream | None = field(default=None, repr=False)
    readonly: bool = field(default=False, repr=False)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @functools.cached_property
    def contiguous(self) -> bool:
        """Whether it is laid out in C order, with no gaps."""
        dense = self.dtype.itemsize
        for length, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if length != 1 and stride != dense:
                return not self.size
            dense *= length
        return True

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

    def overlaps(self, other: "DeviceArray") -> bool:
        """Whether the ranges of addresses that the two span meet."""
        if not self.size or not other.size:
            return False
        (low, high), (other_low, other_high) = self._span, other._span
        return low < other_high and other_low < high

    @functools.cached_property
    def _span(self) -> tuple[int, int]:
        low = high = self.pointer
        for length, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (length - 1) * stride
            else:
                high += (length - 1) * stride
        return low, high + self.dtype.itemsize

    def numpy(self) -> NDArray[Any]:
        """Wait for the array's stream, and copy the array to the host."""
        if not self.contiguous:
            raise ArgumentError(f"only a C-contiguous array can be copied, and this has strides {self.strides}")
        host = np.empty(self.shape, self.dtype)
        with Active():
            download(self, host, self.stream or DEFAULT)
        return host

    def item(self) -> Any:
        """Wait for an array of one element, and give it as a Python number."""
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


def c_strides(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))


def dense(memory: Allocation, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
    return DeviceArray(memory.pointer, shape, dtype, c_strides(shape, dtype), memory)


def part(array: DeviceArray, first: int, stop: int) -> DeviceArray:
    """A view of `array[first:stop]`, for a contiguous array and bounds within it."""
    row_bytes = math.prod(array.shape[1:]) * array.dtype.itemsize
    return replace(
        array, pointer=array.pointer + first * row_bytes, shape=(stop - first, *array.shape[1:]), owner=array
    )


def plain_dtype(dtype: DTypeLike, name: str) -> np.dtype[Any]:
    """Refuse the types whose bytes mean nothing on a GPU."""
    try:
        checked = np.dtype(dtype)
    except TypeError as error:
        raise ArgumentError(f"{name}: {error}") from None
    if checked.kind not in "biufcV" or checked.hasobject or not checked.isnative:
        raise ArgumentError(f"{name} must hold numbers in the machine's byte order, not {checked}")
    return checked


def empty(shape: int | Sequence[int], dtype: DTypeLike = "float32") -> DeviceArray:
    """Allocate a device array, uninitialised."""
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    except TypeError:
        raise ArgumentError(f"shape must be made of integers, not {shape!r}") from None
    if min(lengths, default=0) < 0:
        raise ArgumentError(f"shape {lengths} has a negative length")
    checked = plain_dtype(dtype, "dtype")
    return dense(Allocation(math.prod(lengths) * checked.itemsize), lengths, checked)


def to_device(array: ArrayLike, dtype: DTypeLike | None = None) -> DeviceArray:
    """Copy a host array to the GPU. The copy is complete on return, so any stream may use it."""
    host = np.asarray(array, dtype, order="C")
    result = empty(host.shape, plain_dtype(host.dtype, "array"))
    with Active():
        upload(host, result, DEFAULT)
    DEFAULT.synchronize()
    return result


def upload(host: NDArray[Any], target: DeviceArray, stream: Stream) -> None:
    """Enqueue a copy of a contiguous array, which may be changed as soon as this returns."""
    if host.nbytes:
        check(cu.cuMemcpyHtoDAsync(target.pointer, host.ctypes.data, host.nbytes, stream.handle))
        # The driver has staged pageable memory by now, but reads pinned memory only when the stream gets there.
        if _gpu_of(host.ctypes.data) is not None:
            stream.synchronize()


def download(source: DeviceArray, host: NDArray[Any], stream: Stream) -> None:
    """Copy into a contiguous array, and wait for it."""
    if host.nbytes:
        check(cu.cuMemcpyDtoHAsync(host.ctypes.data, source.pointer, host.nbytes, stream.handle))
    stream.synchronize()


def is_device_array(value: object) -> bool:
    """Whether `value` offers the CUDA array interface."""
    try:
        return isinstance(value, DeviceArray) or hasattr(value, "__cuda_array_interface__")
    except (RuntimeError, TypeError, KeyError):  # it has one but withholds it; as_device_array says why
        return True


def as_device_array(value: Any, name: str = "array") -> DeviceArray:
    """View another library's array in place. `name` is for errors."""
    if isinstance(value, DeviceArray):
        return value
    try:
        interface = value.__cuda_array_interface__
        shape, (pointer, readonly) = tuple(interface["shape"]), interface["data"]
        typestr = interface["typestr"]
    except (AttributeError, RuntimeError, TypeError, KeyError) as error:
        raise ArgumentError(f"{name} gives no usable __cuda_array_interface__: {error}") from None
    if interface.get("mask") is not None:
        raise ArgumentError(f"{name} is masked, which is not supported")
    dtype = plain_dtype(typestr, name)
    strides = tuple(interface.get("strides") or c_strides(shape, dtype))
    array = DeviceArray(pointer or 0, shape, dtype, strides, value, _stream_of(value, interface), readonly)
    if array.size:
        _check_location(array, name)
    return array


def _gpu_of(pointer: int) -> int | None:
    """The GPU that an address belongs to or is pinned for; None if CUDA does not know the address."""
    keys = cu.CUpointer_attribute
    asked = [keys.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, keys.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL]
    known, ordinal = check(cu.cuPointerGetAttributes(len(asked), asked, pointer))
    return int(ordinal) if known else None


def _check_location(array: DeviceArray, name: str) -> None:
    with Active():
        ordinal = _gpu_of(array.pointer)
    if ordinal is None:
        raise ArgumentError(f"{name} does not point to GPU memory")
    if ordinal != device().ordinal:
        raise ArgumentError(f"{name} is on GPU {ordinal}, but this process uses GPU {device().ordinal}")
    alignment = array.dtype.alignment
    if array.pointer % alignment or any(stride % alignment for stride in array.strides):
        raise ArgumentError(f"{name} is not aligned to the {alignment} bytes that {array.dtype} needs")


def _stream_of(value: Any, interface: dict[str, Any]) -> Stream | None:
    handle = interface.get("stream")
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    # PyTorch names no stream in its interface; its work is on its current one.
    if handle is None and torch and isinstance(value, torch.Tensor):
        return Stream.wrap(torch.cuda.current_stream(value.device))
    # CuPy names its current stream. Holding the object keeps the handle valid for as long as results name it.
    if cupy and isinstance(value, cupy.ndarray) and (current := cupy.cuda.get_current_stream()).ptr == handle:
        return Stream.wrap(current)
    if handle is not None:
        return Stream.wrap(handle)
    # Before version 3 the interface had no way to say that nothing is pending.
    return DEFAULT if interface.get("version", 0) < 3 else None
