"""The latest changes as HTML, for the marker `changes`. They lead to the page that has them all."""

import collections
import re
from collections.abc import Sequence
from html import escape

from gpukit.bench.quantities import counted
from gpukit.errors import SetupError
from gpukit.report.culprits import Range
from gpukit.report.site.changes import MAX_CULPRITS, STANDING, Entry, credit
from gpukit.report.site.history import History
from gpukit.report.site.links import Links
from gpukit.report.store import timestamp

SHOWN_RANGES, SHOWN_CASES, SHOWN_CULPRITS = 6, 8, 3


def listing(history: History, entries: Sequence[Entry], pattern: str, links: Links) -> str:
    try:
        chosen = re.compile(pattern)
    except re.error as error:
        raise SetupError(f"the changes' pattern {pattern} is no regular expression: {error}") from None
    listed, groups = [entry for entry in entries if entry.commit.branches], collections.defaultdict(list)
    for entry in listed:
        if chosen.match(entry.row["label"]):
            groups[entry.range.head, entry.range.culprits, entry.place].append(entry)
    parts = [_group(history, group, links) for group in list(groups.values())[:SHOWN_RANGES]]
    standing = sum(entry.status == STANDING for entry in listed)
    further = [
        links.page("changes", f"All {counted(len(listed), 'change')}"),
        links.page("changes", counted(standing, "standing regression"), show=STANDING),
        links.page("compare", "Compare two commits"),
    ]
    shown = "\n".join(parts) or "<p>The results have no change beyond the drift between runs.</p>"
    return f'<div class="gk-changes" data-search-exclude=""><p>{" · ".join(further)}</p>{shown}</div>'


def _group(history: History, entries: Sequence[Entry], links: Links) -> str:
    span, commit = entries[0].range, entries[0].commit
    where = f"{timestamp(commit.date)[:10]} · {escape(entries[0].place)}"
    if span.culprits != (commit.hash,):
        where += f" · timed at {links.commit(commit.hash)}"
    if not span.culprits:
        where += f" {escape(history.subjects.get(commit.hash, ''))}"
    culprits = _culprits(history, span, links)
    if len(culprits) == 1:
        parts = [f"<p>{culprits[0]} <small>{where}</small></p>"]
    else:
        parts = [f"<p><strong>{escape(credit(span))}</strong> <small>{where}</small></p>"]
        items = [f'<li class="gk-culprit">{culprit}</li>' for culprit in culprits]
        parts.append(_folded(items, len(items) if len(items) <= SHOWN_CULPRITS else 0, "commit"))
    return "".join([*parts, _folded([_item(entry, links) for entry in entries], SHOWN_CASES, "other change")])


def _culprits(history: History, span: Range, links: Links) -> list[str]:
    subjects, tag = history.subjects, "strong" if len(span.culprits) == 1 else "span"
    return [
        f"{links.commit(commit, measured=commit in history.commits)} <{tag}>{escape(subjects[commit])}</{tag}>"
        for commit in span.culprits[:MAX_CULPRITS]
    ]


def _folded(items: Sequence[str], shown: int, noun: str) -> str:
    first, rest = (f"<ul>{''.join(part)}</ul>" if part else "" for part in (items[:shown], items[shown:]))
    return first + (rest and f"<details><summary>{counted(len(items) - shown, noun)}</summary>{rest}</details>")


def _item(entry: Entry, links: Links) -> str:
    row, line = entry.row, entry.line
    words = f"{row['factor']} {row['verdict']}".strip()
    details = [f"{row['before']} → {row['after']}", *([entry.status] if entry.status not in ("", STANDING) else [])]
    why = "".join(f"<small>{escape(text)}</small>" for text in [" · ".join(details), *row["causes"]])
    return (
        f'<li><span class="gk-pill gk-{row["tone"]}">{words}</span> '
        f"<span>{links.case(line, row['label'])}{why}</span></li>"
    )
