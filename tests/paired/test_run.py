"""Paired runs of small projects, through the command line."""

import itertools
import json
import signal
import textwrap

import psutil
import pytest

from gpukit.paired import working_tree
from tools.verdicts.scratch import Scratch

# A benchmark's own clock makes its time exact, whatever else the machine is doing.
SUITE = """
import os, random, time
import work

def diary(*words):
    with open(os.environ["ASV_CONF_DIR"] + "/.asv/diary", "a") as file:
        print(os.getpid(), work.SIDE, *words, file=file)

class Clocked:
    params, now, warmup_time = [["changed", "steady"]], 0.0, 0

    def timer(self):
        return self.now

    def time_it(self, name):
        diary(name)
        time.sleep(0.005)
        self.now += (work.SECONDS if name == "changed" else 1) * random.uniform(0.999, 1.001)
"""
FAST, SLOW = ({"work.py": f"SIDE, SECONDS = {side!r}, {seconds}"} for side, seconds in [("old", 1), ("new", 2)])


def project_with(folder, suite, **config):
    project = Scratch(folder, SUITE + textwrap.dedent(suite), **config)
    project.commit(FAST)
    return project


def rows_of(done):
    assert done.stdout, done.stderr
    return {row["name"].removeprefix("suite."): row for row in json.loads(done.stdout)["rows"]}


def diary(project):
    return [line.split() for line in (project.root / ".asv/diary").read_text().splitlines()]


def test_working_tree_is_timed_in_turns_by_fresh_processes_and_left_as_it_was(tmp_path):
    project = project_with(tmp_path / "p", "")
    project.write({"work.py": "from helper import *", "helper.py": SLOW["work.py"], "results/kept": ""})
    project.git("add", "work.py")
    before = project.git("status", "--porcelain", "-uall"), project.git("for-each-ref")
    done = project.run("gpukit", "compare", "HEAD", "--run", "--format", "json", "--save", str(tmp_path / "saved"))
    changed, steady = (rows_of(done)[f"Clocked.time_it({name!r})"] for name in ("changed", "steady"))
    assert (done.returncode, changed["verdict"], steady["verdict"]) == (1, "slower", "no change")
    assert changed["ratio"] == pytest.approx(2, rel=0.01)
    assert 1 < changed["interval"][0] < 2 < changed["interval"][1]
    assert "Pair 1, case 2 of 2: suite.Clocked.time_it(" in done.stderr
    assert (project.git("status", "--porcelain", "-uall"), project.git("for-each-ref")) == before

    calls = [(pid, side) for pid, side, name in diary(project) if name == "changed"]
    assert len(set(calls)) == 2 * len(changed["current"]["pairs"]) < 12
    assert sum(a[1] != b[1] for a, b in itertools.pairwise(calls)) > 3 * len(changed["current"]["pairs"])

    commits = (json.loads(done.stdout)[side] for side in ("base", "head"))
    again = project.run("gpukit", "compare", *commits, "--results", str(tmp_path / "saved"), "--format", "json")
    assert rows_of(again) == rows_of(done)


def test_every_kind_of_benchmark_and_of_ending_gets_its_verdict(tmp_path):
    suite = """
    del Clocked
    NEW = work.SIDE == "new"
    def track_count(): return work.SECONDS * 10
    def peakmem_small(): return b"x" * (NEW << 23)
    def track_text(): return work.SIDE
    def track_raises(): return 1 / (not NEW)
    def track_crashes(): return NEW and os.abort()
    def track_hangs(): return time.sleep(60 * NEW) or 1
    track_hangs.timeout = 3
    class Moved:
        def setup(self):
            if NEW: raise NotImplementedError("there is no module /some/where/work.moved")
        def track_it(self): return 1
    class Cached:
        def setup_cache(self):
            diary("cache")
            return {"n": work.SECONDS}
        def track_it(self, cache): return -cache["n"]
    class Greedy:
        def setup(self):
            import fcntl
            self.memory = open(os.environ["ASV_CONF_DIR"] + "/.asv/memory", "w")
            fcntl.flock(self.memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        def track_it(self): return 5
    """
    project = project_with(tmp_path, suite)
    project.commit(SLOW)
    done = project.run("gpukit", "compare", "HEAD~", "HEAD", "--run", "--format", "json")
    assert {name: (row["verdict"], row["causes"][0]) for name, row in rows_of(done).items()} == {
        "track_count": ("worse", "the benchmark's own value"),
        "peakmem_small": ("worse", "the benchmark's own value"),
        "track_text": ("different", "the benchmark's own value"),
        "track_raises": ("newly failing", "ZeroDivisionError: division by zero"),
        "track_crashes": ("newly failing", "RuntimeError: its process crashed (Aborted)"),
        "track_hangs": ("newly failing", "TimeoutError: no answer in 3 s"),
        "Moved.track_it": ("no longer runs", "there is no module …/work.moved"),
        "Cached.track_it": ("better", "the benchmark's own value"),
        "Greedy.track_it": ("no change", "the benchmark's own value"),
    }
    assert json.loads(done.stdout)["notes"] == [
        "Whole processes took turns, since two at once failed, for suite.Greedy.track_it."
    ]
    assert sorted(side for _, side, _ in diary(project)) == ["new", "new", "old", "old"]


