"""asv's result files, read with neither asv nor the repository that they came from."""

import itertools
import json
import logging
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FORMAT = 2
"""The version of asv's result files, and of its benchmarks.json."""

MAX_FILE_BYTES = 256 * 2**20
MAX_CASES = 100_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    """One case on one commit. As in asv, `value` is None if the case failed, and NaN if it was skipped.

    `params` holds the case's parameters as Python prints them. Dates are in milliseconds since 1970.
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

    @property
    def case(self) -> str:
        """The name that asv prints, such as `expr.Loss.time_device('small')`."""
        return f"{self.benchmark}({', '.join(self.params)})" if self.params else self.benchmark

    @property
    def skipped(self) -> bool:
        return self.value is not None and math.isnan(self.value)


def read_results(folder: str | os.PathLike[str]) -> list[Result]:
    """The results in an asv results folder, without those of workloads that have changed since."""
    results = [result for _, found in result_files(folder) for result in found]
    current = {name: entry.get("version") for name, entry in read_benchmarks(Path(folder, "benchmarks.json")).items()}
    return [r for r in results if r.version is None or current.get(r.benchmark) in (None, r.version)]


def result_files(folder: str | os.PathLike[str]) -> Iterator[tuple[Path, list[Result]]]:
    """Each whole result file with its results. A damaged one is named in a logged warning, and skipped."""
    for path in sorted(Path(folder).glob("*/*.json")):
        if path.name != "machine.json" and not path.name.startswith("."):
            try:
                yield path, list(_results(load(path, FORMAT)))
            except (OSError, ValueError) as error:
                _log.warning("skipping %s: %s", path, error)


def read_benchmarks(path: Path) -> dict[str, dict[str, Any]]:
    """The entries of a benchmarks.json, by name; none if it is absent or damaged."""
    try:
        return {name: entry for name, entry in load(path, FORMAT).items() if isinstance(entry, dict)}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        _log.warning("skipping %s: %s", path, error)
        return {}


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
        raise ValueError(f"its format version is {data.get('version')!r}, not {version}")
    return data


def _results(data: dict[str, Any]) -> Iterator[Result]:
    machine, columns = _field(data, "params", dict), _field(data, "result_columns", list)
    if not all(isinstance(column, str) for column in columns):
        raise ValueError("its 'result_columns' are not all names")
    common = {
        "commit": _field(data, "commit_hash", str),
        "committed_at": _field(data, "date", int, float),
        "machine": _field(machine, "machine", str),
        "gpu": _field(machine, "gpu", str, type(None)) or None,
    }
    for name in _field(data, "results", dict):
        row = dict(zip(columns, _field(data["results"], name, list), strict=False))  # asv drops trailing nulls
        version = _field(row, "version", str, int, type(None))
        started_at = _field(row, "started_at", int, float, type(None)) or 0
        for params, value in _cases(name, row):
            yield Result(name, params, value, version, started_at=started_at, **common)


def _cases(name: str, row: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], float | None]]:
    axes, values = _field(row, "params", list, type(None)) or [], _field(row, "result", list, type(None))
    if not all(isinstance(axis, list) and all(isinstance(item, str) for item in axis) for axis in axes):
        raise ValueError(f"the parameters of {name} are not lists of text")
    count = math.prod(map(len, axes))
    if count > MAX_CASES:
        raise ValueError(f"{name} has more than {MAX_CASES:,} cases")
    values = [None] * count if values is None else values
    if len(values) != count:
        raise ValueError(f"{name} does not have a value for each of its {count} cases")
    if not all(
        value is None or type(value) is float or (type(value) is int and abs(value) < 2**1023) for value in values
    ):
        raise ValueError(f"{name} has a value that is not a number")
    return zip(itertools.product(*axes), values, strict=True)


def _field(data: dict[str, Any], key: str, *types: type) -> Any:
    if not isinstance(data.get(key), types):
        raise ValueError(f"its {key!r} is {'of the wrong type' if key in data else 'missing'}")
    return data.get(key)
