"""Commits to a branch of `origin` that others may be pushing to at the same time."""

import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from gpukit.errors import SetupError
from gpukit.github.api import BOT
from gpukit.report.git import checked_git

ATTEMPTS = 10

_IDENTITY = {"NAME": BOT, "EMAIL": f"41898282+{BOT}@users.noreply.github.com"}


def change(ref: str, subject: str, edit: Callable[[Path], None], only: str = ".") -> bool:
    """Push what `edit` does to the files of `ref` under `only`, and say whether that was anything.

    It has an index and a work tree of its own, so the checkout stays as it is. A lost race starts it afresh.
    """
    repository = _git({}, "rev-parse", "--absolute-git-dir")
    for attempt in range(1, ATTEMPTS + 1):
        with tempfile.TemporaryDirectory() as scratch:
            (top := Path(scratch, "top")).mkdir()
            own = {"GIT_DIR": repository, "GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": f"{scratch}/index"}
            own |= {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _IDENTITY.items()}
            if parent := fetch(ref):
                _git(own, "read-tree", "--reset", "-u", parent)
            edit(top)
            if not parent and not any(top.iterdir()):
                return False
            _git(own, "add", "--all", "--force", "--", only)
            tree = _git(own, "write-tree")
            if parent and tree == _git({}, "rev-parse", f"{parent}^{{tree}}"):
                return False
            commit = _git(own, "commit-tree", tree, *(["-p", parent] if parent else []), "-m", subject)
        try:
            _git({}, "push", "--quiet", "origin", f"{commit}:{ref}")
            break
        except SetupError:
            if attempt == ATTEMPTS or tip(ref) == parent:
                raise
            time.sleep(random.uniform(0, attempt))
    return True


def fetch(ref: str) -> str:
    """Fetch a branch's latest commit, without the history. Return "" if there is no such branch."""
    if commit := tip(ref):
        _git({}, "fetch", "--quiet", "--depth=1", "--no-tags", "origin", commit)
    return commit


def tip(ref: str) -> str:
    """Return a branch's latest commit, without fetching it."""
    return _git({}, "ls-remote", "origin", ref).partition("\t")[0]


def _git(variables: dict[str, str], *arguments: str) -> str:
    return checked_git(variables.get("GIT_WORK_TREE"), variables, *arguments)
