"""The cases of a paired run, and what has been measured of each."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpukit.bench.series import is_series
from gpukit.errors import ArgumentError
from gpukit.report.parameters import compiled, labels, spelled
from gpukit.report.results import leader


@dataclass
class Reading:
    """What one process gave: a value for each method, or the `output` with which it `failed` or was skipped."""

    values: dict[str, Any] = field(default_factory=dict)
    series: dict[str, float] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)
    output: str | None = None
    failed: bool = False


@dataclass(frozen=True)
class Pair:
    """The base's reading and the head's. `errors` has each method's standard error of the log ratio, from sampling."""

    readings: Sequence[Reading]
    errors: Mapping[str, float] = field(default_factory=dict)


@dataclass
class Case:
    """One case of a benchmark, or of both times of a GpuBenchmark. `benchmarks` has asv's entry for each method.

    It is measured `alone` if its two processes do not fit in memory together.
    """

    label: str
    index: int
    params: tuple[str, ...]
    benchmarks: dict[str, Any] = field(default_factory=dict)
    pairs: list[Pair] = field(default_factory=list)
    seconds: float = 0.0
    alone: bool = False

    @property
    def first(self) -> Any:
        return next(iter(self.benchmarks.values()))

    @property
    def owner(self) -> str:
        return str(self.first["name"].rpartition(".")[0])

    def id_of(self, method: str) -> str:
        """Return a benchmark's name as asv's runner takes it."""
        name = self.benchmarks[method]["name"]
        return f"{name}-{self.index}" if self.params else str(name)


def choose(suite: Any, patterns: Sequence[str]) -> list[Case]:
    """Return the cases of `suite` in whose name, as asv or gpukit prints it, one of the patterns is found."""
    wanted = compiled(patterns)
    cases: dict[tuple[str, int], Case] = {}
    for name in sorted(name for name in suite if not is_series(name, suite._all_benchmarks)):
        every, selected = (
            labels((name, params) for params in itertools.product(*suite[name]["params"])),
            set(suite.benchmark_selection[name] or [0]),
        )
        for index, ((_, params), label) in enumerate(every.items()):
            if index in selected and any(p.search(text) for p in wanted for text in (label, spelled(name, params))):
                first = leader(name, suite._all_benchmarks)
                first = first if suite._all_benchmarks[first]["params"] == suite[name]["params"] else name
                case = cases.setdefault((first, index), Case(label, index, params))
                case.benchmarks[name.rpartition(".")[2]] = suite[name]
                case.label = label if name == first else case.label
    if not cases:
        raise ArgumentError(
            f"no benchmark matches {' or '.join(patterns)}" if patterns else "the suite has no benchmark"
        )
    return list(cases.values())
