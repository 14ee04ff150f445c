"""`gpukit github publish`, with a bare repository as the remote."""

import json
import subprocess

import pytest
from typer.testing import CliRunner

from gpukit import SetupError
from gpukit.cli.app import app
from gpukit.github import pages
from tests.github.mock import HEAD
from tests.report.samples import commit_all, git

MAIN = {"event": "push", "head_branch": "main", "head_sha": "d" * 40, "head_repository": {"full_name": "o/r"}}
PULL = {"event": "pull_request", "head_branch": "topic", "head_sha": HEAD, "head_repository": {"full_name": "fork/r"}}
OUTDATED = PULL | {"head_sha": "e" * 40}


class Remote:
    def __init__(self, folder):
        self.folder, self.bare, self.builds = folder, folder / "remote.git", 0
        git(folder, "init", "--bare", self.bare)

    def checkout(self, name):
        git(self.folder, "clone", self.bare.as_uri(), name)
        return self.folder / name

    def build(self, files):
        self.builds += 1
        for name, text in files.items():
            (path := self.folder / f"build {self.builds}" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return self.folder / f"build {self.builds}"

    def step(self, event, files=()):
        (self.folder / "event").write_text(json.dumps({"workflow_run": event}))
        return CliRunner().invoke(app, ["github", "publish", str(self.build(dict(files)))], catch_exceptions=False)

    def served(self):
        if not git(self.bare, "branch", "--list", "gh-pages"):
            return {}
        names = git(self.bare, "ls-tree", "-r", "--name-only", "gh-pages").splitlines()
        own = (".nojekyll", ".gpukit-site.json")
        return {name: git(self.bare, "show", f"gh-pages:{name}") for name in names if not name.endswith(own)}


@pytest.fixture
def remote(github, tmp_path, monkeypatch):
    remote = Remote(tmp_path)
    monkeypatch.chdir(remote.checkout("checkout"))
    return remote


def test_site_and_previews_never_overwrite_each_other(github, remote):
    remote.step(PULL, {"index.html": "preview 1", "stale.html": ""})
    remote.step(MAIN, {"index.html": "main 1", "old/page.html": ""})
    other = remote.checkout("other")
    git(other, "switch", "gh-pages")
    (other / "CNAME").write_text("example.org")
    commit_all(other)
    git(other, "push")
    pages.put(remote.build({"index.html": "eight"}), 8)
    remote.step(MAIN | {"event": "workflow_run"}, {"index.html": "main 2"})
    remote.step(PULL, {"index.html": "preview 2"})
    others = {"CNAME": "example.org", "index.html": "main 2", "review/pr-8/index.html": "eight"}
    assert remote.served() == others | {"review/pr-7/index.html": "preview 2"}
    [comment] = github.comments
    assert "(https://o.github.io/r/review/pr-7/)" in comment["body"]

    github.states = ["closed"]
    remote.step(MAIN, {"index.html": "main 2"})
    assert remote.served() == others
    assert "removed" in comment["body"]
    assert git(".", "status", "--porcelain") == ""


def test_each_push_asks_pages_for_a_build(github, remote):
    assert "Pages is not set up" in remote.step(MAIN, {"index.html": "1"}).output
    github.pages_url = "https://o.github.io/r"
    for text in "2", "2", "3":
        remote.step(MAIN, {"index.html": text})
    assert github.builds == 3


def test_link_uses_the_sites_own_domain(github, remote):
    github.pages_url = "https://docs.example.org/"
    remote.step(PULL, {"index.html": ""})
    assert "(https://docs.example.org/review/pr-7/)" in github.comments[0]["body"]


@pytest.mark.parametrize(
    "run",
    [
        MAIN | {"head_branch": "topic"},
        MAIN | {"head_repository": {"full_name": "fork/r"}},
        MAIN | {"event": "pull_request"},
        MAIN | {"event": "pull_request_review"},
        PULL | {"head_sha": "e" * 40},
        PULL | {"head_repository": None},
    ],
)
def test_other_or_outdated_build_is_not_published(github, remote, run):
    assert remote.step(run, {"index.html": ""}).exit_code == 0
    assert (remote.served(), github.comments) == ({}, [])


@pytest.mark.parametrize("states", [["closed"], ["open", "closed"]])
def test_pull_request_that_closes_during_its_build_keeps_no_preview(github, remote, states):
    github.states = states
    remote.step(PULL, {"index.html": ""})
    assert remote.served() == {}


def test_closing_says_nothing_where_there_was_no_preview_and_reopening_keeps_one(github, remote):
    github.states = ["closed"]
    remote.step(OUTDATED)
    assert (git(remote.bare, "branch"), github.comments) == ("", [])
    github.states = ["open"]
    remote.step(PULL, {"index.html": "x"})
    remote.step(OUTDATED)
    assert remote.served() == {"review/pr-7/index.html": "x"}


def test_push_that_loses_a_race_starts_again(remote, monkeypatch):
    rival, install = remote.checkout("rival"), pages.install

    def install_after_a_rival(*arguments):
        monkeypatch.setattr(pages, "install", install)
        with monkeypatch.context() as elsewhere:
            elsewhere.chdir(rival)
            pages.put(remote.build({"index.html": "rival"}), 8)
        install(*arguments)

    for text in ("first", "second"):
        pages.remove(8)
        monkeypatch.setattr(pages, "install", install_after_a_rival)
        pages.put(remote.build({"index.html": text}))
        assert remote.served() == {"index.html": text, "review/pr-8/index.html": "rival"}


def test_only_plain_files_of_a_limited_size_are_taken(remote, monkeypatch):
    built = remote.build({"index.html": "x", ".gitattributes": "", "a/.git/config": ""})
    (built / "link").symlink_to(remote.folder / "remote.git/config")
    pages.put(built, 7)
    assert remote.served() == {"review/pr-7/index.html": "x"}
    with pytest.raises(SetupError, match="where the previews go"):
        pages.put(remote.build({"index.html": "", "review/index.html": ""}))
    with pytest.raises(SetupError, match="holds no site"):
        pages.put(remote.build({}))
    monkeypatch.setattr(pages, "MAX_BYTES", 0)
    with pytest.raises(SetupError, match="larger than"):
        pages.put(built, 7)


def test_refused_push_is_one_error(remote):
    (hook := remote.bare / "hooks/pre-receive").write_text("#!/bin/sh\necho protected\nexit 1\n")
    subprocess.run(["chmod", "+x", hook], check=True)
    with pytest.raises(SetupError, match="git push failed: remote: protected"):
        pages.put(remote.build({"index.html": ""}))
