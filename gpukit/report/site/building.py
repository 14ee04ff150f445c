"""Builds the site with mkdocs."""

import contextlib
import io
import json
import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from gpukit import files
from gpukit.errors import SetupError
from gpukit.extras import require
from gpukit.report.project import Project
from gpukit.report.site.installing import install

MANUALS = ("mkdocs.yml", "mkdocs.yaml")
FRONT_PAGE = Path(__file__).with_name("front_page") / "index.md"

_PALETTE = [
    {
        "media": "(prefers-color-scheme: light)",
        "scheme": "default",
        "toggle": {"icon": "material/weather-night", "name": "Dark"},
    },
    {
        "media": "(prefers-color-scheme: dark)",
        "scheme": "slate",
        "toggle": {"icon": "material/weather-sunny", "name": "Light"},
    },
]


@dataclass(frozen=True)
class Summary:
    """What a site shows."""

    commits: int
    cases: int
    changes: int
    regressions: int


def build_site(
    project: Project,
    out: files.PathLike,
    results: Iterable[files.PathLike] = (),
    progress: Callable[[str], None] | None = None,
) -> Summary:
    """Build the manual into `out`, with the pages of results and asv's HTML. If the build fails, `out` stays as it was.

    `results` are packed snapshots or results folders, which are shown together with the project's own.
    `progress` is told of each step.
    """
    for module in ("mkdocs", "material", "asv"):
        require(module, "site")
    from mkdocs.commands.build import build
    from mkdocs.config import load_config
    from mkdocs.exceptions import MkDocsException

    from gpukit.report.site.plugin import Plugin

    out = Path(out).resolve()
    if out.exists() and not out.is_dir():
        raise SetupError(f"{out} is not a folder")
    others, manual = [str(Path(source).absolute()) for source in results], manual_of(project.root)
    # Plugins and Markdown extensions take paths from the current folder, as under `mkdocs build`.
    with tempfile.TemporaryDirectory() as built, contextlib.chdir(project.root):
        try:
            source = str(manual) if manual else io.StringIO(json.dumps(_without_manual(project)))
            config = load_config(source, config_file_path=str(manual or project.root / MANUALS[0]), site_dir=built)
            if out.is_relative_to(Path(config.docs_dir).resolve()):
                raise SetupError(f"{out} is among the manual's sources; choose another folder")
            if "gpukit" not in config.plugins:
                config.plugins["gpukit"] = added = Plugin()
                added.load_config({})
                added.unlisted = True
            plugin = cast(Plugin, config.plugins["gpukit"])
            plugin.progress = progress or plugin.progress
            plugin.config["results"] += others
            config.plugins.on_startup(command="build", dirty=False)
            try:
                build(config)
            finally:
                config.plugins.on_shutdown()
        except MkDocsException as error:
            raise SetupError(f"mkdocs failed: {error.format_message()}") from None
        install(Path(built), out)
    return plugin.summary


def manual_of(root: Path) -> Path | None:
    """Return mkdocs's configuration in this folder."""
    return next((root / name for name in MANUALS if os.path.lexists(root / name)), None)


def _without_manual(project: Project) -> dict[str, Any]:
    """Return mkdocs's configuration for a project that has none: a front page beside the results."""
    return {
        "site_name": str(project.config.get("project", "Benchmarks")),
        "docs_dir": str(FRONT_PAGE.parent),
        "use_directory_urls": False,
        "theme": {"name": "material", "font": False, "palette": _PALETTE},
        "plugins": ["gpukit"],
    }
