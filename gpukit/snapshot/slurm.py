"""Submits a plan's shards as one job array, through submitit, and asks Slurm about them.

Jobs are found by the plan's name, which is random, and never by number: a cluster uses its numbers again.
"""

import contextlib
import io
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError
from submitit.slurm.slurm import _make_sbatch_string

from gpukit.errors import ArgumentError, SetupError
from gpukit.snapshot.folder import Folder
from gpukit.snapshot.plan import Plan
from gpukit.snapshot.processes import shell_lines

STARTED = "GPUKIT_TASK_STARTED"

MAX_REQUEUES = 10_000

# Slurm may send its warning a minute early. A task watches the clock itself, so the warning is only for preemption,
# and must come after the task's own deadline. With a short limit there is no room for one.
_WARNING_SECONDS, _LEAST_LIMIT_WITH_WARNING = 30, 480

# sbatch prefers these variables to the script. They are named after their options, except for these.
_VARIABLES = {"time": "TIMELIMIT", "array": "ARRAY_INX", "requeue": "NO_REQUEUE", "mem": "MEM_PER_NODE"}


@dataclass(frozen=True)
class Job:
    """A task that is waiting or running. `reason` is why it waits."""

    id: str
    state: str
    reason: str

    @property
    def shard(self) -> int:
        return int(self.id.partition("_")[2] or 0)


def check(folder: Folder) -> None:
    """Refuse what would not get through to Slurm as it is."""
    if re.search(r"[%\\]", str(folder.path)) or not str(folder.path).isprintable():
        raise ArgumentError(
            f"Slurm cannot write logs to {str(folder.path)!r}: it reads % and \\ in a path as patterns, and a path "
            "must be one line; choose another --folder"
        )


def require_commands() -> None:
    if missing := [name for name in ("sbatch", "srun", "squeue", "scancel") if not shutil.which(name)]:
        raise SetupError(f"there is no {missing[0]} here; run this on a login node, or use --executor local")


def script(folder: Folder, plan: Plan) -> str:
    """The batch script that `submit` gives to sbatch."""
    command = f"{shlex.quote(sys.executable)} -u -m submitit.core._submit {shlex.quote(str(_jobs(folder, plan)))}"
    count = len(plan.shards) if len(plan.shards) > 1 else None
    return _make_sbatch_string(command, _jobs(folder, plan), map_count=count, **_parameters(plan))


def submit(folder: Folder, plan: Plan, tasks: Sequence[Callable[[], None]]) -> str:
    """The number of the job."""
    executor = submitit.SlurmExecutor(_jobs(folder, plan), max_num_timeout=MAX_REQUEUES)
    executor.update_parameters(**_parameters(plan))
    options = [*plan.settings.sbatch_options, "array", "error", "job-name", "output", "requeue", "signal", "time"]
    overriding = {f"SBATCH_{_VARIABLES.get(name, name.upper().replace('-', '_'))}" for name in options}
    of_this_job = {name for name in os.environ if "SLURM_JOB_ID" in os.environ and name.startswith("SLURM_")}
    hidden = overriding | (of_this_job - {"SLURM_CONF", "SLURM_CONF_SERVER"}) | {"CUDA_VISIBLE_DEVICES"}
    try:
        with _without(hidden), contextlib.chdir(plan.root), contextlib.redirect_stderr(io.StringIO()):
            return executor.submit_array(tasks)[0].job_id.partition("_")[0]
    except FailedJobError as error:
        raise SetupError(_refusal(str(error), plan)) from None


def jobs(plan: Plan) -> list[Job]:
    """List the plan's jobs in Slurm's queue. Where Slurm is not installed, there can be none."""
    if plan.settings.executor != "slurm" or not plan.shards or not shutil.which("squeue"):
        return []
    listed = command("squeue", "--noheader", "--array", "--all", f"--name={plan.name}", "--format=%i|%T|%r")
    return [Job(*line.split("|", 2)) for line in listed.splitlines() if line.count("|") >= 2]


