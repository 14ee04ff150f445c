"""The base class that gives asv device times."""

import abc
import functools
import sys
from dataclasses import dataclass
from typing import Any

from .driver import missing_gpu
from .timer import Timer


@dataclass(frozen=True)
class Work:
    """What one call must do: bytes moved through device memory, items processed, floating-point operations."""

    bytes: int = 0
    items: int = 0
    flops: int = 0


class GpuBenchmark(abc.ABC):
    """An asv benchmark that is timed on the GPU.

    Define `run`, and usually `prepare`, `check` and `work`; each takes the case's parameters. asv then finds
    `time_device` and `time_call`. Without a GPU, or if `prepare` raises NotImplementedError, the case is skipped.
    """

    version = "1"
    """Change it when the workload changes: asv then leaves the older results out of the history."""

    stream = 0
    """The handle of the stream that `run` uses. `prepare` may set it."""

    # A sample is one call. One process takes them all, since each process pays for a context and for `prepare`.
    number = 1
    rounds = 1
    repeat = (5, 100, 1.0)
    timeout = 300.0

    _case: tuple[Any, ...] | None = None
    _clock = 0.0
    _marked = False

    def prepare(self, *params: Any) -> None:  # noqa: B027
        """Make the inputs. It runs once for a case, untimed."""

    @abc.abstractmethod
    def run(self, *params: Any) -> None:
        """Enqueue the work to be timed."""

    def check(self, *params: Any) -> None:  # noqa: B027
        """Raise if the first `run` gave a wrong answer. The case then fails, and gets no time."""

    def work(self, *params: Any) -> Work | None:
        """What one `run` must do."""
        return None

    def setup(self, *params: Any) -> None:
        """asv calls this before every sample; only the first call for a case does anything."""
        if self._case is not None and all(a is b for a, b in zip(self._case, params, strict=True)):
            return
        if reason := missing_gpu():
            raise NotImplementedError(f"needs a GPU: {reason}")
        self.prepare(*params)
        self._gpu_timer = Timer(functools.partial(self.run, *params), self.stream)
        self.run(*params)
        self._gpu_timer.synchronize()
        self.check(*params)
        self._case, self._marked = params, False

    def timer(self) -> float:
        """asv's clock. It stands still, except that each `time_` method moves it on by what it measured."""
        return self._clock

    def time_device(self, *params: Any) -> None:
        """The time on the GPU: stream gated, L2 flushed."""
        sample = self._gpu_timer.device_time()
        self._clock += sample.seconds
        if not sample.gated and not self._marked:
            self._marked = True
            print("gpukit: ungated: the work blocks the host, so its time includes the host's", file=sys.stderr)

    def time_call(self, *params: Any) -> None:
        """The wall-clock time of a whole call, until the GPU is idle: L2 flushed."""
        self._clock += self._gpu_timer.call_time()
