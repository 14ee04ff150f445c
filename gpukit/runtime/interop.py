"""Views the arrays of other libraries in place, and makes results of their kind. None of them is imported here."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime import dlpack
from gpukit.runtime.array import DeviceArray, empty, gpu_of
from gpukit.runtime.driver import ContextGuard, Device, device
from gpukit.runtime.dtypes import BFLOAT16, plain_dtype
from gpukit.runtime.stream import DEFAULT, LEGACY, Stream

_REFUSALS = AttributeError, BufferError, KeyError, RuntimeError, TypeError


class Library:
    """Any library, through the CUDA array interface or else DLPack. Its results are DeviceArrays."""

    pools_memory = False
    """Whether `empty` is cheap, and may be captured in a graph."""

    def view(self, value: Any, name: str, stream: int) -> DeviceArray | None:
        """Return a view, or None if `value` is not on a GPU. A DLPack producer makes it ready on `stream`."""
        interface = getattr(value, "__cuda_array_interface__", None)
        # That interface has no name for bfloat16, and calls it two bytes.
        if interface is not None and not (interface["typestr"][1:] == "V2" and hasattr(value, "__dlpack__")):
            return _from_interface(interface, value, name)
        return _from_dlpack(value, name, stream)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], gpu: Device) -> Any:
        with ContextGuard(gpu):
            return empty(shape, dtype)

    def adopt(self, result: Any) -> Any:
        """Return a result of `empty`, once it is filled, as this library's array."""
        return result

    def on_host(self, value: Any) -> NDArray[Any]:
        """Return what is not on a GPU as NumPy's array."""
        return np.asarray(value)

    def head(self, array: Any, rows: int) -> Any:
        return array[:rows]

    def fingerprint(self, value: Any) -> tuple[Any, ...] | None:
        """Return all that `view` would find, if the library can tell that cheaply and has a current stream."""
        return None

    def mark_written(self, array: Any) -> None:
        """Tell the library that a kernel changes its array, so that autograd refuses to use the old values."""


class _PyTorch(Library):
    """Reads tensors directly, which is much faster than either protocol."""

    pools_memory = True

    def __init__(self, torch: Any) -> None:
        names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
        self._names = {getattr(torch, name): name for name in [*names.split(), BFLOAT16] if hasattr(torch, name)}
        self._own_dtype = functools.cache(lambda dtype: getattr(torch, dtype.name))
        self._torch, self._fields = torch, functools.lru_cache(4096)(self._describe)
        self._current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", int)  # absent if it is built without CUDA
        self.mark_written = torch.autograd.graph.increment_version  # type: ignore[method-assign]

    def view(self, value: Any, name: str, stream: int) -> DeviceArray | None:
        if not value.is_cuda:
            return None
        if value.requires_grad:
            raise BufferError("it requires grad, which gpukit would not pass on; detach it")
        if value.is_neg() or value.is_conj():
            raise BufferError("it is a lazy view; call its resolve_neg() or resolve_conj()")
        ordinal, strides = value.get_device(), () if value.is_contiguous() else value.stride()
        array = DeviceArray.__new__(DeviceArray)
        array.__dict__ = self._fields(value.shape, strides, value.dtype, ordinal, self._current_stream(ordinal)).copy()
        array.pointer, array.owner = value.data_ptr(), value
        return array

    def on_host(self, value: Any) -> NDArray[Any]:
        if value.dtype is not self._torch.bfloat16 or value.requires_grad:
            return np.asarray(value)
        return np.asarray(value.view(self._torch.int16)).view(plain_dtype(BFLOAT16, "dtype"))

    def fingerprint(self, value: Any) -> tuple[Any, ...] | None:
        try:
            if value.is_cuda and not (value.requires_grad or value.is_neg()):
                return (
                    value.data_ptr(),
                    value.shape,
                    value.stride(),
                    value.dtype,
                    self._current_stream(value.get_device()),
                )
        except RuntimeError:  # it is sparse, or has no storage
            pass
        return None

    def _describe(self, shape: Any, strides: Any, dtype: Any, ordinal: int, stream: int) -> dict[str, Any]:
        """Return the fields that the views of all such tensors share."""
        if dtype not in self._names:
            raise BufferError(f"{dtype} is not supported")
        dtype = plain_dtype(self._names[dtype], "dtype")
        in_bytes = tuple(stride * dtype.itemsize for stride in strides)
        return vars(DeviceArray(0, shape, dtype, in_bytes, None, Stream.wrap(stream), gpu=device(ordinal)))

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], gpu: Device) -> Any:
        return self._torch.empty(shape, dtype=self._own_dtype(dtype), device=gpu.ordinal)


