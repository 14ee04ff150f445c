"""The commands that read results: `gpukit scoreboard` and `gpukit site`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

import typer

from gpukit import report
from gpukit.cli.output import print_table, printable
from gpukit.report.scoreboard import HEADINGS, NUMERIC, by_machine, footnotes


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
    rows = report.scoreboard(report.read_targets(project.targets), report.read_results(folder))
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
    """Build the manual, with asv's graphs under asv/. Exits 1 if a benchmark fails."""
    project = report.Project.find_or_assume()
    out = out or project.root / "site"
    if benchmark and project.git("rev-parse", "HEAD") is None:
        print("Nothing is timed: asv needs a commit, and this copy of the project has no git history.")
        benchmark = False
    passed = not benchmark or project.benchmark_head()
    report.build_site(project, out, results or ())
    print(printable(f"The site is in {out}"))
    if not passed:
        print("asv could not time all of HEAD; `asv run --show-stderr 'HEAD^!'` says why.")
        raise typer.Exit(1)
