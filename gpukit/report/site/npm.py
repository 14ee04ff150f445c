"""The libraries that the site serves itself, from their npm packages."""

import base64
import contextlib
import hashlib
import http.client
import io
import os
import tarfile
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from gpukit import files
from gpukit.errors import SetupError

REGISTRY = "https://registry.npmjs.org"
TIMEOUT = 15
MAX_BYTES = 2**24


@dataclass(frozen=True)
class Package:
    """An npm package, with its tarball's `sha512` and the `members` that the site needs."""

    name: str
    version: str
    sha512: str
    members: Sequence[str]

    def path(self, member: str) -> str:
        return f"vendor/{self.name}/{PurePosixPath(member).name}"


UPLOT = Package(
    "uplot",
    "1.6.32",
    "KIMVnG68zvu5XXUbC4LQEPnhwOxBuLyW1AHtpm6IKTXImkbLgkMy+jabjLgSLMasNuGGzQm/ep3tOkyTxpiQIw==",
    ["dist/uPlot.esm.js", "dist/uPlot.min.css"],
)
PYODIDE = Package(  # package.json names its licence and its source
    "pyodide",
    "314.0.8",
    "74Wq1kXOC+CCEzAfxuRAO701nAcCMLjf8NrwvWpu8S41dVMXwXmLQ05dYB+F4e46AdnGo0oq7YHSVUpHsoarLQ==",
    ["pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip", "pyodide-lock.json", "package.json"],
)


def copy(packages: Sequence[Package], out: Path) -> None:
    """Write the packages' members and licences into `out`. If any cannot be had, nothing is written."""
    for package, tarball in [(package, _tarball(package)) for package in packages]:
        with tarfile.open(fileobj=io.BytesIO(tarball)) as archive:
            for member in archive:
                name = member.name.removeprefix("package/")
                if (name in package.members or name.startswith("LICENSE")) and (file := archive.extractfile(member)):
                    (out / package.path(name)).parent.mkdir(parents=True, exist_ok=True)
                    (out / package.path(name)).write_bytes(file.read())


def _tarball(package: Package) -> bytes:
    name = f"{package.name}-{package.version}.tgz"
    kept = files.cache_folder() / "npm" / name
    with contextlib.suppress(OSError):
        if _digest(content := kept.read_bytes()) == package.sha512:
            return content
    registry = os.environ.get("NPM_CONFIG_REGISTRY") or os.environ.get("npm_config_registry") or REGISTRY  # noqa: SIM112
    try:
        with urllib.request.urlopen(f"{registry.rstrip('/')}/{package.name}/-/{name}", timeout=TIMEOUT) as answer:
            content = bytes(answer.read(MAX_BYTES))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise SetupError(f"{name} could not be fetched from npm ({getattr(error, 'reason', error)})") from None
    if _digest(content) != package.sha512:
        raise SetupError(f"{name} from npm does not have its pinned hash")
    with contextlib.suppress(OSError):  # the cache only saves a download
        kept.parent.mkdir(parents=True, exist_ok=True)
        files.write_bytes(kept, content)
    return content


def _digest(content: bytes) -> str:
    return base64.b64encode(hashlib.sha512(content).digest()).decode()
