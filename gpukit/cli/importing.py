"""`gpukit import`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gpukit.bench.quantities import counted
from gpukit.cli.options import option
from gpukit.cli.output import print_lines
from gpukit.errors import ArgumentError
from gpukit.report.importers import Run, read_runs, store_runs
from gpukit.report.measures import Measure, is_rate
from gpukit.report.project import Project
from gpukit.report.results import read_benchmarks


def import_files(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="A harness's output, or a Criterion folder.")],
    commit: Annotated[
        str | None,
        typer.Option(metavar="REV", help="The commit that was measured.", show_default="the file's, or else HEAD"),
    ] = None,
    machine: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where it was measured.", show_default="the file's GPU or CPU")
    ] = None,
    results: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The results folder.", show_default="the project's, or results")
    ] = None,
    higher_is_better: Annotated[
        str | None, option("The benchmarks for which more is better, where the file does not say.", metavar="REGEX")
    ] = None,
) -> None:
    """Store the output of NVBench, Google Benchmark, Criterion and other harnesses as asv results."""
    folder = results or Project.find_or_assume(empty=True).results
    sources = {str(path): _directed(read_runs(path), higher_is_better) for path in paths}
    runs, changed = store_runs(sources, folder, commit, machine)
    values = [each.value for run in runs for each in run.measurements]
    ended = {"failed": values.count(None), "skipped": sum(value != value for value in values)}
    details = ", ".join(f"{count:,} {how}" for how, count in ended.items() if count)
    commits = {str(run.commit) for run in runs}
    which = counted(len(commits), "commit") if len(commits) > 1 else commits.pop()[:8]
    names = list(dict.fromkeys(run.setting["machine"] for run in runs))
    machines = f"the machine{'s' * (len(names) > 1)} {', '.join(map(repr, names))}"
    outcome = f"Wrote {counted(changed, 'file')} in {folder}." if changed else f"Nothing changed in {folder}."
    read = counted(len(values), "result") + (f" ({details})" if details else "")
    print_lines([f"Read {read} of {which}, on {machines}.", outcome, *_guesses(runs, folder)])


def _directed(runs: list[Run], pattern: str | None) -> list[Run]:
    if pattern is None:
        return runs
    try:
        wanted = re.compile(pattern)
    except re.error as error:
        raise ArgumentError(f"--higher-is-better {pattern} is no regular expression: {error}") from None
    return [
        replace(
            run,
            measurements=[replace(m, higher_is_better=True) if wanted.search(m.name) else m for m in run.measurements],
        )
        for run in runs
    ]


def _guesses(runs: Iterable[Run], folder: Path) -> list[str]:
    """Name the units whose direction neither the file, nor the unit, nor an earlier import has given."""
    listed = read_benchmarks(folder / "benchmarks.json")
    undirected = {
        each.unit
        for run in runs
        for each in run.measurements
        if each.higher_is_better is None and "higher_is_better" not in listed.get(each.name, {})
    }
    units = sorted(repr(unit) for unit in undirected if not (Measure(unit).is_time or is_rate(unit)))
    return [f"Lower counts as better for {', '.join(units)}. If that is wrong, add --higher-is-better REGEX."] * bool(
        units
    )
