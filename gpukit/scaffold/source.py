"""Where pip can get this gpukit again, for asv's environments and the workflows."""

import contextlib
import importlib.metadata
import json
import urllib.parse
from pathlib import Path

import gpukit
from gpukit.errors import ArgumentError


def requirement(source: str | None) -> str:
    """A line for pip. `source` is a URL or a path; without it, wherever the running gpukit was installed from."""
    if source and Path(source).exists():
        source = Path(source).resolve().as_uri()
    if source is not None and not (urllib.parse.urlsplit(source).scheme and source.split() == [source]):
        raise ArgumentError(f"the source must be a URL such as git+https://…, or a path that exists, not {source!r}")
    source = source or _origin()
    return f"gpukit[bench] @ {source}" if source else f"gpukit[bench]=={gpukit.__version__}"


def _origin() -> str | None:
    checkout = Path(gpukit.__file__).resolve().parents[1]
    if (checkout / "setup.cfg").exists() and (checkout / "asv.conf.json").exists():
        return checkout.as_uri()
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        if recorded := importlib.metadata.distribution("gpukit").read_text("direct_url.json"):
            origin = json.loads(recorded)
            vcs = origin.get("vcs_info")
            return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else str(origin["url"])
    return None
