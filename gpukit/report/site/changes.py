"""The recent regressions and improvements, with their commits and causes."""

import collections
import itertools
import re
from collections.abc import Iterator
from html import escape

from gpukit.errors import SetupError
from gpukit.report.comparison import Change, Verdict, between, judge, notes
from gpukit.report.quantities import counted, quantity, rounded
from gpukit.report.results import Result, unit_of
from gpukit.report.site.facts import Facts
from gpukit.report.store import timestamp

LEAST = 0.05
"""As in asv's own list. Two commits' results are seldom from one sitting, and sittings differ by up to 3%."""

SEARCHED, SHOWN_COMMITS, SHOWN_CASES = 50, 6, 8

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
    for key in sorted(pairs, reverse=True)[:SEARCHED]:
        compared = [between(base, head, unit_of(head, facts.benchmarks)) for base, head in pairs[key]]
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
    head = changes[0].head
    assert head
    known = facts.subject(head.commit)
    subject = f"<strong>{escape(known)}</strong>" if known else "<em>This copy of the project lacks the commit.</em>"
    where = escape(f"{timestamp(head.committed_at)[:10]} · {head.gpu or head.machine}")
    items = [_item(facts, change, root) for change in changes]
    shown, rest = "".join(items[:SHOWN_CASES]), items[SHOWN_CASES:]
    more = f"<details><summary>{counted(len(rest), 'smaller change')}</summary><ul>{''.join(rest)}</ul></details>"
    return f"<p>{facts.commit(head.commit)} {subject} <small>{where}</small></p><ul>{shown}</ul>{more * bool(rest)}"


def _item(facts: Facts, change: Change, root: str) -> str:
    base, head, ratio = change.base, change.head, change.ratio
    assert base
    assert head
    words, details = change.verdict.value, []
    if ratio is not None and 0 < ratio < float("inf"):
        words = f"{rounded(max(ratio, 1 / ratio))}\N{MULTIPLICATION SIGN} {words}"
    if base.value is not None and head.value is not None:
        details.append(f"{quantity(base.value, change.unit)} → {quantity(head.value, change.unit)}")
    causes = [*change.causes, *(note.rstrip(".") for note in notes(base, head))]
    span = facts.commits_between(base.commit, head.commit)
    details += (
        []
        if span == 1
        else [f"in the {span:,} commits since {base.commit[:8]}" if span else f"since {base.commit[:8]}"]
    )
    details += [f"cause: {', '.join(causes)}" if causes else "no cause was recorded"]
    return (
        f'<li><span class="gk-pill gk-{"slower" if change.verdict.is_finding else "faster"}">{words}</span> '
        f'<span><a href="{facts.graph(head, root)}">{escape(change.label)}</a> '
        f"<small>{escape(' · '.join(details))}</small></span></li>"
    )
