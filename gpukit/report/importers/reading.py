"""Recognises a file's format by its content, and reads it."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gpukit import files
from gpukit.errors import FileError
from gpukit.report.importers import action, google, julia, nvbench, own, pytest_benchmark, rust
from gpukit.report.importers.model import Run, within
from gpukit.report.results import MAX_FILE_BYTES

KNOWN = (
    "the JSON of NVBench, Google Benchmark, pytest-benchmark, BenchmarkTools, github-action-benchmark or gpukit, "
    "a data.js, the output of `cargo bench`, or a Criterion folder"
)


def read_runs(path: files.PathLike, shown_as: str | None = None) -> list[Run]:
    """Read a file, or a Criterion folder. FileError names what is wrong with it."""
    with files.naming(path, "read"):
        try:
            with within(shown_as or path):
                runs = rust.read_criterion(Path(path), _text) if Path(path).is_dir() else _runs(_text(Path(path)))
                if not (found := [run for run in runs if run.measurements]):
                    raise ValueError("it holds no benchmark")
                return found
        except ValueError as error:
            raise FileError(str(error)) from None
        except RecursionError:
            raise FileError(f"{shown_as or path}: it is nested too deeply") from None


def _text(path: Path) -> str:
    from bs4 import UnicodeDammit

    with path.open("rb") as file:  # it may be a pipe
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def _runs(text: str) -> Iterator[Run]:
    if not (start := text.lstrip()[:100]):
        raise ValueError("it is empty")
    if start.startswith(action.PREFIX):
        head, _, body = text.partition("=")
        return action.read_history(_json("\n" * head.count("\n") + body.rstrip().removesuffix(";")))
    if not start.startswith("{") and rust.is_cargo(text) and not start.removeprefix("[").lstrip().startswith("{"):
        return rust.read_cargo(text)
    data = _json(text) if start.startswith(("{", "[")) else None
    return _reader(data)(data)


def _reader(data: Any) -> Callable[[Any], Iterator[Run]]:
    match data:
        case {"devices": _, "benchmarks": _}:
            return nvbench.read
        case {"context": _, "benchmarks": _}:
            return google.read
        case {"machine_info": _, "benchmarks": _}:
            return pytest_benchmark.read
        case {"entries": _}:
            return action.read_history
        case {"version": _, "records": _}:
            return own.read_export
        case {"version": _, own.RUN_KEY: _}:
            return own.read_run
        case [{"BenchmarkTools": _}, _]:
            return julia.read
        case [] | [{"name": _}, *_]:
            return action.read_custom
    raise ValueError(f"it is not {KNOWN}")


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"its JSON is damaged or truncated, at line {error.lineno}: {error.msg}") from None
