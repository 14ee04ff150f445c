"""Copies the libraries that asv's page loads from CDNs into the site, from their npm packages."""

import base64
import contextlib
import hashlib
import http.client
import io
import os
import re
import tarfile
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from gpukit import files
from gpukit.errors import SetupError

REGISTRY = "https://registry.npmjs.org"
TIMEOUT = 15
MAX_BYTES = 2**24
FOLDER = "vendor"

_REMOTE = re.compile(r'<(script|link)\b[^>]*\b(?:src|href)="(https?://[^"]+)"[^>]*>')


@dataclass(frozen=True)
class Package:
    """An npm package, with its tarball's `sha512`. `members` maps the name in asv's link to its own file."""

    name: str
    version: str
    sha512: str
    members: Mapping[str, str]


PACKAGES = [
    Package(
        "jquery",
        "3.3.1",
        "Ubldcmxp5np52/ENotGxlLe6aGMvmF4R8S6tZjsP6Knsaxd/xp3Zrh50cG93lR6nPXyUFwzN3ZSOQI0wRJNdGg==",
        {"jquery-3.3.1.min.js": "dist/jquery.min.js"},
    ),
    Package(
        "flot",
        "0.8.3",
        "xg2otcTJDvS+ERK+my4wxG/ASq90QURXtoM4LhacCq0jQW2jbyjdttbRNqU2cPykrpMvJ6b2uSp6SAgYAzj9tQ==",
        {f"jquery.flot{part}.min.js": f"jquery.flot{part}.js" for part in ("", ".time", ".selection", ".categories")},
    ),
    Package(
        "flot-orderbars",
        "1.0.0",
        "Jv51fvzevUjNXEeozpwEKfPjhiZhfiJddv0WHjduUTCmSF+7T5K7C9c9Y1wIVmUhDBv5fLMjgbwKecT0GIKPZA==",
        {"jquery.flot.orderBars.js": "js/jquery.flot.orderBars.js"},
    ),
    Package(  # asv links to 1.0.1, which npm lacks
        "stupid-table-plugin",
        "1.1.3",
        "2Vk7XouQPxUQPRe9w0Fu7ZZ8kHLK7rDoLMsCgtKxRNJ7f4dSOGvW9CkHsq5wD6QsaEnWoyLBYH3xOEsrK3yWBg==",
        {"stupidtable.min.js": "stupidtable.min.js"},
    ),
    Package(
        "blueimp-md5",
        "2.19.0",
        "DRQrD6gJyy8FbiE4s+bDoXS9hiW3Vbx5uCdwvcCf3zLHL+Iv7LtGHLpr+GZV8rHG8tK766FGYBwRbu8pELTt+w==",
        {"md5.min.js": "js/md5.min.js"},
    ),
    Package(
        "bootstrap",
        "3.1.1",
        "TAzqS8E/ISpVHP29gYhy+1NSV+FJwApDVQhDfgLYsIuUDJiqJzH2DfORN5tiu+Ie2iBLrzEG34t4Rf465cigqg==",
        {"bootstrap.min.js": "dist/js/bootstrap.min.js", "bootstrap.min.css": "dist/css/bootstrap.min.css"},
    ),
]


def localize(page: str, out: Path) -> str:
    """Return `page` with its links turned to copies in `out`. If any cannot be had, nothing is written."""
    copies: dict[str, bytes] = {}
    paths: dict[str, str] = {}
    for package in PACKAGES:
        with tarfile.open(fileobj=io.BytesIO(_tarball(package))) as archive:
            licences = [name[8:] for name in archive.getnames() if name.startswith("package/LICENSE")]
            for member in [*package.members.values(), *licences]:
                file = archive.extractfile(f"package/{member}")
                assert file
                copies[_path(package, member)] = file.read()
        paths |= {linked: _path(package, member) for linked, member in package.members.items()}

    def local(tag: re.Match[str]) -> str:
        if not (path := paths.get(PurePosixPath(tag[2]).name)):
            raise SetupError(f"this release of asv loads {tag[2]}, for which gpukit knows no package")
        return f'<script src="{path}">' if tag[1] == "script" else f'<link rel="stylesheet" href="{path}">'

    page = _REMOTE.sub(local, page)
    for path, content in copies.items():
        (out / path).parent.mkdir(parents=True, exist_ok=True)
        (out / path).write_bytes(content)
    return page


def _path(package: Package, member: str) -> str:
    return f"{FOLDER}/{package.name}/{PurePosixPath(member).name}"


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
