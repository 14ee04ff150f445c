"""What a paired run has measured of one side, as the content of an asv result file. The records hold the pairs."""

import functools
import math
import operator
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from gpukit.bench import records
from gpukit.command import fields_of
from gpukit.paired.cases import Case, Reading
from gpukit.paired.environments import Side
from gpukit.paired.rounds import Occasion
from gpukit.report.merging import Document
from gpukit.report.results import FORMAT

_COLUMNS = ["result", "params", "version", "started_at"]


def document(number: int, side: Side, cases: Sequence[Case], occasion: Occasion) -> Document:
    """Return the result file of one side. `number` is 0 for the base, and 1 for the head."""
    rows: dict[str, list[Any]] = {}
    columns: dict[str, list[records.Record | None]] = {}

    def row(name: str, benchmark: Any) -> list[Any]:
        if name not in rows:
            count = math.prod(map(len, benchmark["params"]))
            rows[name] = [[math.nan] * count, benchmark["params"], benchmark["version"], occasion.started_at]
            columns[name] = [records.NOT_SELECTED] * count
        return list(rows[name])

    for case in (case for case in cases if case.pairs):
        readings = [pair.readings[number] for pair in case.pairs]
        for method, benchmark in case.benchmarks.items():
            value, record = _outcome(case, method, readings)
            row(benchmark["name"], benchmark)[0][case.index] = value
            columns[benchmark["name"]][case.index] = {"occasion": occasion.name} | record
        for name, value in _series(readings):
            row(f"{case.owner}.time_device", case.first)  # a series counts as one only beside this
            row(f"{case.owner}.track_{name}", case.first)[0][case.index] = value
            columns[f"{case.owner}.track_{name}"] = []
    return {
        "version": FORMAT,
        "commit_hash": side.commit,
        "date": side.date,
        **fields_of(side.environment, occasion.machine),
        "result_columns": _COLUMNS,
        "results": rows,
        records.KEY: records.pack(columns),
    }


def _outcome(case: Case, method: str, readings: Sequence[Reading]) -> tuple[Any, records.Record]:
    if (last := readings[-1]).output is not None:
        return None if last.failed else math.nan, records.reason(last.output, failed=last.failed)
    values = [reading.values[method] for reading in readings if method in reading.values]
    if not all(type(value) in (int, float) and abs(value) < 1e100 for value in values):
        return values[-1], {}
    errors = [pair.errors[method] for pair in case.pairs if method in pair.errors]
    record = _kernels([reading.record for reading in readings]) | {
        "pairs": values,
        "error": math.hypot(*errors) / max(len(errors), 1),
    }
    return statistics.median(values) if len(set(values)) > 1 else values[0], record


def _kernels(found: Sequence[records.Record]) -> records.Record:
    """The fullest description that any pair gave, with the median times."""
    if not (traced := [record for record in found if "kernels" in record]):
        return found[0]

    def identity(kernel: records.Record) -> list[Any]:
        return [kernel.get(key) for key in ("name", "code", "grid", "block", "shared", "bytes")]

    def seconds(kernel: records.Record) -> float:
        alike = (other for record in traced for other in record["kernels"] if identity(other) == identity(kernel))
        return float(statistics.median(other["seconds"] for other in alike))

    fullest = max(traced, key=lambda record: sum("mix" in kernel for kernel in record["kernels"]))
    kernels = [kernel | {"seconds": seconds(kernel)} for kernel in fullest["kernels"]]
    return fullest | {"kernels": kernels, "gaps": statistics.median(record["gaps"] for record in traced)}


def _series(readings: Sequence[Reading]) -> Iterator[tuple[str, float]]:
    """The most of each count, and every flag, that any pair saw."""
    for name in dict.fromkeys(name for reading in readings for name in reading.series):
        values = [int(reading.series[name]) for reading in readings if name in reading.series]
        yield name, functools.reduce(operator.or_ if name in ("marks", "throttling") else max, values)
