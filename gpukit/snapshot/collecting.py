"""Turns a snapshot's journals into asv's result files: in the project's results, or in an archive."""

import collections
import importlib.metadata
import json
import platform
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

import gpukit
from gpukit import files
from gpukit.errors import FileError, SetupError
from gpukit.report.archive import RESULTS, write_archive
from gpukit.report.importers.storing import read_listing, write_listing
from gpukit.report.merging import machine_record, merge_benchmarks, merge_into
from gpukit.report.project import Project
from gpukit.report.results import FORMAT, load, result_paths
from gpukit.report.store import timestamp
from gpukit.snapshot import slurm
from gpukit.snapshot.builds import Build, remove_environments
from gpukit.snapshot.folder import Folder
from gpukit.snapshot.journal import LISTING, Entry
from gpukit.snapshot.plan import Item, Plan
from gpukit.snapshot.progress import failures, finished
from gpukit.snapshot.suite import fingerprint


def collect(folder: Folder, plan: Plan) -> int:
    """Merge all that the plan has so far into the project's results, and return how many runs that is."""
    project, entries = Project.find(plan.root), finished(folder, plan)
    (project.root / ".asv").mkdir(exist_ok=True)
    with filelock.FileLock(project.root / ".asv" / "results.lock"):  # another snapshot may be merging too
        _merge(project.results, plan, entries, current=fingerprint(project.suite) == plan.fingerprint)
    if len(entries) == plan.total and not folder.stamp(plan, "merged").exists():
        folder.stamp(plan, "merged").touch()
        remove_environments(folder.environments, but=plan.commits[:1])  # that one lists the benchmarks next time
    return len(entries)


def _merge(results: Path, plan: Plan, entries: Mapping[Item, Entry], *, current: bool) -> None:
    """A file that cannot take its results holds up none of the others."""
    by_file, errors, found = collections.defaultdict(list), [], []
    for item, entry in entries.items():
        by_file[item.commit, item.environment].append(entry)
    for group in by_file.values():
        try:
            documents = list(map(Entry.document, group))
            found += [listed for document in documents for listed in document.pop(LISTING, ())]
            merge_into(results, documents)
        except FileError as error:
            errors.append(str(error))
    if found:
        listing = read_listing(results)
        for listed in found:
            listing.extend(listed)
        write_listing(results, listing.imported)
    elif entries:
        merge_benchmarks(results, plan.benchmarks, current=current)
    if errors:
        raise FileError("\n".join([*dict.fromkeys(errors), "The snapshot keeps them for `gpukit snapshot merge`."]))


def pack(folder: Folder, plan: Plan, archive: files.PathLike) -> None:
    entries = finished(folder, plan)
    if missing := plan.total - len(entries):
        raise SetupError(f"the snapshot is not finished: {missing:,} of its {plan.total:,} runs are missing")
    files.refuse_overwriting(archive, [folder.path / "plan.json", *{entry.path for entry in entries.values()}])
    failed = failures(folder, plan, entries)
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, RESULTS)
        _merge(results, plan, entries, current=True)
        members = {path.relative_to(scratch).as_posix(): path for path in results.rglob("*.json")}
        members |= {f"logs/{failure.log.name}": failure.log for failure in failed if failure.log.exists()}
        manifest = {
            "project": Project.find(plan.root).config.get("project"),
            "range": plan.range,
            "commits": plan.commits,
            "packed_at": timestamp(time.time() * 1000),
            "executor": plan.settings.executor,
            "hardware": _hardware(results),
            "software": _software(plan),
            "environments": list(_environments(folder, plan)),
            "failures": [vars(failure) | {"log": f"logs/{failure.log.name}"} for failure in failed],
        }
        write_archive(archive, manifest, members)


def _hardware(results: Path) -> list[dict[str, str]]:
    records = (machine_record(load(path, FORMAT)) for path in result_paths(results))
    return list({json.dumps(record, sort_keys=True): record for record in records}.values())


def _software(plan: Plan) -> dict[str, str]:
    """Return the versions of the software that drove the snapshot."""
    versions = {"gpukit": gpukit.__version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in ("asv", "submitit")}
    if plan.settings.executor == "slurm":
        try:
            versions["slurm"] = slurm.command("sbatch", "--version").strip()
        except SetupError:
            versions["slurm"] = "unknown"
    return versions


def _environments(folder: Folder, plan: Plan) -> Iterator[dict[str, Any]]:
    """List each set of packages that was measured, with the commits that had it."""
    for name in plan.environments:
        commits = collections.defaultdict(list)
        for commit in plan.commits:
            if (build := Build.read(folder.environments, commit, name)) and build.built:
                commits[json.dumps(build.packages, sort_keys=True)].append(commit)
        for packages, sharing in commits.items():
            yield {"name": name, "packages": json.loads(packages), "commits": sharing}
