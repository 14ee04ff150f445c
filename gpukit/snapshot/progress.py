"""How far a snapshot has come, from its files and from Slurm's queue. Nothing here changes either."""

import collections
import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpukit.snapshot import slurm
from gpukit.snapshot.folder import Folder
from gpukit.snapshot.journal import Entry
from gpukit.snapshot.plan import Item, Plan
from gpukit.snapshot.sharding import finishing_time


class State(enum.StrEnum):
    PREPARING = "preparing"
    QUEUED = "queued"
    RUNNING = "running"
    STOPPED = "stopped"
    CANCELLED = "cancelled"
    FINISHED = "finished"


@dataclass(frozen=True)
class Failure:
    commit: str
    environment: str
    benchmark: str
    reason: str
    log: Path


@dataclass(frozen=True)
class Status:
    """A snapshot's progress. `done` includes failures. `machines` and `tasks` count by name, and by state.

    `seconds_left` leaves out any wait in the queue. `lost` says why each task that has left the queue unfinished did.
    """

    state: State
    range: str = ""
    total: int = 0
    done: int = 0
    seconds_left: float | None = None
    merged: bool = False
    machines: Mapping[str, int] = field(default_factory=dict)
    tasks: Mapping[str, int] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)


def finished(folder: Folder, plan: Plan) -> dict[Item, Entry]:
    """The plan's items that are done, on its machine. A failure that it is to try again is not yet done."""
    commits, environments, keys = set(plan.commits), set(plan.environments), {unit.key for unit in plan.units}
    entries = folder.entries(folder.machine(plan))
    for shard in range(len(plan.shards)) if plan.retry_failed else ():
        for item, _ in plan.work(shard):
            if item in entries and entries[item].failure and plan.name not in entries[item].path.name:
                del entries[item]
    return {
        item: entry
        for item, entry in entries.items()
        if item.commit in commits and item.environment in environments and item.unit in keys
    }


def failures(folder: Folder, plan: Plan, entries: Mapping[Item, Entry]) -> list[Failure]:
    names = {unit.key: unit.name for unit in plan.units}
    return [
        Failure(item.commit, item.environment, names[item.unit], entry.failure, folder.log(item, names[item.unit]))
        for item, entry in entries.items()
        if entry.failure
    ]


def status(folder: Folder) -> Status:
    busy = folder.busy
    if busy and (folder.preparation.exists() or not folder.read_plan()):
        return Status(State.PREPARING)
    plan = folder.require_plan()
    jobs = slurm.jobs(plan)  # first, so that a task that ends meanwhile is not taken for lost
    entries = finished(folder, plan)
    left = _seconds_left(plan, entries)
    if busy or any(job.state != "PENDING" for job in jobs):
        state = State.RUNNING
    elif jobs:
        state = State.QUEUED
    elif len(entries) == plan.total:
        state = State.FINISHED
    else:
        state = State.CANCELLED if folder.cancellation.exists() else State.STOPPED
    lost = [] if busy or folder.cancellation.exists() else sorted(left.keys() - {job.shard for job in jobs})
    return Status(
        state,
        plan.range,
        plan.total,
        len(entries),
        finishing_time(left.values(), plan.parallelism),
        folder.stamp(plan, "merged").exists(),
        dict(collections.Counter(entry.machine for entry in entries.values())),
        dict(collections.Counter(_describe(job) for job in jobs)),
        failures(folder, plan, entries),
        [f"{words[1]} ({words[0]})" for shard in lost if (words := slurm.last_words(folder, plan, shard))],
    )


def _seconds_left(plan: Plan, entries: Mapping[Item, Entry]) -> dict[int, float]:
    """Estimate each unfinished shard's time, scaled by how far this plan's estimates have been off so far."""
    left, planned, taken = collections.defaultdict[int, float](float), 0.0, 0.0
    for shard in range(len(plan.shards)):
        for item, unit in plan.work(shard):
            if item not in entries:
                left[shard] += unit.seconds
            elif not entries[item].failure:
                planned, taken = planned + unit.seconds, taken + entries[item].seconds
    return {shard: seconds * (taken / planned if planned else 1) for shard, seconds in left.items()}


def _describe(job: slurm.Job) -> str:
    waiting = job.state == "PENDING" and job.reason != "None"
    return f"{job.state.lower()} ({job.reason})" if waiting else job.state.lower()
