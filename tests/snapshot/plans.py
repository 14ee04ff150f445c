from gpukit.report import Project
from gpukit.snapshot import Plan
from tests.report.samples import benchmark


def make_plan(root, settings, names=("A.time_a", "B.time_b"), commits=2, done=()):
    project = Project(root, {"results_dir": "results", "benchmark_dir": "benchmarks"})
    benchmarks = {name: benchmark(name) for name in names}
    survey = {
        "commits": [f"{number:x}".ljust(40, "0") for number in range(1, commits + 1)],
        "environments": ["env"],
        "benchmarks": benchmarks,
        "chosen": {name: [0, 1] if entry["params"] else None for name, entry in benchmarks.items()},
    }
    return Plan.make(project, "ALL", settings, survey, done)
