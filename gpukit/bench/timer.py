"""The GPU timer: flush L2, hold the stream with a gate, enqueue start, work and stop, then open the gate."""

import contextlib
import ctypes
import functools
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .driver import api, check, elapsed_seconds, use_context

GATE = "gpukit_gate"

GATE_PATIENCE = 0.25
"""Seconds that the host has to enqueue the work. Work that blocks the host costs twice this, once."""

CONTEXT_EVENTS = 12050
"""The first driver version that can order a whole context against an event."""

LONG_WORK = 5e-3
"""Seconds beside which the cost of waiting for all streams does not show."""

TRIALS = 7

_turn = threading.RLock()
"""Timers in several threads take turns, since they share their events, their gate and the GPU."""


@dataclass(frozen=True)
class Sample:
    """A device time.

    If it is not `gated`, it includes any time that the GPU spent waiting for the host. With `all_streams`, it is
    the time of the whole context and not of one stream.
    """

    seconds: float
    gated: bool
    all_streams: bool = False


@dataclass(frozen=True)
class _Resources:
    gate: Any
    flags: ctypes.Array[ctypes.c_uint32]  # open, timed out
    flags_on_device: int
    flush: int
    flush_bytes: int
    start: Any
    stop: Any
    joined: Any


@functools.cache
def _resources(context: int) -> _Resources:
    """Made once for a context, and kept for its life."""
    cu, device = api(), use_context()
    l2 = check(cu.cuDeviceGetAttribute(cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device))
    flush_bytes = 2 * l2  # one cache's worth would leave whatever the replacement policy spares
    flush = int(check(cu.cuMemAlloc(flush_bytes)))  # first, so that nothing is left behind if there is no room
    module = check(cu.cuModuleLoadData(Path(__file__).with_name("gate.ptx").read_bytes() + b"\0"))
    flags = int(check(cu.cuMemHostAlloc(8, cu.CU_MEMHOSTALLOC_DEVICEMAP)))
    return _Resources(
        gate=check(cu.cuModuleGetFunction(module, GATE.encode())),
        flags=(ctypes.c_uint32 * 2).from_address(flags),
        flags_on_device=int(check(cu.cuMemHostGetDevicePointer(flags, 0))),
        flush=flush,
        flush_bytes=flush_bytes,
        start=check(cu.cuEventCreate(0)),
        stop=check(cu.cuEventCreate(0)),
        joined=check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)),
    )


def nothing() -> None:
    pass


class Timer:
    """Times `work`, which enqueues on the stream with the handle `stream`. Call the work once beforehand.

    `reset` runs before each call, untimed. Work that turns out to use other streams is timed across all of them.
    """

    latest: Sample

    def __init__(
        self, work: Callable[[], object], stream: int = 0, reset: Callable[[], object] = nothing, gated: bool = True
    ) -> None:
        use_context()
        self._cu, self._work, self._stream, self._reset, self._gated = api(), work, stream, reset, gated
        self._context = check(self._cu.cuCtxGetCurrent())
        with _turn:
            self._kit = _resources(int(self._context))
        self._all_streams: bool | None = None

    def device_time(self) -> Sample:
        """The time from the work's start to its end on the GPU, with a cold L2."""
        with self._in_turn():
            if self._all_streams is None:
                self._all_streams = self._needs_all_streams()
            self.latest = Sample(self._time(self._work, self._all_streams), self._gated, self._all_streams)
            return self.latest

    def call_time(self) -> float:
        """The wall-clock seconds from calling the work to the GPU's being idle again, with a cold L2."""
        with self._in_turn():
            self._start_afresh()
            self.synchronize()
            start = time.perf_counter()
            self._work()
            self.synchronize()
            return time.perf_counter() - start

    def call_as_timed(self) -> None:
        """Make exactly one call in the way of `device_time`, for a tracer to watch."""
        with self._in_turn():
            self._between_events(self._work, all_streams=False)

    @property
    def flush_bytes(self) -> int:
        """The size of the memset that precedes each call."""
        return self._kit.flush_bytes

    def synchronize(self) -> None:
        check(self._cu.cuCtxSynchronize())

    @contextlib.contextmanager
    def _in_turn(self) -> Iterator[None]:
        with _turn:
            if not int(check(self._cu.cuCtxGetCurrent())):  # another thread made the timer
                check(self._cu.cuCtxSetCurrent(self._context))
            yield

    def _needs_all_streams(self) -> bool:
        """Waiting for all streams takes a little time itself, so it is done only where it finds more work."""
        if check(self._cu.cuDriverGetVersion()) < CONTEXT_EVENTS:
            return False
        if self._time(self._work, all_streams=True) > LONG_WORK or not self._gated:
            return True

        def gap(work: Callable[[], object]) -> tuple[float, float]:
            pairs = [(self._time(work, all_streams=True), self._time(work, all_streams=False)) for _ in range(TRIALS)]
            wide, narrow = map(statistics.median, zip(*pairs, strict=True))
            return wide - narrow, narrow

        (overhead, _), (extra, own) = gap(nothing), gap(self._work)
        return extra > overhead + 1.5e-6 + 0.03 * own

    def _time(self, work: Callable[[], object], all_streams: bool) -> float:
        if self._gated:
            for _ in range(2):  # one time-out may only mean that the host was descheduled
                seconds = self._between_events(work, all_streams)
                if not self._kit.flags[1]:
                    return seconds
            self._gated = False
        return self._between_events(work, all_streams)

    def _start_afresh(self) -> None:
        self._reset()
        self.synchronize()  # also, the last gate must be gone before its flags are cleared
        self._kit.flags[:] = [0, 0]
        check(self._cu.cuMemsetD8Async(self._kit.flush, 0, self._kit.flush_bytes, self._stream))

    def _between_events(self, work: Callable[[], object], all_streams: bool) -> float:
        cu, kit = self._cu, self._kit
        self._start_afresh()
        try:
            if self._gated:
                arguments = (kit.flags_on_device, int(GATE_PATIENCE * 1e9)), (ctypes.c_uint64, ctypes.c_uint64)
                check(cu.cuLaunchKernel(kit.gate, 1, 1, 1, 1, 1, 1, 0, self._stream, arguments, 0))
            check(cu.cuEventRecord(kit.start, self._stream))
            if all_streams:
                check(cu.cuCtxWaitEvent(self._context, kit.start))
            work()
            if all_streams:
                check(cu.cuCtxRecordEvent(self._context, kit.joined))
                check(cu.cuStreamWaitEvent(self._stream, kit.joined, 0))
            check(cu.cuEventRecord(kit.stop, self._stream))
        finally:
            kit.flags[0] = 1
        self.synchronize()
        return elapsed_seconds(kit.start, kit.stop)
