"""The scoreboard as bars: each time beside its peer's and the hardware's limit."""

import collections
import itertools
from collections.abc import Callable, Sequence
from html import escape

from gpukit.bench.quantities import duration, rounded
from gpukit.report import tables
from gpukit.report.results import unit_of
from gpukit.report.scoreboard import Row, by_machine, footnotes
from gpukit.report.site.facts import Facts
from gpukit.report.site.links import Links

LEVEL = 0.02
"""Two times this close are called level."""

MAX_LISTED = 500
"""Without rows, so many cases are listed for each machine. The page of cases has them all."""

_NONE = "<p>There are no GPU results yet. <code>asv run</code> makes some on a machine with a GPU.</p>"
_METHOD = (
    "Shorter bars are faster, and each row has its own scale. A time is the median on the newest commit that ran it. "
    "A GPU case is timed on the device, with a cold L2 cache and its data already there."
)
_COUNTED = {
    "faster": "faster than the peer",
    "level": "level with it",
    "slower": "slower",
    "failed": "failed",
    "skipped": "no longer running",
}


def board(facts: Facts, prefix: str, links: Links, address_of: Callable[[str], str]) -> str:
    """Draw each machine's rows whose ids start with `prefix`. `address_of` turns a page's source into a link."""
    rows = facts.rows(prefix)
    if not rows:
        return _every_case(facts, links) if facts.history and not prefix else _NONE
    parts = []
    for title, own in by_machine(sorted(rows, key=lambda row: row.gpu is None)).items():
        parts.append(f'<p class="gk-machine"><strong>{escape(title)}</strong>{_tally(own)}</p>')
        for group, members in itertools.groupby(own, lambda row: facts.board.group_of(row.id)):
            method = escape(address_of(group.method)) if group and group.method else "#gk-method"
            if group and not prefix:
                parts.append(
                    f'<h3 class="gk-group"><a href="{method.partition("#")[0]}">{escape(group.title)}</a></h3>'
                )
            parts.extend(_row(facts, row, links, method) for row in members)
    notes = "<br>".join(map(escape, [_METHOD, *(f"* {note}" for note in footnotes(rows))]))
    parts.append(f'<p class="gk-note" id="gk-method">{notes}</p>')
    return '<div class="gk-board">{}</div>'.format("\n".join(parts))


def _every_case(facts: Facts, links: Links) -> str:
    """List each machine's newest values. Without peers and limits, bars would say nothing."""
    machines, parts = collections.defaultdict(list), []
    for (machine, _), history in sorted(facts.history.items()):
        machines[history[-1].gpu or machine, machine].append(history[-1])
    for (title, _), results in machines.items():
        rows = "".join(
            f"<tr><td>{links.case(own, own.label)}</td>"
            f"<td>{escape(tables.value(own, unit_of(own.benchmark, facts.benchmarks)))}</td>"
            f"<td>{links.commit(own.commit)}</td></tr>"
            for own in results[:MAX_LISTED]
        )
        parts.append(f'<p class="gk-machine"><strong>{escape(title)}</strong></p>')
        parts.append(f'<table class="gk-newest"><tr><th>Case</th><th>Newest</th><th>Commit</th></tr>{rows}</table>')
        if len(results) > MAX_LISTED:
            parts.append(f"<p>{links.page('cases', f'All {len(results):,} cases')}</p>")
    note = "Rows in <code>scoreboard.toml</code> would show chosen cases here, each beside its peer."
    return f'<div class="gk-board" data-search-exclude="">{"".join(parts)}<p class="gk-note">{note}</p></div>'


def verdict(row: Row) -> tuple[str, str]:
    """Return the kind of a row's standing against its peer, and the words for it."""
    if row.seconds is None:
        return row.state, "failed" if row.state == "failed" else "no longer runs"
    if not row.peer_seconds or row.seconds <= 0 or row.peer_seconds < 0:
        return "alone", "peer not timed" if row.peer else ""
    ratio = max(row.peer_seconds / row.seconds, row.seconds / row.peer_seconds)
    kind = "level" if ratio < 1 + LEVEL else "faster" if row.seconds < row.peer_seconds else "slower"
    return kind, kind if kind == "level" else f"{rounded(ratio)}\N{MULTIPLICATION SIGN} {kind}"


def _tally(rows: Sequence[Row]) -> str:
    """Count the wins, ties and losses in words, even where there are no losses."""
    counts = collections.Counter(verdict(row)[0] for row in rows)
    compared = counts["faster"] + counts["level"] + counts["slower"]
    shown = [kind for kind in _COUNTED if (counts[kind] if kind in ("failed", "skipped") else compared)]
    return "".join(f' <span class="gk-pill gk-{kind}">{counts[kind]} {_COUNTED[kind]}</span>' for kind in shown)


def _row(facts: Facts, row: Row, links: Links, method: str) -> str:
    result, (kind, words) = facts.result(row), verdict(row)
    assert result
    times = [
        ("own", str(facts.project.config.get("project", "this project")), row.seconds),
        ("peer", f"{row.peer}{' *' * bool(row.peer_source)}", row.peer_seconds),
        ("limit", "hardware's limit", row.limit_seconds),
    ]
    longest = max(seconds or 0 for *_, seconds in times) or 1
    bars = "".join(
        f'<span class="gk-label">{escape(label)}</span><span class="gk-track">'
        f'<span class="gk-bar gk-{part}" style="width: {100 * seconds / longest:.2f}%"></span></span>'
        f'<span class="gk-time">{duration(seconds)}</span>'
        for part, label, seconds in times
        if seconds is not None
    )
    if row.limit_seconds and row.seconds:
        words += f"<small>{row.limit_seconds / row.seconds:.0%} of the limit</small>"
    further = f'{links.case(result, "history")} <a href="{method}">method</a> {links.commit(row.commit)}'
    return (
        f'<div class="gk-row gk-{kind}"><div class="gk-what"><strong>{links.case(result, row.id)}</strong> '
        f'<small>{escape(row.work)}</small> <small class="gk-links">{further}</small></div> '
        f'<div class="gk-bars">{bars}</div> <div class="gk-verdict">{words}</div></div>'
    )
