"""asv's result files, read with neither asv nor the repository that they came from."""

import contextlib
import itertools
import json
import logging
import math
import os
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpukit.bench.series import UNITS
from gpukit.report.archive import results_in
from gpukit.report.parameters import shorten

FORMAT = 2
"""The version of asv's result files, and of its benchmarks.json."""

MAX_FILE_BYTES = 256 * 2**20
MAX_CASES = 100_000

GPU_TIMES = ("time_device", "time_call")
"""The methods that time a GpuBenchmark."""

_UNITS_BY_PREFIX = {"time": "seconds", "timeraw": "seconds", "mem": "bytes", "peakmem": "bytes"}
_SPREAD = ("stats_repeat", "stats_q_25", "stats_q_75", "stats_ci_99_a", "stats_ci_99_b")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Spread:
    """asv's summary of a case's samples: their number, their quartiles, and the median's 99% confidence interval."""

    samples: int
    q25: float
    q75: float
    low: float
    high: float


@dataclass(frozen=True)
class Result:
    """One case on one commit. As in asv, `value` is None if the case failed, and NaN if it was skipped.

    `params` holds the case's parameters as Python prints them. `series` holds those of a GpuBenchmark that are not
    absent, and `setting` is asv's record of the machine and environment. Dates are in milliseconds since 1970.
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

    @property
    def case(self) -> str:
        """The name that asv prints, such as `expr.Loss.time_device('small')`."""
        return f"{self.benchmark}({', '.join(self.params)})" if self.params else self.benchmark

    @property
    def label(self) -> str:
        """The same, with each parameter set that has a name shortened to it."""
        return f"{self.benchmark}({', '.join(map(shorten, self.params))})" if self.params else self.benchmark

    @property
    def method(self) -> str:
        return self.benchmark.rpartition(".")[2]

    @property
    def skipped(self) -> bool:
        return self.value is not None and not math.isfinite(self.value)


def read_results(folder: str | os.PathLike[str]) -> list[Result]:
    """The results in an asv results folder or a packed snapshot, without those of workloads that have changed since."""
    with results_in(folder) as folder:
        results = [result for _, found in result_files(folder) for result in found]
        return still_current(results, read_benchmarks(folder / "benchmarks.json"))


def leader(name: str, among: Container[str]) -> str:
    """The benchmark whose process measures this one: for a GpuBenchmark's series its `time_device`, or else itself."""
    owner, _, method = name.rpartition(".")
    follows = method in GPU_TIMES or (method.startswith("track_") and method.removeprefix("track_") in UNITS)
    return f"{owner}.time_device" if follows and f"{owner}.time_device" in among else name


def still_current(results: Iterable[Result], benchmarks: Mapping[str, Mapping[str, Any]]) -> list[Result]:
    """Those whose workload has the version that `benchmarks` lists, where both have one."""
    current = {name: entry.get("version") for name, entry in benchmarks.items()}
    return [r for r in results if r.version is None or current.get(r.benchmark) in (None, r.version)]


def result_files(folder: str | os.PathLike[str]) -> Iterator[tuple[Path, list[Result]]]:
    """Each whole result file with its results. A damaged one is named in a logged warning, and skipped."""
    for path in result_paths(folder):
        with skipping(path):
            yield path, results_of(load(path, FORMAT))


@contextlib.contextmanager
def skipping(path: Path) -> Iterator[None]:
    """Turns a failure to read `path` into a warning."""
    try:
        yield
    except (OSError, ValueError) as error:
        _log.warning("skipping %s: %s", path, error)


def result_paths(folder: str | os.PathLike[str]) -> list[Path]:
    paths = sorted(Path(folder).glob("*/*.json"))
    return [path for path in paths if path.name != "machine.json" and not path.name.startswith(".")]


def read_benchmarks(path: Path) -> dict[str, dict[str, Any]]:
    """The entries of a benchmarks.json, by name; none if it is absent or damaged."""
    with skipping(path), contextlib.suppress(FileNotFoundError):
        return {name: entry for name, entry in load(path, FORMAT).items() if isinstance(entry, dict)}
    return {}


def unit_of(result: Result, benchmarks: Mapping[str, Mapping[str, Any]]) -> str:
    unit = benchmarks.get(result.benchmark, {}).get("unit")
    return unit if isinstance(unit, str) else _UNITS_BY_PREFIX.get(result.method.partition("_")[0], "unit")


