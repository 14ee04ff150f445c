"""Divides work into shards that take about as long as each other."""

import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Batch(NamedTuple):
    """Units to run on one commit in one environment, by their places in the plan."""

    commit: str
    environment: str
    units: Sequence[int]


def divide(batches: Sequence[Batch], seconds: Sequence[float], count: int) -> list[list[Batch]]:
    """Make at most `count` shards, none empty. The longest exceeds their mean by less than the longest unit.

    Each change of commit imports the suite again, so a batch stays whole while that leaves room to even things out.
    The units of the others go one by one, longest first, to the shard that has least. A shard keeps the order of
    `batches`.
    """
    totals = [sum(seconds[unit] for unit in batch.units) for batch in batches]
    room = sum(totals) / count - max((seconds[unit] for batch in batches for unit in batch.units), default=0)
    loads = [(0.0, shard) for shard in range(count)]
    shards: list[dict[int, list[int]]] = [{} for _ in range(count)]

    def give(place: int, units: Iterable[int], time: float) -> None:
        load, shard = loads[0]
        shards[shard].setdefault(place, []).extend(units)
        heapq.heapreplace(loads, (load + time, shard))

    loose: list[tuple[int, int]] = []
    for place in sorted(range(len(batches)), key=lambda place: -totals[place]):
        if loads[0][0] + totals[place] <= room:
            give(place, batches[place].units, totals[place])
        else:
            loose += ((place, unit) for unit in batches[place].units)
    for place, unit in sorted(loose, key=lambda item: -seconds[item[1]]):
        give(place, [unit], seconds[unit])
    return [
        [batches[place]._replace(units=sorted(units)) for place, units in sorted(shard.items())]
        for shard in shards
        if shard
    ]


def finishing_time(loads: Iterable[float], workers: int) -> float:
    """Return when the last shard ends, if each in turn goes to the first worker that is free."""
    ends = [0.0] * workers
    for load in loads:
        heapq.heapreplace(ends, ends[0] + load)
    return max(ends)
