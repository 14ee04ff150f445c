"""Writing files so that a reader, or a crash, sees the old one or the new one."""

import contextlib
import fcntl
import functools
import os
import shutil
import stat
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import platformdirs

from gpukit.errors import ArgumentError, FileError

PathLike = str | os.PathLike[str]

STAGING = ".writing-"
"""Starts the name of whatever is only there while something is written."""

ABANDONED_SECONDS = 24 * 3600
"""Another host's locks may not show here, so what it was writing is left alone for this long."""

_HOST = f"{zlib.crc32(os.uname().nodename.encode()):08x}-"
_MAX_LINKS = 40


def cache_folder() -> Path:
    """GPUKIT_CACHE_DIR, or the user's cache folder."""
    return Path(os.environ.get("GPUKIT_CACHE_DIR") or platformdirs.user_cache_dir("gpukit"))


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: PathLike, data: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as file:
        file.write(data)


@contextlib.contextmanager
def replacing(path: PathLike, *, durable: bool = True, private: bool = False) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` if the block ends without an error.

    Unless it is `durable`, which waits for the disk, a power cut can leave the new name on an empty file. A `private`
    one has mode 0600 before it has any content, and any other keeps the mode of the file that it replaces. A pipe, a
    device, or an open descriptor such as /dev/stdout is written to as it is.
    """
    descriptor = _descriptor(path)
    if descriptor is not None or (Path(path).exists() and not Path(path).is_file()):
        with Path(path).open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    try:
        with staging(target.parent) as folder:
            with (folder / "file").open("wb") as file:
                if private:
                    os.fchmod(file.fileno(), 0o600)
                elif target.exists():
                    _take_permissions(file.fileno(), target.stat())
                own = os.dup(file.fileno())  # the caller may close `file` itself
                try:
                    yield file
                    file.close()
                    if durable:
                        os.fsync(own)
                finally:
                    os.close(own)
            (folder / "file").replace(target)
    except OSError as error:
        if error.filename and not str(error.filename).startswith(str(target.parent / STAGING)):
            raise  # it is about some other file
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextlib.contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A hidden folder for the length of the block. If the process is killed, the next to write here removes it."""
    sweep(parent)
    with tempfile.TemporaryDirectory(dir=parent, prefix=STAGING + _HOST) as name, Path(name, "new").open("wb") as lock:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            Path(name, "new").rename(Path(name, "lock"))
        yield Path(name)


@functools.cache
def sweep(folder: Path) -> None:
    """Remove what killed processes were writing in it. A process does this once for a folder."""
    for path in folder.glob(f"{STAGING}*"):
        with contextlib.suppress(OSError):
            locked = (path / "lock").exists()
            if locked:
                with (path / "lock").open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # it fails while the writer lives
            newest = max(part.lstat().st_mtime for part in [path, *path.glob("*")])
            if (locked and path.name.startswith(STAGING + _HOST)) or time.time() - newest > ABANDONED_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def refuse_overwriting(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is one of the inputs, under any name or link."""
    for source in inputs if Path(output).is_file() else ():
        if Path(source).exists() and Path(source).samefile(output):
            raise ArgumentError(f"{output} is already one of this command's files; choose another for its output")


def _take_permissions(descriptor: int, old: os.stat_result) -> None:
    for owner in old.st_uid, -1:
        with contextlib.suppress(OSError):  # only root may give a file away
            os.fchown(descriptor, owner, old.st_gid)
    same_group = os.fstat(descriptor).st_gid == old.st_gid
    with contextlib.suppress(PermissionError):  # as on FAT, which has no modes
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode) & (0o777 if same_group else 0o707))


def _descriptor(path: PathLike) -> int | None:
    """Return this process's open file that the path leads to, as /dev/stdout and /dev/fd/3 do."""
    place, own = Path(path).absolute(), Path("/proc/self/fd").resolve()
    for _ in range(_MAX_LINKS):
        if place.name.isdecimal() and place.parent.resolve() == own:
            return int(place.name)
        if not place.is_symlink():
            break
        place = place.parent / place.readlink()
    return None


@contextlib.contextmanager
def naming(path: PathLike, verb: str) -> Iterator[None]:
    """Turns a failure to read or write `path` into a FileError."""
    if not isinstance(path, (str, os.PathLike)) or "\0" in str(path):
        raise ArgumentError(f"path must be the name of a file, not {path!r}")
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot {verb} {path}: {error.strerror or error}") from error
