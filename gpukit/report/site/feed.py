"""The Atom feed of regressions. asv's own pastes names and units into its HTML as they are, so this replaces it."""

import datetime
import itertools
import json
import urllib.parse
from html import escape
from pathlib import Path
from typing import Any

from gpukit.report.tables import on_one_line


def rewrite(out: Path) -> None:
    """Write the feed from the list in asv's HTML. It keeps asv's ids, so that a reader shows no entry twice."""
    from asv import feed

    index, entries = json.loads((out / "index.json").read_bytes()), []
    for name, _, setting, case, _, _, steps in json.loads((out / "regressions.json").read_bytes())["regressions"]:
        benchmark = index["benchmarks"][name.partition("(")[0]]
        for earlier, later, before, after in steps:
            commits = [index["revision_to_hash"].get(str(revision), "") for revision in (earlier, later)]
            date = datetime.datetime.fromtimestamp(index["revision_to_date"][str(later)] / 1000, datetime.UTC)
            link = _link(benchmark, case, setting | {"commits": "-".join(filter(None, commits))})
            title = on_one_line(f"{(after - before) / abs(before):+.1%} {name}" if before else name)
            where = "..".join(commit[:8] for commit in commits if commit)
            words = escape(on_one_line(f"From {before:.4g} to {after:.4g} {benchmark.get('unit', '')}, in {where}"))
            entries.append(
                feed.FeedEntry(title, date, link, f'<a href="{escape(link)}">{words}</a>', [name, *commits], date)
            )
    entries.sort(key=lambda entry: entry.updated, reverse=True)
    project = on_one_line(index["project"])
    feed.write_atom(str(out / "regressions.xml"), entries, "gpukit", f"{project}: regressions", f"{project}.asv")


def _link(benchmark: dict[str, Any], case: int | None, query: dict[str, Any]) -> str:
    if case is not None:
        values = next(itertools.islice(itertools.product(*benchmark["params"]), case, None))
        query = query | {f"p-{name}": value for name, value in zip(benchmark["param_names"], values, strict=False)}
    return f"index.html#{urllib.parse.quote(benchmark['name'])}?{urllib.parse.urlencode(query)}"
