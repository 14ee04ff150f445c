"""Whose build an event is about, and so where it is published. GitHub is asked; the build has no say."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpukit.errors import SetupError
from gpukit.github import pages
from gpukit.github.api import Thread

if TYPE_CHECKING:
    from github.Repository import Repository

TOPIC = "preview"


def publish(repository: "Repository", event: dict[str, Any], built: Path) -> str:
    """Act on a `workflow_run` or a closed pull request, and say what was done."""
    if "pull_request" in event:
        return _settle(repository, event["pull_request"]["number"]) or "The pull request is open again."
    if "workflow_run" not in event:
        raise SetupError("the event is neither the end of a workflow nor about a pull request")
    run = event["workflow_run"]
    source = (run.get("head_repository") or {}).get("full_name", "")
    if run["event"] != "pull_request":
        trusted = run["event"] in ("push", "workflow_run") and source == repository.full_name
        if not trusted or run["head_branch"] != repository.default_branch:
            return "The build is not the default branch's."
        pages.put(built)
        return "Published the site."
    done = []
    # The event lists no pull request of a fork.
    for pull in list(repository.get_pulls(state="open", head=f"{source.partition('/')[0]}:{run['head_branch']}")):
        if pull.head.sha == run["head_sha"]:
            pages.put(built, pull.number)
            link = f"{_address(repository)}/{pages.preview_path(pull.number)}/"
            Thread(repository, pull).post(TOPIC, f"### The site at {pull.head.sha}\n\n[Preview]({link})\n")
            # If it was closed meanwhile, that removal may have come before this push.
            done.append(_settle(repository, pull.number) or f"Published {link}")
    return "\n".join(done) or "No open pull request is at the build's commit."


def _settle(repository: "Repository", number: int) -> str | None:
    """Remove the preview, if the pull request is closed."""
    pull = repository.get_pull(number)
    if pull.state == "open":
        return None
    pages.remove(number)
    Thread(repository, pull).post(TOPIC, "The preview of the site has been removed.\n", create=False)
    return f"Removed {pages.preview_path(number)}."


def _address(repository: "Repository") -> str:
    """Of the site, which may have a domain of its own. Until Pages is set up, it is the one that it will get."""
    from github import UnknownObjectException

    try:
        return str(repository.requester.requestJsonAndCheck("GET", f"{repository.url}/pages")[1]["html_url"]).rstrip(
            "/"
        )
    except UnknownObjectException:
        owner, name = repository.full_name.split("/")
        host = f"{owner}.github.io".lower()
        return f"https://{host}" if name.lower() == host else f"https://{host}/{name}"
