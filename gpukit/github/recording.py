"""Adds a run's results to the branch that was timed, whatever has been pushed to it since."""

import shutil
from pathlib import Path

from gpukit.errors import FileError, SetupError
from gpukit.github import branches
from gpukit.report.git import checked_git
from gpukit.report.merging import merge_into, write_indented
from gpukit.report.project import Project
from gpukit.report.results import FORMAT, load

BENCHMARKS = "benchmarks.json"


def record(project: Project, measured: Path, ref: str) -> bool:
    """Commit and push the results in `measured`. The checkout must be the commit that was timed."""
    top, commit = checked_git(str(project.root), {}, "rev-parse", "--show-toplevel", "HEAD").splitlines()
    place = project.results.resolve().relative_to(top)
    paths = [path for pattern in (BENCHMARKS, "*/*.json") for path in measured.glob(pattern) if not path.is_symlink()]
    names = [path.relative_to(measured) for path in paths]
    changed = [name for name in names if _content(measured / name) != _content(project.results / name)]

    def edit(latest: Path) -> None:
        if not any(latest.iterdir()):
            raise SetupError(f"{ref} is gone, so the results are only in the run's artifact")
        for name in sorted(changed):
            _add(measured / name, project.results / name, latest / place / name)

    return bool(changed) and branches.change(ref, f"Record the results of {commit}", edit, str(place))


def _add(measured: Path, before: Path, latest: Path) -> None:
    """Three versions of one file: after the run, in the commit that was timed, and at the branch's tip."""
    try:
        if _content(latest) in (None, _content(before)):
            latest.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(measured, latest)
        elif measured.name == BENCHMARKS:
            own, old, other = (load(path, FORMAT) if path.exists() else {} for path in (measured, before, latest))
            chosen = {name: (own if other.get(name) == old.get(name) else other).get(name) for name in own | other}
            kept = {name: entry for name, entry in chosen.items() if entry is not None}
            write_indented(latest, kept)
        elif measured.name != "machine.json":
            merge_into(latest.parents[1], [load(measured, FORMAT)])
    except (ValueError, KeyError) as error:
        raise FileError(f"cannot record {measured}: {error}") from None


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None
