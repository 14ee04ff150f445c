"""asv's result files, read without asv."""

import contextlib
import itertools
import json
import logging
import math
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpukit.bench import records
from gpukit.bench.series import is_series
from gpukit.errors import SetupError
from gpukit.report.model import GPU_TIMES, Result, Spread
from gpukit.report.parameters import numbered, short_names, spelled
from gpukit.report.records import ABSENT, read_record

FORMAT = 2
"""The version of asv's result files, and of its benchmarks.json."""

IMPORTED = "imported.jsonc"
"""Beside benchmarks.json, and in its format, the list of imported benchmarks. Its name keeps asv from reading it."""

MAX_FILE_BYTES = 256 * 2**20
MAX_CASES = 100_000

_UNITS_BY_PREFIX = {"time": "seconds", "timeraw": "seconds", "mem": "bytes", "peakmem": "bytes"}
SPREAD_COLUMNS = ("stats_repeat", "stats_q_25", "stats_q_75", "stats_ci_99_a", "stats_ci_99_b")

_HEADING = re.compile(rb'\s*{\s*"commit_hash":\s*"(\w+)",\s*"env_name":\s*"[^"]*",\s*"date":\s*(\d{1,20}),')
_HEADING_BYTES = 1024
_MAX_INTEGER = 2**1022

_Series = dict[tuple[str, tuple[str, ...]], dict[str, float]]

_log = logging.getLogger(__name__)


def leader(name: str, among: Container[str]) -> str:
    """The benchmark whose process measures this one: for a GpuBenchmark's series its `time_device`, or else itself."""
    owner, _, method = name.rpartition(".")
    follows = method in GPU_TIMES or is_series(name, among)
    return f"{owner}.time_device" if follows and f"{owner}.time_device" in among else name


def still_current(results: Iterable[Result], benchmarks: Mapping[str, Mapping[str, Any]]) -> list[Result]:
    """Keep the results whose workload has the version that `benchmarks` lists, where both have one."""
    current = {name: entry.get("version") for name, entry in benchmarks.items()}
    return [r for r in results if r.version is None or current.get(r.benchmark) in (None, r.version)]


def result_files(paths: Sequence[Path]) -> Iterator[tuple[Path, list[Result]]]:
    """Yield each result file with its results. A damaged one is named in a logged warning, and skipped."""
    with skipping_files(len(paths)) as skipping_file:
        for path in paths:
            with skipping_file(path):
                yield path, results_of(load(path, FORMAT), path)


class OldFormatError(ValueError):
    """A file is in version 1 of asv's format."""


@contextlib.contextmanager
def skipping_files(total: int) -> Iterator[Callable[[Path], contextlib.AbstractContextManager[None]]]:
    """Give a `skipping` for each of `total` result files. All that are too old get one message together."""
    old = []

    @contextlib.contextmanager
    def skipping_file(path: Path) -> Iterator[None]:
        with skipping(path):
            try:
                yield
            except OldFormatError:
                old.append(path)

    yield skipping_file
    if old:
        message = f"{len(old):,} of {total:,} result files are in version 1 of asv's format; `asv update` converts them"
        if len(old) == total:
            raise SetupError(message)
        _log.warning("%s", message)


@contextlib.contextmanager
def skipping(what: object) -> Iterator[None]:
    """Turns a failure to read a file, or a part of one, into a warning."""
    try:
        yield
    except (OSError, ValueError) as error:
        _log.warning("skipping %s: %s", what, error)


def result_paths(folder: str | os.PathLike[str]) -> list[Path]:
    paths = sorted(Path(folder).glob("*/*.json"))
    return [path for path in paths if path.name != "machine.json" and not path.name.startswith(".")]


def read_benchmarks(path: Path) -> dict[str, dict[str, Any]]:
    """The entries of a benchmarks.json and of the imported list beside it, by name. A damaged file has none."""
    entries: dict[str, dict[str, Any]] = {}
    for source in path.with_name(IMPORTED), path:
        with skipping(source), contextlib.suppress(FileNotFoundError, OldFormatError):
            entries |= {name: entry for name, entry in load(source, FORMAT).items() if isinstance(entry, dict)}
    return entries


def unit_of(benchmark: str, benchmarks: Mapping[str, Mapping[str, Any]]) -> str:
    unit = benchmarks.get(benchmark, {}).get("unit")
    return (
        unit if isinstance(unit, str) else _UNITS_BY_PREFIX.get(benchmark.rpartition(".")[2].partition("_")[0], "unit")
    )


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
        message = f"its format version is {data.get('version')!r}, not {version}"
        raise (
            OldFormatError(f"{message}; `asv update` converts it") if data.get("version") == 1 else ValueError(message)
        )
    return data


def heading(path: Path) -> tuple[str, float]:
    """Return a result file's commit and date. asv writes them first, so the rest is seldom read."""
    with path.open("rb") as file:
        if found := _HEADING.match(file.read(_HEADING_BYTES)):
            return found[1].decode(), valid_date(int(found[2]))
    data = load(path, FORMAT)
    return _field(data, "commit_hash", str), valid_date(_field(data, "date", int, float))