def cancel(plan: Plan) -> None:
    command("scancel", f"--name={plan.name}")


def last_words(folder: Folder, plan: Plan, shard: int) -> tuple[Path, str] | None:
    """A task's log, and its last line that is not srun's."""
    pattern = f"*_{shard}_0_log.out" if len(plan.shards) > 1 else "*_0_log.out"
    for path in _jobs(folder, plan).glob(pattern):
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - 4096, 0))
            lines = [line for line in file.read().decode(errors="replace").splitlines() if line.strip()]
        return path, next((line for line in reversed(lines) if not line.startswith("srun: ")), "".join(lines[-1:]))
    return None


def command(*words: str) -> str:
    """The output of one of Slurm's commands. The user's defaults for it, which would filter the jobs, are left out."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(f"{words[0].upper()}_")}
    try:
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", env=variables, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"{words[0]} failed: {error}") from None
    if done.returncode:
        raise SetupError(f"{words[0]} failed: {done.stderr.strip()}")
    return done.stdout


def _jobs(folder: Folder, plan: Plan) -> Path:
    return folder.slurm / plan.name


def _parameters(plan: Plan) -> dict[str, Any]:
    settings = plan.settings
    # sbatch takes a backslash as an escape even within quotes.
    options = {k: v.replace("\\", "\\\\") if isinstance(v, str) else v for k, v in settings.sbatch_options.items()}
    cpus = options.get("cpus-per-task")  # srun does not inherit it in every release
    return {
        "job_name": plan.name,
        "time": math.ceil(settings.seconds / 60),
        "array_parallelism": plan.parallelism,
        "signal_delay_s": _WARNING_SECONDS if settings.seconds >= _LEAST_LIMIT_WITH_WARNING else 0,
        "stderr_to_stdout": True,
        "wckey": None,
        "setup": [f"export {STARTED}=$(date +%s)", *shell_lines(settings.setup, strict=True)],
        "srun_args": ["--export=ALL", *([f"--cpus-per-task={cpus}"] if cpus else [])],
        "additional_parameters": {"ntasks": 1, "requeue": True, **options},
    }


@contextlib.contextmanager
def _without(names: set[str]) -> Iterator[None]:
    removed = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(removed)


def _refusal(output: str, plan: Plan) -> str:
    """Explain a refusal in Slurm's own words, with what can be done about it."""
    lines = (
        re.sub(r"^(sbatch: )?(error: )?(Batch job submission failed: )?", "", line) for line in output.splitlines()
    )
    said, settings = "; ".join(filter(None, lines)), plan.settings
    hints: dict[str, Callable[[], str]] = {
        "invalid account": lambda: (
            f"check --account ({settings.account or 'not given'}), and that it may use the partition"
        ),
        "time limit is invalid|maxwall": lambda: f"give a --time-limit shorter than {settings.time_limit}",
        "invalid partition|default partition": lambda: (
            f"--partition takes one of: {', '.join(command('sinfo', '-h', '-o', '%R').split())}"
        ),
        "job array": lambda: f"the array has {len(plan.shards):,} tasks; give --shards {_array_limit()} or fewer",
        "maxsubmit": lambda: f"the array has {len(plan.shards):,} tasks; give fewer --shards",
        "feature": lambda: f"check --constraint ({settings.constraint or 'not given'})",
        "gres|node configuration": lambda: "check --gres, --constraint and --partition; `--gres none` asks for no GPU",
    }
    for pattern, hint in hints.items():
        if re.search(pattern, said, re.IGNORECASE):
            with contextlib.suppress(SetupError):
                return f"Slurm refused the job: {said}; {hint()}"
    return f"Slurm refused the job: {said}"


def _array_limit() -> str:
    config = command("scontrol", "show", "config")
    return str(min(map(int, re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", config)), default=1) or 1)
