"""asv's HTML, fitted to the site: its own copies of the libraries, a way back, and both themes."""

import dataclasses
import html
import json
import re
import shutil
from pathlib import Path

from gpukit.bench.quantities import counted
from gpukit.bench.series import UNITS
from gpukit.errors import SetupError
from gpukit.report.project import Project, git
from gpukit.report.site import feed, patches, scripts

ASSETS = Path(__file__).with_name("assets")

_FIRST_TAB = '<li id="nav-li-" '
_MANUAL_TAB = '<li><a href="../index.html">Manual</a></li>'
_VIEWPORT = '<meta name="viewport" content="width=device-width, initial-scale=1">'
_POLICY = (
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:\">"
)
# Each time has so many series that their tiles would bury it. They stay in the list, and beside every graph.
_GRID_STYLE = "{} {{display: none}}\n".format(", ".join(f'.benchmark-container[href$=".track_{n}"]' for n in UNITS))
# These series tell of a run's conditions, or repeat its time, and would fill asv's list of regressions.
_NO_REGRESSION = (
    r"[^(]*\.track_(ps_per_\w+|ceiling_ratio|control|placements|clock_period|throttling|other_processes|marks)\b"
)
_NO_HISTORY = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
{viewport}
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>No history</title>
<body style="font-family: sans-serif; max-width: 40em; margin: 3em auto; padding: 0 1em">
<h1>There is no history to show</h1>
<p>{reason}</p>
<p><a href="../index.html">Back to the manual</a></p>
</html>
"""


def publish(project: Project, results: Path, out: Path) -> list[str]:
    """Write asv's HTML, or else a page that says why there is none. Returns a sentence for each thing that it lacks."""
    if not any(results.glob("*/*.json")):
        return _explain(out, "There are no results yet. `asv run` or `gpukit import` makes some.")
    unwatched = {_NO_REGRESSION: None} | (project.config.get("regressions_first_commits") or {})
    plugins = [*(project.config.get("plugins") or ()), f".{__package__}.merged_branches"]
    config = {"branches": ["HEAD"]} | project.config | {"regressions_first_commits": unwatched, "plugins": plugins}
    project = dataclasses.replace(project, config=config)
    done = project.asv(["publish", "--no-pull", "--html-dir", str(out)], results, quiet=True)
    if done.returncode and project.git("rev-parse", "HEAD") is None:
        return _explain(out, "The graphs need the git history, and this copy of the project has none.")
    if done.returncode:
        reason = "".join(done.stdout.strip().splitlines()[-1:]).strip("· ")
        return _explain(out, f"`asv publish` failed: {reason}".replace(str(project.root), "."))
    try:
        patches.apply(out)
    except SetupError as error:
        return _explain(out, f"{error}.")
    _fill_gaps(out)
    feed.rewrite(out)
    lacks = _adapt_page(out)
    if dropped := done.stdout.count("Couldn't find"):
        lacks.append(f"The graphs leave out {counted(dropped, 'result file')} {_why_dropped(project)}.")
    return lacks


def _why_dropped(project: Project) -> str:
    if git(project.repository, "rev-parse", "--is-shallow-repository") == "true":
        return "of commits that this shallow clone does not have; run `git fetch --unshallow`"
    branches = " or ".join(map(str, project.config["branches"]))
    return f"of commits that are not in the history of {branches}; `branches` in asv's configuration can name others"


def _adapt_page(out: Path) -> list[str]:
    page, head, lacks = (out / "index.html").read_text("utf-8"), _VIEWPORT, []
    try:
        page = scripts.localize(page, out)
    except SetupError as error:
        lacks.append(f"The graphs load their scripts from CDNs, because {error}.")
    else:
        page = re.sub(r"<script[^>]*>\s*function js_load_failure.*?</script>", "", page, flags=re.DOTALL)
        head += _POLICY
    (out / "gpukit.css").write_text((ASSETS / "asv.css").read_text("utf-8") + _GRID_STYLE, "utf-8")
    shutil.copyfile(ASSETS / "asv.js", out / "gpukit.js")
    page = page.replace("<title>", f"{head}\n<title>").replace(_FIRST_TAB, _MANUAL_TAB + _FIRST_TAB)
    page = page.replace("</head>", '<link rel="stylesheet" href="gpukit.css"><script src="gpukit.js"></script></head>')
    (out / "index.html").write_text(page, "utf-8")
    return lacks


def _fill_gaps(out: Path) -> None:
    """The page asks for each benchmark's graph on every machine, and asv writes only those that have results."""
    from asv.graph import Graph

    index = json.loads((out / "index.json").read_bytes())
    for setting in [*index["graph_param_list"], {"summary": ""}]:
        for name in index["benchmarks"]:
            path = out / f"{Graph.get_file_path(setting, name)}.json"
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text("[]")


def _explain(out: Path, reason: str) -> list[str]:
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    (out / "index.html").write_text(_NO_HISTORY.format(viewport=_VIEWPORT, reason=html.escape(reason)), "utf-8")
    return [f"There are no graphs. {reason}"]
