"""Lays out a run as asv does: a result file, and entries for its list of benchmarks."""

import collections
import hashlib
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpukit.bench import records
from gpukit.report.importers.model import Measurement, Run
from gpukit.report.merging import HARNESS, Document
from gpukit.report.records import read_record
from gpukit.report.results import FORMAT, MAX_CASES, SPREAD_COLUMNS

MAX_NAME = 200
"""The most bytes of a benchmark's name, of which asv makes a file's name."""

MAX_SAMPLES = 1000
"""Of more samples, only the spread is kept."""

SPARSE = 8
"""asv has a cell for every combination of parameters. Where a grid of more than 64 would have so many cells for each
case, the cases are stored under one parameter, a dict."""

PACKED = "case"
COLUMNS = ["result", "params", "version", "started_at", "duration", *SPREAD_COLUMNS, "samples"]

_PER_SECOND = re.compile(r"(?:/|\bper )s(?:ec(?:ond)?)?$")

_Case = tuple[str, ...]


class Listing(dict[str, dict[str, Any]]):
    """asv's list of benchmarks. Imported ones are marked, and their parameters take every value that was ever seen."""

    @property
    def imported(self) -> dict[str, dict[str, Any]]:
        return {name: entry for name, entry in self.items() if entry.get("imported")}

    def extend(self, entry: dict[str, Any]) -> None:
        before = self.get(entry["name"])
        if before and not before.get("imported"):
            return
        if before and before.get("param_names") == entry["param_names"]:
            axes = zip(before["params"], entry["params"], strict=True)
            entry = entry | {"params": [list(dict.fromkeys(old + new)) for old, new in axes]}
        unit = (before or {}).get("unit", entry["unit"])
        self[entry["name"]] = (before or {}) | entry | {"unit": unit, "type": "time" if unit == "seconds" else "track"}

    def name_of(self, measurement: Measurement) -> str:
        """Return the name to store it under. A name has one unit, so one in another unit gets that as a suffix."""
        name, unit = _fitting(measurement.name), measurement.unit
        taken = name == "version" or (measurement.has_value and self.get(name, {}).get("unit", unit) != unit)
        return _fitting(f"{name} [{unit}]") if taken else name


def document(run: Run, listing: Listing) -> Document:
    """Return the result file of a run that has its commit, date and machine, and add its benchmarks to `listing`."""
    rows, columns = {}, {}
    for name, measurements in _by_name(run.measurements, listing).items():
        names, cases = _cases(measurements, listing.get(name, {}))
        axes = [list(dict.fromkeys(values)) for values in zip(*cases, strict=True)]
        listing.extend(_entry(name, measurements[0], names, axes))
        cells = list(map(dict(zip(cases, measurements, strict=True)).get, itertools.product(*axes)))
        rows[name], columns[name] = _row(cells, axes, run.started_at), list(map(_record, cells))
    setting = {key: str(value) for key, value in run.setting.items() if value}
    return {
        "version": FORMAT,
        "commit_hash": run.commit,
        "date": run.committed_at,
        "env_name": run.environment,
        "params": setting,
        "python": setting.get("python", ""),
        "requirements": {HARNESS: setting[HARNESS]} if HARNESS in setting else {},
        "env_vars": {},
        "result_columns": COLUMNS,
        "results": rows,
        "durations": {},
        records.KEY: records.pack(columns),
    }


def distinct(measurements: Iterable[Measurement]) -> dict[tuple[str, str, str], Measurement]:
    """Return the measurements by name, unit and parameters, with times in seconds. A namesake gets a number."""
    found: dict[tuple[str, str, str], Measurement] = {}
    seen = collections.Counter[tuple[str, str, str]]()
    for each in map(Measurement.in_seconds, measurements):
        first = key = each.name, each.unit, repr(sorted(each.params.items()))
        while key in found:
            seen[first] += 1
            key = f"{each.name} #{seen[first] + 1}", *first[1:]
        found[key] = each if key is first else replace(each, name=key[0])
    return found


def packed(measurement: Measurement) -> _Case:
    """Return a case's parameters as the text of one dict."""
    return (repr(dict(sorted(measurement.params.items()))),)


def _by_name(measurements: Iterable[Measurement], listing: Listing) -> dict[str, list[Measurement]]:
    found = collections.defaultdict(list)
    for each in sorted(distinct(measurements).values(), key=lambda each: not each.has_value):
        name = listing.name_of(each)
        listing.setdefault(name, {"imported": True, "unit": each.unit})
        found[name].append(each)
    return found


def _cases(measurements: Sequence[Measurement], listed: Mapping[str, Any]) -> tuple[list[str], list[_Case]]:
    """Return the parameters' names, and each case's values. A benchmark keeps the layout that it is `listed` with."""
    names = list(dict.fromkeys(name for each in measurements for name in each.params))
    if names and sorted(names) == sorted(listed.get("param_names", ())):
        names = list(listed["param_names"])
    cases = [tuple(repr(each.params.get(name)) for name in names) for each in measurements]
    cells = math.prod(len(set(values)) for values in zip(*cases, strict=True))
    if len(cases) > MAX_CASES:
        raise ValueError(f"{measurements[0].name} has more than {MAX_CASES:,} cases")
    sparse = listed.get("param_names") == [PACKED] if "param_names" in listed else cells > max(64, SPARSE * len(cases))
    if len(names) > 1 and (sparse or cells > MAX_CASES):
        return [PACKED], list(map(packed, measurements))
    return names, cases


def _entry(name: str, first: Measurement, names: list[str], axes: list[list[str]]) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name, "unit": first.unit, "param_names": names, "params": axes}
    entry |= {"imported": True, "code": "", "version": None}
    return entry | ({} if first.higher_is_better is None else {"higher_is_better": bool(first.higher_is_better)})


def _row(cells: Sequence[Measurement | None], axes: list[list[str]], started_at: int | None) -> list[Any]:
    values = [cell.value if cell else math.nan for cell in cells]
    spreads = [vars(cell.spread).values() if cell and cell.spread else (None,) * len(SPREAD_COLUMNS) for cell in cells]
    samples = [list(cell.samples) if cell and 1 < len(cell.samples) <= MAX_SAMPLES else None for cell in cells]
    columns = (values, *zip(*spreads, strict=True), samples)
    result, *rest = (None if all(cell is None for cell in column) else list(column) for column in columns)
    row = [result, axes, None, started_at, None, *rest]
    while row[-1] is None:
        row.pop()
    return row


def _record(cell: Measurement | None) -> records.Record | None:
    if cell is None:
        return records.NOT_SELECTED
    record = dict(cell.record)
    if "reason" in record:
        record["reason"] = records.publishable(record["reason"])
    if cell.unit != "seconds":
        record["seconds"] = 1 / cell.value if cell.value and cell.value > 1e-90 and _PER_SECOND.search(cell.unit) else 0
    read_record(record)
    return record or ({"selected": True} if cell.value != cell.value else None)


def _fitting(name: str) -> str:
    raw = " ".join(name.split()).encode(errors="replace")
    if len(raw) <= MAX_NAME:
        return raw.decode()
    start, end = (part.decode(errors="ignore") for part in (raw[: MAX_NAME - 70], raw[-40:]))
    return f"{start}…{hashlib.sha256(raw).hexdigest()[:8]}…{end}"
