"""The object that a test gets as `gpu_benchmark`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from gpukit import bench
from gpukit.bench.timer import nothing
from gpukit.errors import ArgumentError

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


@dataclass(slots=True)
class GpuBenchmarkFixture:
    """Times one function for a test. Set the options of `gpukit.bench.measure` on it before the call.

    Afterwards, `timing` is what was measured.
    """

    reset: Callable[[], object] = nothing
    stream: int = 0
    work: bench.Work | None = None
    seconds: float = 0.5
    timing: bench.Timing | None = None

    def __call__(
        self, function: Callable[Arguments, Value], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Value:
        """Time `function(*args, **kwargs)`, and return what its first call returned."""
        if self.timing:
            raise ArgumentError("a test can use gpu_benchmark once; parametrise it to time several things")
        first: list[Value] = []

        def call() -> None:
            value = function(*args, **kwargs)
            if not first:
                first.append(value)

        self.timing = bench.measure(call, reset=self.reset, stream=self.stream, work=self.work, seconds=self.seconds)
        return first[0]
