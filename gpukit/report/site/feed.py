"""The Atom feed of regressions. Its ids are those that asv would give, so that a reader shows no entry twice."""

import datetime
from collections.abc import Sequence
from html import escape
from pathlib import Path

from gpukit.report.site.changes import STANDING, Entry, credit
from gpukit.report.site.history import History
from gpukit.report.site.links import Links
from gpukit.report.tables import on_one_line


def write(path: Path, history: History, entries: Sequence[Entry], links: Links) -> None:
    from asv import feed

    items, subjects = {}, history.subjects
    for entry in (entry for entry in entries if entry.status == STANDING and entry.commit.branches):
        row, span = entry.row, entry.range
        date = datetime.datetime.fromtimestamp(entry.commit.date / 1000, datetime.UTC)
        link = links.address("case", id=row["case"], machine=row["machine"])
        origin = f"{span.culprits[0][:8]} {subjects[span.culprits[0]]}" if len(span.culprits) == 1 else credit(span)
        sentences = [f"From {row['before']} to {row['after']} on {entry.place}", origin, *row["causes"]]
        content = f'<a href="{escape(link)}">{escape(on_one_line(". ".join(sentences)))}.</a>'
        title = on_one_line(f"{row['percent'] or row['verdict']} {row['label']}")
        context = [on_one_line(row["label"]), "" if span.commits == 1 else span.base, span.head]
        items[tuple(context)] = feed.FeedEntry(title, date, link, content, context, date)
    project = on_one_line(str(history.project.config.get("project", "")))
    feed.write_atom(str(path), list(items.values()), "gpukit", f"{project}: regressions", f"{project}.asv")
