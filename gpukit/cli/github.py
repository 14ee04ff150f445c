"""`gpukit github`: the steps of the workflows."""

import enum
import re
from pathlib import Path
from typing import Annotated

import typer

from gpukit import report
from gpukit.bench.machine import find_gpu
from gpukit.cli import progress
from gpukit.cli.output import print_lines, width
from gpukit.errors import NoDeviceError, SetupError
from gpukit.github import alarms, api, gate, previews, recording, statuses
from gpukit.report import terminal

app = typer.Typer(
    no_args_is_help=True, help="The steps of the GitHub workflows: the check, the alarm, results and Pages."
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
    """Decide whether the event's push or comment starts a job, and if so set the outputs that the later jobs need."""
    event = api.read_event()
    done = gate.on_push(event["workflow_run"]) if "workflow_run" in event else gate.on_comment(api.read_comment_event())
    if isinstance(done, str):
        return print(done)
    with Path(api.setting("GITHUB_OUTPUT")).open("a") as outputs:
        outputs.write(f"job={done.job}\nbase={_full_hash(done.base)}\nhead={_full_hash(done.head)}\n")
        outputs.write(f"pull={done.pull:d}\ncheck={done.check}\n")


@app.command()
def probe() -> None:
    """Exit with 2 unless the driver finds a GPU, or asv's configuration says that the project needs none."""
    if report.Project.find().needs_gpu:
        try:
            print(f"The GPU is {find_gpu()}.")
        except LookupError as error:
            raise NoDeviceError(f"this runner has no GPU: {error}") from None


@app.command()
def bench(base: Commit, head: Commit, folder: Path) -> None:
    """Time both commits in turns, into FOLDER/results. A benchmark that fails is left for the report to show."""
    from gpukit.paired import PairedRun

    with progress.showing() as show:
        run = PairedRun(report.Project.find(), base, head, report=show)
        run.measure()
    run.save(folder / "results")


@app.command()
def post(
    job: Job,
    base: Commit,
    head: Commit,
    outcome: str,
    folder: Path,
    pull: Annotated[int | None, typer.Option(help="The pull request.", show_default="the comment's")] = None,
    check: Annotated[str, typer.Option(help="The name of the commit status.")] = statuses.CHECK,
) -> None:
    """Post what the job left in FOLDER, and set the status. Exits 1 unless OUTCOME is `success` and all passed."""
    number = pull or api.read_comment_event()["issue"]["number"]
    if not gate.finish(gate.Job(job, base, head, number, check), outcome, folder):
        raise typer.Exit(1)


@app.command()
def confirm(folder: Path) -> None:
    """Compare HEAD with the last measured commit, time again what looks slower, and write the alarms into FOLDER."""
    from gpukit.paired import Bisection, PairedRun
    from gpukit.paired.run import patterns_of

    project, confirmed = report.Project.find(), []
    rules, store = project.rules, report.Store(project.results)
    head = store.resolve("HEAD")
    alarms.write(folder, [])
    with progress.showing() as show:
        for base, suspects in alarms.suspects(project, store, head).items():
            run = PairedRun(project, base, head, patterns_of(suspects), rules, show)
            run.measure()
            if (comparison := run.comparison()) is None or comparison.why_empty:
                raise SetupError(f"the paired run compared nothing: {comparison and comparison.why_empty}")
            if comparison.has_findings:
                confirmed.append(comparison.only(lambda change: change.is_finding))
                alarms.write(folder, confirmed)  # in case the bisection runs out of time
        for place, comparison in enumerate(confirmed):
            (bisection := Bisection(project, comparison, rules, store, show)).measure()
            confirmed[place] = bisection.comparison()
            alarms.write(folder, confirmed)
    for comparison in confirmed:
        print_lines(terminal.comparison_lines(comparison, width()))
    if not confirmed:
        print("Nothing has got slower since the last measured commit, if there is one.")


@app.command()
def alarm(folder: Path) -> None:
    """Post the alarms in FOLDER to the one open issue about slowdowns, or open that."""
    found = alarms.read(folder)
    if not found:
        return print("There is no alarm.")
    with api.open_repository() as repository:
        print(alarms.post(repository, found, api.run_url()))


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
