"""Times a callable in a script or a notebook. It is a GpuBenchmark underneath, so asv's timer takes the samples."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

from .benchmark import GpuBenchmark
from .case import Work
from .driver import missing_gpu
from .outcomes import Ratio, Ratios, Timing, notes_on
from .sampling import Budget, collect, next_order
from .timer import nothing

TURN_SECONDS, LEAST_ROUNDS = 0.01, 6
CONFIDENCE = 0.99


def measure(
    function: Callable[[], object],
    *,
    reset: Callable[[], object] = nothing,
    stream: int = 0,
    work: Work | None = None,
    seconds: float = 0.5,
) -> Timing:
    """Time a callable on the GPU, and find its kernels and what it asks of the driver.

    Args:
        function: Enqueues the work. It is called many times, and the first call is not timed.
        reset: Restores what `function` changes. It runs before every call, untimed.
        stream: The handle of the stream that `function` uses. Work on other streams is found and timed too.
        work: What one call must do, which gives the throughput.
        seconds: Sampling stops after this long, or once the median is known to 0.1%.
    """
    benchmark = _wrapped(function, reset, stream, work, seconds)
    try:
        found = benchmark._measure(())
    finally:
        vars(benchmark).clear()  # it refers to itself, and so would keep the caller's arrays until a collection
    return Timing(found["samples"]["time_device"], found["samples"]["time_call"], found["series"], found["time_device"])


def compare(
    functions: Mapping[str, Callable[[], object]],
    *,
    reset: Callable[[], object] = nothing,
    stream: int = 0,
    seconds: float = 0.5,
) -> Ratios:
    """Time several callables on the GPU in short turns, so that heat and clocks fall on all alike.

    The arguments are those of `measure`, and `seconds` is the time for each callable.
    """
    if not isinstance(functions, Mapping) or len(functions) < 2:
        _refuse("compare needs a dict of at least two callables, by name")
    benchmarks = {name: _wrapped(function, reset, stream, None, seconds) for name, function in functions.items()}
    try:
        cases = {name: benchmark._prepared(()) for name, benchmark in benchmarks.items()}
        for case in cases.values():
            case.device_sample()  # the first one warms it up
            case.monitor.look()
        ratios = in_turns({name: case.device_sample for name, case in cases.items()}, seconds)
        for case in cases.values():
            case.monitor.look()
        ratios.notes = [f"{name}, {note}" for name, case in cases.items() for note in notes_on(case.conditions())]
        return ratios
    finally:
        for benchmark in benchmarks.values():
            vars(benchmark).clear()


def in_turns(samplers: Mapping[str, Callable[[], float]], seconds: float) -> Ratios:
    """Take rounds of turns. The logarithm of each round's ratio is one observation, for a t-interval."""
    from scipy.special import stdtrit

    rounds: list[dict[str, float]] = []
    order, deadline = list(samplers), time.perf_counter() + seconds * len(samplers)
    while len(rounds) < LEAST_ROUNDS or len(rounds) % 2 or time.perf_counter() < deadline:
        order = next_order(order, len(rounds))
        rounds.append(
            {name: statistics.median(collect(samplers[name], Budget(1, 10**6, TURN_SECONDS), 0)) for name in order}
        )
    first, ratios = next(iter(samplers)), Ratios()
    for name in samplers:
        logs = [math.log(each[name] / each[first]) for each in rounds]
        mean, error = statistics.fmean(logs), statistics.stdev(logs) / math.sqrt(len(logs))
        half = error * stdtrit(len(logs) - 1, (1 + CONFIDENCE) / 2)
        median = statistics.median(each[name] for each in rounds)
        ratios[name] = Ratio(median, math.exp(mean), (math.exp(mean - half), math.exp(mean + half)))
    return ratios


class _Wrapped(GpuBenchmark):
    placements, track_energy, _prints_marks = 1, None, False  # the arrays are the caller's, so there is one set

    def run(self, *params: Any) -> None:
        """Each instance has its own."""


def _wrapped(function: Any, reset: Any, stream: int, work: Work | None, seconds: float) -> GpuBenchmark:
    from gpukit.errors import NoDeviceError

    for given in function, reset:
        if not callable(given):
            _refuse(f"give a function, as in `lambda: f(x)`, not {type(given).__name__}")
    if not isinstance(stream, int):
        _refuse(f"stream must be a handle, such as PyTorch's `stream.cuda_stream`, not {type(stream).__name__}")
    if not (isinstance(seconds, (int, float)) and 0 <= seconds < math.inf):
        _refuse(f"seconds must be a number that is not negative, not {seconds!r}")
    if reason := missing_gpu():
        raise NoDeviceError(f"timing needs a GPU: {reason}")
    benchmark = _Wrapped()
    vars(benchmark).update(run=function, reset=reset, stream=stream, work=lambda: work, repeat=(5, 1000, seconds))
    return benchmark


def _refuse(message: str) -> None:
    from gpukit.errors import ArgumentError

    raise ArgumentError(message)
