"""Runs one unit with asv's own runner, and gives back the result file that asv writes for it. It runs in the agent."""

import os
import re
import shutil
import signal
import tempfile
import time
from typing import Any

from asv import runner, util
from asv.benchmarks import Benchmarks
from asv.results import Results

from gpukit import command
from gpukit.bench import recording
from gpukit.bench.machine import describe, find_gpu
from gpukit.errors import NoDeviceError, SetupError
from gpukit.report.importers import Run
from gpukit.report.importers.documents import Listing
from gpukit.report.project import Project
from gpukit.report.results import read_benchmarks
from gpukit.snapshot.environments import EnvironmentStore
from gpukit.snapshot.journal import LISTING
from gpukit.snapshot.suite import Selection

_FROM_OUTSIDE = {-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP}

_start_spawner = runner.get_spawner


class KeptSpawner:
    """asv's starter of benchmark processes, kept from one unit to the next, and held to a deadline.

    A serial run imports the suite and runs each `setup_cache` once for a commit, and so does this. Each unit gets a
    fresh copy of the cache's folder, which asv removes after it.
    """

    def __init__(self, environment: Any, config: Any, benchmarks: dict[str, Any]) -> None:
        self._spawner = _start_spawner(environment, config.benchmark_dir, config.launch_method)
        self._benchmarks, self._imported, self._caches = benchmarks, False, dict[str, str]()
        self.allow(0)

    def allow(self, seconds: float) -> None:
        self._deadline, self.out_of_time, self.killed = time.monotonic() + seconds, False, False

    def preimport(self) -> tuple[bool, str]:
        self._imported, output = (True, "") if self._imported else self._spawner.preimport()
        self.killed |= not self._imported
        return self._imported, output

    def create_setup_cache(self, name: str, timeout: float, params: str) -> tuple[str | None, str | None]:
        key = self._benchmarks[name]["setup_cache_key"]
        if key not in self._caches:
            folder, output = self._spawner.create_setup_cache(name, max(self._within(timeout), 0.01), params)
            if folder is None:
                status = re.search(r"exit status (-?\d+)\)$", output)
                self._note(int(status[1]) if status else 1)
                return None, output
            self._caches[key] = folder
        return shutil.copytree(self._caches[key], tempfile.mkdtemp(), True, None, os.link, dirs_exist_ok=True), None

    def run(self, *, timeout: float, **request: Any) -> tuple[str, int]:
        left = self._within(timeout)
        output, status = self._spawner.run(timeout=left, **request) if left > 0 else ("", util.TIMEOUT_RETCODE)
        self._note(status)
        return output, status

    def interrupt(self) -> None:
        self._spawner.interrupt()

    def close(self) -> None:
        """Do nothing, since asv calls this after each unit."""

    def end(self) -> None:
        self._spawner.close()
        for folder in self._caches.values():
            shutil.rmtree(folder, ignore_errors=True)

    def _within(self, timeout: float) -> float:
        return min(timeout, self._deadline - time.monotonic())

    def _note(self, status: int) -> None:
        self.out_of_time |= status == util.TIMEOUT_RETCODE and time.monotonic() >= self._deadline
        self.killed |= status in _FROM_OUTSIDE


def named_machine(name: str | None) -> dict[str, str]:
    return describe() | ({"machine": name} if name else {})


class Bench:
    def __init__(self, store: EnvironmentStore, benchmarks: dict[str, Any], machine: str | None) -> None:
        if given := os.environ.get("CUDA_VISIBLE_DEVICES"):
            try:
                find_gpu()
            except LookupError as reason:
                raise NoDeviceError(f"this task was given the GPU {given}, but {reason}") from None
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # the environments and the suite are shared with other tasks
        recording.install()
        self._store, self._benchmarks, self._project = store, benchmarks, Project.find()
        self.machine = named_machine(machine)
        self._at: tuple[str, str] | None = None
        self._spawner: KeptSpawner | None = None

    def measure(self, commit: str, environment: str, selection: Selection, seconds: float | None) -> dict[str, Any]:
        """Run a unit. With no `seconds`, nothing runs, and the results are those of a failure."""
        start = time.monotonic()
        self._move_to(commit, environment)
        if self._project.command:
            return self._run_command(self._project.command, commit, seconds and start + seconds - time.monotonic())
        chosen = Benchmarks(self._store.config, [dict(self._benchmarks[name]) for name in selection])
        chosen.benchmark_selection.update(selection)
        env, build = self._environment, self._build
        setting = self.machine | {"python": env.python} | env.requirements
        results = Results(setting, env.requirements, commit, build.date, env.python, env.name, env.env_vars)
        if build.seconds:
            results.set_build_duration(build.seconds)
        if seconds is None or not build.built:
            print(build.failure or "")
            runner.skip_benchmarks(chosen, env, results)
            return {"document": recording.document_of(results), "failure": "the commit does not build"}
        spawner = self._spawner = self._spawner or KeptSpawner(env, self._store.config, self._benchmarks)
        spawner.allow(start + seconds - time.monotonic())
        runner.get_spawner = lambda *_, **__: spawner
        runner.run_benchmarks(chosen, env, results, show_stderr=True)
        failure = _failure(results, chosen)
        return {
            "document": recording.document_of(results),
            "failure": failure,
            "late": spawner.out_of_time,
            "killed": spawner.killed,
        }

    def _run_command(self, line: str, commit: str, seconds: float | None) -> dict[str, Any]:
        """Run the project's own command. Only now are its benchmarks known, so the result file carries their list."""
        build, limit, started_at = self._build, self._project.command_timeout, int(time.time() * 1000)
        if seconds is None or not build.built:
            outcome = command.Outcome(
                [], "crashed" if build.built else "the commit does not build", build.failure or ""
            )
        else:
            outcome = command.run(line, self._environment, min(seconds, limit))
        print(outcome.log)
        listing = Listing(read_benchmarks(self._project.results / "benchmarks.json"))
        run = Run("", outcome.measurements, self.machine, commit, build.date, started_at)
        document = command.document_in(self._environment, run, listing, outcome.seconds)
        failed = sum(each.value is None for each in outcome.found)
        return {
            "document": document | {LISTING: [listing[name] for name in document["results"]]},
            "failure": outcome.failure or (f"{failed} of {len(outcome.found)} cases failed" if failed else None),
            "late": outcome.timed_out and seconds is not None and seconds < limit,
            "killed": -(outcome.killed_by or 0) in _FROM_OUTSIDE,
        }

    def _move_to(self, commit: str, environment: str) -> None:
        if self._at == (commit, environment):
            return
        if self._spawner:
            self._spawner.end()
        if not (build := self._store.build(commit, environment)):
            raise SetupError(f"the environment of {commit[:8]} is gone, or asv's configuration has changed")
        self._at, self._spawner, self._build = (commit, environment), None, build
        self._environment = self._store.environment(commit, environment)


def _failure(results: Any, chosen: Any) -> str | None:
    failed = {
        case
        for name, benchmark in chosen.items()
        for case, value in enumerate(results.get_result_value(name, benchmark["params"]))
        if value is None and case in (chosen.benchmark_selection[name] or [0])
    }
    if not failed:
        return None
    statuses = set(results.errcode.values())
    crash = next((-status for status in statuses if -status in signal.valid_signals()), None)
    how = "timed out" if util.TIMEOUT_RETCODE in statuses else "failed"
    how = f"crashed ({signal.strsignal(crash)})" if crash else how
    cases = max(len(chosen.benchmark_selection[name] or [0]) for name in chosen)
    return how if cases == 1 else f"{len(failed)} of {cases} cases {how}"
