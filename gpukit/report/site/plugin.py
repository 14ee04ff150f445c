"""The mkdocs plugin `gpukit`: puts asv's HTML under `asv/`, and figures wherever a page has a marker for one."""

import logging
import re
import tempfile
from html import escape
from pathlib import Path

from mkdocs.config import config_options
from mkdocs.config.base import LegacyConfig
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import BasePlugin
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from gpukit.errors import Error, SetupError
from gpukit.report.ancestry import ordered
from gpukit.report.project import Project
from gpukit.report.results import read_benchmarks
from gpukit.report.site import bars, changes, graphs, installing, plots, roofline
from gpukit.report.site.facts import Facts
from gpukit.report.site.gathering import gather

MARKER = re.compile(r"<!-- gpukit:(?P<kind>\w+) ?(?P<subject>.*?)(?: \| (?P<title>.*?))? -->")
STYLE = "assets/gpukit.css"

_log = logging.getLogger(__name__)


class Plugin(BasePlugin[LegacyConfig]):  # type: ignore[no-untyped-call]
    config_scheme = (("results", config_options.ListOfItems(config_options.Type(str), default=[])),)

    def on_config(self, config: MkDocsConfig) -> None:
        config.extra_css.insert(0, STYLE)
        if not config.site_url:  # its links start at the host's root, wherever the site is
            config.theme.static_templates.discard("404.html")

    def on_files(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        self._scratch = tempfile.TemporaryDirectory()
        merged, html = Path(self._scratch.name, "results"), Path(self._scratch.name, "asv")
        project = Project.find_or_assume(Path(config.config_file_path).parent)
        others = [project.root / source for source in self.config["results"]]
        results = gather([project.results, project.local_results], merged, others)
        self._facts = Facts(
            project, ordered(results, [project.repository]), read_benchmarks(merged / "benchmarks.json")
        )
        self._lacks = graphs.publish(project, merged, html)
        for sentence in self._lacks:
            _log.warning("%s", sentence)
        for path in filter(Path.is_file, html.rglob("*")):
            files.append(File.generated(config, f"asv/{path.relative_to(html).as_posix()}", abs_src_path=str(path)))
        files.append(File.generated(config, STYLE, abs_src_path=str(graphs.ASSETS / "site.css")))
        return files

    def on_page_content(self, html: str, /, *, page: Page, config: MkDocsConfig, files: Files) -> str:
        # By now Markdown is done, so nothing in a result file can be read as any.
        try:
            return MARKER.sub(lambda marker: self._fill(page, files, **marker.groupdict("")), html)
        except Error as error:
            raise SetupError(f"{page.file.src_uri}: {error}") from None

    def on_post_build(self, *, config: MkDocsConfig) -> None:
        self._scratch.cleanup()
        out = Path(config.site_dir)
        shown = (path.name for path in out.iterdir() if not path.name.startswith("."))
        installing.write_manifest(out, installing.files_in(out, shown))

    def _fill(self, page: Page, files: Files, kind: str, subject: str, title: str) -> str:
        facts, root = self._facts, "../" * page.url.count("/")

        def address_of(source: str) -> str:
            path, sign, anchor = source.partition("#")
            if not (file := files.get_file_from_path(path)):
                raise SetupError(f"{facts.project.targets.name} names the page {path}, which the site does not have")
            return file.url_relative_to(page.file) + sign + anchor

        if kind == "scoreboard":
            lacks = "".join(f'<p class="gk-lack">{_with_code(sentence)}</p>' for sentence in self._lacks)
            return lacks + bars.board(facts, subject, root, address_of)
        if kind == "changes":
            return changes.listing(facts, subject, root)
        if kind == "value":
            return facts.newest_time(subject, root)
        if kind == "roofline":
            arithmetic, _, prefix = subject.partition(" ")
            return roofline.figures(facts, arithmetic, prefix, title)
        if kind in ("throughput", "time"):
            _, against, pattern = subject.split(" ", 2) if re.match(r"against \w+ ", subject) else ("", "", subject)
            return plots.figures(pattern, facts.results, times=kind == "time", against=against, title=title)
        known = "scoreboard, changes, value, throughput, time or roofline"
        raise SetupError(f"there is no marker gpukit:{kind}; use {known}")


def _with_code(sentence: str) -> str:
    return re.sub(r"`(.+?)`", r"<code>\1</code>", escape(sentence))