class _CuPy(Library):
    pools_memory = True

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def view(self, value: Any, name: str, stream: int) -> DeviceArray:
        gpu = device(value.device.id)
        current = Stream.wrap(self._cupy.cuda.get_current_stream(gpu.ordinal))
        return DeviceArray(value.data.ptr, value.shape, value.dtype, value.strides, value, current, False, gpu)

    def fingerprint(self, value: Any) -> tuple[Any, ...]:
        stream = self._cupy.cuda.get_current_stream(value.device.id)
        return value.data.ptr, value.shape, value.strides, value.dtype, stream.ptr

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], gpu: Device) -> Any:
        with self._cupy.cuda.Device(gpu.ordinal):
            return self._cupy.empty(shape, dtype)


class _Jax(Library):
    """Exchanges JAX's immutable arrays through DLPack, which orders the work in both directions."""

    def __init__(self, jax: Any) -> None:
        self._jax = jax

    def view(self, value: Any, name: str, stream: int) -> DeviceArray | None:
        if array := _from_dlpack(value, name, stream):
            array.readonly = True
        return array

    def adopt(self, result: Any) -> Any:
        with self._jax.enable_x64(True):  # or else JAX would cut keys and counts down to 32 bits
            return self._jax.numpy.from_dlpack(result)

    def head(self, array: Any, rows: int) -> Any:
        with self._jax.enable_x64(True):
            return array[:rows]


ANY = Library()


def _find_library(kind: type) -> Library:
    for name, array, adapter in ("torch", "Tensor", _PyTorch), ("cupy", "ndarray", _CuPy), ("jax", "Array", _Jax):
        if (module := sys.modules.get(name)) and issubclass(kind, getattr(module, array)):
            return adapter(module)
    return ANY


library_of: Callable[[type], Library] = functools.cache(_find_library)


def view(value: Any, name: str, stream: int = LEGACY) -> DeviceArray | None:
    """Return `value` as a DeviceArray that shares its memory, or None if it is not on a GPU."""
    if (kind := type(value)) is DeviceArray or kind is np.ndarray:
        return value if kind is DeviceArray else None
    try:
        return library_of(kind).view(value, name, stream)
    except ArgumentError:
        raise
    except _REFUSALS as error:
        raise ArgumentError(f"{name} cannot be shared as a device array: {error}") from None


def is_device_array(value: object) -> bool:
    """Return whether `value` is an array on a GPU, even if it is one that `as_device_array` refuses."""
    try:
        return view(value, "array") is not None
    except ArgumentError:
        return True


def as_device_array(value: Any, name: str = "array") -> DeviceArray:
    """View another library's array in place. `name` is for errors."""
    if (array := view(value, name)) is None:
        raise ArgumentError(f"{name} is not on a GPU, or has neither __cuda_array_interface__ nor __dlpack__")
    return array


def head(array: Any, rows: int) -> Any:
    """Return the first rows of any library's array."""
    return library_of(type(array)).head(array, rows)


def to_host(array: Any) -> NDArray[Any]:
    """Return any library's array as NumPy's."""
    return np.asarray(view(array, "array") or array)


class Borrowed(tuple[object]):
    """The owner of memory that came through DLPack. Its producer may reuse it as soon as this is collected."""


def _from_dlpack(value: Any, name: str, stream: int) -> DeviceArray | None:
    if not hasattr(value, "__dlpack__") or value.__dlpack_device__()[0] not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        return None
    interface, owner = dlpack.read(value, stream)
    return _from_interface(interface, Borrowed([owner]), name)


def _from_interface(interface: dict[str, Any], owner: object, name: str) -> DeviceArray:
    if interface.get("mask") is not None:
        raise ArgumentError(f"{name} is masked, which is not supported")
    (pointer, readonly), dtype = interface["data"], plain_dtype(interface["typestr"], name)
    # Before version 3 the interface had no way to say that nothing is pending.
    handle = interface.get("stream")
    stream = Stream.wrap(handle) if handle is not None else DEFAULT if interface.get("version", 0) < 3 else None
    shape, strides = tuple(interface["shape"]), tuple(interface.get("strides") or ())
    array = DeviceArray(pointer or 0, shape, dtype, strides, owner, stream, readonly)
    if array.size:
        with ContextGuard():
            ordinal = gpu_of(array.pointer)
        if ordinal is None:
            raise ArgumentError(f"{name} does not point to GPU memory")
        if any(offset % dtype.alignment for offset in (array.pointer, *array.strides)):
            raise ArgumentError(f"{name} is not aligned to the {dtype.alignment} bytes that {dtype} needs")
        array.gpu = device(ordinal)
    return array
