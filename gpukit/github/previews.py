"""Whose build an event is about, and so where it is published. GitHub is asked; the build has no say."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpukit.errors import SetupError
from gpukit.github import branches, pages
from gpukit.github.api import Thread, pulls_of

if TYPE_CHECKING:
    from github.Repository import Repository

TOPIC = "preview"


def publish(repository: "Repository", event: dict[str, Any], built: Path) -> str:
    """Publish the build of a `workflow_run`, remove the previews of closed pull requests, and say what was done."""
    if "workflow_run" not in event:
        raise SetupError("the event is not the end of a workflow")
    before = branches.tip(pages.REF)
    done = [_put(repository, event["workflow_run"], built)]
    done += filter(None, [_settle(repository, number) for number in pages.previews()])
    if branches.tip(pages.REF) != before:
        done.append(_request_build(repository))
    return "\n".join(done)


def _put(repository: "Repository", run: dict[str, Any], built: Path) -> str:
    source = (run.get("head_repository") or {}).get("full_name", "")
    if run["event"] != "pull_request":
        trusted = run["event"] in ("push", "workflow_run") and source == repository.full_name
        if not trusted or run["head_branch"] != repository.default_branch:
            return "The build is not the default branch's."
        pages.put(built)
        return "Published the site."
    done = []
    for pull in pulls_of(repository, run):
        pages.put(built, pull.number)
        link = f"{_address(repository)}/{pages.preview_path(pull.number)}/"
        Thread(repository, pull).post(TOPIC, f"### The site at {pull.head.sha}\n\n[Preview]({link})\n")
        done.append(f"Published {link}")
    return "\n".join(done) or "No open pull request is at the build's commit."


def _settle(repository: "Repository", number: int) -> str | None:
    """Remove the preview, if the pull request is closed."""
    from github import UnknownObjectException

    try:
        pull = repository.get_pull(number)
    except UnknownObjectException:  # the folder is somebody else's
        return None
    if pull.state == "open":
        return None
    pages.remove(number)
    Thread(repository, pull).post(TOPIC, "The preview of the site has been removed.\n", create=False)
    return f"Removed {pages.preview_path(number)}."


def _request_build(repository: "Repository") -> str:
    """A push with a workflow's own token starts none."""
    from github import UnknownObjectException

    try:
        repository.requester.requestJsonAndCheck("POST", f"{repository.url}/pages/builds")
    except UnknownObjectException:
        return "Pages is not set up: let it deploy from the branch gh-pages."
    return "Asked Pages to build the branch."


def _address(repository: "Repository") -> str:
    """Return the site's address, which may be its own domain. Until Pages is set up, it is the future one."""
    from github import UnknownObjectException

    try:
        return str(repository.requester.requestJsonAndCheck("GET", f"{repository.url}/pages")[1]["html_url"]).rstrip(
            "/"
        )
    except UnknownObjectException:
        owner, name = repository.full_name.split("/")
        host = f"{owner}.github.io".lower()
        return f"https://{host}" if name.lower() == host else f"https://{host}/{name}"
