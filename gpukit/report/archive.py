"""A packed snapshot: a zip file with a manifest, `snapshot.json`, and an asv results folder, `results/`."""

import contextlib
import json
import lzma
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gpukit import files
from gpukit.errors import FileError

FORMAT = 1
MANIFEST = "snapshot.json"
RESULTS = "results"

MAX_BYTES = 4 * 2**30
"""Of the results and the manifest, unpacked."""

MAX_FILES = 100_000

_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


def write_archive(path: files.PathLike, manifest: Mapping[str, Any], members: Mapping[str, Path]) -> None:
    with (
        files.naming(path, "write"),
        files.replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        archive.writestr(MANIFEST, json.dumps({"version": FORMAT, **manifest, "files": sorted(members)}, indent=2))
        for name, source in sorted(members.items()):
            archive.write(source, name)


@contextlib.contextmanager
def results_in(source: str | os.PathLike[str]) -> Iterator[Path]:
    """A results folder as it is, or that of an archive, unpacked for the length of the block."""
    if not Path(source).is_file():
        yield Path(source)
        return
    with tempfile.TemporaryDirectory() as folder:
        with files.naming(source, "read"):
            try:
                _unpack(Path(source), Path(folder))
            except _DAMAGE as error:
                raise FileError(f"{source} is neither a results folder nor a whole snapshot archive: {error}") from None
        yield Path(folder, RESULTS)


def _unpack(path: Path, folder: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        wanted = [m for m in archive.infolist() if m.filename == MANIFEST or m.filename.startswith(f"{RESULTS}/")]
        if len(wanted) > MAX_FILES or sum(member.file_size for member in wanted) > MAX_BYTES:
            raise ValueError(f"it holds more than {MAX_FILES:,} result files or {MAX_BYTES >> 30} GiB")
        if MANIFEST not in archive.namelist():
            raise ValueError(f"it has no {MANIFEST}")
        manifest = json.loads(archive.read(MANIFEST))
        if (version := manifest.get("version") if isinstance(manifest, dict) else None) != FORMAT:
            raise ValueError(f"its format version is {version!r}, and this gpukit reads version {FORMAT}")
        if manifest.get("files") != sorted(set(archive.namelist()) - {MANIFEST}):  # no checksum covers zip's own list
            raise ValueError(f"its files are not those that {MANIFEST} lists")
        archive.extractall(folder, wanted)  # this drops any ".." from a name, and makes no links
    (folder / RESULTS).mkdir(exist_ok=True)
