"""Adds results to an asv results folder, case by case, and keeps what is there. Adding them again changes nothing."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gpukit import files
from gpukit.bench import records
from gpukit.bench.machine import slug
from gpukit.errors import FileError
from gpukit.report.results import FORMAT, leader, load

Document = dict[str, Any]
"""The content of a result file."""

_RECORDS = "records"
_Row = dict[str, Any]
_Case = tuple[str, ...]


def is_plain_name(name: object) -> bool:
    """Whether it can name a file within a folder, and nothing else."""
    return isinstance(name, str) and re.fullmatch(r"[^./\0][^/\0]*", name) is not None


def merge_into(folder: Path, documents: Iterable[Document]) -> None:
    """A newer number replaces an older one, as in asv. A failure or a skip replaces none.

    A machine that has another GPU already is left alone: these results go to one with their own GPU in its name.
    """
    merged: dict[Path, Document] = {}
    changed: set[Path] = set()
    for document in documents:
        path = _destination(folder, document, merged)
        document = document | {"params": document["params"] | {"machine": path.parent.name}}
        before = merged.get(path) or _read(path, FORMAT)
        try:
            after = _combined(before, document) if before else document
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise FileError(f"cannot add results to {path}: it is not a whole result file ({error!r})") from None
        merged[path] = after
        if after is not before:
            changed.add(path)
    for path in changed:
        _describe_machine(merged[path], path.with_name("machine.json"))
        files.write_text(path, json.dumps(merged[path]))


def merge_benchmarks(folder: Path, benchmarks: Mapping[str, Any], *, current: bool) -> None:
    """Add to the folder's list of benchmarks. If they are `current`, they also replace their namesakes."""
    path = folder / "benchmarks.json"
    before = _read(path, FORMAT) or {"version": FORMAT}
    after = {**before, **benchmarks} if current else {**benchmarks, **before}
    if after != before:
        write_indented(path, after)


def machine_record(document: Document) -> dict[str, str]:
    """The part of a result file's `params` that is about the machine, not the environment."""
    environment = {"python", *(document.get("requirements") or ())}
    return {key: value for key, value in document["params"].items() if key not in environment}


def _destination(folder: Path, document: Document, pending: Mapping[Path, Document]) -> Path:
    setting, name = document["params"], f"{document['commit_hash'][:8]}-{document.get('env_name')}.json"
    machine, gpu = setting["machine"], setting.get("gpu")
    if not (is_plain_name(machine) and is_plain_name(name)):
        raise FileError(f"results cannot be stored as {f'{machine}/{name}'!r}")
    while _gpus(folder / machine / name, pending) - {gpu}:
        machine = f"{machine}-{slug(gpu or 'cpu')}"
    return Path(folder, machine, name)


def _gpus(path: Path, pending: Mapping[Path, Document]) -> set[str]:
    """The models that the machine of this result file is known to have."""
    records = [document["params"] for other, document in pending.items() if other.parent == path.parent]
    if path not in pending:
        records += [_read(path.with_name("machine.json"), 1), (_read(path, FORMAT) or {}).get("params")]
    return {str(record["gpu"]) for record in records if isinstance(record, dict) and record.get("gpu")}


def _read(path: Path, version: int) -> Document | None:
    try:
        return load(path, version)
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise FileError(f"cannot add results to {path}: {error}; mend it or move it away") from None


def _describe_machine(document: Document, path: Path) -> None:
    before = _read(path, 1) or {}
    if (after := before | machine_record(document) | {"version": 1}) != before:
        write_indented(path, after)


def write_indented(path: Path, data: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write_text(path, json.dumps(data, indent=4, sort_keys=True))


def _combined(old: Document, new: Document) -> Document:
    """Merge two result files. Return `old` itself if `new` has nothing to add."""
    columns = list(dict.fromkeys([*old["result_columns"], *new["result_columns"]]))
    results, (stored, offered) = dict(old["results"]), map(records.unpack, (old, new))
    merged = dict(stored)
    for name in new["results"]:
        row = _row(new, name, offered)
        if name in old["results"]:
            first = leader(name, new["results"])
            first = first if first in old["results"] else name
            row = _combined_row(
                _row(old, name, stored), row, _kept(_row(old, first, stored), _row(new, first, offered))
            )
        results[name], merged[name] = [row.get(column) for column in columns], row.get(_RECORDS) or []
        while results[name] and results[name][-1] is None:
            results[name].pop()
    same = all(json.dumps(results[name]) == json.dumps(old["results"].get(name)) for name in new["results"])
    if same and records.pack(merged) == records.pack(stored):
        return old
    if stored or offered:
        new = new | {records.KEY: records.pack(merged)}
    durations = dict(old.get("durations", {}))
    durations |= {key: max(value, durations.get(key, 0)) for key, value in new.get("durations", {}).items()}
    return old | new | {"result_columns": columns, "results": results, "durations": durations}


def _row(document: Document, name: str, known: records.Columns) -> _Row:
    """Return a benchmark's row with its records as one more column, so that each stays with its value."""
    row = dict(zip(document["result_columns"], document["results"][name], strict=False))  # nulls trail off
    return row | {_RECORDS: known.get(name)}


def _column(row: _Row, column: str) -> dict[_Case, Any]:
    cases = list(itertools.product(*row.get("params") or []))
    return dict(zip(cases, row.get(column) or [None] * len(cases), strict=True))


def _is_later(row: _Row, other: _Row) -> bool:
    return bool((row.get("started_at") or 0) > (other.get("started_at") or 0))


def _kept(old: _Row, new: _Row) -> set[_Case]:
    """The cases in which `old` has the better result. A time decides this for its series, which belong to it."""

    def worth(value: Any) -> int:
        return 1 if value is None else 0 if isinstance(value, float) and math.isnan(value) else 2

    left_out = {case for case, record in _column(new, _RECORDS).items() if record == records.NOT_SELECTED}
    offered = {case: value for case, value in _column(new, "result").items() if case not in left_out}
    return {
        case
        for case, value in _column(old, "result").items()
        if case not in offered or (worth(value), _is_later(old, new)) > (worth(offered[case]), False)
    }


def _combined_row(old: _Row, new: _Row, kept: set[_Case]) -> _Row:
    earlier, later = (new, old) if _is_later(old, new) else (old, new)
    first, second = later.get("params") or [], earlier.get("params") or []
    if old.get("version") != new.get("version") or len(first) != len(second):
        return later  # another workload; a file has room for one
    axes = [[*own, *(value for value in other if value not in own)] for own, other in zip(first, second, strict=True)]
    row = earlier | {column: value for column, value in later.items() if value is not None} | {"params": axes}
    for column in {*old, *new}:
        if column in ("result", "samples", _RECORDS) or column.startswith("stats_"):
            had = _column(old, column)
            values = had | _column(new, column) | {case: had[case] for case in kept & had.keys()}
            cells = [values.get(case, math.nan if column == "result" else None) for case in itertools.product(*axes)]
            row[column] = None if all(cell is None for cell in cells) else cells
    return row
