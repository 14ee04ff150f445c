"""A workflow's event, and the repository and pull request that it is about."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpukit.errors import SetupError
from gpukit.extras import require

if TYPE_CHECKING:
    from github.PullRequest import PullRequest
    from github.Repository import Repository

BOT = "github-actions[bot]"
RETRIES = 5


@dataclass(frozen=True)
class Thread:
    repository: "Repository"
    pull: "PullRequest"

    def post(self, topic: str, text: str, *, create: bool = True) -> None:
        """Write the one comment on `topic`, or update it. A person's comment that quotes its marker is left alone."""
        marker = f"<!-- gpukit:{topic} -->\n"
        for comment in self.pull.get_issue_comments():
            if comment.user and comment.user.login == BOT and comment.body.startswith(marker):
                comment.edit(marker + text)
                return
        if create:
            self.pull.create_issue_comment(marker + text)


def setting(name: str) -> str:
    if not os.environ.get(name):
        raise SetupError(f"{name} is not set; this command is for GitHub's workflows")
    return os.environ[name]


def read_event() -> dict[str, Any]:
    path = setting("GITHUB_EVENT_PATH")
    with contextlib.suppress(ValueError):
        if isinstance(event := json.loads(Path(path).read_bytes()), dict):
            return event
    raise SetupError(f"{path} does not hold an event")


def read_comment_event() -> dict[str, Any]:
    event = read_event()
    with contextlib.suppress(KeyError, TypeError):
        if event["issue"]["number"] and event["comment"]["user"]:
            return event
    raise SetupError(f"{setting('GITHUB_EVENT_PATH')} does not hold an issue_comment event")


def run_url() -> str:
    return f"{setting('GITHUB_SERVER_URL')}/{setting('GITHUB_REPOSITORY')}/actions/runs/{setting('GITHUB_RUN_ID')}"


@contextlib.contextmanager
def open_thread(event: dict[str, Any]) -> Iterator[Thread]:
    with open_repository() as repository:
        yield Thread(repository, repository.get_pull(event["issue"]["number"]))


@contextlib.contextmanager
def open_repository() -> Iterator["Repository"]:
    """PyGithub follows the pages of a list, and waits out rate limits for as long as GitHub asks."""
    require("github", "github")
    import github
    import requests

    token = github.Auth.Token(setting("GITHUB_TOKEN"))
    retry = github.GithubRetry(total=RETRIES, backoff_factor=0.2)
    try:
        with github.Github(auth=token, base_url=setting("GITHUB_API_URL"), retry=retry, per_page=100) as client:
            yield client.get_repo(setting("GITHUB_REPOSITORY"))
    except (github.GithubException, requests.RequestException) as error:
        raise SetupError(f"GitHub's API failed: {error}") from None
