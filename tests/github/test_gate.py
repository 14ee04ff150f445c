"""From a push to its status or its alarm, through the workflows' own scripts."""

import json
import re

import pytest

from gpukit.github import alarms, api, gate
from gpukit.report import Project, Store
from tests.github.runner import Run
from tests.report.samples import around, commit_all, git, kernel, save
from tools.verdicts.scratch import Scratch

SUITE = """
import work
def track_cost(): return work.COST
def track_steady(): return 1
"""
COMMENT = {"body": "/gpu-bench", "user": {"login": "maintainer"}, "created_at": "2026-01-01T12:00:00Z"}


@pytest.fixture
def project(github, tmp_path):
    project = Scratch(tmp_path / "project", SUITE, gpukit={"needs_gpu": False, "paths": ["work.py", "*.json"]})
    github.base = project.commit({"work.py": "COST = 10"})
    git(tmp_path, "init", "--bare", "--initial-branch=main", "remote.git")
    project.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    project.git("push", "origin", "HEAD:refs/heads/main")
    return project


def pushed(github, project, files, message="Change", source="o/r"):
    """Push to the pull request, and return the event of gpu-check.yml's end."""
    github.head, github.source = project.commit(files, message), source
    project.git("push", "--force", "origin", "HEAD:refs/pull/7/head")
    return {
        "event": "pull_request",
        "head_sha": github.head,
        "head_branch": "topic",
        "head_repository": {"full_name": source},
    }


def check(project, event):
    return Run("gpu-comment.yml", project.root.with_name("remote.git"), event, project.root.parent)


def states(github):
    return [own["state"] for own in github.statuses if own["sha"] == github.head]


def test_push_that_is_slower_fails_until_a_trailer_accepts_it(github, project):
    run = check(project, {"workflow_run": pushed(github, project, {"work.py": "COST = 12"}, "Add a bucket")})
    assert states(github) == ["pending", "failure"], run.log
    assert github.statuses[-1]["description"] == "Failed: worse +20% suite.track_cost"
    assert github.statuses[-1]["context"] == "gpukit/benchmarks"
    assert f"from {github.head[:8]} Add a bucket" in github.comments[0]["body"]
    assert github.tokens == {"token writes"}

    pushed(github, project, {}, "Accept it\n\nAccept-slowdown: suite.track_c*: the second bucket", "fork/r")
    run = check(project, {"action": "created", "issue": {"number": 7, "pull_request": {}}, "comment": COMMENT})
    assert (states(github), set(run.results.values())) == (["pending", "success"], {"success"}), run.log
    [comment] = github.comments
    assert re.search(r"worse, accepted \|.*the second bucket", comment["body"])


def test_runner_without_a_gpu_could_not_measure(github, project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    config = json.loads((project.root / "asv.conf.json").read_text()) | {"gpukit": {}}
    run = check(project, {"workflow_run": pushed(github, project, {"asv.conf.json": json.dumps(config)})})
    assert (states(github), run.results["run"]) == (["pending", "error"], "failure")
    assert "this runner has no GPU" in github.comments[0]["body"]


@pytest.mark.parametrize(
    ("files", "source", "author", "state"),
    [
        ({"work.py": ""}, "fork/r", "someone", "pending"),
        ({"work.py": ""}, "o/r", "dependabot[bot]", "pending"),
        ({"other.py": ""}, "fork/r", "someone", "success"),
        ({"other.py": ""}, "o/r", "someone", "success"),
    ],
)
def test_strangers_push_waits_and_one_outside_the_paths_passes(
    github, project, monkeypatch, files, source, author, state
):
    event, github.author = pushed(github, project, files, source=source), author
    git(project.root.parent, "clone", "--depth=1", project.root.with_name("remote.git").as_uri(), "default")
    monkeypatch.chdir(project.root.with_name("default"))
    assert isinstance(gate.on_push(event), str)
    assert gate.on_push(event) == "The commit has its status already."
    assert gate.on_push(event | {"head_sha": github.base}) == "No open pull request is at that commit."
    assert (states(github), len(github.statuses), github.comments) == ([state], 1, [])


def test_push_to_main_opens_one_issue_that_names_the_commit(github, project, tmp_path):
    assert project.run("asv", "run", "HEAD^!").returncode == 0
    project.commit({})
    project.commit({"work.py": "COST = 10  # the same"})
    culprit = project.commit({"work.py": "COST = 15"}, "Ask @someone for more")
    project.commit({"work.py": "COST = 15  # the same"})
    project.git("push", "origin", "HEAD:refs/heads/main")
    run = Run("gpu-benchmarks.yml", tmp_path / "remote.git", {}, tmp_path, GITHUB_REF="refs/heads/main")
    assert run.results == {"time": "success", "record": "success", "alarm": "success"}, run.log
    [issue] = github.issues
    assert f"- {culprit} <code>Ask &#64;someone for more</code>" in issue["body"]
    assert f"+50% bisected to {culprit[:8]}" in issue["body"]
    assert "track_steady" not in issue["body"]


def test_later_alarm_joins_the_open_issue_once(github):
    github.add_issue("stranger", api.marker("alarm"))
    with api.open_repository() as repository:
        for found in ({"a": "first"}, {"a": "first", "b": "second"}, {"b": "second"}):
            alarms.post(repository, found, "log")
        assert [len(own["replies"]) for own in github.issues] == [0, 1]
        github.issues[1]["state"] = "closed"
        alarms.post(repository, {"c": "third"}, "log")
    assert "third" in github.issues[2]["body"]


def test_what_looks_slower_since_each_cases_last_result_is_timed_again(tmp_path):
    git(tmp_path, "init")
    first, second, head = (commit_all(tmp_path) for _ in range(3))

    def timed(commit, **times):
        values = {key: row for name, own in times.items() for key, row in kernel(around(own), name).items()}
        save(tmp_path / "results", commit, values)

    timed(first, Rare=1, Hint=2)
    timed(second, Hint=1, Same=1, Gain=1)
    timed(head, Rare=1.2, Hint=1.03, Same=1, Gain=0.97, New=1)
    found = alarms.suspects(Project.assumed(tmp_path), Store(tmp_path / "results"), head)
    labels = {base: [change.label for change in own] for base, own in found.items()}
    assert labels == {first: ["Rare.time_device"], second: ["Hint.time_device"]}
    assert alarms.suspects(Project.assumed(tmp_path), Store(tmp_path / "results"), first) == {}
