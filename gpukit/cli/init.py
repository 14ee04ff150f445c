"""`gpukit init`."""

from pathlib import Path
from typing import Annotated

import typer

from gpukit import scaffold
from gpukit.cli.options import option
from gpukit.cli.output import printable


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The root of the repository.")] = Path(),
    source: Annotated[
        str | None,
        typer.Option(help="The URL that pip gets gpukit from.", show_default="where this one came from"),
    ] = None,
    build: Annotated[
        str | None, option("A shell command that builds the project, if pip does not.", metavar="COMMAND")
    ] = None,
    run: Annotated[
        str | None,
        option("A shell command that runs your own harness, and writes to {output} or prints.", metavar="COMMAND"),
    ] = None,
    workflows: Annotated[bool, typer.Option(help="Whether to add GitHub's workflows.")] = True,
) -> None:
    """Add asv, a sample benchmark, the site and the workflows to a project. Nothing is overwritten."""
    outcome = scaffold.init(folder, source, build=build, run=run, with_workflows=workflows)
    lines = [*(f"created {name}" for name in outcome.created), *(f"kept    {name}" for name in outcome.kept), ""]
    timing = "gpukit snapshot run HEAD" if outcome.has_command else "asv run HEAD^!"
    steps = [
        "Next: commit. `gpukit compare HEAD --run` then times your edits against HEAD.",
        f"For a history, run `{timing}` and `gpukit site`.",
    ]
    print(printable("\n".join([*lines, *outcome.advice, *steps])))
