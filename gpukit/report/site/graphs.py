"""asv's HTML, fitted to the site: its own copies of the libraries, a way back, and both themes.

asv's scripts are copied as they are. assets/asv.js adds to them, and the graphs work without it.
"""

import html
import re
import shutil
import time
from collections.abc import Sequence
from importlib import resources
from pathlib import Path, PurePosixPath

from gpukit.errors import SetupError
from gpukit.report.site import asv_data, feed, npm
from gpukit.report.site.changes import Entry
from gpukit.report.site.history import History
from gpukit.report.site.links import Links
from gpukit.report.site.npm import Package
from gpukit.report.site.writing import ASSETS, write_files

PACKAGES = [
    Package(
        "jquery",
        "3.3.1",
        "Ubldcmxp5np52/ENotGxlLe6aGMvmF4R8S6tZjsP6Knsaxd/xp3Zrh50cG93lR6nPXyUFwzN3ZSOQI0wRJNdGg==",
        ["dist/jquery.min.js"],
    ),
    Package(
        "flot",
        "0.8.3",
        "xg2otcTJDvS+ERK+my4wxG/ASq90QURXtoM4LhacCq0jQW2jbyjdttbRNqU2cPykrpMvJ6b2uSp6SAgYAzj9tQ==",
        [f"jquery.flot{part}.js" for part in ("", ".time", ".selection", ".categories")],
    ),
    Package(
        "flot-orderbars",
        "1.0.0",
        "Jv51fvzevUjNXEeozpwEKfPjhiZhfiJddv0WHjduUTCmSF+7T5K7C9c9Y1wIVmUhDBv5fLMjgbwKecT0GIKPZA==",
        ["js/jquery.flot.orderBars.js"],
    ),
    Package(  # asv links to 1.0.1, which npm lacks
        "stupid-table-plugin",
        "1.1.3",
        "2Vk7XouQPxUQPRe9w0Fu7ZZ8kHLK7rDoLMsCgtKxRNJ7f4dSOGvW9CkHsq5wD6QsaEnWoyLBYH3xOEsrK3yWBg==",
        ["stupidtable.min.js"],
    ),
    Package(
        "blueimp-md5",
        "2.19.0",
        "DRQrD6gJyy8FbiE4s+bDoXS9hiW3Vbx5uCdwvcCf3zLHL+Iv7LtGHLpr+GZV8rHG8tK766FGYBwRbu8pELTt+w==",
        ["js/md5.min.js"],
    ),
    Package(
        "bootstrap",
        "3.1.1",
        "TAzqS8E/ISpVHP29gYhy+1NSV+FJwApDVQhDfgLYsIuUDJiqJzH2DfORN5tiu+Ie2iBLrzEG34t4Rf465cigqg==",
        ["dist/js/bootstrap.min.js", "dist/css/bootstrap.min.css"],
    ),
]

_REMOTE = re.compile(r'<(script|link)\b[^>]*\b(?:src|href)="(https?://[^"]+)"[^>]*>')
_FIRST_TAB = '<li id="nav-li-" '
_MANUAL_TAB = '<li><a href="../index.html">Manual</a></li>'
_VIEWPORT = '<meta name="viewport" content="width=device-width, initial-scale=1">'
_POLICY = (
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:\">"
)
_NO_HISTORY = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
{_VIEWPORT}
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>No history</title>
<body style="font-family: sans-serif; max-width: 40em; margin: 3em auto; padding: 0 1em">
<h1>There is no history to show</h1>
<p>There are no results yet. <code>asv run</code> or <code>gpukit import</code> makes some.</p>
<p><a href="../index.html">Back to the manual</a></p>
</html>
"""


def front_page(history: History, links: Links, out: Path) -> tuple[str, list[str]]:
    """Return asv's index.html, and a sentence for each thing that it lacks. Its libraries go to `out`."""
    if not any(commit.branches for commit in history.commits.values()):
        return _NO_HISTORY, []
    page, head, lacks = (_template() / "index.html").read_text("utf-8"), _VIEWPORT, []
    try:
        page = localize(page, out)
    except SetupError as error:
        lacks.append(f"asv's graphs load their scripts from CDNs, because {error}.")
    else:
        page = re.sub(r"<script[^>]*>\s*function js_load_failure.*?</script>", "", page, flags=re.DOTALL)
        head += _POLICY
    script = f'<script src="gpukit.js" data-changes="{html.escape(links.address("changes"))}"></script>'
    page = page.replace("<title>", f"{head}\n<title>").replace(_FIRST_TAB, _MANUAL_TAB + _FIRST_TAB)
    return page.replace("</head>", f'<link rel="stylesheet" href="gpukit.css">{script}</head>'), lacks


def publish(history: History, entries: Sequence[Entry], links: Links, out: Path) -> None:
    """Write all of asv's HTML but its front page."""
    if not any(commit.branches for commit in history.commits.values()):
        return
    own = {path.name: path for path in _template().iterdir() if path.is_file() and path.name != "index.html"}
    for name, path in (own | {"gpukit.css": ASSETS / "asv.css", "gpukit.js": ASSETS / "asv.js"}).items():
        shutil.copyfile(path, out / name)
    write_files(out, asv_data.data_files(history, entries, links.commit_url or links.address("commit", id="")))
    write_files(out, [("info.json", {"timestamp": int(1000 * time.time())})])
    feed.write(out / "regressions.xml", history, entries, links)


def localize(page: str, out: Path) -> str:
    """Return `page` with its links turned to copies in `out`. If any cannot be had, nothing is written."""
    paths = {_library(member): package.path(member) for package in PACKAGES for member in package.members}

    def local(tag: re.Match[str]) -> str:
        if not (path := paths.get(_library(tag[2]))):
            raise SetupError(f"this release of asv loads {tag[2]}, for which gpukit knows no package")
        return f'<script src="{path}">' if tag[1] == "script" else f'<link rel="stylesheet" href="{path}">'

    page = _REMOTE.sub(local, page)
    npm.copy(PACKAGES, out)
    return page


def _library(address: str) -> str:
    """A file's name without its version and `.min`, in which a CDN and npm differ."""
    return re.sub(r"-[\d.]+(?=\.min)|\.min", "", PurePosixPath(address).name)


def _template() -> Path:
    return Path(str(resources.files("asv"))) / "www"
