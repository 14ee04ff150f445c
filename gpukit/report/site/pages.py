"""The pages of results. Each is a page of the manual, which a script fills from data files of its own."""

import shutil
from collections.abc import Sequence
from html import escape
from pathlib import Path

from gpukit.errors import SetupError
from gpukit.report.site import cases, commits, comparing, npm
from gpukit.report.site.changes import Entry
from gpukit.report.site.facts import Facts
from gpukit.report.site.history import History
from gpukit.report.site.links import FOLDER, Links
from gpukit.report.site.writing import ASSETS, write_files

FORMAT = 1
"""The version of the data files, which names their folder. Every build writes them with the scripts that read them."""

TITLES = {
    "changes": "Changes",
    "cases": "Cases",
    "commits": "Commits",
    "compare": "Compare",
    "case": "Case",
    "commit": "Commit",
}
LISTED = ("changes", "cases", "commits", "compare")
"""The other pages need an id in their address."""

_NEEDS = {"The pages of cases have no charts": npm.UPLOT, "Commits cannot be compared in the browser": npm.PYODIDE}


def source(name: str) -> str:
    excluded = "" if name in LISTED else "search: {exclude: true}\n"
    return f"---\nhide: [toc, navigation]\n{excluded}---\n\n# {TITLES[name]}\n\n<!-- gpukit:page {name} -->\n"


def content(name: str, history: History, links: Links, lacks: str) -> str:
    """Return a page's HTML, with the links to the others."""
    others = [links.page(other, TITLES[other]) for other in LISTED]
    others.append(f'<a href="{links.root}asv/index.html">asv\'s graphs</a>')
    folder = f"{links.root}{FOLDER}"
    settings = {
        "view": name,
        "data": f"{folder}/data/{FORMAT}/",
        "pages": f"{folder}/",
        "suffix": links.suffix,
        "graphs": f"{links.root}asv/",
        "commit-url": links.commit_url,
        "project": str(history.project.config.get("project", "this project")),
    }
    attributes = " ".join(f'data-{key}="{escape(value)}"' for key, value in settings.items())
    return (
        f'<div data-search-exclude=""><nav class="gk-links" aria-label="Results">{" ".join(others)}</nav>{lacks}'
        f"<gk-page {attributes}><p>This page needs JavaScript and a server, as in <code>python3 -m http.server</code>."
        f'</p></gk-page><script type="module" src="{folder}/scripts/main.js"></script></div>'
    )


def fetch_libraries(history: History, out: Path) -> list[str]:
    """Copy the pages' libraries into `out`. Return a sentence for each that could not be had."""
    lacks = []
    for loss, package in _NEEDS.items() if history.commits else ():
        try:
            npm.copy([package], out)
        except SetupError as error:
            lacks.append(f"{loss}, because {error}.")
    return lacks


def publish(history: History, facts: Facts, entries: Sequence[Entry], out: Path) -> None:
    shutil.copytree(ASSETS / "results", out / "scripts", copy_function=shutil.copyfile, dirs_exist_ok=True)
    data = out / "data" / str(FORMAT)
    write_files(data, commits.data_files(history, entries))
    write_files(data, cases.data_files(history, facts, entries))
    write_files(data, comparing.data_files(history))
