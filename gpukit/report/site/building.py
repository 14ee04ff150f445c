"""Builds the site with mkdocs."""

import io
import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gpukit import files
from gpukit.errors import SetupError
from gpukit.extras import require
from gpukit.report.project import Project
from gpukit.report.site.installing import install

FRONT_PAGE = Path(__file__).with_name("front_page") / "index.md"


def build_site(project: Project, out: files.PathLike, results: Iterable[files.PathLike] = ()) -> None:
    """Build the manual into `out`, with asv's HTML under `asv/`. If the build fails, `out` stays as it was.

    `results` are packed snapshots or results folders, which are shown together with the project's own.
    """
    for module in ("mkdocs", "material", "asv"):
        require(module, "site")
    from mkdocs.commands.build import build
    from mkdocs.config import load_config
    from mkdocs.exceptions import MkDocsException

    out = Path(out).resolve()
    if out.exists() and not out.is_dir():
        raise SetupError(f"{out} is not a folder")
    with tempfile.TemporaryDirectory() as built:
        try:
            manual = project.root / "mkdocs.yml"
            source = str(manual) if os.path.lexists(manual) else io.StringIO(json.dumps(_without_manual(project)))
            config = load_config(source, config_file_path=str(manual), site_dir=built)
            if "gpukit" not in config.plugins:
                raise SetupError(f"{config.config_file_path} must list `gpukit` under `plugins`")
            if out.is_relative_to(Path(config.docs_dir).resolve()):
                raise SetupError(f"{out} is among the manual's sources; choose another folder")
            config.plugins["gpukit"].config["results"] += [str(Path(source).absolute()) for source in results]
            build(config)
        except MkDocsException as error:
            raise SetupError(f"mkdocs failed: {error.format_message()}") from None
        install(Path(built), out)


def _without_manual(project: Project) -> dict[str, Any]:
    """Return mkdocs's configuration for a project that has none: one page, with the changes and the graphs."""
    return {
        "site_name": str(project.config.get("project", "Benchmarks")),
        "docs_dir": str(FRONT_PAGE.parent),
        "use_directory_urls": False,
        "theme": {"name": "material", "font": False},
        "plugins": ["gpukit"],
    }
