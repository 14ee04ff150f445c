"""What the page that compares two commits loads: gpukit's own modules, the result files, and the cases' steps."""

import base64
import collections
import dataclasses
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gpukit
from gpukit.report import drift
from gpukit.report.site import in_browser, steps
from gpukit.report.site.history import History
from gpukit.report.site.rows import commit_id

MODULES = {
    "gpukit": "errors",
    "gpukit/bench": "quantities records series",
    "gpukit/report": "ancestry attribution causes comparison drift git kernel_changes means measures model origins "
    "parameters records results sequential tables verdicts waivers",
    "gpukit/report/site": "in_browser rows steps",
}
"""in_browser.py and all that it imports, by package."""

_DESCRIPTION = ("unit", "higher_is_better", "params")


def modules() -> bytes:
    """Return MODULES as a zip file that Python can import from. Their packages are empty, so they import no more."""
    packed, top = io.BytesIO(), Path(gpukit.__file__).parents[1]
    with zipfile.ZipFile(packed, "w") as archive:
        for package, names in MODULES.items():
            archive.writestr(zipfile.ZipInfo(f"{package}/__init__.py"), "")
            for path in (f"{package}/{name}.py" for name in names.split()):
                archive.writestr(zipfile.ZipInfo(path), (top / path).read_bytes(), zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def data_files(history: History) -> Iterator[tuple[str, bytes]]:
    yield "compare/gpukit.zip", modules()
    runs = collections.defaultdict(list)
    for number, timeline in enumerate(history.timelines):
        for place, run in enumerate(timeline.runs):
            if run.packed:
                runs[commit_id(run.commit)].append([run.digest, history.commits[run.commit].number, number, place])
                yield in_browser.run_file(run.digest), run.packed
        keys = {json.dumps(key): line.steps for key, line in timeline.lines.items()}
        for chunk, start in enumerate(range(0, len(timeline.runs), drift.WINDOW)):
            parts = {key: steps.between(packed, start, start + drift.WINDOW) for key, packed in keys.items()}
            encoded = {key: base64.b64encode(part).decode() for key, part in parts.items() if part}
            yield in_browser.steps_file(number, chunk), _packed(encoded)
    listed = {name: {key: own[key] for key in _DESCRIPTION if key in own} for name, own in history.benchmarks.items()}
    rules = {"rules": dataclasses.asdict(history.rules), "waivers": dataclasses.asdict(history.waivers)}
    yield in_browser.RULES_FILE, _packed({"runs": runs, "benchmarks": listed, **rules})
    if history.waivers.waivers:
        yield in_browser.ANCESTRY_FILE, _packed(history.waiver_ancestry.listing)


def _packed(data: Any) -> bytes:
    return zlib.compress(json.dumps(data).encode(), 1)
