"""`gpukit init`."""

from pathlib import Path
from typing import Annotated

import typer

from gpukit import scaffold
from gpukit.cli.output import printable


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The root of the repository.")] = Path(),
    source: Annotated[
        str | None,
        typer.Option(help="The URL that pip gets gpukit from.", show_default="where this one came from"),
    ] = None,
) -> None:
    """Add asv, a sample benchmark, the site and the workflows to a project. Nothing is overwritten."""
    outcome = scaffold.init(folder, source)
    lines = [*(f"created {name}" for name in outcome.created), *(f"kept    {name}" for name in outcome.kept), ""]
    print(printable("\n".join([*lines, *outcome.advice, "Next: commit, then run `asv run HEAD^!` and `gpukit site`."])))