def parameter_names(result: Result, benchmarks: Mapping[str, Mapping[str, Any]]) -> list[str]:
    names = benchmarks.get(result.benchmark, {}).get("param_names")
    if isinstance(names, list) and len(set(map(str, names))) == len(names) == len(result.params):
        return list(map(str, names))
    return [f"param{number}" for number in range(1, len(result.params) + 1)]


def load(path: Path, version: int) -> dict[str, Any]:
    """A JSON object in the given version of its format. ValueError says what is wrong with it."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is damaged or truncated ({error})") from None
    if not isinstance(data, dict):
        raise ValueError("it holds no JSON object")
    if data.get("version") != version:
        hint = "; `asv update` converts it" if data.get("version") == 1 else ""
        raise ValueError(f"its format version is {data.get('version')!r}, not {version}{hint}")
    return data


def results_of(document: dict[str, Any]) -> list[Result]:
    """Those in the content of a result file. ValueError says what is wrong with it."""
    return list(_results(document))


def _results(data: dict[str, Any]) -> Iterator[Result]:
    setting, columns = _field(data, "params", dict), _field(data, "result_columns", list)
    if not all(isinstance(column, str) for column in columns):
        raise ValueError("its 'result_columns' are not all names")
    common = {
        "commit": _field(data, "commit_hash", str),
        "committed_at": _date(_field(data, "date", int, float)),
        "machine": _field(setting, "machine", str),
        "gpu": _field(setting, "gpu", str, type(None)) or None,
        "environment": _field(data, "env_name", str, type(None)) or "",
        "setting": {key: str(value) for key, value in setting.items() if value},
    }
    table = _field(data, "results", dict)
    rows = {name: dict(zip(columns, _field(table, name, list), strict=False)) for name in table}  # nulls trail off
    series = _take_series(rows)
    for name, row in rows.items():
        version = _field(row, "version", str, int, type(None))
        started_at = _date(_field(row, "started_at", int, float, type(None)) or 0)
        owner, _, method = name.rpartition(".")
        for params, (value, *stats) in _cases(name, row, "result", *_SPREAD):
            own = series.get((owner, params), {}) if method in GPU_TIMES else {}
            spread = None if None in stats else Spread(*stats)
            yield Result(name, params, value, version, started_at=started_at, spread=spread, series=own, **common)


def _take_series(rows: dict[str, dict[str, Any]]) -> dict[tuple[str, tuple[str, ...]], dict[str, float]]:
    """Remove each GpuBenchmark's series from `rows`, and return them by class and case."""
    found: dict[tuple[str, tuple[str, ...]], dict[str, float]] = {}
    for name in list(rows):
        owner, _, series = name.rpartition(".track_")
        if owner and leader(name, rows) != name:
            for params, [value] in _cases(name, rows.pop(name), "result"):
                if value is not None and 0 <= value < math.inf:
                    found.setdefault((owner, params), {})[series] = value
    return found


def _cases(name: str, row: dict[str, Any], *columns: str) -> Iterator[tuple[tuple[str, ...], tuple[Any, ...]]]:
    """Each case's parameters, and its number in each of `columns`."""
    axes = _field(row, "params", list, type(None)) or []
    if not all(isinstance(axis, list) and all(isinstance(item, str) for item in axis) for axis in axes):
        raise ValueError(f"the parameters of {name} are not lists of text")
    count = math.prod(map(len, axes))
    if count > MAX_CASES:
        raise ValueError(f"{name} has more than {MAX_CASES:,} cases")
    table = [[None] * count if row.get(column) is None else _field(row, column, list) for column in columns]
    if any(len(values) != count for values in table):
        raise ValueError(f"{name} does not have a value for each of its {count} cases")
    if not all(value is None or _is_number(value) for values in table for value in values):
        raise ValueError(f"{name} has a value that is not a number")
    return zip(itertools.product(*axes), zip(*table, strict=True), strict=True)


def _is_number(value: object) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**1023)


def _date(milliseconds: float) -> float:
    if not 0 <= milliseconds < 2.5e14:  # Python's dates end in the year 9999
        raise ValueError("it has an impossible date")
    return milliseconds


def _field(data: dict[str, Any], key: str, *types: type) -> Any:
    if not isinstance(data.get(key), types):
        raise ValueError(f"its {key!r} is {'of the wrong type' if key in data else 'missing'}")
    return data.get(key)
