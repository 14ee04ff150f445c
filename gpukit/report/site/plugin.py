"""The mkdocs plugin `gpukit`: adds the pages of results and asv's HTML, and fills in the markers of a page."""

import dataclasses
import logging
import re
import shutil
import tempfile
from html import escape
from pathlib import Path

from mkdocs.config import config_options
from mkdocs.config.base import LegacyConfig
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import BasePlugin
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

from gpukit.errors import Error, SetupError
from gpukit.report.project import Project
from gpukit.report.scoreboard import unmatched
from gpukit.report.site import bars, graphs, installing, pages, plots, recent, roofline
from gpukit.report.site.building import FRONT_PAGE, Summary
from gpukit.report.site.changes import STANDING, all_changes
from gpukit.report.site.facts import Facts
from gpukit.report.site.history import History, Progress
from gpukit.report.site.links import FOLDER, Links
from gpukit.report.site.writing import ASSETS

MARKER = re.compile(r"<!-- gpukit:(?P<kind>\w+) ?(?P<subject>.*?)(?: \| (?P<title>.*?))? -->")
STYLE = "assets/gpukit.css"

_log = logging.getLogger(__name__)


class Plugin(BasePlugin[LegacyConfig]):  # type: ignore[no-untyped-call]
    config_scheme = (("results", config_options.ListOfItems(config_options.Type(str), default=[])),)
    progress: Progress = staticmethod(lambda _: None)
    unlisted = False
    """Whether the site's configuration does not list this plugin. No page of its own then leads to the results."""

    @property
    def summary(self) -> Summary:
        cases = {(line.benchmark, line.params) for _, line in self._history.lines() if line.has_run}
        listed = [entry for entry in self._changes if entry.commit.branches]
        return Summary(len(self._history.commits), len(cases), len(listed), sum(e.status == STANDING for e in listed))

    def on_config(self, config: MkDocsConfig) -> None:
        config.extra_css.insert(0, STYLE)
        if self.unlisted and config.nav is not None:
            config.nav.append({"Benchmarks": [f"{FOLDER}/{name}.md" for name in ("index", *pages.LISTED)]})
        if not config.site_url:  # its links start at the host's root, wherever the site is
            config.theme.static_templates.discard("404.html")

    def on_files(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        self._scratch = tempfile.TemporaryDirectory()
        self._libraries = Path(self._scratch.name, "libraries")
        project = Project.find_or_assume(Path(config.config_file_path).parent)
        others = [project.root / source for source in self.config["results"]]
        self._history = History.read(project, Path(self._scratch.name, "results"), others, self.progress)
        self._changes = all_changes(self._history)
        self._facts = Facts(project, self._history.newest, self._history.benchmarks)
        self._links = Links("../", "/" if config.use_directory_urls else ".html", project.commit_url)
        self.progress("Writing the manual")
        front_page, lacks = graphs.front_page(self._history, self._links, self._libraries / "asv")
        self._lacks = [*self._history.lacks, *lacks, *pages.fetch_libraries(self._history, self._libraries / FOLDER)]
        self._lacks += unmatched(self._facts.board.targets, self._facts.results)
        for sentence in self._lacks:
            _log.warning("%s", sentence)
        added = [File.generated(config, "asv/index.html", content=front_page)]
        added.append(File.generated(config, STYLE, abs_src_path=str(ASSETS / "site.css")))
        if self.unlisted:
            overview = FRONT_PAGE.read_text("utf-8").replace("](", "](../")
            added.append(File.generated(config, f"{FOLDER}/index.md", content=overview))
        for name in pages.TITLES:
            listed = name in pages.LISTED and config.nav is None  # a nav that the project wrote may name them itself
            inclusion = InclusionLevel.INCLUDED if listed else InclusionLevel.NOT_IN_NAV
            added.append(File.generated(config, f"{FOLDER}/{name}.md", content=pages.source(name), inclusion=inclusion))
        for file in added:
            if files.get_file_from_path(file.src_uri):
                raise SetupError(f"gpukit writes {file.src_uri} itself; give the manual's own file another name")
            files.append(file)
        return files

    def on_page_content(self, html: str, /, *, page: Page, config: MkDocsConfig, files: Files) -> str:
        # By now Markdown is done, so nothing in a result file can be read as any.
        try:
            return MARKER.sub(lambda marker: self._fill(page, files, **marker.groupdict("")), html)
        except Error as error:
            raise SetupError(f"{page.file.src_uri}: {error}") from None

    def on_post_build(self, *, config: MkDocsConfig) -> None:
        # These are thousands of files, so they go straight to the site.
        self.progress("Writing the pages of results")
        out = Path(config.site_dir)
        if self._libraries.exists():
            shutil.copytree(self._libraries, out, dirs_exist_ok=True)
        pages.publish(self._history, self._facts, self._changes, out / FOLDER)
        graphs.publish(self._history, self._changes, self._links, out / "asv")
        self._scratch.cleanup()
        shown = (path.name for path in out.iterdir() if not path.name.startswith("."))
        installing.write_manifest(out, installing.files_in(out, shown))

    def _fill(self, page: Page, files: Files, kind: str, subject: str, title: str) -> str:
        facts, links = self._facts, dataclasses.replace(self._links, root="../" * page.url.count("/"))

        def address_of(source: str) -> str:
            path, sign, anchor = source.partition("#")
            if not (file := files.get_file_from_path(path)):
                raise SetupError(f"{facts.project.targets.name} names the page {path}, which the site does not have")
            return file.url_relative_to(page.file) + sign + anchor

        lacks = "".join(f'<p class="gk-lack">{_with_code(sentence)}</p>' for sentence in self._lacks)
        if kind == "scoreboard":
            return lacks + bars.board(facts, subject, links, address_of)
        if kind == "changes":
            return recent.listing(self._history, self._changes, subject, links)
        if kind == "page" and subject in pages.TITLES:
            return pages.content(subject, self._history, links, lacks if subject == "commits" else "")
        if kind == "value":
            return facts.newest_time(subject, links)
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
