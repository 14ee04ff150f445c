"""The geometric mean of a comparison's times: of all the project's cases, of each group, and of the peers."""

import collections
import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from gpukit.report.measures import Noise
from gpukit.report.verdicts import Change

MAX_GROUPS = 20
"""Of more groups, those are left out that moved least."""

ALL, GROUP, PEERS = "all", "group", "peers"


@dataclass(frozen=True)
class Mean:
    """The head's time over the base's. `kind` is ALL, GROUP or PEERS."""

    kind: str
    name: str
    cases: int
    ratio: float


def means(changes: Sequence[Change]) -> list[Mean]:
    """Average the cases that have a time or a rate on both sides. A single one has no mean."""
    timed = [
        (change, -math.log(ratio) if change.measure.higher_is_better else math.log(ratio))
        for change in changes
        if change.head and 0 < (ratio := change.ratio or 0) < math.inf
        if change.measure.noise(change.head) is not Noise.NONE
    ]
    own = [(change.head.benchmark, log) for change, log in timed if change.head and not change.peer]
    peers, names = [log for change, log in timed if change.peer], _groups({name for name, _ in own})
    grouped = collections.defaultdict(list)
    for name, log in own:
        grouped[names[name]].append(log)
    groups = [_mean(GROUP, name, logs) for name, logs in grouped.items()] if 1 < len(grouped) < len(own) else []
    moved = sorted(groups, key=lambda mean: -abs(math.log(mean.ratio)))[:MAX_GROUPS]
    overall = [_mean(ALL, "all but peers" if peers else "all", [log for _, log in own])] if own else []
    found = [*overall, *sorted(moved, key=lambda mean: mean.name), *([_mean(PEERS, "peers", peers)] if peers else [])]
    return found if len(timed) > 1 else []


def _mean(kind: str, name: str, logs: Sequence[float]) -> Mean:
    return Mean(kind, name, len(logs), math.exp(statistics.fmean(logs)))


def _groups(benchmarks: set[str]) -> dict[str, str]:
    """Name each benchmark's group: its name up to the first part, such as a module, that not all of them share."""
    parts = {name: re.split(r"(?=[./]|::)", name) for name in benchmarks}
    columns = zip(*parts.values(), strict=False)
    shared = next((place for place, column in enumerate(columns) if len(set(column)) > 1), 0)
    return {name: "".join(own[: shared + 1]) for name, own in parts.items()}
