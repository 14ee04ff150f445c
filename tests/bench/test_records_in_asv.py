"""Records travel with asv's results. The measurement is made up, so no GPU is needed."""

import json

from gpukit.report import read_results
from tools.verdicts.scratch import Scratch

SUITE = """
import os
from gpukit.bench import GpuBenchmark

class Made(GpuBenchmark):
    params, time_call = [["one", "two", "moved", "rare"]], None
    def run(self, case): pass
    def _measure(self, params):
        if params == ("moved",): raise NotImplementedError("there is no module sums")
        kernel = {"name": "sum", "code": "c0de", "launches": 1, "seconds": float(os.environ["SECONDS"])}
        about = {"time_device": {"card": "abc", "kernels": [kernel], "gaps": 0}}
        return {"samples": {"time_device": [kernel["seconds"]] * 3}, "counts": {"time_device": 3}, "series": {}} | about

def track_rate(): return 1
track_rate.higher_is_better = True
"""
TIMES = "--bench", "time_device|rate"


def recorded(source):
    results = (result for result in read_results(source) if result.params)
    return {
        r.params[0].strip("'"): [(k.name, k.seconds) for k in r.record.kernels]
        if r.record.kernels
        else r.record.reason or r.selected
        for r in results
    }


def test_records_outlast_asvs_own_commands_and_optional_cases_stay_listed(tmp_path):
    project = Scratch(tmp_path, SUITE, gpukit={"optional": {"RARE": ".*rare|suite.track_rate"}})
    project.commit({})

    def asv(*arguments, **variables):
        done = project.run("asv", *arguments, **variables)
        assert (done.returncode, "gpukit record" in done.stdout) == (0, False), done.stdout + done.stderr
        return recorded(tmp_path / "results")

    first = {"one": [("sum", 1)], "two": [("sum", 1)], "moved": "there is no module sums", "rare": False}
    assert asv("run", "HEAD^!", "--show-stderr", *TIMES, SECONDS="1") == first
    assert json.loads((tmp_path / "results/benchmarks.json").read_text())["suite.track_rate"]["higher_is_better"]
    second = first | {"two": [("sum", 2)], "rare": [("sum", 2)]}
    assert asv("run", "HEAD^!", "--bench", "time_device.*(two|rare)|rate", SECONDS="2", RARE="1") == second
    assert asv("rm", "-y", "benchmark=suite.track_rate") == asv("publish") == second
    [path] = tmp_path.glob("results/*/*-*.json")
    assert path.read_text().count("c0de") == 1
    assert len({result.record.occasion for result in read_results(tmp_path / "results")}) == 2


def test_records_reach_a_snapshots_results_and_its_archive(tmp_path):
    project = Scratch(tmp_path / "project", SUITE)
    project.commit({})
    for case, seconds in [("one", "1"), ("two|moved", "2")]:
        done = project.run(
            "gpukit", "snapshot", "HEAD", "--executor", "local", "--bench", f"time_device.*({case})", SECONDS=seconds
        )
        assert done.returncode == 0, done.stdout + done.stderr
    assert project.run("gpukit", "snapshot", "pack", str(tmp_path / "all.zip")).returncode == 0
    last = {"one": False, "two": [("sum", 2)], "moved": "there is no module sums", "rare": False}
    assert (recorded(tmp_path / "all.zip"), recorded(project.root / "results")) == (last, last | {"one": [("sum", 1)]})