def test_ctrl_c_prints_the_verdicts_so_far_and_leaves_no_process(tmp_path):
    project = project_with(tmp_path, "def time_waits():\n    diary('waits')\n    time.sleep(50)")
    with project.start("gpukit", "compare", "HEAD", "--run", "--bench", "steady|waits") as process:
        next(line for line in process.stderr if "time_waits" in line)
        while not (workers := psutil.Process(process.pid).children()) or diary(project)[-1][2] != "waits":
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert (process.returncode, errors) == (130, "Interrupted, so the verdicts are those so far.\n")
    assert "suite.Clocked.time_it('steady')" in output
    assert "ended before it reached 1 case" in output
    assert not any(worker.is_running() for worker in workers)


def test_run_that_cannot_compare_says_why_and_exits_2(tmp_path):
    suite = """
    from gpukit.bench import GpuBenchmark
    class OnGpu(GpuBenchmark):
        def run(self): pass
    """
    project = project_with(tmp_path, suite, install_command=["python work.py"])
    project.write({"work.py": "this is no Python"})
    for arguments, message in [
        (["HEAD", "HEAD", "--run", "--bench", "OnGpu"], "nothing was compared: every case was skipped (needs a GPU: "),
        (["HEAD", "HEAD", "--run", "--bench", "absent"], "no benchmark matches absent"),
        (["HEAD", "--run"], "cannot build the head"),
        (["nowhere", "--run"], "git knows no commit nowhere"),
        (["HEAD"], "the working tree as HEAD needs --run"),
    ]:
        done = project.run("gpukit", "compare", *arguments, CUDA_VISIBLE_DEVICES="")
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_shallow_clones_working_tree_is_built(tmp_path):
    project = project_with(tmp_path / "whole", "def track_n(): return work.SECONDS")
    project.commit({})
    project.git("clone", "--depth=1", project.root.as_uri(), str(tmp_path / "shallow"))
    project.root = tmp_path / "shallow"
    project.write(SLOW)
    done = project.run("gpukit", "compare", "HEAD", "--run", "--bench", "track_n", "--format", "json")
    assert rows_of(done)["track_n"]["ratio"] == 2


def test_same_edits_give_the_same_commit_and_results_are_no_edit(tmp_path):
    project = project_with(tmp_path, "")

    def commit():
        return working_tree.commit(tmp_path, [tmp_path / "results", tmp_path / ".asv"])

    project.write({"results/new.json": "", ".asv/big": ""})
    assert commit() == project.git("rev-parse", "HEAD")
    (tmp_path / "work.py").rename(tmp_path / "moved.py")
    assert project.git("diff", "--name-status", "HEAD", commit()) == "R100\twork.py\tmoved.py"
    assert commit() == commit()


@pytest.mark.gpu
def test_edited_kernel_is_named_with_what_changed_in_it(tmp_path):
    suite = """
    del Clocked
    import gpukit
    from gpukit.bench import GpuBenchmark

    class Two(GpuBenchmark):
        time_call = None
        def prepare(self):
            self.x = gpukit.empty(2**22)
            self.kernels = [gpukit.Kernel(work.SOURCE, name) for name in ("kept", "edited")]
        def run(self):
            for kernel in self.kernels:
                kernel(self.x, grid=2**14, block=256)
    """
    source = """
    extern "C" __global__ void kept(float* x) { x[blockIdx.x * 256 + threadIdx.x] = 1; }
    extern "C" __global__ void edited(float* x) { x[blockIdx.x * 256 + threadIdx.x] = 2; }
    """
    project = project_with(tmp_path, suite)
    project.commit({"work.py": f"SOURCE = {source!r}"})
    project.write({"work.py": f"SOURCE = {source.replace('= 2', '= lgamma(1.5 + threadIdx.x)')!r}"})
    [row] = rows_of(project.run("gpukit", "compare", "HEAD", "--run", "--format", "json")).values()
    assert (row["verdict"], row["parts"][0]["name"]) == ("slower", "edited"), row
    assert row["parts"][0]["what"].startswith("machine code changed: registers")
