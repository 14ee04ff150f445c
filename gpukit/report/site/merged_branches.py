"""An asv plugin for `asv publish`. asv follows only first parents, and so drops the results of merged branches."""

from typing import Any

from asv.plugins.git import Git


def setup() -> None:
    Git.get_branch_commits = _every_ancestor


def _every_ancestor(repo: Any, branch: str | None) -> set[str]:
    return set(repo._run_git(["rev-list", repo.get_branch_name(branch), "--"], dots=False).split())
