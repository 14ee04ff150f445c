"""Writing files so that a reader, or a crash, sees the old one or the new one."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_STAGING = ".writing-"


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: str | os.PathLike[str], data: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as file:
        file.write(data)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` if the block ends without an error.

    Unless it is `durable`, which waits for the disk, a power cut can leave the new name on an empty file.
    """
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=_STAGING) as staging:
            with Path(staging, "file").open("wb") as file:
                yield file
            if durable:
                with Path(staging, "file").open("r+b") as written:  # the caller may have closed `file` itself
                    os.fsync(written.fileno())
            Path(staging, "file").replace(target)
    except OSError as error:
        if error.filename and not str(error.filename).startswith(str(target.parent / _STAGING)):
            raise  # it is about some other file
        raise OSError(error.errno, error.strerror, str(path)) from None
