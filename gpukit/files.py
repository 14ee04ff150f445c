"""Writing files so that a reader, or a crash, sees the old one or the new one."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import platformdirs

from gpukit.errors import ArgumentError, FileError

PathLike = str | os.PathLike[str]

_STAGING = ".writing-"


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
    one has mode 0600 before it has any content.
    """
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=_STAGING) as staging:
            with Path(staging, "file").open("wb") as file:
                if private:
                    os.fchmod(file.fileno(), 0o600)
                yield file
            if durable:
                with Path(staging, "file").open("r+b") as written:  # the caller may have closed `file` itself
                    os.fsync(written.fileno())
            Path(staging, "file").replace(target)
    except OSError as error:
        if error.filename and not str(error.filename).startswith(str(target.parent / _STAGING)):
            raise  # it is about some other file
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextlib.contextmanager
def naming(path: PathLike, verb: str) -> Iterator[None]:
    """Turns a failure to read or write `path` into a FileError."""
    if not isinstance(path, (str, os.PathLike)) or "\0" in str(path):
        raise ArgumentError(f"path must be the name of a file, not {path!r}")
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot {verb} {path}: {error.strerror or error}") from error
