"""Compiled kernels on disk.

An entry is a line naming the format, a line with the SHA-256 of the rest, a line of JSON giving the hash of
each header that the compiler read, and the cubin. It is written whole and renamed into place, so writers need
no lock, and whatever does not verify is a miss.
"""

import contextlib
import hashlib
import json
import warnings
from collections.abc import Iterable
from pathlib import Path

from gpukit import files

_FORMAT = b"gpukit kernel cache 1"


def directory() -> Path:
    return files.cache_folder() / "kernels"


def key(*parts: object) -> str:
    return _digest(_FORMAT + json.dumps(parts).encode())


def load(key: str) -> bytes | None:
    """The cubin, if its entry is whole and none of its headers has changed."""
    try:
        version, checksum, body = (directory() / key).read_bytes().split(b"\n", 2)
        if version != _FORMAT or checksum.decode() != _digest(body):
            return None
        manifest, cubin = body.split(b"\n", 1)
        headers = json.loads(manifest)
        return cubin if _hashes(map(Path, headers)) == headers else None
    except (OSError, ValueError):
        return None


def store(key: str, cubin: bytes, headers: Iterable[Path]) -> None:
    """Save an entry. A cache that cannot be written costs time, so it earns a warning and no more."""
    folder = directory()
    try:
        body = json.dumps(_hashes(headers)).encode() + b"\n" + cubin
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        files.write_bytes(folder / key, b"\n".join([_FORMAT, _digest(body).encode(), body]), durable=False)
    except OSError as error:
        warnings.warn(f"kernels are not cached in {folder} ({error}); set GPUKIT_CACHE_DIR", stacklevel=2)


def trim(subfolder: str, limit: int) -> None:
    """Delete the oldest of the entries whose keys begin `subfolder/`, until they fit in `limit` bytes."""
    with contextlib.suppress(OSError):  # another process may be doing the same
        entries = [(path.stat(), path) for path in (directory() / subfolder).glob("[0-9a-f]" * 64)]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            limit -= status.st_size
            if limit < 0:
                path.unlink()


def _hashes(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path): _digest(path.read_bytes()) for path in paths}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
