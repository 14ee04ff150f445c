"""Where pip can get this gpukit and its neighbours again, for asv's environments and the workflows."""

import contextlib
import urllib.parse
from importlib import metadata
from pathlib import Path

import gpukit
from gpukit import extras
from gpukit.errors import ArgumentError

LIBRARIES = ("torch", "triton", "cupy-cuda12x", "cupy-cuda13x")


def requirement(source: str | None, extra: str = "bench") -> str:
    """A line for pip. `source` is a URL or a path; without it, wherever the running gpukit was installed from."""
    if source and Path(source).exists():
        source = Path(source).resolve().as_uri()
    if source is not None and not (urllib.parse.urlsplit(source).scheme and source.split() == [source]):
        raise ArgumentError(f"the source must be a URL such as git+https://…, or a path that exists, not {source!r}")
    source = source or extras.origin()
    return extras.requirement(extra, source) if source else f"gpukit[{extra}]=={gpukit.__version__}"


def libraries() -> list[str]:
    """Return a line for pip for each GPU library that is installed here, so that asv's environments get the same."""
    found = []
    for name in LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found.append(f"{name}=={metadata.version(name).partition('+')[0]}")
    return found
