"""Passes a case's measurement from the first of asv's processes for it to the others.

asv runs every benchmark that shares a `setup_cache` in one temporary folder, made afresh for each commit and removed
afterwards, so nothing here outlives a run. Outside asv, nothing is written.
"""

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

_SELECTION = "gpukit-selection.json"


def _path(key: str) -> Path | None:
    if "asv_runner.run" not in sys.modules or not Path("cache.pickle").exists():
        return None
    return Path(f"gpukit-{hashlib.sha256(key.encode(errors='backslashreplace')).hexdigest()}.json").absolute()


def select(folder: str, cases: list[int] | None) -> None:
    """Tell the processes that will work in `folder` which cases of their benchmark asv is going to ask for."""
    Path(folder, _SELECTION).write_text(json.dumps(cases))


def is_selected(case: int) -> bool:
    cases = json.loads(Path(_SELECTION).read_text()) if Path(_SELECTION).exists() else None
    return cases is None or case in cases


class MeasurementCache:
    """A JSON value under a key. It keeps its place even if the benchmark changes the working folder."""

    def __init__(self, key: str) -> None:
        self._path = _path(key)

    @property
    def kept(self) -> bool:
        return self._path is not None

    def read(self) -> Any:
        return json.loads(self._path.read_text()) if self._path and self._path.exists() else None

    def write(self, value: Any) -> None:
        if self._path:
            partial = self._path.with_suffix(".partial")
            partial.write_text(json.dumps(value))
            partial.replace(self._path)
