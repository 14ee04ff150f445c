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
    from github.Issue import Issue
    from github.IssueComment import IssueComment
    from github.PullRequest import PullRequest
    from github.Repository import Repository

BOT = "github-actions[bot]"
RETRIES = 5


@dataclass(frozen=True)
class Thread:
    repository: "Repository"
    pull: "PullRequest"

    def post(self, topic: str, text: str, *, create: bool = True) -> None:
        """Write the one comment on `topic`, or update it."""
        if comment := next((own for own in self.pull.get_issue_comments() if is_on(topic, own)), None):
            comment.edit(marker(topic) + text)
        elif create:
            self.pull.create_issue_comment(marker(topic) + text)


def marker(topic: str) -> str:
    return f"<!-- gpukit:{topic} -->\n"


def is_on(topic: str, post: "Issue | IssueComment") -> bool:
    """Say whether a workflow wrote this on `topic`. A person's text that quotes the marker does not count."""
    return bool(post.user and post.user.login == BOT and marker(topic).strip() in (post.body or "").splitlines()[:2])


def pulls_of(repository: "Repository", run: dict[str, Any]) -> list["PullRequest"]:
    """Return the open pull requests whose head a `workflow_run` ran on. The event lists none of a fork."""
    owner = (run.get("head_repository") or {}).get("full_name", "").partition("/")[0]
    pulls = repository.get_pulls(state="open", head=f"{owner}:{run['head_branch']}")
    return [pull for pull in pulls if pull.head.sha == run["head_sha"]]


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
def open_thread(number: int) -> Iterator[Thread]:
    with open_repository() as repository:
        yield Thread(repository, repository.get_pull(number))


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
