"""How the series pass between asv's processes. The measurement is made up, so no GPU is needed."""

import json
import math

import pytest

from gpukit.bench import GpuBenchmark, benchmark
from gpukit.bench.series import UNITS
from gpukit.report import read_results
from tests.report.samples import commit_all, git
from tests.support import ROOT, python

SUITE = """
import os, sys
sys.path.append({root!r})
from gpukit.bench import GpuBenchmark

class Alike:
    def __init__(self, n): self.n = n
    def __repr__(self): return "alike"

class Made(GpuBenchmark):
    params, param_names = [[Alike(1), Alike(2), "skips", "fails", "crashes"]], ["case"]
    def run(self, case): pass
    def _measure(self, params):
        [case] = params
        with open({log!r}, "a") as log: print(case, file=log)
        if case == "skips": raise NotImplementedError("not here")
        if case == "fails": raise ValueError("wrong answer")
        if case == "crashes": os._exit(9)
        samples = {{"time_device": [case.n * k * 1e-6 for k in range(1, 8)], "time_call": [5e-3] * 3}}
        return {{"samples": samples, "counts": {{"time_device": 7, "time_call": 3}}, "series": {{"syncs": case.n}}}}
"""


TOGETHER = """
    one_process, params = True, [[Alike(1), "fails", Alike(2), "skips", "unwanted"]]
    def _measure_once(self, params):
        with open("{log}.pids", "a") as log: print(os.getpid(), file=log)
        return super()._measure_once(params)
"""


def run_asv(tmp_path, suite, *options):
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/__init__.py").write_text(suite.format(root=str(ROOT), log=str(tmp_path / "log")))
    config = {"version": 1, "repo": ".", "environment_type": "virtualenv", "launch_method": "forkserver"}
    (tmp_path / "asv.conf.json").write_text(
        json.dumps(config | {"branches": ["HEAD"], "plugins": [".gpukit.bench.asv_plugin"]})
    )
    git(tmp_path, "init")
    head = commit_all(tmp_path)
    return python(
        "-m", "asv", "run", "--python=same", "--set-commit-hash", head, "--show-stderr", *options, cwd=tmp_path
    )


def test_one_process_can_measure_every_selected_case(tmp_path):
    done = run_asv(tmp_path, SUITE + TOGETHER, "--bench", r"\((?!'unwanted)")
    processes = (tmp_path / "log.pids").read_text().split()
    assert (len(processes), len(set(processes))) == (4, 1)
    values = [result.value for result in read_results(tmp_path / "results") if result.method == "time_device"]
    assert values == pytest.approx([4e-6, None, 8e-6, math.nan, math.nan], nan_ok=True)
    assert "ValueError: wrong answer" in done.stdout


def test_a_case_is_measured_once_for_all_its_series_whatever_becomes_of_it(tmp_path):
    done = run_asv(tmp_path, SUITE)
    assert (tmp_path / "log").read_text().split() == ["alike", "alike", "skips", "fails", "crashes"], done.stdout
    results = [result for result in read_results(tmp_path / "results") if result.method == "time_device"]
    assert [result.value for result in results] == pytest.approx([4e-6, 8e-6, math.nan, None, None], nan_ok=True)
    assert [result.spread.samples for result in results[:2]] == [7, 7]
    listed = json.loads((tmp_path / "results/benchmarks.json").read_text())
    assert {name: listed[f"Made.track_{name}"]["unit"] for name in UNITS} == UNITS
    assert [result.series for result in results] == [{"syncs": 1}, {"syncs": 2}, {}, {}, {}]
    assert "has already failed: ValueError: wrong answer" in done.stdout


def test_without_a_gpu_a_case_is_skipped_with_the_reason(monkeypatch):
    class Idle(GpuBenchmark):
        def run(self):
            pass

    monkeypatch.setattr(benchmark, "missing_gpu", lambda: "there is no NVIDIA driver")
    with pytest.raises(NotImplementedError, match="needs a GPU: there is no NVIDIA driver"):
        Idle().setup()


def test_teardown_is_refused():
    with pytest.raises(TypeError, match="cannot have a teardown"):
        type("Tidy", (GpuBenchmark,), {"teardown": lambda self: None})
