"""Keeps the timelines between builds, so that a build reads only the result files that are new."""

import contextlib
import dataclasses
import hashlib
import json
import zipfile
from array import array
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gpukit
from gpukit import files
from gpukit.report.site.timeline import Line, Run, Timeline

FORMAT = 1

_ARRAYS = ("points", "steps", "series")


def key_of(*premises: object) -> str:
    """Return a hash of the premises and of gpukit's own code. Timelines are reused only under the same key."""
    digest = hashlib.sha256(json.dumps([FORMAT, *premises], sort_keys=True).encode())
    top = Path(gpukit.__file__).parent
    for path in sorted([*top.glob("report/**/*.py"), *top.glob("bench/*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def load(path: Path, key: str) -> dict[str, Timeline]:
    """Return the timelines by name. There are none if the file is missing, damaged or made under another key."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("arrays") as arrays:
            if archive.comment != key.encode():
                return {}
            found = {}
            for name, (runs, lines) in json.loads(archive.read("index.json")).items():
                found[name] = timeline = Timeline([Run(**run | {"packed": arrays.read(run["packed"])}) for run in runs])
                for fields in lines:
                    numbers = {column: array("d", arrays.read(fields[column])) for column in _ARRAYS}
                    line = Line(**fields | numbers | {"params": tuple(fields["params"])})
                    timeline.lines[line.key] = line
            arrays.read()  # its checksum is tested at its end
            return found
    except (OSError, EOFError, ValueError, LookupError, TypeError, RuntimeError, zipfile.BadZipFile):
        return {}


def save(path: Path, key: str, timelines: Mapping[str, Timeline]) -> None:
    """Write the timelines, unless the folder cannot be written to: the cache only saves time."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        (path.parent / ".gitignore").write_text("*\n")
        with files.replacing(path, durable=False) as file, zipfile.ZipFile(file, "w") as archive:
            archive.comment = key.encode()
            with archive.open("arrays", "w", force_zip64=True) as arrays:

                def stored(item: Run | Line) -> dict[str, Any]:
                    """The item's fields, with the size in place of each that went to `arrays`."""
                    values = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
                    return {k: arrays.write(bytes(v)) if isinstance(v, bytes | array) else v for k, v in values.items()}

                index = {
                    name: [list(map(stored, timeline.runs)), list(map(stored, timeline.lines.values()))]
                    for name, timeline in timelines.items()
                }
            archive.writestr("index.json", json.dumps(index))
