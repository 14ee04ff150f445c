"""The benchmarks as a snapshot sees them: units that are run and saved whole, and how long each took before."""

import collections
import contextlib
import hashlib
import json
import math
import re
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukit.report.results import FORMAT, MAX_FILE_BYTES, leader, load, result_paths

GUESS = 2.0
"""Seconds for a case, where no benchmark has a recorded duration."""

FILES = 25
"""A benchmark's duration is known well enough from so many files of a machine."""

_ROW = re.compile(rb'"([^"]*)": ?\[')

Selection = Mapping[str, list[int] | None]
"""For each benchmark, the numbers of its chosen cases; None if it has no parameters."""


@dataclass(frozen=True)
class Unit:
    """One benchmark, with its series if it is a GpuBenchmark.

    `key` changes with its version, its parameters and the choice among them: work under another key is not this work.
    """

    name: str
    key: str
    selection: Selection
    seconds: float
    recorded: bool


def make_units(benchmarks: Mapping[str, Any], chosen: Selection, results: Path) -> list[Unit]:
    groups: dict[str, dict[str, list[int] | None]] = collections.defaultdict(dict)
    for name in sorted(chosen):
        groups[leader(name, chosen)][name] = chosen[name]
    paces = seconds_per_case(results)
    usual = statistics.median([paces[name] for name in groups if name in paces] or [GUESS])
    units = []
    for first, selection in groups.items():
        identity = [
            (name, benchmarks[name]["version"], benchmarks[name]["params"], selection[name]) for name in selection
        ]
        key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
        if recorded := first in paces:
            seconds = sum(paces.get(name, 0) * len(cases or [0]) for name, cases in selection.items())
        else:
            seconds = usual * len(selection[first] or [0])
        units.append(Unit(first, key, selection, seconds, recorded))
    return units


def seconds_per_case(results: Path) -> dict[str, float]:
    """Return each benchmark's median duration, over the latest result files of each machine that have it."""
    found = collections.defaultdict(list)
    seen = collections.defaultdict[Path, collections.Counter[bytes]](collections.Counter)
    for path in sorted(result_paths(results), key=lambda path: -path.lstat().st_mtime):
        # These are estimates, so a file that is not as it should be is simply of no help.
        with contextlib.suppress(OSError, ValueError, AttributeError, LookupError, TypeError, OverflowError):
            with path.open("rb") as file:  # finding its names costs a fraction of parsing it
                names = _ROW.findall(file.read(min(path.stat().st_size, MAX_FILE_BYTES)))
            counts = seen[path.parent]
            if any(counts[name] < FILES for name in names):
                for name, pace in _paces(load(path, FORMAT)):
                    found[name].append(pace)
                counts.update(names)
    return {name: statistics.median(paces) for name, paces in found.items()}


def _paces(document: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """A duration covers the cases that were chosen, or else they were skipped and took next to no time."""
    result, duration = map(document["result_columns"].index, ("result", "duration"))
    for name, row in document["results"].items():
        if len(row) > duration and row[duration] and 0 < row[duration] < math.inf:
            values = row[result] or []
            if ran := sum(value == value for value in values):
                yield name, row[duration] / ran


def fingerprint(suite: Path) -> str:
    """Hash the suite's Python files. asv names a case by its position, so an edit could make it run another."""
    digest = hashlib.sha256()
    for path in _sources(suite):
        digest.update(repr((path.relative_to(suite).as_posix(), path.read_bytes())).encode())
    return digest.hexdigest()


def _sources(package: Path) -> Iterator[Path]:
    yield from sorted(filter(Path.is_file, package.glob("[!.]*.py")))
    for inner in sorted(package.glob("*/__init__.py")):
        yield from _sources(inner.parent)
