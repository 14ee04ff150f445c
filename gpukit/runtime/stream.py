"""Streams, whoever made them, and ordering between them."""

import os
import weakref
from collections.abc import Callable
from typing import Any, Self

from gpukit.errors import ArgumentError
from gpukit.runtime.driver import Active, check, cu

# The legacy default stream. The array interface forbids its other name, 0, as ambiguous.
_DEFAULT_HANDLE = 1


def release_with(owner: object, release: Callable[..., object], *handles: Any) -> None:
    """Call a driver function on `handles` once `owner` is collected.

    Its status is dropped, because the fault that makes it fail is raised by the next ordinary call. It is
    not called at exit or in a forked child, where the context is gone.
    """
    pid = os.getpid()

    def finalize() -> None:
        if os.getpid() == pid:
            with Active():
                release(*handles)

    weakref.finalize(owner, finalize).atexit = False


class Event:
    """A point in a stream that other streams can wait for."""

    def __init__(self) -> None:
        self.handle = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        release_with(self, cu.cuEventDestroy, self.handle)

    def record(self, stream: "Stream") -> None:
        check(cu.cuEventRecord(self.handle, stream.handle))

    def hold(self, stream: "Stream") -> None:
        """Keep later work on `stream` waiting until this point is reached."""
        check(cu.cuStreamWaitEvent(stream.handle, self.handle, 0))

    def reached(self) -> bool:
        return not cu.cuEventQuery(self.handle)[0]


class Stream:
    """A CUDA stream. `Stream()` makes one that does not wait for the default stream."""

    handle: int
    _owner: object

    def __init__(self) -> None:
        with Active():
            self.handle = int(check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)))
        release_with(self, cu.cuStreamDestroy, self.handle)

    @classmethod
    def wrap(cls, stream: Any) -> Self:
        """Take a stream of PyTorch's, CuPy's, PyCUDA's or cuda.core's, or a raw handle, and keep it alive."""
        if isinstance(stream, cls):
            return stream
        handle = stream
        if hasattr(stream, "__cuda_stream__"):
            handle = stream.__cuda_stream__()[1]
        elif type(stream).__name__.endswith("Stream"):  # arrays have a `ptr` as well
            names = (name for name in ("cuda_stream", "ptr", "handle") if hasattr(stream, name))
            handle = getattr(stream, next(names, ""), None)
        elif type(stream).__name__ == "CUstream":
            handle = int(stream)
        if type(handle) is not int or handle < 0:
            raise ArgumentError(f"stream must be a CUDA stream or its integer handle, not {stream!r}")
        wrapped = cls.__new__(cls)
        wrapped.handle, wrapped._owner = handle or _DEFAULT_HANDLE, stream
        return wrapped

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def __repr__(self) -> str:
        return f"Stream({self.handle:#x})"

    def wait_for(self, other: "Stream") -> None:
        """Order later work on this stream after all that `other` holds now. The host does not wait."""
        if other.handle != self.handle:
            with Active():
                event = Event()
                event.record(other)
                event.hold(self)

    def synchronize(self) -> None:
        """Wait for all work on this stream."""
        with Active():
            check(cu.cuStreamSynchronize(self.handle))


DEFAULT = Stream.wrap(_DEFAULT_HANDLE)
