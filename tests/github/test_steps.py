import json
import math
import re

import pytest
from typer.testing import CliRunner

from gpukit import SetupError
from gpukit.cli.app import app
from tests.github.mock import BASE, HEAD
from tests.paired.test_run import FAST, SUITE
from tests.report.samples import H100, annotate, around, kernel, save
from tools.verdicts.scratch import Scratch

STARTED = f"job=bench\nbase={BASE}\nhead={HEAD}\npull=7\ncheck=gpukit/benchmarks\n"


@pytest.fixture(autouse=True)
def event(github, tmp_path):
    write_event(tmp_path, "/gpu-bench")


def write_event(folder, body, author="maintainer", action="created", on="pull_request"):
    comment = {"body": body, "user": {"login": author}, "created_at": "2026-01-01T12:00:00Z"}
    (folder / "event").write_text(json.dumps({"action": action, "issue": {"number": 7, on: {}}, "comment": comment}))
    (folder / "output").write_text("")


def step(*arguments):
    return CliRunner().invoke(app, ["github", *arguments], catch_exceptions=False).exit_code


def authorize(folder, *arguments, **options):
    write_event(folder, *arguments, **options)
    assert step("authorize") == 0
    return (folder / "output").read_text()


@pytest.mark.parametrize("body", ["/gpu-bench", "/gpu-bench \r\nplease $(now)", f"/gpu-bench {HEAD[:7].upper()}"])
def test_writers_command_starts_the_job_on_the_head_and_its_merge_base(github, tmp_path, body):
    assert authorize(tmp_path, body) == STARTED
    [comment] = github.comments
    assert f"at {HEAD}: running" in comment["body"]
    assert github.tokens == {"token t"}


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("/gpu-bench", {"author": "reader"}),
        ("/gpu-bench", {"author": "stranger"}),
        ("/gpu-bench", {"action": "edited"}),
        ("/gpu-bench", {"on": "labels"}),
        ("/gpu-benchmark", {}),
        ("> /gpu-bench", {}),
        ("try\n/gpu-test", {}),
    ],
)
def test_anything_else_starts_nothing_and_posts_nothing(github, tmp_path, body, options):
    assert (authorize(tmp_path, body, **options), github.comments) == ("", [])


@pytest.mark.parametrize(
    ("argument", "pushed_at"),
    [
        ("", "2026-01-01T12:00:05Z"),
        ("", "2026-01-01T11:59:50Z"),
        ("", None),
        (HEAD[:12], "2026-01-01T12:00:05Z"),
        ("d" * 40, "2026-01-01T11:00:00Z"),
        ("b; echo hello", "2026-01-01T11:00:00Z"),
    ],
)
def test_commit_that_the_writer_may_not_have_seen_needs_its_full_hash(github, tmp_path, argument, pushed_at):
    github.pushed_at = pushed_at
    assert authorize(tmp_path, f"/gpu-bench {argument}") == ""
    assert f"comment `/gpu-bench {HEAD}`" in github.comments[0]["body"]
    assert "hello" not in github.comments[0]["body"]
    assert authorize(tmp_path, f"/gpu-bench {HEAD}") == STARTED


@pytest.mark.parametrize(
    ("time", "after", "started"), [("11:00:00", HEAD, STARTED), ("11:59:45", HEAD, ""), ("11:00:00", BASE, "")]
)
def test_only_a_push_to_the_pull_requests_own_branch_counts(github, tmp_path, time, after, started):
    github.pushed_at = "2026-01-01T12:00:05Z"
    github.activity = [
        {"ref": "refs/heads/gh-pages", "timestamp": github.pushed_at, "after": "e" * 40},
        {"ref": "refs/heads/topic", "timestamp": f"2026-01-01T{time}Z", "after": after},
    ]
    assert authorize(tmp_path, "/gpu-test").replace("test", "bench") == started


def test_comment_is_found_on_a_later_page_and_updated_in_place(github, tmp_path):
    quoted = github.add_comment("stranger", "<!-- gpukit:bench -->\nmine")
    for _ in range(70):
        github.add_comment("someone", "chatter")
    authorize(tmp_path, "/gpu-bench")
    save(tmp_path / "out/results", BASE, kernel(around(1e-4), allocations=0))
    save(tmp_path / "out/results", HEAD, kernel(around(2e-4), allocations=1))
    assert step("post", "bench", BASE, HEAD, "success", "out") == 1
    assert len(github.comments) == 72
    assert "| 2.000 | **slower** | <code>+1 allocation</code>" in github.comments[-1]["body"]
    assert quoted["body"].endswith("mine")


