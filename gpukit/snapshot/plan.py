"""What a snapshot was asked for, and which task does each part that was missing at the time."""

import dataclasses
import math
import secrets
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from gpukit.bench.machine import slug, visible_gpus
from gpukit.errors import ArgumentError
from gpukit.report.project import Project
from gpukit.snapshot.settings import Settings
from gpukit.snapshot.sharding import Batch, divide, finishing_time
from gpukit.snapshot.suite import Unit, fingerprint, make_units

MAX_ITEMS = 5_000_000

SLURM_PARALLELISM = 8
USUAL_ARRAY_LIMIT = 1000
FILL = 0.8
"""The share of a task's time that is planned for, since estimates are rough."""


ANY_MACHINE = "*"


def machine_key(record: Mapping[str, str]) -> str:
    """A machine's name, with its GPU's model where the name does not give it."""
    name, gpu = record["machine"], record.get("gpu")
    return f"{name} ({gpu})" if gpu and slug(gpu) != name else name


class Item(NamedTuple):
    """What is done exactly once on a machine: a unit, by its key, on a commit in an environment."""

    commit: str
    environment: str
    unit: str


@dataclass(frozen=True)
class Plan:
    """A snapshot's plan. Its unique `name` is that of its Slurm job, and `benchmarks` is asv's whole list.

    All its work is done on one kind of `machine`. On Slurm that may be None until a task has started, and then tasks
    leave out what was done there before. A plan that was stored without one takes work from any machine.
    """

    name: str
    root: str
    range: str
    settings: Settings
    commits: list[str]
    environments: list[str]
    benchmarks: dict[str, Any]
    fingerprint: str
    units: list[Unit]
    parallelism: int
    shards: list[list[Batch]]
    machine: str | None = ANY_MACHINE
    retry_failed: bool = True

    @classmethod
    def make(
        cls, project: Project, commits: str, settings: Settings, survey: dict[str, Any], done: Container[Item]
    ) -> Self:
        """Make a plan from what the agent found of the commits, environments and benchmarks."""
        units = make_units(survey["benchmarks"], survey["chosen"], project.results)
        hashes, environments = survey["commits"], survey["environments"]
        if (total := len(hashes) * len(environments) * len(units)) > MAX_ITEMS:
            raise ArgumentError(f"that is {total:,} runs, and a snapshot holds {MAX_ITEMS:,}; use --steps or --bench")
        batches = [
            Batch(commit, environment, missing)
            for commit in hashes
            for environment in environments
            if (missing := [i for i, unit in enumerate(units) if (commit, environment, unit.key) not in done])
        ]
        seconds = [unit.seconds for unit in units]
        parallelism = _parallelism(settings)
        needed = math.ceil(
            sum(seconds[unit] for batch in batches for unit in batch.units) / FILL / _allowance(settings)
        )
        count = settings.shards or min(parallelism * math.ceil(needed / parallelism), USUAL_ARRAY_LIMIT)
        return cls(
            name=f"gpukit-{secrets.token_hex(6)}",
            root=str(project.root),
            range=commits,
            settings=dataclasses.replace(settings, executor="slurm" if settings.on_slurm else "local"),
            commits=hashes,
            environments=environments,
            benchmarks=survey["benchmarks"],
            fingerprint=fingerprint(project.suite),
            units=units,
            parallelism=parallelism,
            shards=divide(batches, seconds, count) if batches else [],
        )

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "settings": Settings(**data["settings"]),
            "units": [Unit(**unit) for unit in data["units"]],
            "shards": [[Batch(*batch) for batch in shard] for shard in data["shards"]],
        }
        return cls(**{field.name: data[field.name] for field in dataclasses.fields(cls) if field.name in data} | parts)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"settings": vars(self.settings), "units": list(map(vars, self.units))}

    @property
    def total(self) -> int:
        return len(self.commits) * len(self.environments) * len(self.units)

    @property
    def seconds(self) -> float:
        """The estimated time until the last shard ends, without any wait in a queue."""
        return finishing_time(map(self.load, range(len(self.shards))), self.parallelism)

    @property
    def allowance(self) -> float:
        return _allowance(self.settings)

    def load(self, shard: int) -> float:
        return sum(self.units[unit].seconds for batch in self.shards[shard] for unit in batch.units)

    def size(self, shard: int) -> int:
        return sum(len(batch.units) for batch in self.shards[shard])

    def work(self, shard: int) -> Iterator[tuple[Item, Unit]]:
        for batch in self.shards[shard]:
            for unit in map(self.units.__getitem__, batch.units):
                yield Item(batch.commit, batch.environment, unit.key), unit


def _allowance(settings: Settings) -> float:
    """The seconds that a task, and so any one benchmark, may use. On Slurm, the rest is for stopping and requeueing."""
    return settings.seconds - (min(120, settings.seconds / 4) if settings.on_slurm else 0)


def _parallelism(settings: Settings) -> int:
    if settings.on_slurm:
        return settings.parallelism or SLURM_PARALLELISM
    if gpus := len(visible_gpus()):
        return min(settings.parallelism or gpus, gpus)  # two on one GPU would time each other
    return settings.parallelism or 1
