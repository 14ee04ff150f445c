"""Gives each run its commit and machine, and adds it to a results folder."""

import contextlib
import functools
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpukit.bench.machine import slug
from gpukit.errors import ArgumentError, FileError
from gpukit.report.git import commit_named, git
from gpukit.report.importers.documents import Listing, document
from gpukit.report.importers.model import Run, within
from gpukit.report.merging import HARNESS, is_plain_name, merge_benchmarks, merge_into, read_for_merging, write_indented
from gpukit.report.project import Project, repositories
from gpukit.report.results import FORMAT, IMPORTED, load, read_benchmarks, valid_date

UNKNOWN_MACHINE = "imported"

_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}", re.IGNORECASE)


def store_runs(
    sources: Mapping[str, Iterable[Run]], folder: Path, commit: str | None = None, machine: str | None = None
) -> tuple[list[Run], int]:
    """Add the runs of each named source. Return them as they were stored, and how many result files changed.

    `commit` and `machine` replace what the runs say. Nothing is written unless all of them can be.
    """
    if machine is not None and not is_plain_name(machine):
        raise ArgumentError(f"a machine's name is also that of its folder, so it cannot be {machine!r}")
    commits, listing, stored, documents = _Commits(folder), read_listing(folder), [], []
    for source, runs in sources.items():
        runs = list(runs)
        try:
            with within(source):
                if commit and len({run.commit for run in runs}) > 1:
                    raise ValueError("it holds several commits, so it takes no --commit")
                for run in runs:
                    stored.append(_on_machine(commits.placed(run, commit), machine))
                    documents.append(document(stored[-1], listing))
        except ValueError as error:
            raise FileError(str(error)) from None
    changed = merge_into(folder, documents)
    write_listing(folder, listing.imported)
    return stored, changed


def read_listing(folder: Path) -> Listing:
    for name in "benchmarks.json", IMPORTED:  # a damaged one is refused now, before any result is written
        read_for_merging(folder / name, FORMAT)
    return Listing(read_benchmarks(folder / "benchmarks.json"))


def write_listing(folder: Path, entries: Mapping[str, Any]) -> None:
    """List imported benchmarks for asv, and in a file of their own, since `asv run` replaces its list."""
    if (own := {"version": FORMAT, **entries}) != read_for_merging(folder / IMPORTED, FORMAT):
        write_indented(folder / IMPORTED, own)
    merge_benchmarks(folder, entries, current=True)


def _on_machine(run: Run, machine: str | None) -> Run:
    """Name the machine after its hardware, as asv's plugin does, and never after its host."""
    gpu, cpu = (slug(run.setting.get(key, "")) for key in ("gpu", "cpu"))
    name = machine or run.setting.get("machine") or gpu or (cpu and f"cpu-{cpu}") or UNKNOWN_MACHINE
    harness = {} if run.setting.get("machine") else {HARNESS: run.environment}
    return replace(run, setting={**harness, **run.setting, "machine": name})


class _Commits:
    """Finds hashes and dates, in the repositories around a results folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # The results may be in a repository of their own, whose HEAD is not meant.
        self._places = list(dict.fromkeys([Project.find_or_assume(empty=True).repository, *repositories(folder)]))
        self._named = functools.cache(self._find)

    def placed(self, run: Run, given: str | None) -> Run:
        if run.dirty and not given:
            raise ValueError("it was measured with uncommitted edits; say with --commit where it belongs")
        name = given or run.commit or "HEAD"
        if not given and run.commit and run.committed_at and _HASH.fullmatch(name):
            commit, date = name.lower(), run.committed_at  # a long history need not ask git for each
        else:
            commit, known = self._named(name)
            own = run.committed_at if run.commit == commit else None
            date = known or own or self._stored_date(commit) or run.started_at or int(time.time()) * 1000
        valid_date(run.started_at or 0)
        return replace(run, commit=commit, committed_at=int(valid_date(date)))

    def _find(self, name: str) -> tuple[str, int | None]:
        for place in self._places:
            if commit := commit_named(place, name):
                return commit, 1000 * int(
                    git(place, "show", "--no-patch", "--no-show-signature", "--format=%at", commit) or 0
                )
        if not _HASH.fullmatch(name):
            raise ValueError(f"git knows no commit {name} here; name one with --commit, where a full hash always works")
        return name.lower(), None

    def _stored_date(self, commit: str) -> int | None:
        for path in self._folder.glob(f"*/{commit[:8]}*.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                if (stored := load(path, FORMAT))["commit_hash"] == commit:
                    return int(stored["date"])
        return None
