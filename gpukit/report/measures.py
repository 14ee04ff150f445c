"""What a benchmark measures: its unit, which way is better, and which kind of noise it has."""

import enum
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpukit.bench.series import Mark
from gpukit.report.model import Result
from gpukit.report.results import unit_of

EXIT_STATUS = "exit status"
"""The unit of the result that says whether a project's own command succeeded."""

_UNGATED = Mark.UNGATED.value  # a flag's own `&` is slow
_SECOND = r"(?:[nuµμm]?s|(?:nano|micro|milli)?sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?)"
_TIME = re.compile(rf"{_SECOND}(?:\s*(?:/|per\s).*)?", re.IGNORECASE)
_RATE = re.compile(
    rf".*(?:/|\bper[\s_]|_per_)\s*(?:{_SECOND}|h)|[kmgt]?(?:hz|flops|iops|bps)|fps|qps|rps", re.IGNORECASE
)


class Noise(enum.IntEnum):
    DEVICE = enum.auto()
    """A gated time on the GPU."""

    HOST = enum.auto()
    """Any other time or rate."""

    NONE = enum.auto()
    """A size or a count."""


@dataclass(frozen=True)
class Measure:
    """A unit and its direction. `declared` says whether the benchmark itself has said which way is better."""

    unit: str
    higher_is_better: bool = False
    declared: bool = False

    @functools.cached_property
    def is_time(self) -> bool:
        return bool(_TIME.fullmatch(self.unit.strip()))

    def noise(self, *results: Result) -> Noise:
        for result in results:
            if result.method != "time_device" or (result.series and int(result.series.get("marks", 0)) & _UNGATED):
                return self._ungated_noise
        return Noise.DEVICE

    @functools.cached_property
    def _ungated_noise(self) -> Noise:
        return Noise.HOST if self.is_time or is_rate(self.unit) else Noise.NONE


def measure_of(benchmark: str, benchmarks: Mapping[str, Mapping[str, Any]]) -> Measure:
    """Find what a benchmark measures. asv copies attributes such as `higher_is_better` into `benchmarks`."""
    unit, declared = unit_of(benchmark, benchmarks), benchmarks.get(benchmark, {}).get("higher_is_better")
    return _measure(unit, declared if isinstance(declared, bool) else None)


@functools.lru_cache(maxsize=1024)
def _measure(unit: str, declared: bool | None) -> Measure:
    return Measure(unit, is_rate(unit)) if declared is None else Measure(unit, declared, declared=True)


def is_rate(unit: str) -> bool:
    return bool(_RATE.fullmatch(unit.strip()))
