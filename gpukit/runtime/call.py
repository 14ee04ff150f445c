"""One operation's use of a GPU: its stream, its scratch, and the copies that its arrays need."""

import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.runtime import replay
from gpukit.runtime.array import Array, DeviceArray, download, scalar, to_device, upload
from gpukit.runtime.driver import ContextGuard, Device, check, cu, device
from gpukit.runtime.interop import Borrowed
from gpukit.runtime.memory import Cell, Workspace
from gpukit.runtime.stream import DEFAULT, CallOrder, Event, Stream

ALIGNMENT = 256

_in_use: collections.deque[tuple[Event, list[Borrowed]]] = collections.deque()
_graph_constants: dict[tuple[Device, bytes], DeviceArray] = {}


@functools.lru_cache(1024)
def _offsets(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return 0, *itertools.accumulate(size + -size % ALIGNMENT for size in sizes)


class Call:
    """A context in which work is enqueued on `self.stream` of `self.gpu`.

    The stream is `stream` if one is given, else the first stream of an array among `arguments`, else the default
    stream. The arrays' other streams are ordered before and after the work, on the device. The GPU is that of the
    arrays. While the stream is `capturing`, scratch belongs to the graph, and host arrays are refused. There
    is a `recording` if later calls are to replay this one.
    """

    capturing = False
    _guard: ContextGuard | None = None
    _workspace: Workspace | None = None

    def __init__(
        self, stream: object, arguments: Iterable[object], gpu: Device | None = None, order: CallOrder | None = None
    ) -> None:
        own = stream if stream is None or type(stream) is Stream else Stream.wrap(stream)
        self._others: dict[int, Stream] = {}
        self._borrowed: list[Borrowed] = []
        for array in arguments:
            if type(array) is not DeviceArray:
                continue
            if array.gpu is not gpu and array.gpu is not None:
                if gpu is not None:
                    raise ArgumentError(f"an array is on GPU {array.gpu.ordinal}, and the call on GPU {gpu.ordinal}")
                gpu = array.gpu
            if own is None:
                own = array.stream
            elif array.stream is not None and array.stream.handle != own.handle:
                self._others[array.stream.handle] = array.stream
            if type(array.owner) is Borrowed:
                self._borrowed.append(array.owner)
        self.stream, self.gpu, self._order = own or DEFAULT, gpu or device(), order
        self._results: list[tuple[DeviceArray, Array]] = []
        self._graph_scratch: list[int] = []
        self.recording = replay.active.recording

    def __enter__(self) -> Self:
        self.capturing = self.stream.is_capturing()
        if self._others and (captured := {h: s for h, s in self._others.items() if s.is_capturing()}):
            self.capturing, self._others = True, captured
        elif self.capturing:  # a graph cannot wait for work outside it; whoever replays it orders that
            self._others = {}
        if self.capturing or int(cu.cuCtxGetCurrent()[1]) != self.gpu.context:
            self._guard = ContextGuard(self.gpu)
            self._guard.__enter__()
        try:
            for other in self._others.values():
                self.stream.wait_for(other)
            if self._order:
                self._order.begin(self.stream, self.capturing)
        except BaseException:
            if self._guard:
                self._guard.__exit__()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if self._order:
                self._order.end(self.stream, self.capturing)
            for written, result in reversed(self._results) if kind is None else ():  # a later one may fill an earlier
                self._deliver(written, result)
            for pointer in self._graph_scratch:
                check(cu.cuMemFreeAsync(pointer, self.stream.handle))
            if self.recording:
                self._finish(self.recording)
            if self._workspace:
                self._workspace.give_back(self.stream)
                self._workspace = None
            for other in self._others.values():
                other.wait_for(self.stream)
            if (self._borrowed or _in_use) and not self.capturing:
                self._hold_borrowed()
        finally:
            if self._guard:
                self._guard.__exit__()

    def reserve(self, nbytes: int, *, zeroed: bool = False) -> int:
        """Return the address of scratch that is valid until the call ends, or 0 for no bytes."""
        if not nbytes:
            return 0
        if self.capturing:
            pointer = int(check(cu.cuMemAllocAsync(nbytes, self.stream.handle)))
            self._graph_scratch.append(pointer)
        else:
            pointer = (self._workspace or self._borrow()).take(nbytes)
        if zeroed:
            self.clear(pointer, nbytes)
        return pointer

    def reserve_each(self, *sizes: int) -> list[int]:
        """Return the addresses of scratch of these sizes in bytes, cut from one block."""
        *offsets, total = _offsets(sizes)
        start = self.reserve(total)
        return [start + offset for offset in offsets]

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike, *, zeroed: bool = False) -> DeviceArray:
        """Return scratch as an array."""
        dtype = np.dtype(dtype)
        return DeviceArray(self.reserve(math.prod(shape) * dtype.itemsize, zeroed=zeroed), shape, dtype, (), None)

    def columns(self, n: int, *dtypes: DTypeLike) -> list[DeviceArray]:
        """Return scratch arrays of `n` elements each, cut from one block."""
        types = [np.dtype(dtype) for dtype in dtypes]
        starts = self.reserve_each(*(n * dtype.itemsize for dtype in types))
        return [DeviceArray(start, (n,), dtype, (), None) for start, dtype in zip(starts, types, strict=True)]

    @contextlib.contextmanager
    def reusing_scratch(self) -> Iterator[None]:
        """Let later work of this call have the scratch that is reserved within. Name no output there."""
        if self.capturing:
            before = len(self._graph_scratch)
            yield
            while len(self._graph_scratch) > before:
                check(cu.cuMemFreeAsync(self._graph_scratch.pop(), self.stream.handle))
        else:
            workspace = self._workspace or self._borrow()
            taken = set(workspace.taken)
            yield
            workspace.taken = taken

    def scalar(self, dtype: DTypeLike) -> DeviceArray:
        """Return an array of shape () for this call to write and return. It needs no allocation of its own."""
        return self.output(scalar(np.dtype(dtype), self.gpu))

    def tile_state(self, nbytes: int) -> int:
        """Return the address of scratch for one launch, which holds only zeros and what earlier launches left in it.

        It spares a memset to kernels that keep to the rules in `primitives/kernels/tile_state.cuh`.
        """
        if self.capturing:
            return self.reserve(nbytes, zeroed=True)
        if self.recording:
            self.recording.tile_states.append(nbytes)
        return (self._workspace or self._borrow()).tile_state(nbytes, self.stream)

    def clear(self, pointer: int, nbytes: int, byte: int = 0) -> None:
        if nbytes:
            self._enqueue(cu.cuMemsetD8Async, pointer, byte, nbytes, self.stream.handle)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """Copy between two ranges of device memory that do not overlap."""
        if nbytes:
            self._enqueue(cu.cuMemcpyDtoDAsync, target, source, nbytes, self.stream.handle)

    def input(self, array: Array, *, any_strides: bool = False) -> DeviceArray:
        """Return `array` if it is on the device and contiguous, and otherwise such a copy in scratch."""
        if type(array) is DeviceArray and (array.contiguous or any_strides):
            return array
        copy = self._copy_for(array)
        if isinstance(array, DeviceArray):
            self._copy_strided(copy, array, gathers=True)
        else:
            upload(np.asarray(array, order="C"), copy.pointer, self.stream)
        return copy

    def constant(self, array: NDArray[Any]) -> DeviceArray:
        """Return a copy of a small host array that no replay is to read anew. For a graph, it is kept for good."""
        if not self.capturing:
            return self.input(array)
        if (key := (self.gpu, array.tobytes())) not in _graph_constants:
            _graph_constants[key] = to_device(array)
        return DeviceArray(_graph_constants[key].pointer, array.shape, array.dtype, (), None)

    def output(self, array: Array, *, preserve: bool = False) -> DeviceArray:
        """Return where to write `array`. One that is strided or on the host is filled in when the call ends.

        `preserve` is for work that also reads the array, or writes only part of it.
        """
        if type(array) is DeviceArray:
            array.stream = self.stream
            if type(cell := array.owner) is Cell and self.capturing:
                cell.reusable = False
            elif type(cell) is Cell:
                self.stream.wait_event(cell.written)
                self._results.append((array, array))
            if array.contiguous:
                return array
        copy = self.input(array) if preserve else self._copy_for(array)
        self._results.append((copy, array))
        return copy

    def _enqueue(self, function: Any, *arguments: int) -> None:
        check(function(*arguments))
        if self.recording:
            self.recording.steps.append((function, *arguments))

    def _finish(self, recording: replay.Recording) -> None:
        recording.gpu, recording.stream, recording.order = self.gpu, self.stream, self._order
        moved = self._workspace and self._workspace.version is not recording.scratch
        recording.valid &= not (moved or self.capturing or self._others)
        recording.calls += 1

    def _borrow(self) -> Workspace:
        self._workspace = Workspace.borrow(self.gpu, self.stream)
        if self.recording:
            self.recording.scratch = self._workspace.version
        return self._workspace

    def _copy_for(self, array: Array) -> DeviceArray:
        if self.recording and isinstance(array, np.ndarray):
            self.recording.valid = False
        if self.capturing and isinstance(array, np.ndarray) and array.size:
            self.stream.refuse_capture("copy a host array; give a device array")
        return self.scratch(array.shape, array.dtype)

    def _copy_strided(self, dense: DeviceArray, strided: DeviceArray, gathers: bool) -> None:
        from gpukit.runtime.strided import copy_strided  # it is a kernel, and kernels are built on calls

        copy_strided(self, dense, strided, gathers)

    def _deliver(self, written: DeviceArray, result: Array) -> None:
        if isinstance(result, np.ndarray):
            landing = result if result.flags.c_contiguous else np.empty(result.shape, result.dtype)
            if result.size:
                download(written.pointer, landing, self.stream)
            if landing is not result:
                result[...] = landing
        elif isinstance(result.owner, Cell):
            result.owner.written.record(self.stream)
        else:
            self._copy_strided(written, result, gathers=False)

    def _hold_borrowed(self) -> None:
        """Keep DLPack's arrays from their producers until the work is over, and let go of those of earlier calls."""
        if self._borrowed:
            done = Event()
            done.record(self.stream)
            _in_use.append((done, self._borrowed))
        for entry in tuple(_in_use):
            if not entry[0].query():
                break
            with contextlib.suppress(ValueError):  # another thread was first
                _in_use.remove(entry)
