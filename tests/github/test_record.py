"""`gpukit github record`, with a bare repository as the remote."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from gpukit.cli.app import app
from gpukit.github import recording
from gpukit.report import read_results
from tests.report.samples import commit_all, git, make_project, save

REF = "refs/heads/timed"


@pytest.fixture
def clone(tmp_path, monkeypatch):
    first = make_project(tmp_path / "first")
    save(first / "results", "a" * 40, {"Sum.time_old": [1.0, 1.0]})
    commit_all(first)
    git(tmp_path, "init", "--bare", "remote.git")
    git(first, "push", tmp_path / "remote.git", f"HEAD:{REF}")
    monkeypatch.setenv("GITHUB_REF", REF)

    def clone(name, commit=None, values=()):
        """A checkout, and beside it the artifact of a run."""
        git(tmp_path, "clone", "--depth=1", "--branch=timed", (tmp_path / "remote.git").as_uri(), name)
        if commit:
            save(shutil.copytree(tmp_path / name / "results", tmp_path / f"{name}.artifact"), commit, values)
        return tmp_path / name

    return clone


def record(checkout, monkeypatch):
    with monkeypatch.context() as inside:
        inside.chdir(checkout)
        return CliRunner().invoke(app, ["github", "record", f"{checkout}.artifact"], catch_exceptions=False).output


def test_runs_that_race_and_change_the_same_files_are_all_kept(clone, monkeypatch):
    own = clone("own", "b" * 40, {"Sum.time_own": [2.0, 2.0]})
    rival, add = clone("rival", "b" * 40, {"Sum.time_rival": [3.0, 3.0]}), recording._add

    def add_after_a_rival(*arguments):
        monkeypatch.setattr(recording, "_add", add)
        record(rival, monkeypatch)
        add(*arguments)

    monkeypatch.setattr(recording, "_add", add_after_a_rival)
    assert "Recorded" in record(own, monkeypatch)
    results = clone("after") / "results"
    values = {"Sum.time_old": 1, "Sum.time_own": 2, "Sum.time_rival": 3}
    assert {result.benchmark: result.value for result in read_results(results)} == values
    listed = json.loads((results / "benchmarks.json").read_text())
    assert [name in listed for name in values] == [False, True, True]  # neither run's suite has the old one
    assert "no result" in record(own, monkeypatch)
    assert git(own, "status", "--porcelain") == ""


def test_what_the_branch_has_changed_since_stays_changed(clone, monkeypatch):
    own, tidier = clone("own", "b" * 40, {"Sum.time_old": [2.0, 2.0]}), clone("tidier")
    next((tidier / "results").glob("*/aaaa*")).unlink()
    (tidier / "later.txt").write_text("later")
    commit_all(tidier)
    git(tidier, "push")
    record(own, monkeypatch)
    after = clone("after")
    assert {result.commit for result in read_results(after / "results")} == {"b" * 40}
    assert (after / "later.txt").exists()
