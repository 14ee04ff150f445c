"""The text of the comments. What a pull request's job wrote is data, and none of it is trusted."""

import html
import os
from pathlib import Path

from gpukit.github.outcomes import Outcome
from gpukit.report.markdown import code, markdown
from gpukit.report.trailers import FORM

LOG_LINES, LOG_BYTES = 40, 4000

_TITLES = {"test": "GPU tests", "bench": "GPU benchmarks"}


def started(job: str, head: str, url: str) -> str:
    return f"### {_TITLES[job]} at {head}: running\n\n[Log]({url})\n"


def refused(job: str, head: str, objection: str) -> str:
    return (
        f"### {_TITLES[job]}: not started\n\nNothing was run, because {objection}. "
        f"If you have read {head}, comment `/gpu-{job} {head}`.\n"
    )


def not_run(head: str, reason: str) -> str:
    return f"### {_TITLES['bench']} at {head}: not run\n\n{reason}\n"


def finished(job: str, head: str, outcome: Outcome, log: Path, url: str) -> str:
    """Write the comment on a job's end. The end of its `log` stands in for a comparison that it lacks."""
    parts = [f"### {_TITLES[job]} at {head}: {outcome.words}\n"]
    if outcome.obstacle:
        parts.append(f"{code(outcome.obstacle)}\n")
    parts.append(markdown(outcome.comparison) if outcome.comparison else _end_of(log))
    if outcome.comparison and any(own.is_finding and own.verdict.is_slowdown for own in outcome.comparison.changes):
        parts.append(f"If a slowdown is intended, push a commit whose message ends in the line `{FORM}`.\n")
    return "\n".join([*parts, f"[Log]({url})\n"])


def _end_of(log: Path) -> str:
    if not log.is_file():
        return ""
    with log.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - LOG_BYTES, 0))
        lines = file.read().decode(errors="replace").splitlines()[-LOG_LINES:]
    return "<pre>\n{}\n</pre>\n".format(html.escape("\n".join(lines)))
