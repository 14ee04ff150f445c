"""One side of a pair of processes, for a GpuBenchmark. gpukit/paired/worker.py calls these steps in their order."""

import contextlib
import gc
import statistics
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .conditions import card
from .driver import missing_gpu
from .kernels import Trace
from .placement import scattered
from .sampling import Budget, collect

if TYPE_CHECKING:
    from .benchmark import GpuBenchmark


class Turns:
    """Times one side of a pair. It runs `check` only if `checked`, and places arrays at random if `padded`."""

    def __init__(self, benchmark: "GpuBenchmark", *, checked: bool, padded: bool) -> None:
        self._benchmark, self._checked, self._padded = benchmark, checked, padded
        self._pads = contextlib.ExitStack()
        self._controls: list[float] = []
        self._series: dict[str, float] = {}
        self._trace: Trace | None = None

    def prepare(self, params: tuple[Any, ...]) -> None:
        if self._padded and not missing_gpu():
            self._pads.enter_context(scattered())
        self._params, self._case = params, self._benchmark._prepared(params, checked=self._checked)

    def warm_up(self) -> None:
        case, others = self._case, self._benchmark._other_placements(self._params)
        self._take: dict[str, Callable[[], float]] = {
            "time_device": case.sampler(others, self._controls),
            "time_call": case.timer.call_time,
        }
        case.monitor.look()

    def turn(self, method: str, seconds: float) -> list[float]:
        if self._case.timer.latest.seconds < seconds:
            self._case.timer.call_time()  # the first call after the other process's turn pays for the switch
        return collect(self._take[method], Budget(1, 10**6, seconds), 0)

    def observe(self) -> None:
        """What needs the GPU to itself, after the last turn."""
        self._case.monitor.look()
        self._series = self._case.conditions()
        if self._controls:
            self._series["control"] = statistics.median(self._controls)
        self._series |= self._case.audit_series()
        self._series.pop("peak_memory", None)  # it would count what the other process took meanwhile
        self._trace = self._case.trace(self._series)

    def finish(self, disassemble: bool) -> dict[str, Any]:
        if self._checked:
            self._benchmark._check_again(self._params)
        record = {"card": card()} | (self._trace.record(disassemble=disassemble) if self._trace else {})
        return {"series": self._series, "record": record}

    def close(self) -> None:
        """Give the memory back, for the next case in this process."""
        self._pads.close()
        vars(self._benchmark).clear()
        vars(self).clear()
        gc.collect()
