"""The commands that read one or two commits: `gpukit compare`, `gpukit explain` and `gpukit export`."""

import enum
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpukit import report
from gpukit.cli import progress
from gpukit.cli.options import option
from gpukit.cli.output import deliver, print_lines, width
from gpukit.errors import ArgumentError, SetupError
from gpukit.report import explaining, tables, terminal
from gpukit.report import export as forms
from gpukit.report.git import commit_named
from gpukit.report.markdown import markdown
from gpukit.report.project import PEERS, config_above
from gpukit.report.results import IMPORTED
from gpukit.report.verdicts import Rules

INTERRUPTED = 130

Results = Annotated[
    Path | None, typer.Option(help="Any asv results folder, or a packed snapshot.", show_default="the project's")
]
Machine = Annotated[str | None, typer.Option(help="Only this machine's results.")]


class TableFormat(enum.StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


class RecordFormat(enum.StrEnum):
    JSON = "json"
    CSV = "csv"
    ACTION = "github-action-benchmark"


def compare(
    base: Annotated[str, typer.Argument(help="The earlier commit: a hash, its start, or a name that git knows.")],
    head: Annotated[
        str | None, typer.Argument(help="The later commit.", show_default="with --run, the working tree")
    ] = None,
    results: Results = None,
    form: Annotated[TableFormat, typer.Option("--format")] = TableFormat.TEXT,
    machine: Machine = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, help="The least change that counts, such as 0.05, for every case.")
    ] = None,
    run: Annotated[bool, typer.Option("--run", help="Time both now, in turns, in place of reading results.")] = False,
    bench: Annotated[list[str] | None, option("Only the cases that match. May be repeated.", metavar="REGEX")] = None,
    save: Annotated[Path | None, option("With --run, keep what it measures in this results folder.")] = None,
    bisect: Annotated[bool, typer.Option("--bisect", help="Narrow each change to its commit by paired runs.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="In text, list every case that did not change.")] = False,
) -> None:
    """Show what changed between two commits, and why. Exits 1 on a regression, and 2 if nothing was compared."""
    if run and (results or machine):
        raise ArgumentError("--run reads no stored results, so it takes neither --results nor --machine")
    if not run and (head is None or save):
        raise ArgumentError(f"{'the working tree as HEAD' if head is None else '--save'} needs --run")
    project = report.Project.find() if run or bisect else _project(results)
    rules, interrupted = _rules(project, threshold), False
    # A bisection needs no stored results, but starts from those that there are.
    folder = (results or project.results) if project and bisect else None
    store = report.Store(folder) if folder and folder.exists() else None
    if head is None or run or (project and bisect and not results and _unmeasured(project, store, base, head)):
        comparison, interrupted = _run(base, head, bench or [], rules, save and save.absolute())
    else:
        sides = store or _store(results), base, head, machine
        comparison = report.compare(*sides, rules.thresholds, rules.peers, bench=bench or (), project=project)
    if project and bisect and not interrupted:
        comparison, interrupted = _bisect(project, comparison, rules, store)
    if form is TableFormat.JSON:
        print(json.dumps(tables.as_json(comparison), indent=2))
    elif form is TableFormat.MARKDOWN:
        deliver(markdown(comparison), None)
    else:
        print_lines(terminal.comparison_lines(comparison, width(), everything=everything))
    if interrupted:
        raise typer.Exit(INTERRUPTED)
    if reason := comparison.why_empty:
        sys.stdout.flush()
        raise SetupError(f"nothing was compared: {reason}")
    if comparison.has_findings:
        raise typer.Exit(1)


def _run(
    base: str, head: str | None, bench: list[str], rules: Rules, save: Path | None
) -> tuple[report.Comparison, bool]:
    """A paired run's comparison, and whether Ctrl-C cut it short."""
    from gpukit.paired import PairedRun

    interrupted = False
    if save:
        save.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made should not cost a whole run
    with progress.showing() as show:
        run = PairedRun(report.Project.find(), base, head, bench, rules, show)
        try:
            run.measure()
        except KeyboardInterrupt:
            interrupted = True
    comparison = run.comparison()
    if interrupted:
        print(
            f"Interrupted{', so the verdicts are those so far' if comparison else ' before the first pair'}.",
            file=sys.stderr,
        )
    if comparison is None:
        raise typer.Exit(INTERRUPTED)
    if save:
        run.save(save)
    return comparison, interrupted


def _bisect(
    project: report.Project, comparison: report.Comparison, rules: Rules, store: report.Store | None
) -> tuple[report.Comparison, bool]:
    from gpukit.paired import Bisection

    with progress.showing() as show:
        bisection = Bisection(project, comparison, rules, store, show)
        try:
            bisection.measure()
        except KeyboardInterrupt:
            print("Interrupted, so not every change has been bisected.", file=sys.stderr)
            return bisection.comparison(), True
    return bisection.comparison(), False


def _unmeasured(project: report.Project, store: report.Store | None, *names: str) -> bool:
    """Say whether any of these commits lacks stored results of its own."""
    return not (store and all(store.has(commit_named(project.repository, name) or name) for name in names))


def explain(
    case: Annotated[str, typer.Argument(help="As `gpukit compare` prints it, or a part of that which no other has.")],
    commit: Annotated[str, typer.Argument(help="A hash, its start, or a name that git knows.")],
    later: Annotated[str | None, typer.Argument(metavar="[COMMIT]", help="A later commit, to show beside it.")] = None,
    results: Results = None,
    machine: Machine = None,
) -> None:
    """Show a case's kernels: their times, launch shapes, resources and instruction mixes."""
    store = _store(results)
    for number, found in enumerate(explaining.find(store, case, [commit, *filter(None, [later])], machine)):
        print_lines([*[""] * bool(number), *explaining.lines(found, store.unit(found[-1]), width())])


def export(
    commit: Annotated[str, typer.Argument(help="A hash, its start, or a name that git knows.")],
    results: Results = None,
    form: Annotated[RecordFormat, typer.Option("--format")] = RecordFormat.JSON,
    machine: Machine = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file to write in place of printing.")] = None,
) -> None:
    """Write a record for each case of a commit, with its parameters and hardware."""
    writers = {"json": forms.to_json, "csv": forms.to_csv, "github-action-benchmark": forms.to_github_action_benchmark}
    store = _store(results)
    lists = store.folder / "benchmarks.json", store.folder / IMPORTED
    inputs = store.folder, *lists, *store.folder.glob("*/*.json"), config_above(Path())
    deliver(writers[form](report.records(store, commit, machine)), output, filter(None, inputs))


def _store(results: Path | None) -> report.Store:
    return report.Store(results or report.Project.find_or_assume().results)


def _project(results: Path | None) -> report.Project | None:
    """Return the project that holds the results, if one does."""
    config = config_above(results or Path())
    return report.Project.find(config.parent) if config else None


def _rules(project: report.Project | None, threshold: float | None) -> Rules:
    thresholds = {"": threshold} if threshold is not None else project.thresholds if project else {}
    return Rules(thresholds, project.peers if project else [PEERS])
