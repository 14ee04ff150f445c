"""The commands that read results: `gpukit scoreboard` and `gpukit site`."""

import dataclasses
import json
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from gpukit import report
from gpukit.bench.quantities import counted
from gpukit.cli import progress
from gpukit.cli.output import print_lines, print_table, printable, width
from gpukit.report.scoreboard import (
    HEADINGS,
    NUMERIC,
    by_machine,
    every_case,
    footnotes,
    histories,
    newest_rows,
    unmatched,
)
from gpukit.report.site.timing import Outcome, time_head
from gpukit.report.terminal import wrapped

MAX_FAILURES = 5


def scoreboard(
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list, with times in seconds.")] = False,
    results: Annotated[
        Path | None,
        typer.Option(exists=True, help="A results folder or a packed snapshot, in place of the project's results."),
    ] = None,
) -> None:
    """Show gpukit, its peer and the hardware's limit side by side, from the newest results."""
    project = report.Project.find_or_assume()
    folder = results or project.results
    found, targets = report.read_results(folder), project.board.targets
    history = histories(found)
    rows = newest_rows(targets, history) or newest_rows(every_case(history), history)
    for sentence in unmatched(targets, found):
        print(printable(sentence), file=sys.stderr)
    if as_json:
        print(json.dumps([dataclasses.asdict(row) for row in rows], indent=2))
    elif not rows:
        print(printable(f"{folder} has no GPU results. `asv run` makes some on a machine with a GPU."))
    else:
        for number, (title, group) in enumerate(by_machine(rows).items()):
            print(("\n" if number else "") + printable(title), end="\n\n")
            print_table(HEADINGS, (row.cells() for row in group), NUMERIC)
            for note in footnotes(group):
                print(f"\n{printable(note)}")


def site(
    out: Annotated[Path | None, typer.Option(help="Where to build it.", show_default="the project's site/")] = None,
    benchmark: Annotated[
        bool, typer.Option("--benchmark", help="First time HEAD on this machine, into .asv/results.")
    ] = False,
    results: Annotated[
        list[Path] | None,
        typer.Option(exists=True, help="A packed snapshot or a results folder to show as well. May be repeated."),
    ] = None,
) -> None:
    """Build the manual, with the pages of results and asv's graphs. Exits 1 if a benchmark fails."""
    project = report.Project.find_or_assume()
    out = out or project.root / "site"
    if benchmark and project.git("rev-parse", "HEAD") is None:
        print("Nothing is timed: asv needs a commit, and this copy of the project has no git history.")
        benchmark = False
    with progress.showing() as show:
        timed = time_head(project, show) if benchmark else None
        summary = report.build_site(project, out, results or (), show)
    shown = f"{counted(summary.cases, 'case')} on {counted(summary.commits, 'commit')}"
    found = f"{counted(summary.changes, 'change')} and {counted(summary.regressions, 'standing regression')}"
    for sentence in [*(_timing(timed) if timed else ()), f"The site has {shown}, with {found}."]:
        print_lines(wrapped(sentence, width(), later="  "))
    serve = shlex.join(["python3", "-m", "http.server", "--bind", "127.0.0.1", "--directory", _near(out)])
    print_lines([f"To browse it, run  {serve}", "and open           http://127.0.0.1:8000/"])
    if timed and not timed.passed:
        raise typer.Exit(1)


def _timing(timed: Outcome) -> Iterator[str]:
    skipped = sum(result.skipped for result in timed.results)
    yield f"Timed {counted(len(timed.results) - skipped - len(timed.failed), 'case')} of HEAD."
    if skipped:
        yield f"Skipped {counted(skipped, 'case')}" + (f": {timed.why_skipped}" if timed.why_skipped else ".")
    for result in timed.failed[:MAX_FAILURES]:
        yield f"Failed: {result.label}" + (f": {result.record.reason}" if result.record.reason else "")
    if len(timed.failed) > MAX_FAILURES:
        yield f"{counted(len(timed.failed) - MAX_FAILURES, 'more case')} failed."
    yield f"asv's output is in {_near(timed.log)}" + ("." if timed.passed else ", and says why it could not time all.")


def _near(path: Path) -> str:
    """Spell a path from the current folder, if it lies within that."""
    whole = path.absolute()
    return str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)
