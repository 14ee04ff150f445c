"""Adds results to an asv results folder, case by case, and keeps what is there. Adding them again changes nothing."""

import collections
import functools
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from gpukit import files
from gpukit.bench import records
from gpukit.bench.machine import slug
from gpukit.errors import FileError
from gpukit.report.results import FORMAT, leader, load

Document = dict[str, Any]
"""The content of a result file."""

HARNESS = "harness"
"""The key under which the `params` of imported results name their harness."""

_RECORDS = "records"
_Row = dict[str, Any]
_Case = tuple[str, ...]


def is_plain_name(name: object) -> bool:
    """Whether it can name a file within a folder, and nothing else."""
    return isinstance(name, str) and re.fullmatch(r"[^./\0][^/\0]*", name) is not None


def merge_into(folder: Path, documents: Iterable[Document]) -> int:
    """Add result files, and return how many files changed.

    A newer number replaces an older one, as in asv. A failure or a skip replaces none. A machine that has another GPU
    already is left alone: these results go to one with their own GPU in its name.
    """
    merged: dict[Path, Document] = {}
    stored = functools.cache(read_for_merging)  # nothing is written until the end
    gpus = collections.defaultdict[str, set[str]](set)
    for document in documents:
        path = _destination(folder, document, merged, stored, gpus)
        document = document | {"params": document["params"] | {"machine": path.parent.name}}
        before = merged.get(path) or stored(path, FORMAT)
        try:
            merged[path] = _combined(before, document) if before and _differ(document, before) else before or document
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise FileError(f"cannot add results to {path}: it is not a whole result file ({error!r})") from None
    changed = [path for path, new in merged.items() if new is not (old := stored(path, FORMAT)) and _differ(new, old)]
    for path in {path.parent: path for path in changed}.values():
        _describe_machine(merged[path], path.with_name("machine.json"))
    for path in changed:
        files.write_text(path, json.dumps(merged[path]))
    return len(changed)


def _differ(new: Document, old: Document | None) -> bool:
    return old is None or json.dumps(new, sort_keys=True) != json.dumps(old, sort_keys=True)  # NaN equals only as text


def merge_benchmarks(folder: Path, benchmarks: Mapping[str, Any], *, current: bool) -> None:
    """Add to the folder's list of benchmarks. If they are `current`, they also replace their namesakes."""
    path = folder / "benchmarks.json"
    before = read_for_merging(path, FORMAT) or {"version": FORMAT}
    after = {**before, **benchmarks} if current else {**benchmarks, **before}
    if after != before:
        write_indented(path, after)


def machine_record(document: Document) -> dict[str, str]:
    """The part of a result file's `params` that is about the machine, not the environment."""
    environment = {"python", *(document.get("requirements") or ())}
    return {key: value for key, value in document["params"].items() if key not in environment}


def _destination(
    folder: Path,
    document: Document,
    pending: Mapping[Path, Document],
    stored: Callable[[Path, int], Document | None],
    gpus: dict[str, set[str]],
) -> Path:
    """Return the file for these results. `gpus` has the models of the machines that `pending` files go to."""
    setting, commit = document["params"], document["commit_hash"]
    machine, gpu = setting["machine"], setting.get("gpu")
    names = [f"{start}-{document.get('env_name')}.json" for start in (commit[:8], commit)]
    if not (is_plain_name(machine) and all(map(is_plain_name, names))):
        raise FileError(f"results cannot be stored as {f'{machine}/{names[0]}'!r}")
    while True:
        for path in (Path(folder, machine, name) for name in names):  # two commits can start alike
            if (there := pending.get(path) or stored(path, FORMAT) or {}).get("commit_hash", commit) == commit:
                break
        known = [there.get("params"), stored(path.with_name("machine.json"), 1)]
        models = gpus[machine] | {str(each["gpu"]) for each in known if isinstance(each, dict) and each.get("gpu")}
        if not models - {gpu} or (not gpu and HARNESS in setting):  # most harnesses never name the GPU
            gpus[machine] |= {gpu} - {None, ""}
            return path
        machine = f"{machine}-{slug(gpu or 'cpu')}"


def read_for_merging(path: Path, version: int) -> Document | None:
    try:
        return load(path, version)
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise FileError(f"cannot add results to {path}: {error}; mend it or move it away") from None


def _describe_machine(document: Document, path: Path) -> None:
    before = read_for_merging(path, 1) or {}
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
        # It is another workload, and a file has room for one. An import has no version, and displaces no original.
        return old if old.get("version") and not new.get("version") else later
    axes = [[*own, *(value for value in other if value not in own)] for own, other in zip(first, second, strict=True)]
    row = earlier | {column: value for column, value in later.items() if value is not None} | {"params": axes}
    for column in {*old, *new}:
        if column in ("result", "samples", _RECORDS) or column.startswith("stats_"):
            had = _column(old, column)
            values = had | _column(new, column) | {case: had[case] for case in kept & had.keys()}
            cells = [values.get(case, math.nan if column == "result" else None) for case in itertools.product(*axes)]
            row[column] = None if all(cell is None for cell in cells) else cells
    return row
