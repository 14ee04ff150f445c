"""Links from a page of the manual to the pages of results."""

import urllib.parse
from dataclasses import dataclass
from html import escape

from gpukit.report.model import Result
from gpukit.report.site.rows import case_id, commit_id
from gpukit.report.site.timeline import Line

FOLDER = "results"


@dataclass(frozen=True)
class Links:
    """`root` leads from the page to the top of the site, and `suffix` ends a page's address: `.html` or `/`."""

    root: str = ""
    suffix: str = ".html"
    commit_url: str = ""

    def address(self, page: str, **query: str) -> str:
        ending = f"?{urllib.parse.urlencode(query, errors='replace')}" if query else ""
        return f"{self.root}{FOLDER}/{page}{self.suffix}{ending}"

    def page(self, page: str, text: str, **query: str) -> str:
        return f'<a href="{escape(self.address(page, **query))}">{escape(text)}</a>'

    def case(self, case: Result | Line, text: str) -> str:
        return self.page("case", text, id=case_id(case.benchmark, case.params), machine=case.machine)

    def commit(self, commit: str, *, measured: bool = True) -> str:
        """Return a short hash as HTML. One without results is a link only if the project says where commits are."""
        name = commit_id(commit)
        address = self.address("commit", id=name) if measured else self.commit_url and self.commit_url + name
        return f'<a href="{escape(address)}"><code>{name[:8]}</code></a>' if address else f"<code>{name[:8]}</code>"
