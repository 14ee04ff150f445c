"""A snapshot from start to end: plan, prepare, run or submit, and collect."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Mapping

from gpukit import files
from gpukit.errors import SetupError
from gpukit.report.project import Project
from gpukit.snapshot import collecting, local, progress, slurm
from gpukit.snapshot.folder import Folder
from gpukit.snapshot.plan import ANY_MACHINE, Plan
from gpukit.snapshot.processes import Agent, AgentDiedError, InterruptError, reap, shell_lines
from gpukit.snapshot.progress import State, Status
from gpukit.snapshot.settings import FILE_NAME, Settings
from gpukit.snapshot.slurm_task import SlurmTask
from gpukit.snapshot.task import open_project

FOR_GPU_NODES = "GPUKIT_FOR_GPU_NODES"
"""Tells a project's install commands that there will be a GPU, though the login node may have none."""

CANCEL_SECONDS = 120


class Snapshot:
    """The snapshot of a project that is kept in `folder`, by default its `.asv/snapshot`. `report` gets its news."""

    def __init__(
        self, project: Project, folder: files.PathLike | None = None, report: Callable[[str], None] = lambda _: None
    ) -> None:
        self._project, self._folder, self._report = project, Folder.of(project, folder), report

    def settings(self) -> Settings:
        """Return the settings of the project's snapshot.toml, if it has one."""
        path = self._project.suite / FILE_NAME
        return Settings.read(path) if os.path.lexists(path) else Settings()

    def plan(self, commits: str, settings: Settings, *, retry_failed: bool = False) -> Plan:
        """What `start` would do. It builds nothing, writes nothing, and runs no set-up line."""
        if settings.on_slurm:
            slurm.check(self._folder)
        with self._agent(settings, dry=True) as agent:
            return self._plan(agent, commits, settings, retry_failed, dry=True)

    def script(self, plan: Plan) -> str:
        """The batch script of a plan for Slurm."""
        return slurm.script(self._folder, plan)

    def start(self, commits: str, settings: Settings, *, retry_failed: bool = False) -> None:
        """Do what is missing: on Slurm, submit it; locally, run it and merge the results."""
        folder = self._folder
        if settings.on_slurm:
            slurm.check(folder)
            slurm.require_commands()
        folder.create()
        with folder.locked(), contextlib.suppress(InterruptError):
            if earlier := folder.read_plan():
                if jobs := slurm.jobs(earlier):
                    raise SetupError(
                        f"the snapshot of {earlier.range} still has {len(jobs)} tasks in Slurm's queue; "
                        "see `gpukit snapshot status`, cancel it, or give this one another --folder"
                    )
                if not folder.stamp(earlier, "merged").exists():
                    collecting.collect(folder, earlier)
            reap(folder.mark)  # what a killed command left may still hold a GPU
            folder.cancellation.unlink(missing_ok=True)
            plan = self._prepare(commits, settings, retry_failed)
            if plan.shards and settings.on_slurm:
                tasks = [SlurmTask(str(folder.path), plan.name, shard) for shard in range(len(plan.shards))]
                self._report(f"Submitted job {slurm.submit(folder, plan, tasks)}, with {len(tasks):,} tasks.")
                return
            try:
                local.run(folder, plan, self._report)
            finally:
                collecting.collect(folder, plan)

    def status(self) -> Status:
        return progress.status(self._folder)

    def wait(self) -> Status:
        """Wait until nothing is running or queued, and then merge what there is."""
        plan, pause = self._folder.require_plan(), 1.0
        while self._folder.busy or slurm.jobs(plan):
            time.sleep(pause)
            pause = min(pause * 1.05, 60)  # the controller is shared with everybody else
        self.merge()
        return self.status()

    def cancel(self) -> Status:
        """End its jobs and processes, and no others. What is finished stays, and is merged."""
        folder = self._folder
        if not folder.busy:
            folder.require_plan()
        folder.cancellation.touch()
        with folder.locked(patience=CANCEL_SECONDS):
            reap(folder.mark)
            if not (plan := folder.read_plan()):
                return Status(State.CANCELLED)
            if slurm.jobs(plan):
                slurm.cancel(plan)
                end = time.monotonic() + CANCEL_SECONDS
                while slurm.jobs(plan) and time.monotonic() < end:
                    time.sleep(1)
            collecting.collect(folder, plan)
        return self.status()

    def merge(self) -> int:
        """Add what is finished so far to the project's results, and return how many runs that is."""
        return collecting.collect(self._folder, self._folder.require_plan())

    def pack(self, archive: files.PathLike) -> None:
        """Write a finished snapshot as one zip file, with its hardware, software and the logs of its failures."""
        collecting.pack(self._folder, self._folder.require_plan(), archive)

    def _prepare(self, commits: str, settings: Settings, retry_failed: bool) -> Plan:
        stop = self._stop(dry=False)
        self._folder.preparation.touch()
        with self._agent(settings, dry=False) as agent:
            plan = self._plan(agent, commits, settings, retry_failed, dry=False)
            wanted = dict.fromkeys(batch[:2] for shard in plan.shards for batch in shard)
            for number, (commit, environment) in enumerate(wanted, 1):
                self._report(f"Preparing {commit[:8]} in {environment} ({number} of {len(wanted)})")
                agent.ask("prepare", stop, commit=commit, environment=environment, again=retry_failed)
        self._folder.write_plan(plan)
        self._folder.preparation.unlink()
        return plan

    def _plan(self, agent: Agent, commits: str, settings: Settings, retry_failed: bool, *, dry: bool) -> Plan:
        request = {"commits": commits, "steps": settings.steps, "bench": settings.bench, "build": not dry}
        survey = agent.ask("survey", self._stop(dry), **request)
        if settings.on_slurm:
            machine = self._machine_on_slurm(settings)
        else:
            machine = agent.ask("machine", self._stop(dry), name=settings.machine)["machine"]
        plan = Plan.make(
            self._project, commits, settings, survey, self._folder.done(machine, retry_failed=retry_failed)
        )
        return dataclasses.replace(plan, machine=machine, retry_failed=retry_failed)

    def _machine_on_slurm(self, settings: Settings) -> str | None:
        """That of the last plan, if this one asks Slurm for the same."""
        if (last := self._folder.read_plan()) and last.settings.on_slurm and last.machine != ANY_MACHINE:
            same = (last.settings.sbatch_options, last.settings.machine) == (settings.sbatch_options, settings.machine)
            return self._folder.machine(last) if same else None
        return None

    def _stop(self, dry: bool) -> Callable[[], bool]:
        return lambda: not dry and self._folder.cancellation.exists()

    @contextlib.contextmanager
    def _agent(self, settings: Settings, *, dry: bool) -> Iterator[Agent]:
        root, mark = self._project.root, self._folder.mark
        if dry:
            agent = Agent(root, f"dry-{mark}")
        else:
            # A line that is meant for the nodes may fail on the login node.
            setup = shell_lines(settings.setup, strict=not settings.on_slurm)
            variables: Mapping[str, str] = {FOR_GPU_NODES: "1"} if settings.on_slurm and settings.wants_gpu else {}
            agent = Agent(root, mark, python=settings.python, setup=setup, variables=variables, echo=self._report)
        try:
            open_project(agent, root, self._folder, settings.environment, self._stop(dry))
            yield agent
        except AgentDiedError as death:
            raise SetupError(f"the process that runs asv ended, with {death}:\n{agent.take_log()[-2000:]}") from None
        finally:
            agent.close()