def results_of(data: dict[str, Any], source: object = "a result file") -> list[Result]:
    """Return the results in a file's content. ValueError says what is wrong with it as a whole.

    A damaged benchmark or record is named in a logged warning, with its `source`, and hides no other.
    """
    setting, columns = _field(data, "params", dict), _field(data, "result_columns", list)
    if not all(isinstance(column, str) for column in columns):
        raise ValueError("its 'result_columns' are not all names")
    common = {
        "commit": _field(data, "commit_hash", str),
        "committed_at": valid_date(_field(data, "date", int, float)),
        "machine": _field(setting, "machine", str),
        "gpu": _field(setting, "gpu", str, type(None)) or None,
        "environment": _field(data, "env_name", str, type(None)) or "",
        "setting": {key: str(value) for key, value in setting.items() if value},
    }
    table, rows, stored = _field(data, "results", dict), {}, {}
    for name in table:
        with skipping(f"{name} in {source}"):
            rows[name] = dict(zip(columns, _field(table, name, list), strict=False))  # nulls trail off
    with skipping(f"the records in {source}"):
        stored = records.unpack(data)
    series = _take_series(rows, source)
    results: list[Result] = []
    for name, row in rows.items():
        with skipping(f"{name} in {source}"):
            results += list(_benchmark(name, row, stored.get(name), series, common, source))
    return _with_devices_of_calls(results)


def _benchmark(
    name: str, row: dict[str, Any], stored: list[Any] | None, series: _Series, common: dict[str, Any], source: object
) -> Iterator[Result]:
    version = _field(row, "version", str, int, type(None))
    started_at = valid_date(_field(row, "started_at", int, float, type(None)) or 0)
    owner, _, method = name.rpartition(".")
    cases = list(_cases(row, "result", *SPREAD_COLUMNS))
    shortened = list(itertools.product(*(short_names(tuple(axis)) for axis in row.get("params") or [])))
    names = numbered(spelled(name, params) for params in shortened)
    # asv stores NaN both for a skipped case and for one that was not selected. At least one case of a row was selected.
    all_skipped = all(value != value for _, (value, *_) in cases)
    known = [ABSENT] * len(cases)
    with skipping(f"the records of {name} in {source}"):
        known = [read_record(record) for record, _ in zip(stored or [None] * len(cases), cases, strict=True)]
    for (params, (value, *stats)), short, label, record in zip(cases, shortened, names, known, strict=True):
        odd = value is not None and not _is_number(value)
        selected = record.selected if record.selected is not None else all_skipped or value == value
        yield Result(
            name,
            params,
            math.nan if odd or not selected else value,
            version,
            started_at=started_at,
            spread=Spread(*stats) if all(map(_is_number, stats)) else None,
            series=series.get((owner, params), record.series) if method in GPU_TIMES else record.series,
            label=label,
            short_params=short,
            text=json.dumps(value, ensure_ascii=False, sort_keys=True) if odd else None,
            selected=selected,
            record=record,
            **common,
        )


def _with_devices_of_calls(results: Sequence[Result]) -> list[Result]:
    """Give each `time_call` the device time of the same occasion, and the kernels, which are stored with that."""
    devices = {(r.benchmark, r.params, r.record.occasion): r for r in results if r.method == "time_device"}

    def completed(result: Result) -> Result:
        name = result.benchmark.removesuffix("time_call") + "time_device"
        if not (device := devices.get((name, result.params, result.record.occasion))):
            return result
        traced = result.record if result.record.kernels is not None else device.record
        record = replace(result.record, kernels=traced.kernels, gaps=traced.gaps)
        return replace(result, record=record, device_seconds=device.number)

    return [completed(result) if result.method == "time_call" else result for result in results]


def _take_series(rows: dict[str, dict[str, Any]], source: object) -> _Series:
    """Remove each GpuBenchmark's series from `rows`, and return them by class and case."""
    found: _Series = {}
    for name in [name for name in rows if is_series(name, rows)]:
        owner, _, series = name.rpartition(".track_")
        with skipping(f"{name} in {source}"):
            for params, [value] in _cases(rows.pop(name), "result"):
                if _is_number(value) and 0 <= value < math.inf:
                    found.setdefault((owner, params), {})[series] = value + 0
    return found


def _cases(row: dict[str, Any], *columns: str) -> Iterator[tuple[tuple[str, ...], tuple[Any, ...]]]:
    """Yield each case's parameters, and its value in each of `columns`."""
    axes = _field(row, "params", list, type(None)) or []
    if not all(isinstance(axis, list) and all(isinstance(item, str) for item in axis) for axis in axes):
        raise ValueError("its parameters are not lists of text")
    count = math.prod(map(len, axes))
    if count > MAX_CASES:
        raise ValueError(f"it has more than {MAX_CASES:,} cases")
    table = [[None] * count if row.get(column) is None else _field(row, column, list) for column in columns]
    if any(len(values) != count for values in table):
        raise ValueError(f"it does not have a value for each of its {count} cases")
    return zip(itertools.product(*map(numbered, axes)), zip(*table, strict=True), strict=True)


def _is_number(value: object) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and -_MAX_INTEGER < value < _MAX_INTEGER)


def valid_date(milliseconds: float) -> float:
    if not 0 <= milliseconds < 2.5e14:  # Python's dates end in the year 9999
        raise ValueError("it has an impossible date")
    return milliseconds


def _field(data: dict[str, Any], key: str, *types: type) -> Any:
    if not isinstance(data.get(key), types):
        raise ValueError(f"its {key!r} is {'of the wrong type' if key in data else 'missing'}")
    return data.get(key)
