"""What runs on a node: a shard, and the requeueing of its job when the time is up or the node is taken away."""

import contextlib
import functools
import os
import signal
import time
from pathlib import Path

import submitit

from gpukit.errors import Error, SetupError
from gpukit.snapshot import slurm
from gpukit.snapshot.collecting import collect
from gpukit.snapshot.folder import Folder
from gpukit.snapshot.task import Outcome, Task


class SlurmTask(submitit.helpers.Checkpointable):
    """Runs a shard on a node. Its progress is in the journals, where a new start finds it."""

    def __init__(self, folder: str, plan: str, shard: int) -> None:
        self.folder, self.plan, self.shard = folder, plan, shard

    def __call__(self) -> None:
        try:
            self._run(Folder(Path(self.folder)))
        except Error as error:
            raise SystemExit(f"gpukit: {' '.join(str(error).split())}") from None

    def _run(self, folder: Folder) -> None:
        # submitit requeues the job within its handler of this signal. That has to wait until the benchmark is ended.
        warning, heard = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"], set[int]()
        requeue = signal.signal(warning, lambda number, _: heard.add(number))
        signal.signal(signal.SIGTERM, lambda number, _: heard.add(number))
        plan = folder.require_plan()
        if plan.name != self.plan:
            raise SetupError("the snapshot has a newer plan than this job's")
        deadline = float(os.environ.get(slurm.STARTED, time.time())) + plan.allowance
        if deadline - time.time() < plan.allowance / 2:
            raise SetupError(f"starting took more than half of the time limit, {plan.settings.time_limit}")
        report = functools.partial(print, flush=True)
        outcome = Task(folder, plan, self.shard, lambda: bool(heard), report, deadline).run()
        if outcome is Outcome.DONE:
            if all(folder.stamp(plan, shard).exists() for shard in range(len(plan.shards))):
                collect(folder, plan)
        elif not folder.cancellation.exists() and (outcome is Outcome.OUT_OF_TIME or warning in heard or _preempted()):
            assert callable(requeue)
            requeue(warning, None)
        else:
            raise SetupError("the job was cancelled, or Slurm is requeueing it")


def _preempted() -> bool:
    """SIGTERM also comes from scancel, and a job that is cancelled must not come back."""
    with contextlib.suppress(SetupError):
        job = submitit.JobEnvironment().job_id
        state = slurm.command(
            "squeue", "--noheader", "--all", "--states=all", f"--jobs={job}", "--Format=State,PreemptTime"
        )
        return state.split()[:1] in (["RUNNING"], ["PREEMPTED"]) or any(map(str.isdigit, state))
    return False
