"""The alarm on the main branch: which cases look slower after a push, and the one issue that reports them."""

import collections
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpukit import files
from gpukit.errors import FileError
from gpukit.github.api import BOT, is_on, marker
from gpukit.report.causes import disturbances
from gpukit.report.comparison import Comparison
from gpukit.report.git import commit_named
from gpukit.report.markdown import code, markdown
from gpukit.report.project import Project
from gpukit.report.results import load
from gpukit.report.store import Store
from gpukit.report.stored import Side, compare_sides, nearest
from gpukit.report.trailers import FORM
from gpukit.report.verdicts import Change

if TYPE_CHECKING:
    from github.Repository import Repository

FILE, FORMAT = "alarms.json", 1
TOPIC, TITLE = "alarm", "Benchmarks have regressed"
NAMED_COMMITS = 5


def suspects(project: Project, store: Store, head: str) -> dict[str, list[Change]]:
    """Return the cases to time again, by the last commit that measured them. No case stands for all of them."""
    parent, after = commit_named(project.repository, f"{head}^"), store.results(head)
    if not parent or not (before := nearest(store, parent)):
        return {}
    if not {own.gpu or own.machine for own in before} & {own.gpu or own.machine for own in after}:
        return {before[0].commit: []}  # the runner has another GPU now
    rules, found = project.rules, collections.defaultdict(list)
    for change in compare_sides(store, Side(parent, before), Side(head, after), rules, project=project).changes:
        if change.base and change.head and not change.peer and change.waived != "ignored":
            disturbed = disturbances(change.base.series) or disturbances(change.head.series)
            if change.verdict.is_finding or (change.verdict.is_undecided and (change.looks_worse or disturbed)):
                found[change.base.commit].append(change)
    return dict(found)


def write(folder: Path, confirmed: Sequence[Comparison]) -> None:
    """Write an alarm for each comparison that has findings, under a name for its cases and commits."""
    alarms = {}
    for comparison in (own.only(lambda change: change.is_finding) for own in confirmed if own.has_findings):
        culprits = {
            commit: subject
            for change in comparison.changes
            for origin in change.origins
            for commit, subject in (() if origin.waiver else origin.culprits or ())
        }
        name = json.dumps([sorted(culprits) or comparison.head, sorted(own.label for own in comparison.changes)])
        alarms[hashlib.sha256(name.encode()).hexdigest()[:16]] = _text(comparison, culprits)
    folder.mkdir(parents=True, exist_ok=True)
    files.write_text(folder / FILE, json.dumps({"version": FORMAT, "alarms": alarms}))


def read(folder: Path) -> dict[str, str]:
    try:
        alarms = load(folder / FILE, FORMAT).get("alarms")
    except (OSError, ValueError) as error:
        raise FileError(f"cannot read {folder / FILE}: {error}") from None
    if not (isinstance(alarms, dict) and all(isinstance(text, str) for text in alarms.values())):
        raise FileError(f"{folder / FILE} holds no alarms")
    return alarms


def post(repository: "Repository", alarms: Mapping[str, str], url: str) -> str:
    """Open the issue with the first alarm, and add each further one as a comment. One that is there is left alone."""
    listed = repository.get_issues(state="open", creator=BOT)
    issue = next((own for own in listed if is_on(TOPIC, own)), None)
    for name, text in alarms.items():
        topic = f"{TOPIC}-{name}"
        body = f"{marker(topic)}{text}\n[Log]({url})\n"
        if issue is None:
            issue = repository.create_issue(TITLE, marker(TOPIC) + body)
        elif not (is_on(topic, issue) or any(is_on(topic, comment) for comment in issue.get_comments())):
            issue.create_comment(body)
    assert issue
    return f"Reported in {issue.html_url}"


def _text(comparison: Comparison, culprits: Mapping[str, str]) -> str:
    lines = [f"### Regressed between {comparison.base} and {comparison.head}", "", "A paired run has confirmed this."]
    if 0 < len(culprits) <= NAMED_COMMITS:
        lines += ["", *(f"- {commit} {code(subject[:100])}" for commit, subject in culprits.items())]
    advice = f"If a slowdown is intended, push an empty commit whose message ends in the line `{FORM}`."
    return "\n".join([*lines, "", markdown(comparison), advice, ""])
