"""Writing files so that a reader, or a crash, sees the old one or the new one."""

import os
import tempfile
from pathlib import Path


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
        target.write_bytes(data)
        return
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as staging:
            Path(staging, "file").write_bytes(data)
            Path(staging, "file").replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
