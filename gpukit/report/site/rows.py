"""A change as a row of the site's tables, and the names of the site's data files. This also runs in the browser."""

import hashlib
import math
import re
from typing import Any

from gpukit.bench.quantities import rounded
from gpukit.report import tables
from gpukit.report.attribution import cause
from gpukit.report.parameters import spelled
from gpukit.report.verdicts import Change

Row = dict[str, Any]


def slug(text: str) -> str:
    """Return a name for a file and a URL, which can be read and is unique to `text`."""
    words = "-".join(re.findall(r"\w+(?:\.\w+)*", text, re.ASCII))[:80]
    return f"{words}-{hashlib.sha256(text.encode(errors='backslashreplace')).hexdigest()[:10]}".lstrip("-")


def case_id(benchmark: str, params: tuple[str, ...]) -> str:
    return slug(spelled(benchmark, params) + "\0" * len(params))


def commit_id(commit: str) -> str:
    """The hash itself, unless a result file has something else in its place."""
    return commit if re.fullmatch(r"[0-9a-f]{1,64}", commit) else slug(commit)


def row_of(change: Change) -> Row:
    """`tone` is `loss` for a finding, and `win` for a change of the project's own cases for the better."""
    result, ratio = change.head or change.base, change.ratio
    assert result
    sized = ratio is not None and 0 < ratio < math.inf
    factor = f"{rounded(max(ratio, 1 / ratio))}\N{MULTIPLICATION SIGN}" if ratio and sized else ""
    return {
        "case": case_id(result.benchmark, result.params),
        "label": change.label,
        "machine": result.machine,
        "verdict": change.verdict.value,
        "rank": change.verdict.rank,
        "tone": "loss" if change.is_finding else "win" if change.is_own_change and not change.waived else "plain",
        "status": change.waived or "",
        "ratio": ratio if sized else None,
        "factor": factor if change.verdict.is_change else "",
        "percent": tables.percent(ratio),
        "before": tables.value(change.base, change.unit, spread=False),
        "after": tables.value(change.head, change.unit, spread=False),
        "causes": [*dict.fromkeys(str(own.waiver) for own in change.origins if own.waiver), *cause(change).lines],
    }
