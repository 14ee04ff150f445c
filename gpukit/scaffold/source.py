"""Where pip can get this gpukit again, for asv's environments and the workflows."""

import urllib.parse
from pathlib import Path

import gpukit
from gpukit import extras
from gpukit.errors import ArgumentError


def requirement(source: str | None) -> str:
    """A line for pip. `source` is a URL or a path; without it, wherever the running gpukit was installed from."""
    if source and Path(source).exists():
        source = Path(source).resolve().as_uri()
    if source is not None and not (urllib.parse.urlsplit(source).scheme and source.split() == [source]):
        raise ArgumentError(f"the source must be a URL such as git+https://…, or a path that exists, not {source!r}")
    source = source or extras.origin()
    return extras.requirement("bench", source) if source else f"gpukit[bench]=={gpukit.__version__}"
