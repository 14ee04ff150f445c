"""Projects that are timed by a command of their own, in paired runs and in snapshots."""

import json
import shlex
import shutil
import subprocess

import psutil
import pytest

from gpukit import scaffold
from gpukit.report import Store
from tests.support import ROOT
from tools.verdicts.scratch import Scratch

# It reports what its build left, so a side that was not built from its own commit shows.
HARNESS = """
import json, random, sys
cost = float(open("built").read())
times = {"changed": cost, "steady": 1}
json.dump([{"name": n, "unit": "ms", "value": t * random.uniform(0.999, 1.001)} for n, t in times.items()], sys.stdout)
sys.exit(cost == 3)
"""


def project_with(folder, command="python harness.py", **own):
    build = ["python -c \"import shutil; shutil.copy('cost', 'built')\""]
    project = Scratch(folder, "", build_command=build, gpukit={"command": command, **own})
    shutil.rmtree(folder / "benchmarks")
    project.commit({"harness.py": HARNESS, "cost": "1"})
    return project


def verdicts(done):
    assert done.stdout, done.stderr
    return {row["name"]: row["verdict"] for row in json.loads(done.stdout)["rows"]}


def test_paired_run_builds_each_side_and_names_a_failure(tmp_path):
    project = project_with(tmp_path / "p")
    project.write({"cost": "2"})
    done = project.run("gpukit", "compare", "HEAD", "--run", "--format", "json", "--save", str(tmp_path / "saved"))
    assert (done.returncode, verdicts(done)) == (1, {"changed": "slower", "steady": "no change"})
    commits = (json.loads(done.stdout)[side] for side in ("base", "head"))
    again = project.run("gpukit", "compare", *commits, "--results", str(tmp_path / "saved"), "--format", "json")
    assert verdicts(again) == verdicts(done)
    project.write({"cost": "3"})
    done = project.run("gpukit", "compare", "HEAD", "--run", "--format", "json", "--bench", "^steady$")
    assert (done.returncode, verdicts(done)) == (1, {"command": "newly failing", "steady": "no change"})


def test_command_that_hangs_is_ended_with_its_children_and_its_output_is_shown(tmp_path):
    pids = tmp_path / "pids"
    project = project_with(
        tmp_path / "p", f"echo waiting {{output}}; sleep 99 & echo $! >> {shlex.quote(str(pids))}; wait", timeout=1
    )
    done = project.run("gpukit", "compare", "HEAD", "--run")
    assert (done.returncode, "timed out after 1 s\nwaiting /" in done.stderr) == (2, True), done.stderr
    left = [psutil.Process(pid) for pid in map(int, pids.read_text().split()) if psutil.pid_exists(pid)]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)


def test_snapshot_stores_each_commits_cases_and_its_failures(tmp_path):
    pytest.importorskip("submitit")
    once = shlex.quote(str(tmp_path / "killed"))  # a kill from outside is not the commit's fault
    project = project_with(tmp_path / "p", f"mkdir {once} && kill $$; python harness.py > {{output}}")
    commits = [project.git("rev-parse", "HEAD"), project.commit({"cost": "2"}), project.commit({"cost": "broken"})]
    done = project.run("gpukit", "snapshot", "run", "ALL", "--executor", "local")
    assert "3 of 3 runs done (100%), 1 failed" in done.stdout, done.stdout + done.stderr
    project.run("gpukit", "snapshot", "pack", str(tmp_path / "all.zip"))
    for store in Store(project.root / "results"), Store(tmp_path / "all.zip"):
        found = [{result.benchmark: result.value for result in store.results(commit)} for commit in commits]
        assert [values.get("changed", 0) for values in found] == pytest.approx([1e-3, 2e-3, 0], rel=0.01)
        assert [values["command"] for values in found] == [0, 0, None]
        assert store.benchmarks["changed"]["unit"] == "seconds"


def has_google_benchmark():
    probe = ["g++", "-E", "-xc++", "-include", "benchmark/benchmark.h", "/dev/null"]
    return shutil.which("cmake") and shutil.which("g++") and not subprocess.run(probe, capture_output=True).returncode


def test_cpp_example_gets_its_verdict_by_the_manuals_commands(tmp_path):
    if not has_google_benchmark():
        pytest.skip("needs CMake and Google Benchmark")
    project = Scratch(shutil.copytree(ROOT / "examples/google_benchmark", tmp_path / "p"), "")
    borrowed = json.loads((project.root / "asv.conf.json").read_text())
    (project.root / "asv.conf.json").unlink()
    manual = (ROOT / "docs/project.md").read_text()
    words = shlex.split(manual[manual.index("gpukit init --build '") :].partition("\n")[0])
    scaffold.init(project.root, build=words[3], run=words[5])
    config = json.loads((project.root / "asv.conf.json").read_text())
    project.commit(
        {"asv.conf.json": json.dumps(config | {key: borrowed[key] for key in ("plugins", "environment_type")})}
    )
    source = (project.root / "search.h").read_text()
    project.write({"search.h": source.replace("std::binary_search", "std::count")})
    done = project.run("gpukit", "compare", "HEAD", "--run", "--format", "json", "--bench", "65536")
    assert verdicts(done) == {"Contains(65536)": "slower"}
