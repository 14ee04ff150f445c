"""asv's HTML, made from the committed results and this machine's together."""

import html
import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpukit.bench.series import UNITS
from gpukit.errors import SetupError
from gpukit.report.archive import results_in
from gpukit.report.merging import merge_benchmarks, merge_into
from gpukit.report.project import Project
from gpukit.report.results import FORMAT, Result, load, read_benchmarks, read_results, result_files, still_current

_log = logging.getLogger(__name__)

_FIRST_TAB = '<li id="nav-li-" '
_MANUAL_TAB = '<li><a href="../index.html">Manual</a></li>'
# Each time has so many series that their tiles would bury it. They stay in the list, and beside every graph.
_GRID_STYLE = "<style>{} {{display: none}}</style>".format(
    ", ".join(f'.benchmark-container[href$=".track_{name}"]' for name in UNITS)
)
_NO_HISTORY = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>No history</title>
<h1>There is no history to show</h1>
<pre>{reason}</pre>
<p><a href="../index.html">Back to the manual</a></p>
</html>
"""


def merge(folders: Sequence[Path], merged: Path, others: Sequence[Path] = ()) -> list[Result]:
    """Make one results folder of several, and return what `read_results` would find in it.

    A file of a later folder replaces its namesake. `others`, which may be archives, are added case by case. Damaged
    files, which asv can crash on, stay out.
    """
    merged.mkdir()
    copied: dict[Path, list[Result]] = {}
    machines: dict[Path, tuple[Path, str]] = {}
    for folder in folders:
        for path, results in result_files(folder):
            if results:
                target = merged / path.parent.name / path.name
                target.parent.mkdir(exist_ok=True)
                shutil.copyfile(path, target)
                copied[target] = results
                machines[target.parent] = path.with_name("machine.json"), results[0].machine
    for folder, (original, name) in machines.items():
        _describe_machine(folder, original, name)
    # The list that was written last knows the current version of each benchmark.
    benchmarks: dict[str, Any] = {}
    lists = filter(Path.exists, (folder / "benchmarks.json" for folder in folders))
    for path in sorted(lists, key=lambda path: path.stat().st_mtime):
        benchmarks |= read_benchmarks(path)
    if benchmarks:
        (merged / "benchmarks.json").write_text(json.dumps(benchmarks | {"version": FORMAT}))
    if not others:
        return still_current((result for path in sorted(copied) for result in copied[path]), benchmarks)
    for source in others:
        if not source.exists():
            raise SetupError(f"there are no results at {source}")
        with results_in(source) as folder:
            for path, _ in result_files(folder):
                merge_into(merged, [load(path, FORMAT)])
            merge_benchmarks(merged, read_benchmarks(folder / "benchmarks.json"), current=False)
    return read_results(merged)


def _describe_machine(folder: Path, original: Path, name: str) -> None:
    """asv passes over a folder without a machine.json, though all it needs from that is the name."""
    try:
        record = load(original, 1)
    except (OSError, ValueError):
        record = {"version": 1}
    (folder / "machine.json").write_text(json.dumps(record | {"machine": name}))


def publish(project: Project, results: Path, out: Path) -> None:
    """Write asv's HTML with a tab that leads to the manual, or else a page that says why there is none."""
    if not any(results.glob("*/*.json")):
        return _explain(out, "There are no results yet. `asv run` makes some.")
    done = project.asv(["publish", "--no-pull", "--html-dir", str(out)], results, quiet=True)
    if done.returncode:
        reason = "".join(done.stdout.strip().splitlines()[-1:]).strip("· ")
        return _explain(out, f"`asv publish` failed: {reason}".replace(str(project.root), "."))
    if dropped := done.stdout.count("Couldn't find"):
        _log.warning(
            "the graphs leave out %d result files whose commits are not on this branch; "
            "in a shallow clone, run `git fetch --unshallow`",
            dropped,
        )
    page = out / "index.html"
    text = page.read_text("utf-8").replace(_FIRST_TAB, _MANUAL_TAB + _FIRST_TAB)
    page.write_text(text.replace("</head>", f"{_GRID_STYLE}</head>"), "utf-8")


def _explain(out: Path, reason: str) -> None:
    _log.warning("the site has no graphs. %s", reason)
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    (out / "index.html").write_text(_NO_HISTORY.format(reason=html.escape(reason)), "utf-8")
