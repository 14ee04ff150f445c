"""The recent regressions and improvements, with their commits and causes."""

import collections
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from html import escape

from gpukit.bench.quantities import counted, rounded
from gpukit.errors import SetupError
from gpukit.report.ancestry import ancestry_of
from gpukit.report.attribution import cause
from gpukit.report.comparison import notes
from gpukit.report.measures import measure_of
from gpukit.report.model import Result, lines
from gpukit.report.site.facts import Facts
from gpukit.report.store import timestamp
from gpukit.report.tables import value
from gpukit.report.verdicts import Change, Rules, judge, state

SEARCHED, SHOWN_COMMITS, SHOWN_CASES, SHOWN_EARLIER = 50, 6, 8, 50


def recent(facts: Facts, pattern: str) -> Iterator[list[Change]]:
    """List the changes by commit and machine, newest first. A case is compared with its nearest ancestor."""
    try:
        chosen = re.compile(pattern)
    except re.error as error:
        raise SetupError(f"the changes' pattern {pattern} is no regular expression: {error}") from None
    own = [result for result in facts.results if chosen.match(result.label)]
    ancestry, rules = ancestry_of(own, [facts.project.repository]), Rules(facts.project.thresholds, facts.project.peers)
    places = collections.defaultdict(list)
    for history in lines(own).values():
        for place, head in enumerate(history):
            places[head.order, head.commit, head.machine].append((history, place))

    def compared(history: Sequence[Result], place: int) -> Iterator[Change]:
        head = history[place]
        earlier = (history[i] for i in reversed(range(place)) if ancestry.leads_to(history[i].commit, head.commit))
        if base := next((result for result in earlier if head.skipped or not result.skipped), None):
            yield Change(head.label, measure_of(head, facts.benchmarks), base, head, state(base, head), history)

    for key in sorted(places, reverse=True)[:SEARCHED]:
        judged = judge([change for history, place in places[key] for change in compared(history, place)], rules)
        if changes := [change for change in judged if change.verdict.is_change and not change.peer]:
            yield sorted(changes, key=lambda change: change.importance)


def listing(facts: Facts, pattern: str, root: str) -> str:
    commits = [_commit(facts, changes, root) for changes in itertools.islice(recent(facts, pattern), SHOWN_COMMITS)]
    if not commits:
        return "<p>The latest results have no change beyond the drift between runs.</p>"
    return '<div class="gk-changes" data-search-exclude="">{}</div>'.format("\n".join(commits))


def _commit(facts: Facts, changes: list[Change], root: str) -> str:
    pairs = [(change.base, change.head) for change in changes if change.base and change.head]
    head, oldest = pairs[0][1], min((base for base, _ in pairs), key=lambda base: base.age)
    known = facts.subject(head.commit)
    subject = f"<strong>{escape(known)}</strong>" if known else "<em>This copy of the project lacks the commit.</em>"
    where = escape(f"{timestamp(head.committed_at)[:10]} · {head.gpu or head.machine}")
    items = [_item(facts, change, *pair, root) for change, pair in zip(changes, pairs, strict=True)]
    parts = [f"<p>{facts.commit(head.commit)} {subject} <small>{where}</small></p>"]
    parts.append(f"<ul>{''.join(items[:SHOWN_CASES])}</ul>")
    if rest := items[SHOWN_CASES:]:
        parts.append(_folded(counted(len(rest), "other change"), rest))
    if untimed := [line.partition(" ") for line in facts.span(oldest.commit, head.commit)[1:]]:
        listed = [f"<li><span>{facts.commit(commit)}</span> {escape(text)}</li>" for commit, _, text in untimed]
        parts.append(_folded(f"The cause may be in {counted(len(listed), 'earlier commit')}", listed[:SHOWN_EARLIER]))
    return "".join(parts)


def _folded(summary: str, items: list[str]) -> str:
    return f"<details><summary>{summary}</summary><ul>{''.join(items)}</ul></details>"


def _item(facts: Facts, change: Change, base: Result, head: Result, root: str) -> str:
    words, ratio = change.verdict.value, change.ratio
    if ratio is not None and 0 < ratio < math.inf:
        words = f"{rounded(max(ratio, 1 / ratio))}\N{MULTIPLICATION SIGN} {words}"
    details = [
        f"{value(base, change.unit, spread=False)} → {value(head, change.unit, spread=False)}",
        f"since {base.commit[:8]}",
    ]
    found = [*cause(change).lines, *(note.rstrip(".") for note in notes(base, head))]
    why = "".join(f"<small>{escape(line)}</small>" for line in found)
    return (
        f'<li><span class="gk-pill gk-{"slower" if change.verdict.is_finding else "faster"}">{words}</span> '
        f"<span>{facts.graph(head, root, change.label)} <small>{escape(' · '.join(details))}</small>{why}</span></li>"
    )