def test_rate_limits_are_waited_out(github):
    github.limits = [("GET", "primary"), ("GET", 429), ("POST", 403)]
    assert step("post", "test", BASE, HEAD, "success", "out") == 0
    assert github.limits == []
    [comment] = github.comments
    assert f"GPU tests at {HEAD}: passed" in comment["body"]


def test_refusal_by_github_is_one_error(github):
    github.limits = [("POST", "forbidden")]
    with pytest.raises(SetupError, match="Resource not accessible"):
        step("post", "test", BASE, HEAD, "success", "out")


@pytest.mark.parametrize(("job", "outcome"), [("test", "failure"), ("bench", "success")])
def test_job_that_failed_or_left_no_results_shows_the_end_of_its_log_as_text(github, tmp_path, job, outcome):
    (tmp_path / "out/log").write_bytes(b'"' * 10**6 + b"\xff\n\n</pre><b>last words")
    assert step("post", job, BASE, HEAD, outcome, "out") == 1
    assert (": failed" if job == "test" else ": could not measure") in github.comments[0]["body"]
    assert "&lt;/pre&gt;&lt;b&gt;last words\n</pre>" in github.comments[0]["body"]


def test_benchs_paired_run_is_judged_again_from_its_files(github, tmp_path):
    assert step("bench", "--help-me", HEAD, "out") == step("bench", "main", HEAD, "out") == 2
    (tmp_path / "asv.conf.json").write_text('{"gpukit": {"needs_gpu": false}}')
    project = Scratch(tmp_path / "project", SUITE)
    base, head = project.commit(FAST), project.commit({"work.py": "SIDE, SECONDS = 'new', 1.2"})
    github.head = head
    assert project.run("gpukit", "github", "bench", base, head, str(tmp_path / "out")).returncode == 0
    assert step("post", "bench", base, head, "success", "out") == 1
    assert github.statuses[-1]["state"] == "failure"
    assert re.search(
        r"'changed'\)</code> .* \| 1.[12]\d\d \(1.\d+ to 1.\d+\) \| \*\*slower", github.comments[0]["body"]
    )
    assert not (project.root / "results").exists()


def test_bench_in_which_every_case_was_skipped_does_not_pass(github, tmp_path):
    for commit in (BASE, HEAD):
        save(tmp_path / "out/results", commit, kernel(math.nan))
    assert step("post", "bench", BASE, HEAD, "success", "out") == 1
    assert "Nothing was compared: <code>every case was skipped" in github.comments[0]["body"]
    assert github.statuses[-1]["state"] == "error"


@pytest.mark.parametrize(
    ("gpu", "device", "reason", "said"),
    [
        (None, around(1e-4), None, "the runner has no GPU"),
        (H100, math.nan, "needs a GPU: there is no driver", "the runner lost its GPU"),
        (H100, math.nan, "no nvcc", "no case ran on the GPU: no nvcc"),
        (H100, None, None, "no case ran on the GPU"),
    ],
)
def test_runner_without_its_gpu_is_not_green_though_the_cpus_cases_agree(github, tmp_path, gpu, device, reason, said):
    for commit in (BASE, HEAD):
        path = save(tmp_path / "out/results", commit, kernel(device) | {"Loop.time_sum": [around(1.0)]}, gpu=gpu)
        annotate(path, {"K.time_device": [{"reason": reason}]})
    assert step("post", "bench", BASE, HEAD, "success", "out") == 1
    assert (github.statuses[-1]["state"], github.statuses[-1]["description"]) == ("error", f"Could not measure: {said}")


def test_status_fits_githubs_limits_whatever_the_case_is_called(github, tmp_path):
    for commit, seconds in (BASE, 1), (HEAD, 2):
        save(tmp_path / "out/results", commit, kernel(around(seconds), "\U0001f680" + "k" * 200))
    assert step("post", "bench", BASE, HEAD, "success", "out") == 1
    assert re.fullmatch(r"Failed: slower \+100% \?k+…", github.statuses[-1]["description"])


def test_run_that_a_later_one_replaced_leaves_that_ones_status_and_comment(github, tmp_path, monkeypatch):
    authorize(tmp_path, "/gpu-bench")
    monkeypatch.setenv("GITHUB_RUN_ID", "0")
    assert step("post", "bench", BASE, HEAD, "cancelled", "out") == 1
    assert step("post", "bench", BASE, "d" * 40, "cancelled", "out") == 1
    assert [(own["sha"][0], own["state"]) for own in github.statuses] == [("b", "pending"), ("d", "error")]
    assert "running" in github.comments[0]["body"]


def test_pass_against_another_branch_is_another_check(github, tmp_path):
    github.target = "slow"
    assert "check=gpukit/benchmarks (slow)\n" in authorize(tmp_path, "/gpu-bench")
