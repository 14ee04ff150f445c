"""Small projects and result files, the latter written by asv itself."""

import datetime
import json
import statistics
import subprocess

from asv.results import Results
from asv.runner import BenchmarkResult

from gpukit.bench import records

H100 = "NVIDIA H100 80GB HBM3"
SIZES = [["1", "'big'"]]
TARGETS = f"""
version = 1
stated_for = "{H100}"

[[row]]
id = "sum"
case = "Sum.time_device(1)"
peer = "Loop"
peer_case = "Loop.time_sum"
limit_seconds = 1e-6

[[row]]
id = "sum.big"
case = "Sum.time_device('big')"
peer = "Book"
peer_seconds = 0.5
peer_source = "page 7"
"""


def benchmark(name, version="1", sizes=SIZES):
    params = sizes if name.startswith("Sum") else []
    described = {"name": name, "params": params, "param_names": ["n"] * len(params), "version": version}
    return described | {"type": "time", "unit": "unit" if "track_" in name else "seconds", "code": ""}


def around(median, spread=0.001, count=101):
    """Samples with exactly that median, and that standard deviation as a share of it."""
    normal = statistics.NormalDist(median, spread * median)
    return [normal.inv_cdf((i + 0.5) / count) for i in range(count)]


def save(folder, commit, values, *, day=1, gpu=H100, machine="h100", version="1", env="env", sizes=SIZES, **setting):
    """`values` maps a benchmark's name to a value, or a list of samples, for each of its cases."""
    record = {"machine": machine} | ({"gpu": gpu} if gpu else {}) | setting
    results = Results(record, {}, commit.ljust(40, "0"), day * 86_400_000, "3.11", env, {})
    for name, row in values.items():
        samples = [value if isinstance(value, list) else None for value in row]
        numbers, plain = [taken and 1 for taken in samples], [1 if isinstance(value, list) else value for value in row]
        started = datetime.datetime(2026, 1, day, tzinfo=datetime.UTC)
        results.add_result(
            benchmark(name, version, sizes), BenchmarkResult(plain, samples, numbers, 0, "", None), started
        )
    results.save(str(folder))
    (folder / machine / "machine.json").write_text(json.dumps(record | {"version": 1}))
    listed = {name: benchmark(name, version, sizes) for name in ["Sum.time_device", "Loop.time_sum", *values]}
    (folder / "benchmarks.json").write_text(json.dumps(listed | {"version": 2}))
    return folder / machine / f"{commit.ljust(8, '0')[:8]}-{env}.json"


def kernel(samples, name="K", **series):
    """The values of a GpuBenchmark with one case."""
    return {f"{name}.time_device": [samples]} | {f"{name}.track_{key}": [value] for key, value in series.items()}


def launch(name, micros, code="c0de", **fields):
    """An entry of a record's kernels."""
    usual = {"registers": 32, "spills": 0, "grid": [8, 1, 1], "block": [256, 1, 1], "shared": 0, "launches": 1}
    return {"name": name, "code": f"{name}-{code}", "seconds": micros * 1e-6, **usual, **fields}


def annotate(path, columns):
    """Give a saved file these records: for each benchmark, one for each case."""
    path.write_text(json.dumps(json.loads(path.read_text()) | {records.KEY: records.pack(columns)}))
    return path


def traced(folder, commit, micros, *launches, day=1, series=(), **record):
    """Save a GpuBenchmark's one case with its record. By default, each commit has an occasion of its own."""
    path = save(folder, commit, kernel(around(micros * 1e-6), **dict(series)), day=day)
    record = {"occasion": commit, "card": "one", "kernels": list(launches), "gaps": 0} | record
    return annotate(path, {"K.time_device": [record]})


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.strip()


def commit_all(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message", "Change")
    return git(folder, "rev-parse", "HEAD")


def make_project(root):
    files = {
        "asv.conf.json": '// asv allows comments\n{"version": 1, "project": "p", "repo": ".", "branches": ["HEAD"]}',
        "benchmarks/scoreboard.toml": TARGETS,
        "mkdocs.yml": "site_name: p\nstrict: true\nplugins: [gpukit]\n",
        "docs/index.md": "# Front\n\n<!-- gpukit:scoreboard -->\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    git(root, "init")
    return root
