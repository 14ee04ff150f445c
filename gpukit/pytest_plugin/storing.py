"""Turns tests into measurements, and stores those."""

import dataclasses
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytest

from gpukit import files
from gpukit.bench.machine import describe
from gpukit.bench.quantities import counted
from gpukit.errors import SetupError
from gpukit.pytest_plugin import FIXTURE
from gpukit.report.git import commit_named, git
from gpukit.report.importers import Measurement, Run, own, spreads, store_runs
from gpukit.report.importers.model import FAILED, SKIPPED
from gpukit.report.importers.pytest_benchmark import case_of
from gpukit.report.project import Project


def describe_test(item: Any, report: pytest.TestReport, raised: pytest.ExceptionInfo[BaseException] | None) -> Any:
    """Return a test's table and measurements, for JSON. A test that fails gets no time, even after its timing."""
    name, params = case_of(item.nodeid, item.callspec.params if hasattr(item, "callspec") else {})
    timing = getattr((item.funcargs or {}).get(FIXTURE), "timing", None) if report.passed else None
    reason = (raised.exconly() if report.failed else str(raised.value)) if raised else "it did not call gpu_benchmark"
    found = []
    for method in "time_device", "time_call":
        if timing:
            samples = timing.samples if method == "time_device" else timing.call_samples
            median, spread = spreads.of_samples(samples)
            record = {"card": timing.record.get("card"), **(timing.record if method == "time_device" else {})}
            found.append(
                Measurement(
                    f"{name}.{method}", median, params, spread=spread, record=record | {"series": timing.series}
                )
            )
        else:
            ended = {"reason": reason.partition("\n")[0]}
            found.append(Measurement(f"{name}.{method}", FAILED if report.failed else SKIPPED, params, record=ended))
    return {"table": repr(timing) if timing else None, "measurements": list(map(dataclasses.asdict, found))}


def run_of(tests: Iterable[Any], root: Path, started_at: int) -> Run:
    occasion = secrets.token_hex(4)
    stamped = (
        each | {"record": each["record"] | {"occasion": occasion}} for test in tests for each in test["measurements"]
    )
    if not (measurements := list(map(own.measurement_from, stamped))):
        raise SetupError("no test used gpu_benchmark, so there is nothing to store")
    return Run("pytest", measurements, describe(), commit_named(root, "HEAD"), None, started_at, bool(_edited(root)))


def write(run: Run, path: Path) -> str:
    with files.naming(path, "write"):
        files.write_text(path, own.run_to_json(run))
    return f"Wrote {path}"


def save(run: Run, root: Path, commit: str) -> str:
    folder = Project.find_or_assume(root, empty=True).results
    store_runs({"pytest": [run]}, folder, commit)
    return f"Stored {counted(len(run.measurements) // 2, 'test')} for {commit[:8]} in {folder}"


def clean_commit(root: Path) -> str:
    """Return HEAD, unless the code that would be timed is not that commit's."""
    if not (commit := commit_named(root, "HEAD")):
        raise SetupError(f"results belong to a commit, and {root} has none")
    if edited := _edited(root):
        raise SetupError(
            f"{edited[0]} has uncommitted edits; commit them, or time them with `gpukit compare HEAD --run`"
        )
    return commit


def _edited(root: Path) -> list[str]:
    top, results = git(root, "rev-parse", "--show-toplevel"), Project.find_or_assume(root, empty=True).results.resolve()
    names = (git(root, "diff", "--name-only", "--no-relative", "-z", "HEAD", "--") or "").split("\0")
    return [name for name in names if name and not Path(top or root, name).is_relative_to(results)]
