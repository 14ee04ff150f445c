"""The data of the pages about commits: their list, each one's page, and the list of all changes."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

from gpukit.report.site import changes
from gpukit.report.site.changes import Entry
from gpukit.report.site.history import Commit, History
from gpukit.report.site.rows import commit_id
from gpukit.report.store import timestamp

_SHOWN_SETTINGS = ("machine", "gpu", "cpu", "driver", "toolkit", "python", "harness")


def data_files(history: History, entries: Sequence[Entry]) -> Iterator[tuple[str, Any]]:
    own = collections.defaultdict[str, list[Entry]](list)
    for entry in entries:
        own[entry.commit.hash].append(entry)
    commits = list(history.commits.values())
    listed = [_summary(history, commit, own[commit.hash]) for commit in commits]
    yield "commits.json", {"commits": listed, "total": len(history.revisions)}
    yield "changes.json", changes.table(history, (entry for entry in entries if entry.commit.branches))
    for commit, summary in zip(commits, listed, strict=True):
        earlier = (commits[number].hash for number in reversed(range(commit.number)))
        later = (commits[number].hash for number in range(commit.number + 1, len(commits)))
        neighbours = {
            "previous": next((commit_id(c) for c in earlier if history.ancestry.leads_to(c, commit.hash)), None),
            "next": next((commit_id(c) for c in later if history.ancestry.leads_to(commit.hash, c)), None),
        }
        runs = [
            {
                "cases": run.cases,
                "setting": {key: str(run.setting[key]) for key in _SHOWN_SETTINGS if run.setting.get(key)},
            }
            for run in commit.runs
        ]
        page = summary | neighbours | {"runs": runs, "changes": changes.table(history, own[commit.hash])}
        yield f"commits/{summary['id']}.json", page


def _summary(history: History, commit: Commit, entries: Sequence[Entry]) -> dict[str, Any]:
    tones = collections.Counter(entry.row["tone"] for entry in entries)
    return {
        "id": commit_id(commit.hash),
        "subject": history.subjects.get(commit.hash),
        "date": timestamp(commit.date)[:10],
        "tags": commit.tags,
        "outside": not commit.branches,
        "cases": sum(run.cases for run in commit.runs),
        "losses": tones["loss"],
        "wins": tones["win"],
    }
