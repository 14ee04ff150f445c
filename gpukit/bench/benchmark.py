"""The base class that gives asv device times, and the series that explain them.

asv starts a process for each method and case. The first one measures everything and leaves it in a note. The
others hand out what the note holds, so they need neither a context nor `prepare`.
"""

import abc
import contextlib
import functools
import itertools
import math
import re
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from . import activity, kernels, records
from .case import Case, Usage, Work
from .conditions import card
from .driver import api, check, missing_gpu
from .measurement_cache import MeasurementCache, is_selected
from .placement import PLACEMENTS, spread
from .sampling import Budget
from .series import MEANINGS, UNITS
from .turns import Turns


class GpuBenchmark(abc.ABC):
    """An asv benchmark that is timed on the GPU.

    Define `run`, and usually `prepare`, `check` and `work`; each takes the case's parameters. asv then finds
    `time_device`, `time_call` and a `track_` benchmark for each series. Set one to None to leave it out. Without a
    GPU, or if `prepare` raises NotImplementedError, the case is skipped.
    """

    version = "1"
    """Change it when the workload changes: asv then leaves the older results out of the history."""

    stream = 0
    """The handle of the stream that `run` uses. `prepare` may set it."""

    repeat: int | tuple[int, int, float] = (5, 1000, 1.0)
    """The least samples, the most, and the seconds after which no more are started; or an exact number."""

    placements: int | None = None
    """How many sets of inputs work of under 60 µs is timed on. `prepare` runs for each, on a new instance.

    Where its arrays happen to lie in memory can change a short kernel's time by 0.2 µs, and several sets even that
    out. By default there are up to 16, as many as can be prepared in half of the seconds of `repeat`.
    """

    one_process = False
    """Whether one process measures all the selected cases, which spares the others a context and the imports."""

    # A sample is one call, and the warm-up is not asv's to do.
    number = 1
    rounds = 1
    warmup_time = 0
    timeout = 300.0

    _params: tuple[Any, ...] | None = None
    _case: Case | None = None
    _turns: Turns | None = None
    _clock = 0.0
    _prints_marks = True

    def prepare(self, *params: Any) -> None:  # noqa: B027
        """Make the inputs. It runs once for a case, untimed."""

    def reset(self, *params: Any) -> None:  # noqa: B027
        """Restore the inputs that `run` changes. It runs before every call, untimed."""

    @abc.abstractmethod
    def run(self, *params: Any) -> None:
        """Enqueue the work to be timed."""

    def check(self, *params: Any) -> None:  # noqa: B027
        """Raise if `run` gave a wrong answer. It runs before the timing and after; a case that fails gets no time."""

    def work(self, *params: Any) -> Work | None:
        """What one `run` must do."""
        return None

    def setup_cache(self) -> None:  # noqa: B027
        """Do nothing. Defining it makes asv give all the series one working folder."""

    vars(setup_cache)["empty"] = True  # a paired run need not start a process for it

    def setup(self, *params: Any) -> None:
        """Prepare and measure a case. asv calls this before every sample, and only the first call does anything."""
        if self._turns:
            return self._turns.prepare(params)
        if self._params is not None and all(a is b for a, b in zip(self._params, params, strict=True)):
            return
        self._params = self._case = None
        self._note = MeasurementCache(self._key(params))
        if self.one_process and self._note.kept and not self._note.read():
            self._measure_others(params)
        self._record: dict[str, Any] = self._note.read() or self._measure_once(params)
        if "skipped" in self._record:
            raise NotImplementedError(self._record["skipped"])
        if "failed" in self._record:
            raise RuntimeError(f"this case has already failed: {self._record['failed']}")
        # asv asks the method first for its number of samples, and asks again after `setup`.
        for name, count in self._record["counts"].items():
            getattr(GpuBenchmark, name).repeat = count
        self._params, self._unused = params, dict[str, list[float]]()

    def timer(self) -> float:
        """Return asv's clock, which moves only when a `time_` method adds what it measured."""
        return self._clock

    def time_device(self, *params: Any) -> None:
        """The time on the GPU: stream gated, L2 flushed."""
        self._hand_out("time_device", lambda: self._prepared(params).device_sample())

    def time_call(self, *params: Any) -> None:
        """The wall-clock time of a whole call, until the GPU is idle: L2 flushed."""
        self._hand_out("time_call", lambda: self._prepared(params).timer.call_time())

    def _hand_out(self, name: str, take: Callable[[], float]) -> None:
        """Return the next sample. None is given twice, so a second round of asv's takes new ones."""
        if name not in self._unused:
            self._unused[name] = self._record["samples"].pop(name, [])[::-1]
            self._note.write(self._record)
            records.announce(self._record.get(name, {}))
        if name == "time_device" and not self._unused[name] and self._record["series"].pop("control", None):
            self._note.write(self._record)  # it shows the offset of the first process alone
        self._clock += self._unused[name].pop() if self._unused[name] else take()

    def _key(self, params: tuple[Any, ...]) -> str:
        """Parameters that print alike are told apart by their places in `params`."""
        axes = getattr(self, "params", [])
        values = [*axes, *(value for axis in axes if isinstance(axis, (list, tuple)) for value in axis)]
        places = [[i for i, value in enumerate(values) if value is param] for param in params]
        return re.sub(r" at 0x\w+", "", repr((type(self), params, places)))

    def _measure_others(self, own: tuple[Any, ...]) -> None:
        """Measure the other cases, each on its own instance. A failure is stored for its own process to report."""
        axes = getattr(self, "params", [])
        for index, params in enumerate(
            itertools.product(*(axes if axes and isinstance(axes[0], (list, tuple)) else [axes]))
        ):
            other = type(self)()
            other._note = MeasurementCache(self._key(params))
            if is_selected(index) and self._key(params) != self._key(own) and not other._note.read():
                with contextlib.suppress(Exception):
                    other._measure_once(params)
                vars(other).clear()  # it refers to itself, so its memory would wait for a collection

    def _measure_once(self, params: tuple[Any, ...]) -> dict[str, Any]:
        self._note.write({"failed": "its process crashed or timed out"})
        try:
            record = self._measure(params)
        except NotImplementedError as reason:
            record = {"skipped": str(reason)}
        except Exception as error:
            self._note.write({"failed": f"{type(error).__name__}: {error}"[:300]})
            raise
        self._note.write(record)
        return record

    def _take_turns(self, *, checked: bool, padded: bool) -> Turns:
        """Make `setup` only prepare the case, and return what a paired run measures it with."""
        self._turns = Turns(self, checked=checked, padded=padded)
        return self._turns

    def _prepared(self, params: tuple[Any, ...], *, checked: bool = True) -> Case:
        if self._case is None:
            if reason := missing_gpu():
                raise NotImplementedError(f"{records.NO_GPU}: {reason}")
            if getattr(self, "time_call", None):  # an earlier case's tracing would slow it, though not the device
                activity.detach()
            with kernels.keeping_cubins():
                before = Usage.now()
                self.prepare(*params)
                self._run_once(params)
                after = Usage.now()
                if checked:
                    self.check(*params)
            held = max(after.bytes - before.bytes, 0) if after.context == before.context else None
            run, reset = functools.partial(self.run, *params), functools.partial(self.reset, *params)
            self._case = Case(run, reset, self.stream, held)
        return self._case

    @property
    def _budget(self) -> Budget:
        repeat = self.repeat or GpuBenchmark.repeat
        return Budget(repeat, repeat, 0) if isinstance(repeat, int) else Budget(*repeat)

    def _other_placements(self, params: tuple[Any, ...]) -> list[Case]:
        """The same case on other arrays, if it is short."""
        count = (self.placements or PLACEMENTS) if self._prepared(params).short else 1
        seconds = math.inf if self.placements else (self._budget.seconds or 1) / 2
        return spread(lambda: type(self)()._prepared(params, checked=False), count - 1, seconds)

    def _check_again(self, params: tuple[Any, ...]) -> None:
        self._run_once(params)
        try:
            with kernels.keeping_cubins():
                self.check(*params)
        except Exception as error:
            error.add_note("The first call passed this check. If `run` changes its own input, define `reset`.")
            raise

    def _run_once(self, params: tuple[Any, ...]) -> None:
        for step in (self.reset, self.run):
            step(*params)
            check(api().cuCtxSynchronize())

    def _measure(self, params: tuple[Any, ...]) -> dict[str, Any]:
        case, budget = self._prepared(params), self._budget
        device, series = case.device_samples(budget, self._other_placements(params))
        samples = {"time_device": device}
        if getattr(self, "time_call", None):
            samples["time_call"] = case.call_samples(budget)
        series |= case.audit_series()
        if getattr(self, "track_energy", None):
            resets = type(self).reset is not GpuBenchmark.reset
            series |= case.energy_series(statistics.median(device), resets)
        if work := self.work(*params):
            series |= case.work_series(work, device)
        trace = case.trace(series)  # last, since tracing slows the launches
        self._check_again(params)
        for mark, meaning in MEANINGS.items():
            if self._prints_marks and int(series["marks"]) & mark:
                print(f"gpukit: {meaning}", file=sys.stderr)
        counts, place = {name: len(taken) for name, taken in samples.items()}, {"card": card()}
        about = {"time_device": place | (trace.record(disassemble=True) if trace else {}), "time_call": place}
        return {"samples": samples, "counts": counts, "series": series, **about}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, method in list(vars(cls).items()):
            if callable(method) and re.match(r"(time|track|mem|peakmem)_", name) and not hasattr(GpuBenchmark, name):
                setattr(cls, name, _with_inputs(method))
            elif name == "teardown":
                raise TypeError(
                    f"{cls.__name__} cannot have a teardown, which asv calls after every sample; see `reset`"
                )


def _with_inputs(method: Callable[..., Any]) -> Callable[..., Any]:
    """A subclass's own benchmark finds its inputs prepared, and a `time_` one is timed on the wall clock."""

    @functools.wraps(method)
    def prepared(self: GpuBenchmark, *params: Any) -> Any:
        self._prepared(params)
        start = time.perf_counter()
        result = method(self, *params)
        self._clock += time.perf_counter() - start
        return result

    return prepared


def _tracker(name: str) -> Callable[..., float]:
    def track(self: GpuBenchmark, *params: Any) -> float:
        return self._record["series"].get(name, math.nan)  # type: ignore[no-any-return]

    track.__name__, track.__qualname__ = f"track_{name}", f"GpuBenchmark.track_{name}"
    vars(track)["unit"] = UNITS[name]
    return track


for _name in UNITS:
    setattr(GpuBenchmark, f"track_{_name}", _tracker(_name))
