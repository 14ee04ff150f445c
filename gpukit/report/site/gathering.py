"""Finds the result files that a site shows: the committed ones, this machine's, and those of any archives."""

import collections
import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpukit.errors import SetupError
from gpukit.report.archive import results_in
from gpukit.report.merging import Document, merge_benchmarks, merge_into
from gpukit.report.model import Result
from gpukit.report.results import (
    FORMAT,
    heading,
    load,
    read_benchmarks,
    result_files,
    result_paths,
    results_of,
    skipping,
)

Skipping = Callable[[Path], contextlib.AbstractContextManager[None]]


@dataclass(frozen=True)
class Source:
    """A result file. The first of its `paths` that can be read counts, and `digest` is a hash of them all."""

    paths: Sequence[Path]
    commit: str
    date: float
    digest: str

    def read(self, skipping_file: Skipping) -> tuple[Path, Document, list[Result]]:
        """Return the path that counts, its content and its results, of which a damaged file has none."""
        for path in self.paths:
            with skipping_file(path):
                if found := results_of(document := load(path, FORMAT), path):
                    return path, document, found
        return self.paths[0], {}, []


def gather(folders: Sequence[Path], merged: Path, others: Sequence[Path] = ()) -> list[list[Path]]:
    """Return the paths of each result file, the preferred one first, and write one list of benchmarks into `merged`.

    A file of a later folder replaces its namesake. `others`, which may be archives, are added case by case.
    """
    merged.mkdir()
    lists = filter(Path.exists, (folder / "benchmarks.json" for folder in folders))
    for path in sorted(lists, key=lambda path: path.stat().st_mtime):  # the last knows each current version
        merge_benchmarks(merged, read_benchmarks(path), current=True)
    found: dict[Path, list[Path]] = collections.defaultdict(list)
    for folder in folders:
        for path in result_paths(folder):
            found[merged / path.parent.name / path.name].insert(0, path)
    for source in others:
        _add(source, merged, found)
    return [found[name] for name in sorted(found)]


def sources(files: Sequence[Sequence[Path]], skipping_file: Skipping) -> Iterator[Source]:
    for paths in files:
        readable, digest = {}, hashlib.sha256()
        for path in paths:
            with skipping_file(path):
                found = heading(path)
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
                readable[path] = found
        if readable:
            yield Source(list(readable), *next(iter(readable.values())), digest.hexdigest()[:20])


def _add(source: Path, merged: Path, found: dict[Path, list[Path]]) -> None:
    """Add a source of results. Each of its files is merged with any of the same name."""
    if not source.exists():
        raise SetupError(f"there are no results at {source}")
    with results_in(source) as folder:
        for path, _ in result_files(result_paths(folder)):
            target = merged / path.parent.name / path.name
            if not target.parent.exists():  # so that another GPU under this machine's name is noticed
                target.parent.mkdir()
                for own in [paths[0] for other, paths in found.items() if other.parent == target.parent][:1]:
                    with contextlib.suppress(OSError, ValueError):
                        target.with_name("machine.json").write_text(json.dumps(load(own.with_name("machine.json"), 1)))
            for own in [] if target.exists() else found.get(target, [])[::-1]:
                with skipping(own):
                    results_of(document := load(own, FORMAT), own)
                    target.write_text(json.dumps(document))
            merge_into(merged, [load(path, FORMAT)])
        merge_benchmarks(merged, read_benchmarks(folder / "benchmarks.json"), current=False)
    found |= {path: [path] for path in result_paths(merged)}
