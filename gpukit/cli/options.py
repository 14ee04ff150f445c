"""A short way to declare an option."""

from typing import Any

import typer


def option(purpose: str, default: str | bool = False, *, metavar: str | None = None, panel: str | None = None) -> Any:
    """Declare an option. `default` says in words what holds without it."""
    return typer.Option(help=purpose, show_default=default, metavar=metavar, rich_help_panel=panel)
