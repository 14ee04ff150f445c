"""The results of one machine and environment across the commits, in columns that take little memory."""

import enum
import math
from array import array
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.bench.series import UNITS
from gpukit.report.causes import disturbances
from gpukit.report.model import Result
from gpukit.report.site import steps
from gpukit.report.site.rows import Row

SERIES_RUNS = 50
"""A time has twenty series, so they are kept for this many of a case's newest results."""

POINT = np.dtype([(name, "f8") for name in ("run", "value", "q25", "q75", "state", "version", "disturbed")])
SERIES = np.dtype([(name, "f8") for name in ("run", "version", *UNITS)])
POINT_WIDTH, SERIES_WIDTH = 7, 2 + len(UNITS)
VALUE, STATE, DISTURBED = 1, 4, 6
"""Places within a row of POINT."""


class State(enum.IntEnum):
    TRACED = 0
    """A number with kernel records."""
    NUMBER = 1
    OTHER = 2
    """Text or an infinity."""
    FAILED = 3
    SKIPPED = 4


@dataclass
class Run:
    """A result file that has been read. `packed` is the site's copy of it, which is empty if the file is damaged.

    `known` says whether git knows the commit, and `setting` is asv's record of the machine and environment. A `faulty`
    file gave warnings.
    """

    digest: str
    commit: str
    known: bool
    setting: dict[str, Any] = field(default_factory=dict)
    cases: int = 0
    faulty: bool = False
    packed: bytes = b""


@dataclass
class Line:
    """One case's history. Its arrays have rows of POINT, of steps.py and of SERIES, sorted by run.

    A row's `version` is a place in `versions`. `changes` and `marks` have a `run` each, and a mark says how the
    machine code changed.
    """

    machine: str
    gpu: str | None
    environment: str
    benchmark: str
    params: tuple[str, ...]
    label: str = ""
    versions: list[str | int | None] = field(default_factory=list)
    changes: list[Row] = field(default_factory=list)
    marks: list[Row] = field(default_factory=list)
    points: "array[float]" = field(default_factory=lambda: array("d"))
    steps: "array[float]" = field(default_factory=lambda: array("d"))
    series: "array[float]" = field(default_factory=lambda: array("d"))

    @property
    def key(self) -> tuple[object, ...]:
        """The `line` of its results."""
        return self.machine, self.gpu, self.environment, self.benchmark, self.params

    @property
    def count(self) -> int:
        return len(self.points) // POINT_WIDTH

    @property
    def has_run(self) -> bool:
        return any(state != State.SKIPPED for state in self.points[STATE::POINT_WIDTH])

    def append(self, run: int, result: Result) -> None:
        if result.version not in self.versions:
            self.versions.append(result.version)
        self.label, version = result.label, self.versions.index(result.version)
        number, spread = result.number, result.spread
        if number is None:
            state = State.FAILED if result.value is None else State.SKIPPED if result.skipped else State.OTHER
            self.points.extend((run, math.nan, math.nan, math.nan, state, version, False))
            return
        q25, q75 = (spread.q25, spread.q75) if spread else (math.nan, math.nan)
        state = State.TRACED if result.record.kernels else State.NUMBER
        self.points.extend((run, number, q25, q75, state, version, bool(disturbances(result.series))))
        if result.series and result.method == "time_device":
            self.series.extend((run, version, *(result.series.get(name, math.nan) for name in UNITS)))
            del self.series[: -SERIES_RUNS * SERIES_WIDTH]

    def truncate(self, runs: int) -> None:
        self.points = steps.between(self.points, 0, runs, POINT_WIDTH)
        self.series = steps.between(self.series, 0, runs, SERIES_WIDTH)
        self.steps = steps.between(self.steps, 0, runs)
        self.changes, self.marks = ([row for row in rows if row["run"] < runs] for rows in (self.changes, self.marks))

    def current(self, version: object, *, series: bool = False) -> NDArray[np.void]:
        """Return the points, or the series, of the workload that has this version, where both have one."""
        rows = np.frombuffer(self.series, SERIES) if series else np.frombuffer(self.points, POINT)
        kept = np.array([None in (own, version) or own == version for own in self.versions], bool)
        return rows.compress(kept[rows["version"].astype(int)])


@dataclass
class Timeline:
    """The runs of one machine and environment, oldest first, and its lines by their keys."""

    runs: list[Run] = field(default_factory=list)
    lines: dict[tuple[object, ...], Line] = field(default_factory=dict)

    def truncate(self, runs: int) -> None:
        if runs < len(self.runs):
            del self.runs[runs:]
            for line in self.lines.values():
                line.truncate(runs)
            self.lines = {key: line for key, line in self.lines.items() if line.points}
