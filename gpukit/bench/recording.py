"""Makes asv keep each case's record in its result file. asv has no hooks for this, so its functions are wrapped."""

import functools
import glob
import itertools
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from asv import runner, util
from asv.results import Results

from . import measurement_cache, records
from .records import Record
from .series import is_series

Case = tuple[str, tuple[str, ...]]
"""A benchmark's name, and one case's parameters."""

_run_case, _add_result, _save = runner._run_benchmark_single_param, Results.add_result, Results.save
_run_cases = runner.run_benchmark
_pending: dict[tuple[str, int], Record] = {}


def install() -> None:
    os.environ[records.WANTED] = "1"
    runner._run_benchmark_single_param, Results.add_result, Results.save = _run_and_listen, _add_with_records, _save_all
    runner.run_benchmark = _run_selected


@functools.cache
def occasion() -> str:
    """Names this command. What one command measured was measured on one machine, at about one time."""
    return secrets.token_hex(4)


def _run_selected(benchmark: Any, *arguments: Any, **options: Any) -> Any:
    if options.get("cwd"):
        measurement_cache.select(options["cwd"], options.get("selected_idx"))
    return _run_cases(benchmark, *arguments, **options)


def _run_and_listen(benchmark: Any, spawner: Any, param_idx: int, *arguments: Any, **options: Any) -> Any:
    outcome = _run_case(benchmark, spawner, param_idx, *arguments, **options)
    record, output = records.split_output(outcome.stderr)
    if util.is_na(value := outcome.result[0]):
        record = records.reason(output, failed=value is None)
    _pending[benchmark["name"], param_idx] = record
    if output.startswith("For parameters:") and "\n" not in output.strip():
        output = ""  # asv's heading for the record alone
    return outcome._replace(stderr=output.strip())


def _add_with_records(self: Any, benchmark: Any, result: Any, *arguments: Any, **options: Any) -> None:
    _add_result(self, benchmark, result, *arguments, **options)
    name, chosen, fresh = benchmark["name"], options.get("selected_idx"), vars(self).setdefault("_records", {})
    for index, params in enumerate(itertools.product(*benchmark["params"])):
        if chosen is None or index in chosen:
            fresh[name, params] = {"occasion": occasion()} | _pending.pop((name, index), {})
        else:
            fresh.setdefault((name, params), None)


def _save_all(self: Any, result_dir: str) -> None:
    """Unlike asv's own, this replaces the file atomically."""
    path = Path(result_dir, self._filename)
    try:
        document = document_of(self, json.loads(path.read_bytes()) if path.exists() else {})
    except ValueError as error:
        raise util.UserError(f"cannot add results to {path}: {error}") from None
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".writing-{path.stem}-"
    for abandoned in path.parent.glob(f"{glob.escape(prefix)}*"):  # by a run that was killed
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=prefix) as staging:
        Path(staging, "file").write_text(json.dumps(document))
        Path(staging, "file").replace(path)


def document_of(results: Any, earlier: Mapping[str, Any] = {}) -> dict[str, Any]:
    """The content of the file for asv's `results`, with their records. `earlier` is what that file held before."""
    with tempfile.TemporaryDirectory() as folder:
        _save(results, folder)
        document = json.loads(Path(folder, results._filename).read_bytes())
    return _with_records(document, vars(results).get("_records", {}), earlier)


def _with_records(
    document: dict[str, Any], fresh: Mapping[Case, Record | None], earlier: Mapping[str, Any]
) -> dict[str, Any]:
    """Add the `fresh` records, in which None marks a case that was not selected.

    Any other case keeps the record that it has in the `earlier` content of the file, if it has kept its value.
    """
    stored = records.unpack(earlier)
    before = {
        case: (value, column[index] if index < len(column := stored.get(case[0], [])) else None)
        for case, index, value in _cases(earlier)
    }
    columns: dict[str, list[Record | None]] = {}
    for case, _, value in _cases(document):
        record = fresh.get(case)
        if record is None and case in before and json.dumps(before[case][0]) == json.dumps(value):
            record = before[case][1]
        elif record is None and case in fresh:
            record = records.NOT_SELECTED
        columns.setdefault(case[0], []).append(record)
    return document | {records.KEY: records.pack(columns)}


def _cases(document: Mapping[str, Any]) -> Iterator[tuple[Case, int, Any]]:
    rows = document.get("results", {})
    for name, cells in rows.items():
        if not is_series(name, rows):
            row = dict(zip(document["result_columns"], cells, strict=False))  # nulls trail off
            cases = zip(
                itertools.product(*row.get("params") or []), row.get("result") or itertools.repeat(None), strict=False
            )
            yield from (((name, params), index, value) for index, (params, value) in enumerate(cases))
