"""Everything that is measured about a case, in one process. The times come first, on an undisturbed GPU."""

import functools
import itertools
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from . import ceiling, control, kernels
from .auditing import Counter
from .conditions import Monitor, profiler_attached
from .cupti import AuditUnavailableError, watch
from .driver import api, check, use_context
from .measurement_cache import MeasurementCache
from .sampling import Budget, collect, settled
from .series import Mark
from .timer import LONG_WORK, Timer

DEVICE_TOLERANCE, CALL_TOLERANCE = 0.001, 0.01
"""How closely a median must be known for sampling to end early."""

UNSETTLED = 0.01
"""A median that is known less closely than this is marked."""

WARM_UP_SECONDS = 0.05
"""Long enough for the clocks to rise after an idle `prepare`."""

SHORT_SECONDS, GROUP = 60e-6, 8
"""A sample of shorter work is the mean of a GROUP of calls. Their times fall in clusters some 200 ns apart, between
which a plain median jumps. Such work is also timed beside the control."""

CONTROL_EVERY = 2
"""The control is timed after every so many samples, because the offset that it shows can change at any time."""

ENERGY_BATCH_SECONDS = 0.01


@dataclass(frozen=True)
class Work:
    """What one call must do: bytes moved through device memory, items processed, floating-point operations.

    Flops have a ceiling only if `precision` is `"float32"` or `"float64"`. For tensor cores, give None. Work that
    is `read_only` is held to the speed of reading, and any other to that of a copy.
    """

    bytes: int = 0
    items: int = 0
    flops: int = 0
    precision: str | None = "float32"
    read_only: bool = False


@dataclass(frozen=True)
class Usage:
    """The device memory in use at one time, in the context that was current."""

    context: int
    bytes: int

    @classmethod
    def now(cls) -> "Usage":
        use_context()
        status, free, total = api().cuMemGetInfo()
        check((status,))
        return cls(int(check(api().cuCtxGetCurrent())), total - free)


class Case:
    """A prepared case, after its first call. `held` is the device memory that it has taken, if that is known."""

    def __init__(self, run: Callable[[], object], reset: Callable[[], object], stream: int, held: int | None) -> None:
        self._run, self._reset, self._stream, self._held = run, reset, stream, held
        self._profiled = profiler_attached()
        self.timer = Timer(run, stream, reset, gated=not self._profiled)  # a profiler runs the gate on its own
        self._modules: set[int] = set()

    @functools.cached_property
    def monitor(self) -> Monitor:
        return Monitor()

    @functools.cached_property
    def short(self) -> bool:
        """Say whether the work is short enough for its placement to matter. Timing it is also the warm-up."""
        warm, samples = time.perf_counter() + WARM_UP_SECONDS, [self.timer.device_time()]
        while time.perf_counter() < warm:
            samples.append(self.timer.device_time())
        return samples[-1].gated and min(sample.seconds for sample in samples) < SHORT_SECONDS

    def device_sample(self) -> float:
        return _group_time(self.timer) if self.short else self.timer.device_time().seconds

    def sampler(self, others: Sequence["Case"], controls: list[float]) -> Callable[[], float]:
        """A function that takes one sample.

        Short work takes turns with the `others`, which are the same work on other arrays, and with the control, whose
        times are added to `controls`.
        """
        if not self.short:
            return self.device_sample
        beside, turns = control.timer(self._stream), enumerate(itertools.cycle([self, *others]))

        def sample() -> float:
            turn, case = next(turns)
            if turn % CONTROL_EVERY == 0:
                controls.append(_group_time(beside))
            return _group_time(case.timer)

        return sample

    def device_samples(self, budget: Budget, others: Sequence["Case"] = ()) -> tuple[list[float], dict[str, float]]:
        """The samples, and the series that say under what conditions they were taken."""
        controls: list[float] = []
        sample = self.sampler(others, controls)
        self.monitor.look()
        samples = collect(sample, budget, DEVICE_TOLERANCE, self.monitor.look)
        series = self.conditions(unsettled=not settled(samples, UNSETTLED))
        if controls:
            series |= {"control": statistics.median(controls), "placements": min(len(others) + 1, len(samples))}
        return samples, series

    def conditions(self, *, unsettled: bool = False) -> dict[str, float]:
        last = self.timer.latest
        marks = {
            Mark.UNGATED: not last.gated,
            Mark.ALL_STREAMS: last.all_streams and last.gated and last.seconds < LONG_WORK,
            Mark.UNSETTLED: last.gated and unsettled,
            Mark.PROFILER: self._profiled,
        }
        return self.monitor.series() | {"marks": sum(mark for mark, holds in marks.items() if holds)}

    def call_samples(self, budget: Budget) -> list[float]:
        return collect(self.timer.call_time, Budget(budget.least, budget.most, budget.seconds / 4), CALL_TOLERANCE)

    def audit_series(self) -> dict[str, float]:
        self._reset()
        self.timer.synchronize()
        counter = Counter()
        try:
            with watch(counter.observe):
                self._run()
        except AuditUnavailableError:
            return {}
        self.timer.synchronize()
        counts, self._modules = counter.audit, counter.modules
        found = {name: value for name, value in vars(counts).items() if value is not None and name != "peak_bytes"}
        return found if self._held is None else found | {"peak_memory": self._held + counts.peak_bytes}

    def trace(self, series: Mapping[str, float]) -> kernels.Trace | None:
        """The kernels of a call, after `audit_series` has given `series`. None if they cannot be traced."""
        if self._profiled or series.get("launches", math.inf) > kernels.MAX_LAUNCHES:
            return None
        return kernels.trace(self.timer, self._modules)

    def energy_series(self, seconds: float, resets: bool) -> dict[str, float]:
        def enqueue() -> int:
            calls, until = 0, time.perf_counter() + ENERGY_BATCH_SECONDS
            while not calls or (calls * seconds < ENERGY_BATCH_SECONDS and time.perf_counter() < until):
                if resets:
                    self.timer.synchronize()
                    self._reset()
                    self.timer.synchronize()
                self._run()
                calls += 1
            return calls

        joules = None if self._profiled else self.monitor.energy(enqueue, self.timer.synchronize)
        return {} if joules is None else {"energy": joules}

    def work_series(self, work: Work, samples: list[float]) -> dict[str, float]:
        seconds = statistics.median(samples)
        amounts = {"ps_per_byte": work.bytes, "ps_per_item": work.items, "ps_per_flop": work.flops}
        series = {name: seconds * 1e12 / float(amount) for name, amount in amounts.items() if amount}
        memory = "reading" if work.read_only else "memory"
        demands = {memory: work.bytes, **({work.precision: work.flops} if work.flops else {})}
        if not self._profiled and any(demands.values()) and set(demands) <= {memory, *ceiling.PRECISIONS}:
            floor = max(float(amount) / _ceiling(str(resource)) for resource, amount in demands.items() if amount)
            series["ceiling_ratio"] = seconds / floor
        return series


def _group_time(timer: Timer) -> float:
    timer.device_time()  # after another kernel, the first call may find its code out of the cache
    return statistics.fmean(timer.device_time().seconds for _ in range(GROUP))


def _ceiling(resource: str) -> float:
    note = MeasurementCache(f"ceiling of {resource} on {int(use_context())}")
    rate: float = note.read() or ceiling.rate(resource)
    note.write(rate)
    return rate
