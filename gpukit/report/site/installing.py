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
        # The slow part, which can fill the disk, comes first.
        changed = (name for name in new if name not in old or not _is_same(built / name, out / name))
        arriving = {name: Path(shutil.copy(built / name, staging / str(i))) for i, name in enumerate(changed)}
        with interrupts.deferred():
            write_manifest(out, old | new)
            for name in old - new:
                (out / name).unlink()
            for name in sorted(_folders(old) - folders, reverse=True):
                with contextlib.suppress(OSError):  # it has other files
                    (out / name).rmdir()
            for name in sorted(folders):
                (out / name).mkdir(exist_ok=True)
            for name, path in arriving.items():
                path.replace(out / name)
            write_manifest(out, new)


def write_manifest(out: Path, names: Iterable[str]) -> None:
    files.write_text(out / MANIFEST, json.dumps({"version": FORMAT, "files": sorted(names)}))


def files_in(root: Path, tops: Iterable[str]) -> set[str]:
    """The relative paths of the files at or below these entries of `root`. A link counts as a file."""
    found, names = set(), set(tops)
    waiting = [(entry.name, entry) for entry in os.scandir(root) if entry.name in names]
    while waiting:
        name, entry = waiting.pop()
        if entry.is_dir(follow_symlinks=False):
            waiting += [(f"{name}/{child.name}", child) for child in os.scandir(entry)]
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


def _is_same(new: Path, old: Path) -> bool:
    return not old.is_symlink() and old.stat().st_size == new.stat().st_size and old.read_bytes() == new.read_bytes()


def _top(name: str) -> str:
    return name.partition("/")[0]


def _folders(names: Iterable[str]) -> set[str]:
    nearest = {name.rpartition("/")[0] for name in names} - {""}
    return nearest | {str(parent) for name in nearest for parent in PurePosixPath(name).parents[:-1]}
