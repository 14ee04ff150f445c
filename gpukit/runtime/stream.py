"""Streams, whoever made them, and ordering between them."""

import functools
import os
import weakref
from collections.abc import Callable
from typing import Any, Self

from gpukit.errors import ArgumentError
from gpukit.runtime.driver import ContextGuard, Device, check, cu, device

LEGACY = 1
"""The handle of the legacy default stream. The array protocols forbid its other name, 0, as ambiguous."""


def release_with(owner: object, release: Callable[..., object], *handles: Any) -> None:
    """Call a driver function on `handles` once `owner` is collected, in the context that is current now.

    Its status is dropped, because the fault that makes it fail is raised by the next ordinary call. It is
    not called at exit or in a forked child, where the context is gone. The driver's frees and unloads wait for queued
    work by themselves; an explicit wait for the context would spoil any graph that is being captured.
    """
    pid, gpu = os.getpid(), device()

    def finalize() -> None:
        if os.getpid() == pid:
            with ContextGuard(gpu):
                release(*handles)

    weakref.finalize(owner, finalize).atexit = False


class Event:
    """A point in a stream that other streams can wait for. Its GPU's context must be current."""

    def __init__(self) -> None:
        self.handle = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        release_with(self, cu.cuEventDestroy, self.handle)

    def record(self, stream: "Stream") -> None:
        check(cu.cuEventRecord(self.handle, stream.handle))

    def query(self) -> bool:
        """Return whether the work before this point is over."""
        with ContextGuard():
            return not cu.cuEventQuery(self.handle)[0]


class Stream:
    """A CUDA stream. `Stream()` makes one on the current GPU, which does not wait for the default stream."""

    handle: int
    _owner: object

    def __init__(self) -> None:
        with ContextGuard():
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
        wrapped.handle, wrapped._owner = handle or LEGACY, stream
        return wrapped

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def __repr__(self) -> str:
        return f"Stream({self.handle:#x})"

    def is_capturing(self) -> bool:
        """Return whether its work is being captured in a CUDA graph."""
        return self.handle != LEGACY and bool(check(cu.cuStreamIsCapturing(self.handle)))

    def refuse_capture(self, action: str) -> None:
        """Raise ArgumentError if it is being captured. The capture can then go on."""
        if self.is_capturing():
            raise ArgumentError(f"a CUDA graph is being captured, and cannot {action}")

    def wait_event(self, event: Event) -> None:
        """Order later work on this stream after `event`. The host does not wait."""
        check(cu.cuStreamWaitEvent(self.handle, event.handle, 0))

    def wait_for(self, other: "Stream") -> None:
        """Order later work on this stream after all that `other` holds now. The host does not wait."""
        if other.handle != self.handle:
            with ContextGuard():
                event = Event()
                event.record(other)
                self.wait_event(event)

    def synchronize(self) -> None:
        """Wait for all work on this stream."""
        with ContextGuard():
            self.refuse_capture("make the host wait")
            check(cu.cuStreamSynchronize(self.handle))


DEFAULT = Stream.wrap(LEGACY)


@functools.cache
def copy_stream(gpu: Device) -> Stream:
    """Return a stream for copies that must neither wait for other work nor be captured with it."""
    with ContextGuard(gpu):
        return Stream()


class CallOrder:
    """Makes the calls on one object run in the order in which they are made, whatever their streams.

    A captured call waits and records through the graph's external event nodes, so each replay takes its turn too.
    Those nodes do not order the branches of one graph, which is what the second event is for.
    """

    def __init__(self) -> None:
        self._last, self._last_captured, self._capture_id = Event(), Event(), 0
        self._handle = LEGACY

    def begin(self, stream: Stream, capturing: bool) -> None:
        if not capturing:
            if not stream.handle == self._handle == LEGACY or self._capture_id:
                stream.wait_event(self._last)
        elif self._capture_id == _capture_id(stream):
            stream.wait_event(self._last_captured)
        else:
            check(cu.cuStreamWaitEvent(stream.handle, self._last.handle, cu.CUevent_wait_flags.CU_EVENT_WAIT_EXTERNAL))

    def end(self, stream: Stream, capturing: bool) -> None:
        if not capturing:
            self._last.record(stream)
            self._handle = stream.handle
            return
        external = cu.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
        check(cu.cuEventRecordWithFlags(self._last.handle, stream.handle, external))
        self._last_captured.record(stream)
        self._capture_id = _capture_id(stream)


def _capture_id(stream: Stream) -> int:
    return int(check(cu.cuStreamGetCaptureInfo(stream.handle))[1])
