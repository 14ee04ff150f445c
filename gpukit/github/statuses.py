"""The commit status on a pull request's head, which a branch's rules can require."""

import enum
from typing import Any

from gpukit.github.api import Thread, run_url

CHECK = "gpukit/benchmarks"
MAX_DESCRIPTION = 140


class State(enum.StrEnum):
    """As GitHub names them."""

    PENDING = "pending"
    SUCCESS = "success"
    FAILURE = "failure"
    ERROR = "error"


def check_of(thread: Thread) -> str:
    """Name the status. It belongs to a commit, so a pass against one branch must not count for a merge into another."""
    target = thread.pull.base.ref
    return CHECK if target == thread.repository.default_branch else f"{CHECK} ({target})"


def put(thread: Thread, commit: str, check: str, state: State, description: str) -> None:
    # GitHub refuses a longer description, and characters of four bytes.
    text = "".join(c if c.isprintable() and ord(c) <= 0xFFFF else "?" for c in description[: MAX_DESCRIPTION + 1])
    text = text if len(text) <= MAX_DESCRIPTION else text[: MAX_DESCRIPTION - 1] + "…"
    status = {"state": state.value, "context": check, "description": text, "target_url": run_url()}
    thread.repository.requester.requestJsonAndCheck("POST", f"{thread.repository.url}/statuses/{commit}", input=status)


def latest(thread: Thread, commit: str, check: str) -> dict[str, Any] | None:
    """Return the commit's current status of this name, as GitHub's JSON."""
    address = f"{thread.repository.url}/commits/{commit}/status"
    combined = thread.repository.requester.requestJsonAndCheck("GET", address, {"per_page": 100})[1]
    return next((own for own in combined["statuses"] if own["context"].lower() == check.lower()), None)
