"""One case's result on one commit, as every report sees it, and where a change of it came from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpukit.report.parameters import spelled
from gpukit.report.records import ABSENT, Record

GPU_TIMES = ("time_device", "time_call")
"""The methods that time a GpuBenchmark."""


@dataclass(frozen=True)
class Spread:
    """asv's summary of a case's samples: their number, their quartiles, and the median's 99% confidence interval.

    The number is 0 if an imported file does not give it.
    """

    samples: int
    q25: float
    q75: float
    low: float
    high: float


@dataclass(frozen=True)
class Result:
    """One case on one commit. As in asv, `value` is None if the case failed, and NaN if it was skipped.

    A value that is no number stands in `text`, as JSON. `params` holds the case's parameters as Python prints them;
    `short_params` and `label`, its name, have each parameter set shortened. `series` holds those of a GpuBenchmark
    that are not absent, and `setting` is asv's record of the machine and environment. Dates are in milliseconds since
    1970, and `order` is the commit's place by ancestry. A case that its run did not include is not `selected`.
    A `time_call` has the value of its `time_device` in `device_seconds`.
    """

    benchmark: str
    params: tuple[str, ...]
    value: float | None
    version: str | int | None
    commit: str
    committed_at: float
    started_at: float
    machine: str
    gpu: str | None
    environment: str = ""
    spread: Spread | None = None
    series: Mapping[str, float] = field(default_factory=dict)
    setting: Mapping[str, str] = field(default_factory=dict)
    label: str = ""
    short_params: tuple[str, ...] = ()
    text: str | None = None
    selected: bool = True
    record: Record = ABSENT
    device_seconds: float | None = None
    order: int = 0

    @property
    def case(self) -> str:
        """The name that asv prints, such as `expr.Loss.time_device('small')`."""
        return spelled(self.benchmark, self.params)

    @property
    def method(self) -> str:
        return self.benchmark.rpartition(".")[2]

    @property
    def skipped(self) -> bool:
        return self.value is not None and math.isnan(self.value) and self.text is None

    @property
    def number(self) -> float | None:
        """The value, if it is a finite number."""
        return self.value + 0 if self.value is not None and math.isfinite(self.value) else None

    @property
    def seconds(self) -> float | None:
        """The value as a time. That of an imported rate is the time of one item."""
        return self.number if self.record.seconds is None else self.record.seconds or None

    @property
    def line(self) -> tuple[object, ...]:
        """Equal for the results that make up one case's history."""
        return self.machine, self.gpu, self.environment, self.benchmark, self.params

    @property
    def age(self) -> tuple[int, float, float]:
        """Sorts the oldest first."""
        return self.order, self.committed_at, self.started_at


@dataclass(frozen=True)
class Waiver:
    """Lets the cases that match the regular expression `pattern` get slower without that being a finding.

    A trailer of `commit` accepts a slowdown, with a `reason`. It `reaches_back` if that commit changes no file.
    Without a reason, it is asv's `regressions_first_commits`, which ignores all up to `commit`, or for None always.
    """

    pattern: str
    commit: str | None
    reason: str | None = None
    reaches_back: bool = False

    @property
    def word(self) -> str:
        return "ignored" if self.reason is None else "accepted"

    def __str__(self) -> str:
        if self.reason is None:
            return "ignored by regressions_first_commits"
        return f"accepted in {str(self.commit)[:8]}: {self.reason}"


@dataclass(frozen=True)
class Origin:
    """git's range `base..head`, in which a case changed by `ratio`.

    Where git knows the range, `culprits` has the hash and subject of each of its commits that touched the case's code,
    newest first. It is `bisected` if a paired run of just this range has shown the change.
    """

    base: str
    head: str
    ratio: float | None = None
    culprits: tuple[tuple[str, str], ...] | None = None
    waiver: Waiver | None = None
    bisected: bool = False
