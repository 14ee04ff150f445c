"""An mkdocs hook that writes the reference of the command line from the commands themselves."""

import re
from typing import Any

import typer
from typer.cli import get_docs_for_click

from gpukit.cli.app import app

MARKER = "<!-- commands -->"


def on_page_markdown(markdown: str, **_: Any) -> str:
    if MARKER not in markdown:
        return markdown
    command = typer.main.get_command(app)
    text = get_docs_for_click(obj=command, ctx=typer.Context(command), name="gpukit")
    text = re.sub(r"\* `--help`.*\n|\*\*Commands\*\*:\n\n(\* .*\n)+", "", text.partition("\n")[2])
    return markdown.replace(MARKER, re.sub(r"\*\*Usage\*\*:\n|\*\*Options\*\*:\n\n(?!\* )", "", text))
