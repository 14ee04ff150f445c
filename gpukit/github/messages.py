"""The text of the comments. What a pull request's job wrote is data, and none of it is trusted."""

import html
import os
from pathlib import Path

from gpukit import report
from gpukit.errors import Error
from gpukit.report import tables

LOG_LINES, LOG_BYTES = 40, 4000

_TITLES = {"test": "GPU tests", "bench": "GPU benchmarks"}


def started(job: str, head: str, url: str) -> str:
    return f"### {_TITLES[job]} at {head}: running\n\n[Log]({url})\n"


def refused(job: str, head: str, objection: str) -> str:
    return (
        f"### {_TITLES[job]}: not started\n\nNothing was run, because {objection}. "
        f"If you have read {head}, comment `/gpu-{job} {head}`.\n"
    )


def finished(job: str, base: str, head: str, passed: bool, folder: Path, url: str) -> tuple[str, bool]:
    """The comment, and whether all is well. `folder` holds the job's `log`, and for benchmarks its `results`."""
    body = _end_of(folder / "log")
    if job == "bench":
        try:
            project, store = report.Project.find(), report.Store(folder / "results")
            comparison = report.compare(store, base, head, thresholds=project.thresholds, peers=project.peers)
            body, passed = tables.markdown(comparison), passed and not (comparison.has_findings or comparison.why_empty)
        except Error as error:
            reason = tables.escape(str(error).replace(f"{folder}/", ""))
            body, passed = f"There is nothing to compare: <code>{reason}</code>\n\n{body}", False
    return f"### {_TITLES[job]} at {head}: {'passed' if passed else 'failed'}\n\n{body}\n[Log]({url})\n", passed


def _end_of(log: Path) -> str:
    if not log.is_file():
        return ""
    with log.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - LOG_BYTES, 0))
        lines = file.read().decode(errors="replace").splitlines()[-LOG_LINES:]
    return "<pre>\n{}\n</pre>\n".format(html.escape("\n".join(lines)))
