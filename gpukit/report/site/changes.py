"""The recent regressions and improvements, with their commits and causes."""

import collections
import functools
import itertools
import math
import re
from collections.abc import Iterator
from html import escape

from gpukit.errors import SetupError
from gpukit.report.causes import causes, disturbances
from gpukit.report.comparison import Change, Verdict, between, judge, notes
from gpukit.report.quantities import counted, quantity, rounded
from gpukit.report.results import Result, unit_of
from gpukit.report.site.facts import Facts
from gpukit.report.store import timestamp

LEAST = 0.05
"""As in asv's own list. Two commits' results are seldom from one sitting, and sittings differ by up to 3%."""

SEARCHED, SHOWN_COMMITS, SHOWN_CASES, SHOWN_EARLIER = 50, 6, 8, 50

_LISTED = {Verdict.SLOWER, Verdict.WORSE, Verdict.NEWLY_FAILING, Verdict.FASTER, Verdict.BETTER, Verdict.FIXED}


def recent(facts: Facts, pattern: str) -> Iterator[list[Change]]:
    """For each commit and machine that has any, newest first. A case is compared with its last result before."""
    try:
        chosen = re.compile(pattern)
    except re.error as error:
        raise SetupError(f"the changes' pattern {pattern} is no regular expression: {error}") from None
    pairs = collections.defaultdict(list)
    for (machine, label), history in facts.history.items():
        if chosen.match(label):
            latest: dict[tuple[str, str | None], Result] = {}
            for head in history:
                if base := latest.get(alike := (head.environment, head.gpu)):
                    pairs[head.committed_at, head.commit, machine].append((base, head))
                latest[alike] = head
    unit = functools.partial(unit_of, benchmarks=facts.benchmarks)
    for key in sorted(pairs, reverse=True)[:SEARCHED]:
        compared = [between(base, head, unit) for base, head in pairs[key]]
        changes = [change for change in judge(compared, facts.project.thresholds) if _counts(change)]
        if changes:
            yield sorted(changes, key=lambda change: change.importance)


def _counts(change: Change) -> bool:
    return change.verdict in _LISTED and (change.ratio is None or not 1 / (1 + LEAST) < change.ratio < 1 + LEAST)


def listing(facts: Facts, pattern: str, root: str) -> str:
    commits = [_commit(facts, changes, root) for changes in itertools.islice(recent(facts, pattern), SHOWN_COMMITS)]
    if not commits:
        return f"<p>The latest results have no change of {LEAST:.0%} or more.</p>"
    return '<div class="gk-changes" data-search-exclude="">{}</div>'.format("\n".join(commits))


def _commit(facts: Facts, changes: list[Change], root: str) -> str:
    pairs = [(change.base, change.head) for change in changes if change.base and change.head]
    head, oldest = pairs[0][1], min((base for base, _ in pairs), key=lambda base: base.committed_at)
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
    words, ratio, details = change.verdict.value, change.ratio, []
    if ratio is not None and 0 < ratio < math.inf:
        words = f"{rounded(max(ratio, 1 / ratio))}\N{MULTIPLICATION SIGN} {words}"
    if base.value is not None and head.value is not None:
        details.append(f"{quantity(base.value, change.unit)} → {quantity(head.value, change.unit)}")
    found = [*causes(base.series, head.series), *(note.rstrip(".") for note in notes(base, head))]
    details += [f"since {base.commit[:8]}", f"cause: {', '.join(found)}" if found else "no cause was recorded"]
    if disturbed := dict.fromkeys([*disturbances(base.series), *disturbances(head.series)]):
        details.append(f"disturbed: {', '.join(disturbed)}")
    return (
        f'<li><span class="gk-pill gk-{"slower" if change.verdict.is_finding else "faster"}">{words}</span> '
        f"<span>{facts.graph(head, root, change.label)} <small>{escape(' · '.join(details))}</small></span></li>"
    )
