"""The mkdocs plugin `gpukit`: puts asv's HTML under `asv/`, and scoreboards and plots where a page asks."""

import re
import tempfile
import urllib.parse
from collections.abc import Sequence
from html import escape
from pathlib import Path

from mkdocs.config import config_options
from mkdocs.config.base import LegacyConfig
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import BasePlugin
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from mkdocs.utils import get_relative_url

from gpukit.report import history, plots, site
from gpukit.report.project import Project
from gpukit.report.scoreboard import HEADINGS, NUMERIC, Row, by_machine, footnotes, scoreboard
from gpukit.report.targets import read_targets

MARKER = "<!-- gpukit:scoreboard -->"
PLOT = re.compile(r"<!-- gpukit:(?:throughput|time against (\w+)) (.+?) -->")
HISTORY = "asv/index.html"


class Plugin(BasePlugin[LegacyConfig]):  # type: ignore[no-untyped-call]
    config_scheme = (("results", config_options.ListOfItems(config_options.Type(str), default=[])),)

    def on_files(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        self._project = project = Project.find(Path(config.config_file_path).parent)
        self._scratch = tempfile.TemporaryDirectory()
        merged, html = Path(self._scratch.name, "results"), Path(self._scratch.name, "asv")
        others = [project.root / source for source in self.config["results"]]
        self._results = history.merge([project.results, project.local_results], merged, others)
        history.publish(project, merged, html)
        for path in filter(Path.is_file, html.rglob("*")):
            files.append(File.generated(config, f"asv/{path.relative_to(html).as_posix()}", abs_src_path=str(path)))
        return files

    def on_page_content(self, html: str, /, *, page: Page, config: MkDocsConfig, files: Files) -> str:
        # By now Markdown is done, so nothing in a result file can be read as any.
        html = PLOT.sub(lambda marker: plots.figures(marker[2], self._results, marker[1]), html)
        if MARKER not in html:
            return html
        rows = scoreboard(read_targets(self._project.targets), self._results)
        return html.replace(MARKER, tables(rows, get_relative_url(HISTORY, page.url)))

    def on_post_build(self, *, config: MkDocsConfig) -> None:
        self._scratch.cleanup()
        out = Path(config.site_dir)
        site.write_manifest(out, [path.name for path in out.iterdir() if not path.name.startswith(".")])


def tables(rows: Sequence[Row], history_url: str) -> str:
    """A table for each machine. A benchmark's name leads to its history."""
    if not rows:
        return "<p>There are no GPU results yet. <code>asv run</code> makes some on a machine with a GPU.</p>"
    parts = []
    for title, group in by_machine(rows).items():
        parts.append(f"<h3>{escape(title)}</h3>\n<table>\n<thead>{_line('th', list(map(escape, HEADINGS)))}</thead>")
        parts.extend(["<tbody>", *(_line("td", _cells(row, history_url)) for row in group), "</tbody>\n</table>"])
        parts.extend(f"<p><small>{escape(note)}</small></p>" for note in footnotes(group))
    return "\n".join(parts)


def _cells(row: Row, history_url: str) -> list[str]:
    name, *figures, commit = map(escape, row.cells())
    link = f"{history_url}#{urllib.parse.quote(row.benchmark)}?machine={urllib.parse.quote(row.machine)}"
    return [
        f'<a href="{escape(link)}">{name}</a><br><small>{escape(row.work)}</small>',
        *figures,
        f"<code>{commit}</code>",
    ]


def _line(tag: str, cells: Sequence[str]) -> str:
    styles = (' style="text-align: right; white-space: nowrap"' if name in NUMERIC else "" for name in HEADINGS)
    return (
        "<tr>" + "".join(f"<{tag}{style}>{cell}</{tag}>" for style, cell in zip(styles, cells, strict=True)) + "</tr>"
    )
