"""The GPU timer: flush L2, hold the stream with a gate, enqueue start, work and stop, then open the gate."""

import ctypes
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .driver import api, check, use_context

GATE_PATIENCE = 0.25
"""Seconds that the host has to enqueue the work. Work that blocks the host costs twice this, once."""


@dataclass(frozen=True)
class Sample:
    """A device time. If it is not `gated`, it includes any time that the GPU spent waiting for the host."""

    seconds: float
    gated: bool


@dataclass(frozen=True)
class _Equipment:
    gate: Any
    flags: ctypes.Array[ctypes.c_uint32]  # open, timed out
    flags_on_device: int
    flush: int
    flush_bytes: int
    start: Any
    stop: Any


@functools.cache
def _equipment(context: int) -> _Equipment:
    """Made once for a context, and kept for its life."""
    cu, device = api(), use_context()
    module = check(cu.cuModuleLoadData(Path(__file__).with_name("gate.ptx").read_bytes() + b"\0"))
    flags = int(check(cu.cuMemHostAlloc(8, cu.CU_MEMHOSTALLOC_DEVICEMAP)))
    l2 = check(cu.cuDeviceGetAttribute(cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device))
    flush_bytes = 2 * l2  # one cache's worth would leave whatever the replacement policy spares
    return _Equipment(
        gate=check(cu.cuModuleGetFunction(module, b"gate")),
        flags=(ctypes.c_uint32 * 2).from_address(flags),
        flags_on_device=int(check(cu.cuMemHostGetDevicePointer(flags, 0))),
        flush=int(check(cu.cuMemAlloc(flush_bytes))),
        flush_bytes=flush_bytes,
        start=check(cu.cuEventCreate(0)),
        stop=check(cu.cuEventCreate(0)),
    )


class Timer:
    """Times `work`, which enqueues on the stream with the handle `stream`. Call the work once beforehand."""

    def __init__(self, work: Callable[[], object], stream: int = 0) -> None:
        use_context()
        self._cu, self._work, self._stream = api(), work, stream
        self._kit = _equipment(int(check(self._cu.cuCtxGetCurrent())))
        self._gated = True

    def device_time(self) -> Sample:
        """The time from the work's start to its end on the GPU, with a cold L2."""
        if self._gated:
            for _ in range(2):  # one time-out may only mean that the host was descheduled
                seconds = self._between_events(gated=True)
                if not self._kit.flags[1]:
                    return Sample(seconds, gated=True)
            self._gated = False
        return Sample(self._between_events(gated=False), gated=False)

    def call_time(self) -> float:
        """The wall-clock seconds from calling the work to the GPU's being idle again, with a cold L2."""
        self._flush()
        self.synchronize()
        start = time.perf_counter()
        self._work()
        self.synchronize()
        return time.perf_counter() - start

    def synchronize(self) -> None:
        check(self._cu.cuCtxSynchronize())

    def _flush(self) -> None:
        check(self._cu.cuMemsetD8Async(self._kit.flush, 0, self._kit.flush_bytes, self._stream))

    def _between_events(self, *, gated: bool) -> float:
        cu, kit = self._cu, self._kit
        self.synchronize()  # the last gate must be gone before its flags are reset
        kit.flags[:] = [0, 0]
        self._flush()
        try:
            if gated:
                arguments = (
                    (kit.flags_on_device, int(GATE_PATIENCE * 1e9)),
                    (ctypes.c_uint64, ctypes.c_uint64),
                )
                check(cu.cuLaunchKernel(kit.gate, 1, 1, 1, 1, 1, 1, 0, self._stream, arguments, 0))
            check(cu.cuEventRecord(kit.start, self._stream))
            self._work()
            check(cu.cuEventRecord(kit.stop, self._stream))
        finally:
            kit.flags[0] = 1
        self.synchronize()
        return float(check(cu.cuEventElapsedTime(kit.start, kit.stop))) / 1000
