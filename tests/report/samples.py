"""Small projects and result files, the latter written by asv itself."""

import datetime
import json
import subprocess

from asv.results import Results
from asv.runner import BenchmarkResult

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


def benchmark(name, version="1"):
    params = SIZES if name.startswith("Sum") else []
    described = {"name": name, "params": params, "param_names": ["n"] * len(params), "version": version}
    return described | {"type": "time", "unit": "seconds", "code": ""}


def save(folder, commit, values, *, day=1, gpu=H100, machine="h100", version="1"):
    """`values` maps a benchmark's name to a value for each of its cases."""
    record = {"machine": machine} | ({"gpu": gpu} if gpu else {})
    results = Results(record, {}, commit.ljust(40, "0"), day * 86_400_000, "3.11", "env", {})
    for name, row in values.items():
        measured = BenchmarkResult(row, [None] * len(row), [None] * len(row), 0, "", None)
        results.add_result(
            benchmark(name, version), measured, started_at=datetime.datetime(2026, 1, day, tzinfo=datetime.UTC)
        )
    results.save(str(folder))
    (folder / machine / "machine.json").write_text(json.dumps(record | {"version": 1}))
    listed = {name: benchmark(name, version) for name in ["Sum.time_device", "Loop.time_sum", *values]}
    (folder / "benchmarks.json").write_text(json.dumps(listed | {"version": 2}))
    return folder / machine / f"{commit.ljust(8, '0')[:8]}-env.json"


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
