"""Puts a built site in place, without touching any file that an earlier build did not write."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from gpukit import files, interrupts
from gpukit.errors import SetupError

MANIFEST = ".gpukit-site.json"
"""Lists the files of a site that its build wrote. Version 1 listed only the files and folders at its top."""

FORMAT = 2


def install(built: Path, out: Path) -> None:
    """Replace the last build in `out`. Whatever else is there stays, such as `.git`, `CNAME` or `assets/logo.png`.

    Ctrl-C leaves the old site or the new one. Even a kill leaves each page whole, and the next build completes it.
    """
    out.mkdir(parents=True, exist_ok=True)
    new = files_in(built, (path.name for path in built.iterdir())) - {MANIFEST}
    old, folders = _last_build(out, new), _folders(new)
    others = files_in(out, set(map(_top, new))) - old
    if clashes := sorted(others & (new | folders) | _folders(others) & new):
        raise SetupError(f"{out / clashes[0]} is not from an earlier build; remove it or choose another folder")
    with files.staging(out) as staging:
        arriving = shutil.copytree(built, staging / "site")  # the slow part, which can fill the disk, comes first
        with interrupts.deferred():
            write_manifest(out, old | new)
            for name in old - new:
                (out / name).unlink()
            for name in sorted(_folders(old) - folders, reverse=True):
                with contextlib.suppress(OSError):  # it has other files
                    (out / name).rmdir()
            for name in sorted(folders):
                (out / name).mkdir(exist_ok=True)
            for name in new:
                (arriving / name).replace(out / name)
            write_manifest(out, new)


def write_manifest(out: Path, names: Iterable[str]) -> None:
    files.write_text(out / MANIFEST, json.dumps({"version": FORMAT, "files": sorted(names)}))


def files_in(root: Path, tops: Iterable[str]) -> set[str]:
    """The relative paths of the files at or below these entries of `root`. A link counts as a file."""
    found, waiting = set(), [name for name in tops if os.path.lexists(root / name)]
    while waiting:
        path = root / (name := waiting.pop())
        if path.is_dir() and not path.is_symlink():
            waiting += [f"{name}/{child.name}" for child in path.iterdir()]
        else:
            found.add(name)
    return found


def _last_build(out: Path, new: set[str]) -> set[str]:
    """List the last build's files. Version 1 does not tell them from a user's, so only those in `new` count."""
    try:
        manifest = json.loads((out / MANIFEST).read_bytes())
        listed = set(map(str, manifest["entries" if manifest["version"] == 1 else "files"]))
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    present = files_in(out, {path.name for path in out.iterdir()} & set(map(_top, listed)))
    return present & (listed | new if manifest["version"] == 1 else listed)


def _top(name: str) -> str:
    return name.partition("/")[0]


def _folders(names: Iterable[str]) -> set[str]:
    nearest = {name.rpartition("/")[0] for name in names} - {""}
    return nearest | {str(parent) for name in nearest for parent in PurePosixPath(name).parents[:-1]}
