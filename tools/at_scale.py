"""Time gpukit's commands on a made-up project with a long history, and print their memory.

python -m tools.at_scale plan 1000 500
python -m tools.at_scale site 1000 300
python -m tools.at_scale gpu-site 1000 300
python -m tools.at_scale compare 2 100000

Every commit has results. For `plan` and `site`, each case is a benchmark of its own, which is the most work. For
`plan`, half of the runs are in a journal. For `gpu-site`, each is a GPU case with its series and two kernels, six to a
class. A site is timed beside `asv publish`, and again after one more commit. For `compare`, one benchmark has them all.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from gpukit.bench import records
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
        traced = {name: [_record(commit, value) for value in rows[name][0]] for name in names if "time_device" in name}
        document |= {records.KEY: records.pack(traced)} if traced else {}
        (folder / "made-up" / f"{commit[:8]}-env.json").write_text(json.dumps(document))


def _record(commit: str, seconds: float) -> records.Record:
    launch = {"registers": 32, "spills": 0, "grid": [8, 1, 1], "block": [256, 1, 1], "shared": 0, "launches": 1}
    kernels = [{"name": name, "code": name, "seconds": seconds / 2, **launch} for name in ("first", "second")]
    return {"occasion": commit, "card": "one", "kernels": kernels, "gaps": 0}


def plan(project: Project, commits: dict[str, int], cases: int) -> Iterator[list[str]]:
    (project.suite / "sample.py").write_text("".join(f"def time_{case}(): pass\n" for case in range(cases)))
    write_results(project.results, commits, [f"sample.time_{case}" for case in range(cases)], [])
    planned, folder = Snapshot(project).plan("ALL", Settings(executor="local", shards=2)), Folder.of(project, None)
    folder.create()
    folder.write_plan(planned)
    sync, os.fsync = os.fsync, lambda _: None  # it would take minutes to wait for the disk after every line
    with journal.begin(folder.new_journal(planned, 0)) as file:
        for item, _ in planned.work(0):
            journal.record(file, item, 1.0, None, {"params": MACHINE, "padding": "x" * 700})
    os.fsync = sync
    yield ["gpukit", "snapshot", "ALL", "--executor", "slurm", "--dry-run"]


def site(project: Project, commits: dict[str, int], cases: int) -> Iterator[list[str]]:
    names = [f"sample.time_{case}" for case in range(cases)]
    write_results(project.results, commits, names, [])
    yield from _builds(project, commits, names[::6])


def gpu_site(project: Project, commits: dict[str, int], cases: int) -> Iterator[list[str]]:
    classes = [f"sample.Kernel{number}" for number in range(cases // len(SIZES))]
    methods = ["time_device", "time_call", *(f"track_{series}" for series in UNITS)]
    write_results(project.results, commits, [f"{owner}.{method}" for owner in classes for method in methods], [SIZES])
    yield from _builds(project, commits, [f"{owner}.time_device({SIZES[0]})" for owner in classes])


def _builds(project: Project, commits: dict[str, int], rows: list[str]) -> Iterator[list[str]]:
    project.targets.write_text("version = 1\n" + "".join(f'[[row]]\nid = "{row}"\ncase = "{row}"\n' for row in rows))
    [last] = project.results.glob(f"*/{list(commits)[-1][:8]}-*")
    aside = last.rename(project.root / "last.json")
    yield ["asv", "publish", "--no-pull"]
    yield ["gpukit", "site"]
    aside.rename(last)
    yield ["gpukit", "site"]
    yield ["gpukit", "compare", *(commit[:8] for commit in list(commits)[-2:])]


def compare(project: Project, commits: dict[str, int], cases: int) -> Iterator[list[str]]:
    write_results(project.results, commits, ["sample.time_it"], [list(map(str, range(cases)))])
    for form in ("text", "markdown", "json"):
        yield ["gpukit", "compare", *(commit[:8] for commit in list(commits)[-2:]), "--format", form]


def timed(words: list[str], root: Path) -> None:
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([sys.executable, "-m", *words], cwd=root, stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if os.waitstatus_to_exitcode(status) not in (0, 1 if "compare" in words else 0):  # a finding is no failure
            output.seek(0)
            sys.exit(output.read())
    print(
        f"{' '.join(words)}: {seconds:.1f} s, and {usage.ru_maxrss / 1024:,.0f} MiB in the largest process", flush=True
    )


def main() -> None:
    jobs = {"plan": plan, "site": site, "gpu-site": gpu_site, "compare": compare}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("commits", type=int)
    parser.add_argument("cases", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        commits = make_history(root, arguments.commits)
        init(root)
        for words in jobs[arguments.job](Project.find(root), commits, arguments.cases):
            timed(words, root)


if __name__ == "__main__":
    main()
