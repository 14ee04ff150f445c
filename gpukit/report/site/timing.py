"""Times HEAD for `gpukit site --benchmark`. asv's output goes to a log, and only its progress is shown."""

import collections
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gpukit.bench.machine import describe
from gpukit.bench.series import UNITS
from gpukit.errors import SetupError
from gpukit.report.model import Result
from gpukit.report.project import Project
from gpukit.report.results import result_files, result_paths

_PERCENT = re.compile(r"\[ *(\d+)\.\d+%\]")


@dataclass(frozen=True)
class Outcome:
    """`passed` is false if a benchmark or the build failed."""

    passed: bool
    results: list[Result]
    log: Path

    @property
    def failed(self) -> list[Result]:
        return [result for result in self.results if result.value is None]

    @property
    def why_skipped(self) -> str | None:
        """The most common reason."""
        reasons = collections.Counter(result.record.reason for result in self.results if result.skipped)
        return next((reason for reason, _ in reasons.most_common() if reason), None)


def time_head(project: Project, progress: Callable[[str], None]) -> Outcome:
    """Run the suite on HEAD, into the project's local results."""
    if project.command:
        raise SetupError("this project is timed by its own command, so run `gpukit snapshot run HEAD` first")
    # Without a GPU, a series would cost a process only to be skipped.
    chosen = [] if "gpu" in describe() else ["--bench", rf"^(?!.*\.track_({'|'.join(UNITS)})\b)"]
    log = project.local_results.with_name("run.log")
    log.parent.mkdir(exist_ok=True)
    progress("Installing HEAD")
    with (
        project.asv(["run", "--no-pull", "--show-stderr", *chosen, "HEAD^!"], project.local_results) as process,
        log.open("w", encoding="utf-8") as file,
    ):
        for line in process.stdout or ():
            print(line, end="", file=file, flush=True)
            if (percent := _PERCENT.match(line)) and int(percent[1]):
                progress(f"Timing HEAD: {percent[1]}%")
    head = project.git("rev-parse", "HEAD") or ""
    paths = [path for path in result_paths(project.local_results) if path.name.startswith(head[:8])]
    results = [result for _, found in result_files(paths) for result in found if result.selected]
    return Outcome(not process.returncode, results, log)
