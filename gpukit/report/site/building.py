"""Builds the site, and puts it in place without touching files that an earlier build did not write."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from gpukit import files
from gpukit.errors import SetupError
from gpukit.extras import require
from gpukit.report.project import Project
from gpukit.report.results import load

MANIFEST = ".gpukit-site.json"
"""Lists the files and folders at the top of a site that its build wrote."""

FORMAT = 1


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
            config = load_config(str(project.root / "mkdocs.yml"), site_dir=built)
            if "gpukit" not in config.plugins:
                raise SetupError(f"{config.config_file_path} must list `gpukit` under `plugins`")
            if out.is_relative_to(Path(config.docs_dir).resolve()):
                raise SetupError(f"{out} is among the manual's sources; choose another folder")
            config.plugins["gpukit"].config["results"] += [str(Path(source).absolute()) for source in results]
            build(config)
        except MkDocsException as error:
            raise SetupError(f"mkdocs failed: {error.format_message()}") from None
        install(Path(built), out)


def install(built: Path, out: Path) -> None:
    """Replace the last build in `out`. Whatever else is there stays, such as `.git` or `CNAME`."""
    out.mkdir(parents=True, exist_ok=True)
    present, new = ({path.name for path in folder.iterdir()} - {MANIFEST} for folder in (out, built))
    old = present & _read_manifest(out)
    if clashes := sorted(new & (present - old)):
        raise SetupError(f"{out / clashes[0]} is not from an earlier build; remove it or choose another folder")
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as swap:
        arriving, leaving = Path(swap, "new"), Path(swap, "old")
        shutil.copytree(built, arriving)  # the slow part, and the one that can fill the disk, comes first
        leaving.mkdir()
        write_manifest(out, old | new)
        for name in old:
            (out / name).rename(leaving / name)
        for name in new:
            (arriving / name).rename(out / name)
    write_manifest(out, new)


def write_manifest(out: Path, names: Iterable[str]) -> None:
    files.write_text(out / MANIFEST, json.dumps({"version": FORMAT, "entries": sorted(names)}))


def _read_manifest(out: Path) -> set[str]:
    try:
        return set(load(out / MANIFEST, FORMAT)["entries"])
    except (OSError, ValueError, KeyError, TypeError):
        return set()
