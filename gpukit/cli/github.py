"""`gpukit github`: the steps of the workflows."""

import enum
import re
from pathlib import Path
from typing import Annotated

import typer

from gpukit import report
from gpukit.cli import progress
from gpukit.github import api, messages, previews, recording, trigger

app = typer.Typer(
    no_args_is_help=True, help="The steps of the GitHub workflows: /gpu-test, /gpu-bench, results and Pages."
)


class Job(enum.StrEnum):
    TEST = "test"
    BENCH = "bench"


def _full_hash(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{40}", text):
        raise typer.BadParameter("it must be a commit's full hash")
    return text


Commit = Annotated[str, typer.Argument(callback=_full_hash)]


@app.command()
def authorize() -> None:
    """Decide whether the event's comment starts a job. If so, set the outputs job, base and head."""
    event = api.read_comment_event()
    request = trigger.read_request(event)
    if request is None:
        return print("The comment is not a command.")
    with api.open_thread(event) as thread:
        if not trigger.may_run(thread, request):
            return print("The comment's author has no write access.")
        head = thread.pull.head.sha
        if objection := trigger.objection(thread, request):
            return thread.post(request.job, messages.refused(request.job, head, objection))
        base = trigger.merge_base(thread)
        thread.post(request.job, messages.started(request.job, head, api.run_url()))
    with Path(api.setting("GITHUB_OUTPUT")).open("a") as outputs:
        outputs.write(f"job={request.job}\nbase={_full_hash(base)}\nhead={_full_hash(head)}\n")


@app.command()
def bench(base: Commit, head: Commit, folder: Path) -> None:
    """Time both commits in turns, into FOLDER/results. A benchmark that fails is left for the report to show."""
    from gpukit.paired import PairedRun

    with progress.showing() as show:
        run = PairedRun(report.Project.find(), base, head, report=show)
        run.measure()
    run.save(folder / "results")


@app.command()
def post(job: Job, base: Commit, head: Commit, outcome: str, folder: Path) -> None:
    """Post what the job left in FOLDER. Exits 1 unless OUTCOME is `success` and nothing regressed."""
    text, passed = messages.finished(job, base, head, outcome == "success", folder, api.run_url())
    with api.open_thread(api.read_comment_event()) as thread:
        thread.post(job, text)
    if not passed:
        raise typer.Exit(1)


@app.command()
def record(results: Annotated[Path, typer.Argument(exists=True, file_okay=False)]) -> None:
    """Commit what is new in the folder RESULTS to the branch that was timed, merged with what it has by now."""
    pushed = recording.record(report.Project.find(), results, api.setting("GITHUB_REF"))
    print("Recorded the results." if pushed else "The run added no result.")


@app.command()
def publish(site: Path) -> None:
    """Put the build in SITE on the branch gh-pages, as the main site or a preview, and remove closed ones' previews."""
    event = api.read_event()
    with api.open_repository() as repository:
        print(previews.publish(repository, event, site))
