"""A pull request's job on the GPU, from the push or comment that asks for it to its comment and its commit status."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukit.github import api, messages, outcomes, statuses, trigger
from gpukit.github.statuses import State
from gpukit.report.project import Project

BENCH = "bench"


@dataclass(frozen=True)
class Job:
    """`job` is `test` or `bench`, `pull` the pull request's number, and `check` the name of its commit status."""

    job: str
    base: str
    head: str
    pull: int
    check: str


def on_push(run: dict[str, Any]) -> Job | str:
    """Start the benchmarks for the `workflow_run` of a push to a pull request, or say why not."""
    with api.open_repository() as repository:
        pulls = api.pulls_of(repository, run) if run["event"] == "pull_request" else []
        if not pulls:
            return "No open pull request is at that commit."
        thread = api.Thread(repository, min(pulls, key=lambda pull: pull.base.ref != repository.default_branch))
        base, head, check = trigger.merge_base(thread), thread.pull.head.sha, statuses.check_of(thread)
        if not trigger.touches_code(Project.find(), base, head):
            state, reason = State.SUCCESS, "No benchmarked path has changed."
        elif trigger.is_trusted(thread):
            return _start(thread, BENCH, base)
        else:
            state, reason = State.PENDING, "Waiting for a maintainer to comment /gpu-bench."
        if statuses.latest(thread, head, check):  # the maintainer was quicker, or the pull request was reopened
            return "The commit has its status already."
        statuses.put(thread, head, check, state, reason)
        thread.post(BENCH, messages.not_run(head, reason), create=False)
        return reason


def on_comment(event: dict[str, Any]) -> Job | str:
    """Start the job that a comment asks for, or say why not."""
    if (request := trigger.read_request(event)) is None:
        return "The comment is not a command."
    with api.open_thread(event["issue"]["number"]) as thread:
        if not trigger.may_run(thread, request):
            return "The comment's author has no write access."
        if objection := trigger.objection(thread, request):
            thread.post(request.job, messages.refused(request.job, thread.pull.head.sha, objection))
            return f"Nothing is run, because {objection}."
        return _start(thread, request.job, trigger.merge_base(thread))


def finish(job: Job, result: str, folder: Path) -> bool:
    """Report what a job left in `folder`, and say whether it passed. `result` is the job's, in GitHub's words."""
    is_bench = job.job == BENCH
    outcome = outcomes.of_benchmarks(job.base, job.head, result, folder) if is_bench else outcomes.of_tests(result)
    with api.open_thread(job.pull) as thread:
        status = statuses.latest(thread, job.head, job.check) if is_bench and result == "cancelled" else None
        if status and status["target_url"] != api.run_url():  # a later run of this commit has taken its place
            return False
        if is_bench:
            statuses.put(thread, job.head, job.check, outcome.state, outcome.description)
        if not is_bench or thread.pull.head.sha == job.head:  # or else the comment is a later push's
            thread.post(job.job, messages.finished(job.job, job.head, outcome, folder / "log", api.run_url()))
    return outcome.state is State.SUCCESS


def _start(thread: api.Thread, name: str, base: str) -> Job:
    job = Job(name, base, thread.pull.head.sha, thread.pull.number, statuses.check_of(thread))
    if name == BENCH:
        statuses.put(thread, job.head, job.check, State.PENDING, f"Timing this commit against {base[:8]}.")
    thread.post(name, messages.started(name, job.head, api.run_url()))
    return job
