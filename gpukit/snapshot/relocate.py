"""Moves a working folder from path to path, and leaves a frozen copy of it at each.

Frozen copies share their unchanged files with each other through hard links, but never with the working folder, whose
files an install may overwrite in place. A copy is whole if it has a stamp. If this is interrupted, the working folder
may be lost, and is then made afresh.
"""

import contextlib
import json
import mmap
import os
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path

from gpukit.report.results import load

FORMAT = 1

_NOTE = "gpukit-moved.json"
"""In a working folder: the end of the path that it last had, and the files and links that mention it."""


def stamp(place: Path) -> Path:
    return place.with_name(f"{place.name}.frozen")


def move_in(working: Path, place: Path) -> None:
    """Clear `place`. If there is a working folder, bring it there, and correct the paths in its files."""
    stamp(place).unlink(missing_ok=True)
    shutil.rmtree(place, ignore_errors=True)
    try:
        note = load(working / _NOTE, FORMAT)
    except (FileNotFoundError, ValueError):
        shutil.rmtree(working, ignore_errors=True)
        return
    working.rename(place)
    (place / _NOTE).unlink()
    old, new = note["tail"], _tail(place)  # of one length, so programs and libraries stay whole
    for path in map(place.joinpath, note["mentions"]):
        if path.is_symlink():
            target = os.fspath(path.readlink()).replace(old, new)
            path.unlink()
            path.symlink_to(target)
        else:
            mode, content = path.stat().st_mode, path.read_bytes()
            path.unlink()  # it may be read-only, or linked to a package manager's cache
            path.write_bytes(content.replace(old.encode(), new.encode()))
            path.chmod(mode)


def move_out(place: Path, working: Path, others: Iterable[Path]) -> None:
    """Take the folder at `place` back to `working`, and leave a frozen copy. It shares with the newest of `others`."""
    stamps = [(stamp(other).stat().st_ctime_ns, other) for other in others if stamp(other).exists()]
    frozen_at, earlier = max(stamps, default=(0, place))
    copy, tail, mentions = place.with_name(f"{place.name}.copy"), _tail(place), []
    shutil.rmtree(copy, ignore_errors=True)
    for folder, inner, names in os.walk(place):
        within = Path(folder).relative_to(place)
        (copy / within).mkdir()
        for name in (within / name for name in [*inner, *names]):
            source, facts = place / name, (place / name).lstat()
            if stat.S_ISLNK(facts.st_mode):
                (copy / name).symlink_to(source.readlink())
                mentions += [str(name)] * (tail in str(source.readlink()))
            elif stat.S_ISREG(facts.st_mode) and not _link(facts, frozen_at, earlier / name, copy / name):
                shutil.copy2(source, copy / name)
                mentions += [str(name)] * _mentions(source, tail)
    (place / _NOTE).write_text(json.dumps({"version": FORMAT, "tail": tail, "mentions": mentions}))
    working.parent.mkdir(exist_ok=True)
    place.rename(working)
    copy.rename(place)
    stamp(place).touch()


def _tail(place: Path) -> str:
    """The part of a path that changes. The rest may be spelled with quotes or escapes."""
    return f"{place.parent.name}/{place.name}"


def _link(facts: os.stat_result, frozen_at: int, earlier: Path, target: Path) -> bool:
    """Link to the earlier copy, if the file has not changed since. A build can set any time but the ctime."""
    with contextlib.suppress(OSError):
        then = earlier.lstat()
        alike = (then.st_size, then.st_mtime_ns, then.st_mode) == (facts.st_size, facts.st_mtime_ns, facts.st_mode)
        if alike and facts.st_ctime_ns < frozen_at:
            target.hardlink_to(earlier)
            return True
    return False


def _mentions(path: Path, tail: str) -> bool:
    if path.suffix == ".pyc" or not path.stat().st_size:  # Python corrects the path in bytecode as it loads it
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(tail.encode()) >= 0
