"""Makes one results folder of all that a site shows: the committed results, this machine's, and any archives."""

import collections
import contextlib
import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpukit.bench import records
from gpukit.errors import SetupError
from gpukit.report.archive import results_in
from gpukit.report.merging import Document, merge_benchmarks, merge_into
from gpukit.report.model import GPU_TIMES, Result
from gpukit.report.parameters import short_names
from gpukit.report.results import (
    FORMAT,
    leader,
    load,
    read_benchmarks,
    result_files,
    result_paths,
    results_of,
    skipping,
    skipping_files,
    still_current,
)

SERIES_FILES = 50
"""A time has twenty series, and asv's work grows with every point. So they are kept for this many of a machine's
newest results that have them."""


def gather(folders: Sequence[Path], merged: Path, others: Sequence[Path] = ()) -> list[Result]:
    """Fill `merged`, and return its current results, which are yet to be `ordered`.

    A file of a later folder replaces its namesake. `others`, which may be archives, are added case by case. Damaged
    files, which asv can crash on, stay out.
    """
    merged.mkdir()
    _list_benchmarks(folders, merged)
    sources: dict[Path, list[Path]] = collections.defaultdict(list)
    for folder in folders:
        for path in result_paths(folder):
            sources[merged / path.parent.name / path.name].insert(0, path)
    for source in others:
        _add(source, merged, sources)
    results: list[Result] = []
    seen = collections.defaultdict[Path, collections.Counter[str]](collections.Counter)
    with skipping_files(sum(map(len, sources.values()))) as skipping_file:
        for target in sorted(sources, key=lambda target: -_date(sources[target][0])):
            for path in sources[target]:
                with skipping_file(path):
                    document = _thinned(load(path, FORMAT), seen[target.parent])
                    if found := results_of(document, path):
                        _describe_machine(target.parent, path.with_name("machine.json"), found[0].machine)
                        target.write_text(json.dumps(_for_asv(document, found)))
                        results += found
                        break
    listed = read_benchmarks(merged / "benchmarks.json")
    for entry in listed.values():
        _shorten_axes(entry.get("params"))
    merge_benchmarks(merged, listed, current=True)
    return still_current(results, listed)


def _list_benchmarks(folders: Sequence[Path], merged: Path) -> None:
    """The list that was written last knows the current version of each benchmark."""
    lists = filter(Path.exists, (folder / "benchmarks.json" for folder in folders))
    for path in sorted(lists, key=lambda path: path.stat().st_mtime):
        merge_benchmarks(merged, read_benchmarks(path), current=True)


def _add(source: Path, merged: Path, sources: dict[Path, list[Path]]) -> None:
    """Add a source of results. Each of its files is merged with any of the same name."""
    if not source.exists():
        raise SetupError(f"there are no results at {source}")
    with results_in(source) as folder:
        for path, _ in result_files(folder):
            target = merged / path.parent.name / path.name
            if not target.parent.exists():  # so that another GPU under this machine's name is noticed
                known = next((paths[0] for other, paths in sources.items() if other.parent == target.parent), None)
                if known:
                    _describe_machine(target.parent, known.with_name("machine.json"), target.parent.name)
            for own in [] if target.exists() else sources.get(target, [])[::-1]:
                with skipping(own):
                    results_of(document := load(own, FORMAT), own)
                    target.write_text(json.dumps(document))
            merge_into(merged, [load(path, FORMAT)])
        merge_benchmarks(merged, read_benchmarks(folder / "benchmarks.json"), current=False)
    sources |= {path: [path] for path in result_paths(merged)}


def _date(path: Path) -> float:
    """Read the date of a result file's commit, which asv writes near the start."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        if date := re.search(rb'"date":\s*(\d{1,20})', file.read(2**16)):
            return float(date[1])
    return 0


def _thinned(document: Document, seen: collections.Counter[str]) -> Document:
    rows: Any = document.get("results")
    if not isinstance(rows, dict):
        return document
    series = {name for name in rows if not name.endswith(GPU_TIMES) and leader(name, rows) != name}
    seen.update(series)
    return document | {"results": {name: row for name, row in rows.items() if seen[name] <= SERIES_FILES}}


def _for_asv(document: Document, found: Sequence[Result]) -> Document:
    """The benchmarks that could be read, with short names for the parameter sets and only values that asv can draw."""
    whole, columns = {result.benchmark for result in found}, document["result_columns"]
    rows = {name: row for name, row in document["results"].items() if leader(name, whole) in whole}
    for row in filter(lambda row: isinstance(row, list), rows.values()):
        cells = dict(zip(columns, row, strict=False))
        _shorten_axes(cells.get("params"))
        if isinstance(values := cells.get("result"), list):
            values[:] = map(_drawable, values)
    return {key: value for key, value in document.items() if key != records.KEY} | {"results": rows}


def _drawable(value: object) -> object:
    """Keep only what asv can draw: its search for steps crashes on text, and never ends on an infinity."""
    return value if value is None or (isinstance(value, (int, float)) and abs(value) < 1e100) else math.nan


def _shorten_axes(axes: Any) -> None:
    with contextlib.suppress(TypeError):
        for axis in axes:
            axis[:] = short_names(tuple(axis))


def _describe_machine(folder: Path, original: Path, name: str) -> None:
    """Write a missing machine.json. asv skips a folder without one, though it needs only the name."""
    if (folder / "machine.json").exists():
        return
    try:
        record = load(original, 1)
    except (OSError, ValueError):
        record = {"version": 1}
    folder.mkdir(exist_ok=True)
    (folder / "machine.json").write_text(json.dumps(record | {"machine": name}))
