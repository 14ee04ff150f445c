"""Runs a project's own harness in one of asv's environments, for projects that name a command in place of a suite."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from gpukit.errors import FileError
from gpukit.report.importers import Measurement, Run, read_runs
from gpukit.report.importers.documents import COLUMNS, Listing, document
from gpukit.report.importers.model import FAILED
from gpukit.report.measures import EXIT_STATUS
from gpukit.report.merging import Document

NAME = "command"
"""The benchmark that stands for the command as a whole. Its value is 0, unless the command failed."""

OUTPUT = "{output}"
MAX_LOG = 20_000


@dataclass(frozen=True)
class Outcome:
    """What one run of the command gave. `failure` says briefly why it failed, and `log` is the end of its output.

    `killed_by` is the signal that ended it, other than at its time limit.
    """

    found: list[Measurement]
    failure: str | None = None
    log: str = ""
    seconds: float = 0.0
    timed_out: bool = False
    killed_by: int | None = None

    @property
    def measurements(self) -> list[Measurement]:
        value, record = (FAILED, {"reason": self.failure}) if self.failure else (0, {})
        return [Measurement(NAME, value, unit=EXIT_STATUS, record=record), *self.found]


def variables_of(environment: Any) -> dict[str, str]:
    """Return the environment variables that asv gives to a benchmark."""
    variables = {**os.environ, **environment.env_vars, **environment._global_env_vars}
    variables.pop("PYTHONPATH", None)
    programs = str(Path(environment.find_executable("python")).parent)
    return variables | {"PATH": os.pathsep.join([programs, variables.get("PATH", os.defpath)])}


def fields_of(environment: Any, machine: Mapping[str, str]) -> Document:
    """Return the part of a result file that names its machine and asv's environment."""
    return {
        "env_name": environment.name,
        "params": {**machine, "python": environment.python, **environment.requirements},
        "python": environment.python,
        "requirements": environment.requirements,
        "env_vars": environment.env_vars,
    }


def run(command: str, environment: Any, timeout: float) -> Outcome:
    """Run a shell command in the environment's checkout, and read what it writes to `{output}`, or else prints."""
    start, found = time.monotonic(), []
    with tempfile.TemporaryDirectory(prefix="gpukit-") as scratch:
        output, log = Path(scratch, "output.json"), Path(scratch, "log")
        with log.open("ab") as errors, (log if OUTPUT in command else output).open("ab") as printed:
            status = _status(command.replace(OUTPUT, shlex.quote(str(output))), environment, timeout, printed, errors)
        # A shell reports a child's signal as 128 more than its number.
        killed_by = next((each for each in signal.Signals if status in (-each, 128 + each)), None)
        if status is None:
            failure: str | None = f"timed out after {timeout:.0f} s"
        elif killed_by:
            failure = f"crashed ({signal.strsignal(killed_by)})"
        else:
            failure = f"exited with status {status}" if status else None
        try:  # some harnesses exit with an error if any one case fails, and still report the others
            found = list(read_runs(output, "its output")[0].measurements)
        except FileError as error:
            failure = failure or str(error)
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - MAX_LOG, 0))
            end = file.read().decode(errors="replace")
    return Outcome(found, failure, end, time.monotonic() - start, status is None, killed_by)


def _status(command: str, environment: Any, timeout: float, printed: BinaryIO, errors: BinaryIO) -> int | None:
    """Return the command's exit status, or None if it timed out. Nothing that it started outlives it."""
    checkout = Path(environment._build_root, environment._repo_subdir or "")
    process = subprocess.Popen(
        ["/bin/sh", "-c", command],
        cwd=checkout if environment.can_install_project() else None,
        env=variables_of(environment),
        stdin=subprocess.DEVNULL,
        stdout=printed,
        stderr=errors,
        start_new_session=True,
    )
    try:
        return process.wait(max(timeout, 0))
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def document_in(environment: Any, run: Run, listing: Listing, seconds: float | None = None) -> Document:
    """Return the result file of a run in asv's `environment`. `seconds` is how long the command took."""
    made = document(run, listing) | fields_of(environment, run.setting)
    if seconds is not None:
        row, place = made["results"][NAME], COLUMNS.index("duration")
        row[:] = [*(row + [None] * place)[:place], seconds]
    return made
