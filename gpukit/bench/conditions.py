"""What else affects a time: clocks, throttling, other users of the GPU, and profilers. And energy, also from NVML."""

import contextlib
import functools
import hashlib
import importlib
import re
import statistics
import sys
import time
import uuid
from collections.abc import Callable
from typing import Any

from .driver import api, check, mapped_files, use_context
from .series import Throttling

_REASONS = {0x04: Throttling.POWER, 0x80: Throttling.POWER, 0x20: Throttling.HEAT, 0x40: Throttling.HEAT}
_REASONS |= {0x08: Throttling.HARDWARE}
_SM_CLOCK = 1
_PROFILERS = re.compile(r"lib(cuda-injection|ToolsInjection|sanitizer-collection|cudadebugger)")

ENERGY_SECONDS = 0.25
"""The least time over which energy is taken. The card's counter moves only every 20 to 100 ms."""


def profiler_attached() -> bool:
    """Whether Nsight Compute, Nsight Systems, compute-sanitizer or cuda-gdb is in this process."""
    return bool(_PROFILERS.search(mapped_files()))


def card() -> str:
    """A hash that tells the current GPU from others of its model, and does not reveal its UUID."""
    return hashlib.sha256(b"gpukit card" + _uuid().bytes).hexdigest()[:12]


def _uuid() -> uuid.UUID:
    return uuid.UUID(bytes=bytes(check(api().cuDeviceGetUuid(use_context())).bytes))


class Monitor:
    """Watches the current GPU. Whatever NVML cannot tell, on this machine or this card, is left out.

    A MIG instance has its own processes, and its card's clocks. It has no energy, which is the whole card's.
    """

    def __init__(self) -> None:
        self._nvml: Any = None
        self._clocks: list[int] = []
        self._found: dict[str, float] = {}
        try:
            nvml = importlib.import_module("pynvml")
        except ImportError:
            return
        try:
            nvml.nvmlInit()
            self._instance, self._card = _handles(nvml)
            self._nvml = nvml
        except nvml.NVMLError as error:
            _say_once(f"NVML cannot watch this GPU ({error}), so its clocks, energy and other users are not recorded")

    def look(self) -> None:
        """Take a reading. It costs milliseconds, so keep it out of timed regions."""
        if clock := self._ask("ClockInfo", _SM_CLOCK):
            self._clocks.append(clock)
            self._found["clock_period"] = 1e6 / statistics.median(self._clocks)
        # Drivers before 535 have only the second name, which NVIDIA has deprecated.
        answers = (self._ask(f"CurrentClocks{name}Reasons") for name in ("Event", "Throttle"))
        if (reasons := next((answer for answer in answers if answer is not None), None)) is not None:
            # A reason can outlast the work that caused it, so it counts only while it holds the clock down.
            slowed = not clock or clock != self._ask("MaxClockInfo", _SM_CLOCK)
            flags = sum({flag for bit, flag in _REASONS.items() if reasons & bit and slowed})
            self._found["throttling"] = int(self._found.get("throttling", 0)) | flags
        # A container changes process ids, so they are only counted. A list without even this one tells nothing.
        if users := self._ask("ComputeRunningProcesses"):
            everyone = len(users) + len(self._ask("GraphicsRunningProcesses") or [])
            self._found["other_processes"] = max(self._found.get("other_processes", 0), everyone - 1)

    def series(self) -> dict[str, float]:
        return dict(self._found)

    def energy(self, enqueue: Callable[[], int], wait: Callable[[], None]) -> float | None:
        """The whole board's joules for a call, idle power included. `enqueue` makes some calls, and says how many."""
        last = self._ask("TotalEnergyConsumption")
        if last is None or self._instance is not self._card:
            return None
        moves: list[tuple[float, int, int]] = []  # when the counter was seen to move: time, millijoules, calls
        calls, deadline = 0, time.perf_counter() + 4 * ENERGY_SECONDS
        while len(moves) < 2 or moves[-1][0] - moves[0][0] < ENERGY_SECONDS:
            calls += enqueue()
            wait()
            now, millijoules = time.perf_counter(), self._ask("TotalEnergyConsumption")
            if millijoules not in (last, None):
                moves.append((now, millijoules, calls))
                last, deadline = millijoules, now + 4 * ENERGY_SECONDS
            elif now > deadline:
                return None
        return (moves[-1][1] - moves[0][1]) / 1000 / (moves[-1][2] - moves[0][2])

    def _ask(self, what: str, *arguments: int) -> Any:
        if not (function := getattr(self._nvml, f"nvmlDeviceGet{what}", None)):
            return None
        try:
            return function(self._instance if what.endswith("Processes") else self._card, *arguments)
        except self._nvml.NVMLError:
            return None


def _handles(nvml: Any) -> tuple[Any, Any]:
    """NVML's for the current device and for its card, which differ under MIG."""
    with contextlib.suppress(nvml.NVMLError):
        handle = nvml.nvmlDeviceGetHandleByUUID(f"GPU-{_uuid()}")
        return handle, handle
    instance = nvml.nvmlDeviceGetHandleByUUID(f"MIG-{_uuid()}")
    return instance, nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(instance)


@functools.cache
def _say_once(words: str) -> None:
    print(f"gpukit: {words}", file=sys.stderr)
