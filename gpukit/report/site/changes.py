"""The one list of changes, from which every page, asv's views and the feed are made."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gpukit.report.culprits import Range, narrowed
from gpukit.report.model import Origin, Waiver
from gpukit.report.site.history import Commit, History
from gpukit.report.site.rows import Row, commit_id
from gpukit.report.site.timeline import Line, Run, State, Timeline
from gpukit.report.store import timestamp
from gpukit.report.verdicts import Verdict

MAX_CULPRITS = 50
"""A page names so many of a range's commits, and counts the rest."""

STANDING, UNDONE = "standing", "undone"


@dataclass(frozen=True)
class Entry:
    """A change of a line in one run. One for the worse has a `status`, and is a regression while that is STANDING."""

    line: Line
    run: Run
    row: Row
    commit: Commit
    range: Range
    status: str
    place: str


def all_changes(history: History) -> list[Entry]:
    """List the changes of the current workloads, newest first, and within a commit findings and large ones first."""
    found = []
    for timeline, line in history.lines():
        runs = set(history.points(line)["run"].tolist()) if line.changes else set()
        found += [(timeline, line, row) for row in line.changes if row["run"] in runs]
    asked = [(row["label"], row["base"], timeline.runs[row["run"]].commit) for timeline, _, row in found]
    ranges = narrowed(history.project, history.ancestry, asked)
    waivers = _waivers(history, [(row, span.head) for (*_, row), span in zip(found, ranges, strict=True)])
    history.read_subjects(commit for span in set(ranges) for commit in span.culprits[:MAX_CULPRITS])
    entries = []
    for (timeline, line, row), span, waiver in zip(found, ranges, waivers, strict=True):
        commit, status = history.commits[span.head], ""
        if row["tone"] == "loss":
            status = UNDONE if _is_undone(history, timeline, line, row) else waiver.word if waiver else STANDING
        if waiver:
            row = row | {"tone": "plain", "causes": [str(waiver), *row["causes"]]}
        entries.append(Entry(line, timeline.runs[row["run"]], row, commit, span, status, history.place(line)))
    return sorted(entries, key=_importance)


def _importance(entry: Entry) -> tuple[object, ...]:
    size = abs(math.log(entry.row["ratio"] or 1))
    return -entry.commit.number, entry.row["rank"], -size, entry.row["label"], entry.line.machine


def _is_undone(history: History, timeline: Timeline, line: Line, row: Row) -> bool:
    """Say whether a case has run since it stopped, or else whether its newest number is nearer to that before."""
    head, points, (before, after) = timeline.runs[row["run"]].commit, history.points(line), row["values"]
    for point in points[(points["run"] > row["run"]) & (points["state"] <= State.NUMBER)][::-1]:
        later = history.commits[timeline.runs[int(point["run"])].commit]
        if later.branches and history.ancestry.leads_to(head, later.hash):
            return None in (before, after) or bool(abs(point["value"] - before) < abs(point["value"] - after))
    return False


def _waivers(history: History, found: Sequence[tuple[Row, str]]) -> list[Waiver | None]:
    """Return the waiver of each change, which comes with its head."""
    slowdowns = [
        (row["label"], Origin(row["base"], head)) if Verdict(row["verdict"]).is_slowdown else None
        for row, head in found
    ]
    asked = list(filter(None, slowdowns))
    waivers = history.waivers.of(asked, history.waiver_ancestry) if asked and history.waivers.waivers else {}
    return [waivers.get(slowdown) if slowdown else None for slowdown in slowdowns]


def credit(span: Range) -> str:
    """Say what a range tells of a change's origin, where it has other than exactly one culprit."""
    since = f"since {commit_id(span.base)[:8]}"
    if span.commits is None:
        return f"Some commit {since}, which git does not know here"
    if not span.culprits:
        return f"No commit {since} touched its code"
    return f"One of {len(span.culprits):,} commits {since}"


def table(history: History, entries: Iterable[Entry]) -> dict[str, Any]:
    """Return changes as a page loads them. Each row has the place of its range among `ranges`."""
    ranges: dict[Range, int] = {}
    rows = [
        {key: value for key, value in entry.row.items() if key not in ("run", "base", "values")}
        | {"on": entry.place, "status": entry.status, "range": ranges.setdefault(entry.range, len(ranges))}
        for entry in entries
    ]
    return {"rows": rows, "ranges": [_range(history, span) for span in ranges]}


def _range(history: History, span: Range) -> dict[str, Any]:
    subjects, head = history.subjects, history.commits[span.head]
    return {
        "base": commit_id(span.base),
        "head": commit_id(span.head),
        "subject": "" if span.culprits else subjects.get(span.head),
        "number": head.number,
        "date": timestamp(head.date)[:10],
        "credit": "" if len(span.culprits) == 1 else credit(span),
        "commits": span.commits,
        "more": len(span.culprits[MAX_CULPRITS:]),
        "culprits": [
            {"id": commit, "subject": subjects.get(commit, ""), "measured": commit in history.commits}
            for commit in span.culprits[:MAX_CULPRITS]
        ],
    }
