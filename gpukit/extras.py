"""Optional packages, which come with gpukit's extras, and where pip can get them."""

import contextlib
import importlib.util
import json
import shlex
from pathlib import Path

from gpukit.errors import SetupError


def checkout() -> Path | None:
    """The source folder, if gpukit runs from there."""
    folder = Path(__file__).resolve().parents[1]
    return folder if (folder / "setup.cfg").exists() and (folder / "asv.conf.json").exists() else None


def origin() -> str | None:
    """The URL that the running gpukit was installed from. It is on no package index, so its name alone will not do."""
    from importlib import metadata

    if folder := checkout():
        return folder.as_uri()
    with contextlib.suppress(metadata.PackageNotFoundError):
        if recorded := metadata.distribution("gpukit").read_text("direct_url.json"):
            source = json.loads(recorded)
            vcs = source.get("vcs_info")
            return f"{vcs['vcs']}+{source['url']}@{vcs['commit_id']}" if vcs else str(source["url"])
    return None


def requirement(extra: str, url: str) -> str:
    """A line for pip. Its older releases refuse a repository's URL that has no host."""
    return f"gpukit[{extra}] @ {url.replace('+file:///', '+file://localhost/')}"


def install_hint(extra: str) -> str:
    if not checkout() and (url := origin()):
        return f"run `pip install {shlex.quote(requirement(extra, url))}`"
    return f"run `pip install '.[{extra}]'` in gpukit's source folder"


def require(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise SetupError(f"{module} is not installed; {install_hint(extra)}")
