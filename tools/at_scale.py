"""Time `gpukit snapshot --dry-run` or `gpukit site` on a made-up project with a long history, and print its memory.

python -m tools.at_scale plan 1000 500
python -m tools.at_scale site 1000 300

Every commit has results. For `plan`, each case is a benchmark of its own, which is the most work, and half of the
runs are in a journal. For `site`, each is a GPU case with all its series, six to a class.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gpukit.bench.series import UNITS
from gpukit.report import Project
from gpukit.scaffold import init
from gpukit.snapshot import Settings, Snapshot, journal
from gpukit.snapshot.folder import Folder

SIZES = [str(4**power) for power in range(8, 14)]
STATISTICS = {"stats_ci_99_a": 0.999, "stats_ci_99_b": 1.001, "stats_q_25": 0.998, "stats_q_75": 1.002}
COLUMNS = ["result", "params", "version", "started_at", "duration", *STATISTICS, "stats_number", "stats_repeat"]
MACHINE = {"machine": "made-up", "gpu": "Made-up GPU"}


def make_history(root: Path, count: int) -> dict[str, int]:
    """The date of each commit in milliseconds, oldest first."""
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", root], check=True)
    dates = [1_700_000_000 + 3600 * number for number in range(count)]
    script = "".join(f"commit refs/heads/main\ncommitter a <a@b> {date} +0000\ndata 6\nChange\n" for date in dates)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input=script, text=True, check=True)
    hashes = subprocess.check_output(["git", "rev-list", "--reverse", "main"], cwd=root, text=True).split()
    return {commit: 1000 * date for commit, date in zip(hashes, dates, strict=True)}


def write_results(folder: Path, commits: dict[str, int], names: list[str], params: list[list[str]]) -> None:
    """Each time has 0.3% of noise, and steps by a tenth about once in 500 commits."""
    (folder / "made-up").mkdir(parents=True, exist_ok=True)
    (folder / "made-up/machine.json").write_text(json.dumps(MACHINE | {"version": 1}))
    entry = {"params": params, "param_names": ["n"] * len(params), "version": "1", "type": "time", "code": ""}
    listed = {
        name: entry | {"name": name, "unit": UNITS.get(name.partition(".track_")[2], "seconds")} for name in names
    }
    (folder / "benchmarks.json").write_text(json.dumps(listed | {"version": 2}))
    rng, cases = random.Random(0), len(params[0]) if params else 1
    levels = {name: rng.uniform(1e-5, 1e-2) for name in names}
    for commit, date in commits.items():
        rows = {}
        for name in names:
            levels[name] *= rng.choice([0.9, 1.1]) if rng.random() < 0.002 else 1
            values = [levels[name] * rng.gauss(1, 0.003) for _ in range(cases)]
            rows[name] = [values, params, "1", date, rng.uniform(1, 30)]
            if ".time_" in name:
                rows[name] += [[value * share for value in values] for share in STATISTICS.values()]
                rows[name] += [[1] * cases, [50] * cases]
            elif not name.endswith(("ps_per_item", "ps_per_byte", "ps_per_flop", "energy", "control")):
                rows[name][0] = [1] * cases
        document = {"commit_hash": commit, "env_name": "env", "date": date, "params": MACHINE, "python": "3.11"}
        document |= {"requirements": {}, "env_vars": {}, "result_columns": COLUMNS, "results": rows, "version": 2}
        (folder / "made-up" / f"{commit[:8]}-env.json").write_text(json.dumps(document))


def prepare_plan(project: Project, commits: dict[str, int], cases: int) -> list[str]:
    (project.suite / "sample.py").write_text("".join(f"def time_{case}(): pass\n" for case in range(cases)))
    write_results(project.results, commits, [f"sample.time_{case}" for case in range(cases)], [])
    plan, folder = Snapshot(project).plan("ALL", Settings(executor="local", shards=2)), Folder.of(project, None)
    folder.create()
    folder.write_plan(plan)
    sync, os.fsync = os.fsync, lambda _: None  # it would take minutes to wait for the disk after every line
    with journal.begin(folder.new_journal(plan, 0)) as file:
        for item, _ in plan.work(0):
            journal.record(file, item, 1.0, None, {"params": MACHINE, "padding": "x" * 700})
    os.fsync = sync
    return ["snapshot", "ALL", "--executor", "slurm", "--dry-run"]


def prepare_site(project: Project, commits: dict[str, int], cases: int) -> list[str]:
    classes = [f"sample.Kernel{number}" for number in range(cases // len(SIZES))]
    methods = ["time_device", "time_call", *(f"track_{series}" for series in UNITS)]
    write_results(project.results, commits, [f"{owner}.{method}" for owner in classes for method in methods], [SIZES])
    rows = (f'[[row]]\nid = "{owner}"\ncase = "{owner}.time_device({SIZES[0]})"\n' for owner in classes)
    project.targets.write_text("version = 1\n" + "".join(rows))
    return ["site"]


def main() -> None:
    jobs = {"plan": prepare_plan, "site": prepare_site}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("commits", type=int)
    parser.add_argument("cases", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        commits = make_history(root, arguments.commits)
        init(root)
        words = jobs[arguments.job](Project.find(root), commits, arguments.cases)
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "gpukit", *words], cwd=root, stdout=subprocess.PIPE, text=True
        )
        printed = process.communicate()[0]
        seconds = time.perf_counter() - start
    print(printed.partition("\n")[0])
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"gpukit {' '.join(words)}: {seconds:.1f} s, and {peak:,.0f} MiB in the largest process")
    sys.exit(process.returncode)


if __name__ == "__main__":
    main()
