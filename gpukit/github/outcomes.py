"""Whether a pull request's job passed, failed or could not measure. The default branch's configuration decides."""

from dataclasses import dataclass
from pathlib import Path

from gpukit import report
from gpukit.bench.quantities import counted
from gpukit.bench.records import NO_GPU
from gpukit.errors import Error
from gpukit.github.statuses import State
from gpukit.report import tables

_WORDS = {State.SUCCESS: "passed", State.FAILURE: "failed", State.ERROR: "could not measure"}


@dataclass(frozen=True)
class Outcome:
    """`obstacle` says why nothing could be measured."""

    state: State
    comparison: report.Comparison | None = None
    obstacle: str | None = None

    @property
    def words(self) -> str:
        return _WORDS[self.state]

    @property
    def description(self) -> str:
        """One line for the commit status."""
        changes = self.comparison.changes if self.comparison else []
        detail = self.obstacle or tables.summary(changes)
        if not self.obstacle and (findings := [change for change in changes if change.is_finding]):
            others = f", and {counted(len(findings) - 1, 'more finding')}" if findings[1:] else ""
            first = " ".join(filter(None, [findings[0].verdict, tables.percent(findings[0].ratio), findings[0].label]))
            detail = first + others
        return f"{self.words.capitalize()}: {detail[:1].lower()}{detail[1:]}"


def of_tests(result: str) -> Outcome:
    return Outcome(State.SUCCESS if result == "success" else State.FAILURE)


def of_benchmarks(base: str, head: str, result: str, folder: Path) -> Outcome:
    """Judge the paired run in `folder`. `result` is that of its job, in GitHub's words."""
    if result != "success":
        return Outcome(State.ERROR, obstacle=f"the job {'was cancelled' if result == 'cancelled' else 'failed'}")
    try:
        project, store = report.Project.find(), report.Store(folder / "results")
        comparison = report.compare(store, base, head, None, project.thresholds, project.peers, project=project)
        obstacle = (_lack_of_gpu(comparison) if project.needs_gpu else None) or comparison.why_empty
    except Error as error:
        return Outcome(State.ERROR, obstacle=str(error).replace(f"{folder}/", ""))
    return Outcome(
        State.ERROR if obstacle else State.FAILURE if comparison.has_findings else State.SUCCESS, comparison, obstacle
    )


def _lack_of_gpu(comparison: report.Comparison) -> str | None:
    """The cases on the CPU still run on a machine that has lost its GPU, and must not pass in place of the others."""
    results = [side for change in comparison.changes for side in (change.base, change.head) if side and side.selected]
    if not all(result.gpu for result in results):
        return "the runner has no GPU"
    if any((result.record.reason or "").startswith(NO_GPU) for result in results):
        return "the runner lost its GPU"
    on_device = [result for result in results if result.method == "time_device"]
    if on_device and all(result.number is None for result in on_device):
        return "no case ran on the GPU" + next((f": {own.record.reason}" for own in on_device if own.record.reason), "")
    return None
