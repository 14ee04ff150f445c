"""Works through one shard, saving each unit as it ends, until the shard is done or the time is up."""

import enum
import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from gpukit import files
from gpukit.errors import SetupError
from gpukit.report.project import Project
from gpukit.snapshot import journal
from gpukit.snapshot.folder import Folder
from gpukit.snapshot.plan import Item, Plan
from gpukit.snapshot.processes import Agent, AgentDiedError, InterruptError
from gpukit.snapshot.suite import Unit, fingerprint

ATTEMPTS = 3
"""A unit that is killed from outside may be innocent, so only this many kills in a row make it a failure."""


class Outcome(enum.Enum):
    DONE = enum.auto()
    OUT_OF_TIME = enum.auto()
    STOPPED = enum.auto()


@dataclass
class Task:
    """Works through a shard by the time.time() `deadline`. Without one, each unit gets the whole allowance."""

    folder: Folder
    plan: Plan
    shard: int
    stop: Callable[[], bool]
    report: Callable[[str], None]
    deadline: float = math.inf
    setup: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    _agent: Agent | None = None

    def run(self) -> Outcome:
        done = self.folder.shard_entries(self.plan, self.shard)
        missing = [(item, unit) for item, unit in self.plan.work(self.shard) if item not in done]
        suite = Project.find(self.plan.root).suite
        try:
            if missing and self.plan.machine is None:
                self._ready()
                earlier = self.folder.done(self.folder.machine(self.plan), retry_failed=self.plan.retry_failed)
                missing = [(item, unit) for item, unit in missing if item not in earlier]
            with journal.begin(self.folder.new_journal(self.plan, self.shard)) as file:
                for number, (item, unit) in enumerate(missing):
                    # A unit that had all the time that a task can have will never fit; any other gets a fresh start.
                    last_chance = number == 0 or self.deadline == math.inf
                    if not last_chance and time.time() + unit.seconds > self.deadline:
                        return Outcome.OUT_OF_TIME
                    answer = self._measure(item, unit)
                    if answer.get("late") and not last_chance:
                        return Outcome.OUT_OF_TIME
                    if fingerprint(suite) != self.plan.fingerprint:
                        raise SetupError(f"{suite} has changed since the plan was made; run the command again")
                    self._save(file, item, unit, answer)
        except InterruptError:
            return Outcome.STOPPED
        finally:
            self._dismiss()
        self.folder.stamp(self.plan, self.shard).touch()
        return Outcome.DONE

    def _save(self, file: BinaryIO, item: Item, unit: Unit, answer: dict[str, Any]) -> None:
        failure = answer["failure"]
        if answer.get("late"):
            failure = f"does not fit the time limit of {self.plan.settings.time_limit}"
        if failure:
            heading = f"{unit.name} on {item.commit} in {item.environment}: {failure}"
            files.write_text(self.folder.log(item, unit.name), f"{heading}\n\n{answer['log']}")
        journal.record(file, item, answer["seconds"], failure, answer["document"])
        self.report(f"{item.commit[:8]} {unit.name}: {failure or 'done'} in {answer['seconds']:.1f} s")

    def _measure(self, item: Item, unit: Unit) -> dict[str, Any]:
        """The agent's answer, with the log and the seconds. The answer for an agent that dies or hangs is made here."""
        request = {"commit": item.commit, "environment": item.environment, "selection": unit.selection}
        log, late = "", False
        for attempt in range(1, ATTEMPTS + 1):
            agent, start = self._ready(), time.time()
            seconds = min(self.plan.allowance, self.deadline - start)
            # asv ends a benchmark at its time, which keeps its output. This is for when asv itself is stuck.
            given_up = start + seconds + min(30, self.plan.settings.seconds / 8 + 1)
            try:
                answer = agent.ask("measure", functools.partial(self._stopped, given_up), **request, seconds=seconds)
                if not answer.get("killed") or attempt == ATTEMPTS:
                    return answer | {"log": log + agent.take_log(), "seconds": time.time() - start}
            except AgentDiedError as death:
                log += f"{agent.take_log()}\nThe process that ran asv died, with {death}.\n"
            except InterruptError:
                if self._stopped():
                    raise
                late = True
            self._dismiss()
            log += agent.take_log()
            if late:
                break
        seconds = time.time() - start
        try:
            answer = self._ready().ask("measure", self._stopped, **request, seconds=None)
        except AgentDiedError as death:
            raise SetupError(f"the process that runs asv keeps dying, with {death}:\n{log[-2000:]}") from None
        return answer | {"failure": "crashed asv itself", "late": late, "log": log, "seconds": seconds}

    def _ready(self) -> Agent:
        settings, attempt = self.plan.settings, 0
        while not self._agent:
            self._agent = agent = Agent(
                Path(self.plan.root),
                self.folder.mark,
                python=settings.python,
                setup=self.setup,
                variables=self.variables,
            )
            try:
                open_project(agent, Path(self.plan.root), self.folder, settings.environment, self._stopped)
                found = agent.ask("begin", self._stopped, benchmarks=self.plan.benchmarks, machine=settings.machine)
                self.folder.claim(self.plan, found["machine"])
            except AgentDiedError as death:
                self._dismiss()
                if (attempt := attempt + 1) == ATTEMPTS:
                    raise SetupError(f"a task could not start, with {death}:\n{agent.take_log()[-2000:]}") from None
        self._agent.take_log()
        return self._agent

    def _stopped(self, at: float = math.inf) -> bool:
        return time.time() > at or self.stop() or self.folder.cancellation.exists()

    def _dismiss(self) -> None:
        if self._agent:
            self._agent.close()
        self._agent = None


def open_project(agent: Agent, root: Path, folder: Folder, chosen: Sequence[str], stop: Callable[[], bool]) -> None:
    agent.ask("open", stop, root=str(root), environments=str(folder.environments), chosen=chosen)
