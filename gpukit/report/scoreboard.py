"""The current figures: gpukit, its peer and the hardware's limit, for each GPU that has results."""

import collections
import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from gpukit.bench.quantities import duration, rounded
from gpukit.report.model import Result
from gpukit.report.targets import Target

HEADINGS = ("Benchmark", "Time", "Peer", "Peer's time", "Speed-up", "Limit", "Commit")
NUMERIC = ("Time", "Peer's time", "Speed-up", "Limit")

MAX_SEARCHED = 2000
"""Among more cases than this, no similar name is looked for."""


@dataclass(frozen=True)
class Row:
    """A row of the scoreboard. `seconds` is None if the case failed, was skipped or is no time, as `state` says.

    `peer_commit` is the commit in whose run the peer was timed. A stated baseline has a `peer_source` instead.
    """

    id: str
    seconds: float | None
    peer: str | None
    peer_seconds: float | None
    limit_seconds: float | None
    gpu: str | None
    commit: str
    machine: str
    benchmark: str
    work: str
    peer_commit: str | None
    peer_source: str | None
    state: str = "ok"

    def cells(self) -> tuple[str, ...]:
        """The row as text, under HEADINGS."""
        return (
            self.id,
            self.state if self.seconds is None else duration(self.seconds),
            (self.peer or "") + (" (stated baseline)" if self.peer_source else ""),
            duration(self.peer_seconds),
            f"{rounded(self.peer_seconds / self.seconds)}\N{MULTIPLICATION SIGN}"
            if self.seconds and self.peer_seconds
            else "",
            duration(self.limit_seconds),
            self.commit[:8],
        )


def histories(results: Iterable[Result]) -> dict[tuple[str, str], list[Result]]:
    """Group results by machine and label, oldest first, from the first commit that did not skip the case."""
    found = collections.defaultdict(list)
    for result in sorted(results, key=lambda result: (result.order, not result.skipped, result.age)):
        if result.selected and (not result.skipped or (result.machine, result.label) in found):
            found[result.machine, result.label].append(result)
    return dict(found)


def scoreboard(targets: Sequence[Target], results: Iterable[Result]) -> list[Row]:
    """A row for each machine and target, from the newest commit whose run included its case."""
    return newest_rows(targets, histories(results))


def every_case(history: Mapping[tuple[str, str], list[Result]]) -> list[Target]:
    """Return a row for each case that has run, for a project whose own rows show nothing."""
    return [Target(label, label) for label in sorted({label for _, label in history})]


def unmatched(targets: Sequence[Target], results: Iterable[Result]) -> list[str]:
    """Return a sentence for each row that names a case which no run has included. Without results, there is none."""
    labels, sentences = {result.label for result in results if result.selected}, []
    for target in targets if labels else ():
        if case := next((own for own in (target.case, target.peer_case) if own and own not in labels), None):
            close = difflib.get_close_matches(case, labels, 1, 0.8) if len(labels) <= MAX_SEARCHED else []
            hint = f" Did you mean `{close[0]}`?" if close else ""
            sentences.append(f"The row `{target.id}` of scoreboard.toml names `{case}`, which has no result.{hint}")
    return sentences


def newest_rows(targets: Sequence[Target], history: Mapping[tuple[str, str], list[Result]]) -> list[Row]:
    """Return the scoreboard, for a caller that has the `histories` already."""
    return [
        _row(target, history[machine, target.case][-1], history.get((machine, target.peer_case or ""), []))
        for machine in sorted({machine for machine, _ in history})
        for target in targets
        if (machine, target.case) in history
    ]


def _row(target: Target, own: Result, peer_history: list[Result]) -> Row:
    timed = [result for result in peer_history if result.seconds is not None]
    peer = next(reversed([result for result in timed if result.commit == own.commit] or timed), None)
    stated = own.gpu == target.stated_for
    return Row(
        id=target.id,
        seconds=own.seconds,
        peer=target.peer,
        peer_seconds=peer.seconds if peer else target.peer_seconds if stated else None,
        limit_seconds=target.limit_seconds if stated else None,
        gpu=own.gpu,
        commit=own.commit,
        machine=own.machine,
        benchmark=own.benchmark,
        work=target.work,
        peer_commit=peer.commit if peer else None,
        peer_source=target.peer_source if stated and target.peer_seconds else None,
        state="skipped"
        if own.skipped
        else "failed"
        if own.number is None
        else "no time"
        if own.seconds is None
        else "ok",
    )


def by_machine(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """The rows under a title for each machine: its GPU, with its own name if another machine has that GPU too."""
    groups = collections.defaultdict(list)
    for row in rows:
        groups[row.gpu, row.machine].append(row)
    gpus = collections.Counter(gpu for gpu, _ in groups)
    return {
        machine if gpu is None else gpu if gpus[gpu] == 1 else f"{gpu} ({machine})": group
        for (gpu, machine), group in groups.items()
    }


def footnotes(rows: Iterable[Row]) -> list[str]:
    """Say where each stated baseline comes from."""
    return list(
        dict.fromkeys(f"{row.peer} is a stated baseline: {row.peer_source}." for row in rows if row.peer_source)
    )
