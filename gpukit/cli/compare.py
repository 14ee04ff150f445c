"""The commands that read one or two commits: `gpukit compare` and `gpukit export`."""

import enum
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpukit import report
from gpukit.cli.output import deliver, print_table, printable
from gpukit.report import export as forms
from gpukit.report import tables
from gpukit.report.project import config_above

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
    head: Annotated[str, typer.Argument(help="The later commit.")],
    results: Results = None,
    form: Annotated[TableFormat, typer.Option("--format")] = TableFormat.TEXT,
    machine: Machine = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, help="The least change that counts, such as 0.05, for every case.")
    ] = None,
) -> None:
    """Show what changed between two commits, and why. Exits 1 on a regression or a newly failing benchmark."""
    thresholds = _thresholds(results) if threshold is None else {"": threshold}
    comparison = report.compare(_store(results), base, head, machine, thresholds)
    if form is TableFormat.JSON:
        print(json.dumps(tables.as_json(comparison), indent=2))
    elif form is TableFormat.MARKDOWN:
        sys.stdout.buffer.write(tables.markdown(comparison).encode())
    else:
        for section in comparison.sections:
            print(printable("\n".join([section.title, *section.notes])), end="\n\n")
            headings = tables.headings(comparison)
            print_table(headings, map(tables.cells, section.changes), numeric=headings[1:4])
            print()
        print(tables.summary(comparison))
    if comparison.has_findings:
        raise typer.Exit(1)


def export(
    commit: Annotated[str, typer.Argument(help="A hash, its start, or a name that git knows.")],
    results: Results = None,
    form: Annotated[RecordFormat, typer.Option("--format")] = RecordFormat.JSON,
    machine: Machine = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file to write in place of printing.")] = None,
) -> None:
    """Write a record for each case of a commit, with its parameters and hardware."""
    writers = {"json": forms.to_json, "csv": forms.to_csv, "github-action-benchmark": forms.to_github_action_benchmark}
    deliver(writers[form](report.records(_store(results), commit, machine)), output)


def _store(results: Path | None) -> report.Store:
    if results is None and Path("results/benchmarks.json").exists() and not config_above(Path()):
        results = Path("results")
    return report.Store(results or report.Project.find().results)


def _thresholds(results: Path | None) -> dict[str, float]:
    """Those of the project that holds the results, if one does."""
    config = config_above(results or Path())
    return report.Project.find(config.parent).thresholds if config else {}
