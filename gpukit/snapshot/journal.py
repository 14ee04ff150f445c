"""Where finished work is saved: files that only grow, each written by one start of one task.

The first line has the format's version. Each other line is an Entry as a JSON list, a tab, and the asv result file for
that work alone. A line without its end is one that a crash cut short, and does not count.
"""

import contextlib
import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gpukit.errors import FileError
from gpukit.report.merging import Document
from gpukit.snapshot.plan import ANY_MACHINE, Item, machine_key

FORMAT = 1

LISTING = "gpukit_listing"
"""The key under which the result file of a project's own command has the entries for asv's list of benchmarks."""

_log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """One finished unit. `failure` says briefly what went wrong. `path` and `offset` lead to the results."""

    machine: str
    seconds: float
    failure: str | None
    path: Path
    offset: int

    def document(self) -> Document:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            try:
                return dict(json.loads(file.readline()))
            except (ValueError, TypeError, RecursionError):
                raise FileError(f"{self.path} is damaged at byte {self.offset:,}; remove that line") from None


def begin(path: Path) -> BinaryIO:
    file = path.open("xb")
    _append(file, json.dumps({"version": FORMAT}))
    return file


def record(file: BinaryIO, item: Item, seconds: float, failure: str | None, document: Document) -> None:
    """Append a unit's results. They are on the disk when this returns."""
    head = [*item, document["params"]["machine"], round(seconds, 3), failure]
    _append(file, f"{json.dumps(head)}\t{json.dumps(document)}")


def _append(file: BinaryIO, line: str) -> None:
    file.write(f"{line}\n".encode())
    file.flush()
    os.fsync(file.fileno())


def read(paths: Iterable[Path], machine: str = ANY_MACHINE) -> dict[Item, Entry]:
    """What was done on the machine with this key. Where work was done again, the later file's entry counts."""
    found: dict[Item, Entry] = {}
    for path in paths:
        entries = dict(_entries(path))
        if machine in (ANY_MACHINE, _machine_of(entries.values())):
            found |= entries
    return found


def _machine_of(entries: Iterable[Entry]) -> str | None:
    """Return the machine of a journal's first whole result, since a journal is written on one machine."""
    for entry in entries:
        with contextlib.suppress(FileError, KeyError, TypeError):
            return machine_key(entry.document()["params"])
    return None


def _entries(path: Path) -> Iterator[tuple[Item, Entry]]:
    with path.open("rb") as file:
        offset = len(first := file.readline())
        if first.endswith(b"\n") and first.strip() != json.dumps({"version": FORMAT}).encode():
            raise FileError(f"{path} is damaged, or is not in version {FORMAT} of its format")
        for number, line in enumerate(file, 2):
            if not line.endswith(b"\n"):
                return
            head = line[: line.find(b"\t")]
            try:
                *names, seconds, failure = json.loads(head.decode())
                commit, environment, unit, machine = map(sys.intern, names)
                entry = Entry(machine, float(seconds), failure and str(failure), path, offset + len(head) + 1)
            except (ValueError, TypeError, RecursionError):
                _log.warning("skipping line %d of %s: it is damaged, so its work counts as missing", number, path)
            else:
                yield Item(commit, environment, unit), entry
            offset += len(line)
