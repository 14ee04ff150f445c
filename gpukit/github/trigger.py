"""Whether a push or a comment starts a job on the GPU, and on which commit."""

import datetime
import re
from dataclasses import dataclass
from typing import Any

from gpukit.github.api import Thread
from gpukit.report.culprits import Code
from gpukit.report.git import checked_git
from gpukit.report.project import Project

_COMMAND = re.compile(r"/gpu-(test|bench)(?:[ \t]+(.*?))?\s*")
_HASH = re.compile(r"[0-9a-f]{7,40}")

READING_TIME = datetime.timedelta(seconds=30)
"""A push this shortly before a comment is taken to be one that its author had not seen."""


@dataclass(frozen=True)
class Request:
    """A comment's request. `job` is `test` or `bench`, and `commit` is what followed the command on its line."""

    job: str
    commit: str
    author: str
    time: datetime.datetime


def read_request(event: dict[str, Any]) -> Request | None:
    """A new comment on a pull request whose first line is a command. An edit never counts."""
    comment = event["comment"]
    match = _COMMAND.fullmatch((comment.get("body") or "").partition("\n")[0])
    if event.get("action") != "created" or "pull_request" not in event["issue"] or not match:
        return None
    time = datetime.datetime.fromisoformat(comment["created_at"])
    return Request(match[1], (match[2] or "").lower(), comment["user"]["login"], time)


def may_run(thread: Thread, request: Request) -> bool:
    # The event's author_association does not tell: a member or a collaborator may have read access alone.
    return thread.repository.get_collaborator_permission(request.author) in ("admin", "maintain", "write")


def objection(thread: Thread, request: Request) -> str | None:
    """Why the pull request's head may not be the commit that the request's author saw."""
    head = thread.pull.head
    if request.commit and not _HASH.fullmatch(request.commit):
        return "only a commit's hash may follow the command"
    if not head.sha.startswith(request.commit):
        return "the pull request is no longer at that commit"
    if request.commit == head.sha:
        return None
    # A commit's dates are its author's to choose, and so is the start of its hash. The time of a push is not.
    if not _pushed_by(thread, request.time - READING_TIME):
        return "its branch was pushed to just before the comment, or since"
    return None


def _pushed_by(thread: Thread, time: datetime.datetime) -> bool:
    """Whether the head is known to have been there then. `pushed_at` covers every branch, such as that of the site."""
    from github import GithubException

    head = thread.pull.head
    if not head.repo:
        return False
    if head.repo.pushed_at and head.repo.pushed_at <= time:
        return True
    query = {"ref": f"refs/heads/{head.ref}", "direction": "desc", "per_page": 1}
    try:
        latest = thread.repository.requester.requestJsonAndCheck("GET", f"{head.repo.url}/activity", query)[1]
    except GithubException:  # the token may not read a private fork
        return False
    if not latest or latest[0]["after"] != head.sha:
        return False
    return datetime.datetime.fromisoformat(latest[0]["timestamp"]) <= time


def is_trusted(thread: Thread) -> bool:
    """Say whether only people with write access can have pushed the head. Dependabot pushes other people's code."""
    source, author = thread.pull.head.repo, thread.pull.user
    return bool(source and source.full_name == thread.repository.full_name and author.login != "dependabot[bot]")


def touches_code(project: Project, base: str, head: str) -> bool:
    """Say whether the project's stated paths differ between two commits of `origin`. Neither is checked out."""
    code = Code(project)
    checked_git(str(code.top), {}, "fetch", "--quiet", "--no-tags", "origin", base, head)
    return code.differs(base, head, code.paths)


def merge_base(thread: Thread) -> str:
    """Return where the pull request left its target, so that later work there is not taken for its changes."""
    return thread.repository.compare(thread.pull.base.sha, thread.pull.head.sha).merge_base_commit.sha
