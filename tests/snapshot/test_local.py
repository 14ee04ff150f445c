"""Whole snapshots with the local executor: real asv, real processes, and a driver that only names GPUs."""

import collections
import json
import shutil
import sys
import zipfile

import pytest

from gpukit.report import read_results
from tests.snapshot.toy import AWKWARD, trackers

LOCAL = ["--executor", "local"]

MIXED = """
    class Sizes:
        params, param_names = [[1, 2], ["a", "b"]], ["n", "letter"]
        number, repeat, warmup_time = 1, 3, 0

        def setup(self, n, letter):
            if (n, letter) == (2, "b"):
                raise NotImplementedError

        def time_it(self, n, letter):
            pass

        def track_it(self, n, letter):
            return 10 * toy.NUMBER + n

    class Cached:
        def setup_cache(self):
            pathlib.Path("made").write_text("7")
            return note("setup_cache")

        def track_first(self, number):
            return number + int(pathlib.Path("made").read_text())

        def track_second(self, number):
            return -number

    def track_raises():
        if toy.NUMBER == 2:
            raise ValueError("broken on purpose")
        return 0
"""


def shape(value):
    """The value, with what differs from run to run replaced by its kind."""
    if isinstance(value, dict):
        return {key: key if key == "occasion" else shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(shape, value))
    if isinstance(value, float):
        return "number" if value == value else "skipped"
    return "date" if isinstance(value, int) and value > 1e12 else value


def tree(folder):
    return {path.relative_to(folder): shape(json.loads(path.read_text())) for path in folder.rglob("*.json")}


@pytest.mark.parametrize("launch", ["forkserver", "spawn"])
def test_files_are_those_of_a_serial_run(make_toy, launch):
    toy = make_toy(MIXED, gpus="Card X", launch_method=launch, matrix={"env_nobuild": {"FLAVOUR": ["x"]}})
    toy.run("run", "ALL", "-e", module=["asv"], status=2)
    serial = toy.results.rename(toy.root / "serial")
    (toy.root / "diary.txt").unlink()
    toy.run("ALL", *LOCAL, status=1)
    files, expected = tree(toy.results), tree(serial)
    for document in [*files.values(), *expected.values()]:
        document.get("durations", {}).pop("<build>", None)  # asv has none for the commit that it discovered on
    assert files == expected
    assert len(files) == 4
    tracked = [{case: v for case, v in toy.values(f).items() if "track" in case[1] and v == v} for f in (None, serial)]
    assert tracked[0] == tracked[1]
    assert sorted(run.number for run in toy.diary if run.name == "setup_cache") == [1, 2]


def test_second_run_does_only_what_is_missing_and_loses_nothing(make_toy):
    toy = make_toy(trackers(3), commits=3)
    toy.run("run", "HEAD^!", "--bench", "track_2", module=["asv"])
    toy.run("HEAD~2..HEAD", *LOCAL, "--bench", "track_[01]", "--shards", 3)
    assert toy.values() == {key: value for key, value in toy.tracked(3).items() if key[0] > 1 and key != (2, "track_2")}
    assert "2 of 6 runs to do" in toy.run("ALL", *LOCAL, "--bench", "track_[01]", "--dry-run").stdout
    toy.run("ALL", *LOCAL, "--bench", "track_[01]")
    assert set(collections.Counter(run[:2] for run in toy.diary).values()) == {1}

    before = {path: path.read_bytes() for path in toy.results.rglob("*.json")}
    shutil.rmtree(toy.results)
    assert "6 of 6 runs done" in toy.run("ALL", *LOCAL, "--bench", "track_[01]").stdout
    assert len(toy.diary) == 7
    assert toy.values() == toy.tracked(2)
    assert set(toy.results.rglob("*.json")) == set(before)
    assert {path.parent.parent.name for path in toy.folder.glob("environments/*/*/bin")} == {"working", toy.commits[-1]}


def test_changed_benchmark_is_missing_again_and_the_others_are_not(make_toy):
    toy = make_toy(trackers(2), commits=1)
    toy.run("HEAD", *LOCAL)
    toy.write_suite(trackers(2).replace("+ 1", "+ 50"))
    toy.run("HEAD", *LOCAL)
    assert [run.name for run in toy.diary] == ["track_0", "track_1", "track_1"]
    assert toy.values() == {(1, "track_0"): 100, (1, "track_1"): 150}


def test_edit_of_the_suite_during_a_run_stops_it_before_a_wrong_result(make_toy):
    toy = make_toy("def track_edits():\n    (ROOT / 'benchmarks/new.py').touch()\n    return 1", commits=1)
    assert "has changed since the plan was made" in toy.run("HEAD", *LOCAL, status=2).stderr
    assert not toy.saved


def test_each_gpu_of_one_model_has_a_worker_and_another_model_does_all_again(make_toy):
    # Each waits for the other, so they can only pass side by side.
    meeting = """
    def track_{0}():
        note("{0}")
        while '"{1}"' not in (ROOT / "diary.txt").read_text():
            time.sleep(0.02)
        return 1
    """
    toy = make_toy(meeting.format("a", "b") + meeting.format("b", "a"), commits=1, gpus="Big,Small,Big,Small")
    for visible, chosen, machines in [
        ("2,1,0", [], {"big": 2}),
        ("3,1", [], {"small": 2}),
        ("0,2", [], {"big": 2}),
        ("0,2", ["--machine", "lab"], {"lab": 2}),
        ("1,3", ["--machine", "lab"], {"lab": 2}),
    ]:
        toy.run("HEAD", *LOCAL, "--parallelism", 5, *chosen, CUDA_VISIBLE_DEVICES=visible)
        assert toy.status()["machines"] == machines
    gpus = [run.gpu for run in toy.diary]
    assert [sorted(gpus[i : i + 2]) for i in range(0, len(gpus), 2)] == [["0", "2"], ["1", "3"]] * 2
    found = collections.Counter((result.machine, result.gpu) for result in read_results(toy.results))
    assert found == {("big", "Big"): 2, ("small", "Small"): 2, ("lab", "Big"): 2, ("lab-small", "Small"): 2}


FAULTY = """
    def track_a_crash():
        print("last words", flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)

    def track_b_hang():
        print("stuck here", flush=True)
        time.sleep(1000)
    track_b_hang.timeout = 0.5

    def track_c_endless(n):
        print("working on", n, flush=True)
        time.sleep(n)
        return n
    track_c_endless.params, track_c_endless.timeout = [0, 1000], 2000

    def track_d_kills_asv():
        note("kills")
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(1000)

    def track_e_freezes_asv():
        os.kill(os.getppid(), signal.SIGSTOP)
        time.sleep(1000)

    def track_f_flaky():
        assert (ROOT / "mended.txt").exists(), "not yet"
        return note("flaky")

    def track_g_fine():
        return note("fine")
"""


def test_faults_are_recorded_with_their_logs_and_the_rest_go_on(make_toy):
    toy = make_toy(FAULTY, commits=1)
    printed = toy.run("HEAD", *LOCAL, "--time-limit", "4s", status=1).stdout
    assert "7 of 7 runs done (100%), 6 failed" in printed
    failures = {failure["benchmark"][len("suite.track_") + 2 :]: failure for failure in toy.status()["failures"]}
    expected = {
        "crash": ("crashed (Segmentation fault)", "last words"),
        "hang": ("timed out", "stuck here"),
        "endless": ("does not fit the time limit of 4s", "working on 1000"),
        "kills_asv": ("crashed asv itself", "died"),
        "freezes_asv": ("does not fit the time limit of 4s", "track_e_freezes_asv"),
        "flaky": ("failed", "AssertionError: not yet"),
    }
    assert {name: failure["reason"] for name, failure in failures.items()} == {n: e[0] for n, e in expected.items()}
    for name, (_, words) in expected.items():
        assert words in toy.root.joinpath(failures[name]["log"]).read_text()
    values = toy.values()
    assert {case: value for (_, case), value in values.items() if value is not None} == {
        "track_c_endless(0)": 0,
        "track_g_fine": 1,
    }
    assert len(values) == 8
    assert not toy.processes()

    (toy.root / "mended.txt").touch()
    toy.run("HEAD", *LOCAL, "--bench", "flaky|fine", status=1)
    toy.run("HEAD", *LOCAL, "--bench", "flaky|fine", "--retry-failed")
    assert collections.Counter(run.name for run in toy.diary) == {"kills": 3, "fine": 1, "flaky": 1}
    assert toy.values()[1, "track_f_flaky"] == 1


def test_commit_that_does_not_build_fails_alone(make_toy):
    toy = make_toy(trackers(1), commits=1)
    toy.commits += [toy.commit("NUMBER = = 2"), toy.commit("NUMBER = 3")]
    toy.run("ALL", *LOCAL, status=1)
    assert toy.values() == {(1, "track_0"): 100, (2, "track_0"): None, (3, "track_0"): 300}
    [failure] = toy.status()["failures"]
    assert failure["reason"] == "the commit does not build"
    assert "SyntaxError" in toy.root.joinpath(failure["log"]).read_text()


def test_tasks_install_nothing_and_write_to_no_environment(make_toy):
    listing = """
    def track_listing():
        files = sorted((str(p), p.lstat().st_mtime_ns) for p in (ROOT / ".asv/snapshot/environments").rglob("*"))
        installs = len((ROOT / "installs.txt").read_text().splitlines())
        with open(ROOT / "listings.txt", "a") as listings:
            print(hash(tuple(time for _, time in files)), installs, file=listings)
        return note("listing")
    """
    toy = make_toy(listing, commits=3, matrix={"env_nobuild": {"FLAVOUR": ["x", "y"]}})
    toy.run("ALL", *LOCAL, "--parallelism", 2)
    assert len(toy.lines("listings.txt")) == 6
    [seen] = set(toy.lines("listings.txt"))
    assert seen.endswith(" 3")


def test_awkward_paths_set_up_lines_and_a_wrapper_work(make_toy):
    toy = make_toy(trackers(1), name=AWKWARD + "%j\\", commits=2)
    wrapper = f"env -i PATH=/usr/bin:/bin 'FROM_SETUP=a b' bash -c 'PYTHONPATH=$0 exec \"$@\"' {':'.join(sys.path)}"
    (toy.root / "benchmarks/snapshot.toml").write_text(
        f"version = 1\nexecutor = 'local'\nsetup = ['echo hello', 'read ignored || true', 'cd /']\nbench = 'nothing'\n"
        f"python = {json.dumps(f'{wrapper} {sys.executable}')}\n"
    )
    toy.run("ALL", "--bench", "track", "--machine", AWKWARD)
    assert toy.values() == toy.tracked(1)
    assert {run.from_setup for run in toy.diary} == {"a b"}
    assert (toy.results / AWKWARD / "machine.json").exists()
    assert not list(toy.root.parent.rglob("hit"))


def test_packed_snapshot_is_read_by_compare_export_and_site(make_toy, tmp_path):
    toy = make_toy(MIXED, gpus="Card X")
    assert "there is no snapshot in" in toy.run("pack", status=2).stderr
    toy.run("ALL", *LOCAL, status=1)
    archive = tmp_path / "a snapshot.zip"
    toy.run("pack", archive)
    assert tree(toy.results)
    assert repr(sorted(toy.values(archive).items())) == repr(sorted(toy.values().items()))
    with zipfile.ZipFile(archive) as packed:
        manifest = json.loads(packed.read("snapshot.json"))
        assert b"broken on purpose" in packed.read(manifest["failures"][0]["log"])
    assert [(record["machine"], record["gpu"]) for record in manifest["hardware"]] == [("card-x", "Card X")]
    assert manifest["software"].keys() == {"gpukit", "python", "asv", "submitit"}
    [environment] = manifest["environments"]
    assert environment["commits"] == manifest["commits"] == toy.commits[::-1]
    assert environment["packages"]["asv"] == manifest["software"]["asv"]

    shutil.rmtree(toy.results)
    compared = toy.run("compare", "HEAD~", "HEAD", "--results", archive, module=["gpukit"], status=1).stdout
    assert "suite.track_raises" in compared
    assert "Card X" in toy.run("export", "HEAD", "--results", archive, module=["gpukit"]).stdout
    (toy.root / "docs").mkdir()
    (toy.root / "docs/index.md").write_text("# Toy\n")
    (toy.root / "mkdocs.yml").write_text("site_name: toy\nplugins: [gpukit]\n")
    toy.run("site", "--results", archive, module=["gpukit"])
    [graph] = [p for p in toy.root.glob("site/asv/graphs/**/suite.Cached.track_first.json") if "summary" not in p.parts]
    assert [value for _, value in json.loads(graph.read_text())] == [8, 9]


def test_dry_run_uses_recorded_durations_and_changes_nothing(make_toy):
    toy = make_toy(trackers(2), commits=4)
    toy.run("run", "HEAD^!", module=["asv"])
    [path] = toy.results.glob("*/*-*.json")
    document = json.loads(path.read_text())
    for name, hours in {"suite.track_0": 5, "suite.track_1": 1}.items():
        document["results"][name][document["result_columns"].index("duration")] = hours * 3600
    path.write_text(json.dumps(document))
    (toy.root / "toy.py").write_text("raise ImportError('not built')")  # so that asv's own list has to do
    before = sorted(toy.root.rglob("*"))
    arguments = ["ALL", "--dry-run", "--shards", 2, "--setup", "touch hit", "--executor", "slurm", "--partition", "p"]
    printed = toy.run(*arguments, PYTHONDONTWRITEBYTECODE="1").stdout
    assert "4 commits \N{MULTIPLICATION SIGN} 1 environment \N{MULTIPLICATION SIGN} 2 benchmarks: 8 of 8" in printed
    assert "Estimated time: 12 h 0 min, for 24 h 0 min of work" in printed
    assert "suite.track_0 has taken 5 h 0 min, so it may not fit the time limit" in printed
    assert all(f"#SBATCH --{o}\n" in printed for o in ["array=0-1%2", "gres=gpu:1", "time=240", "partition=p"])
    assert sorted(toy.root.rglob("*")) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere..HEAD"], "'nowhere..HEAD' is no range of commits: fatal: bad revision"),
        (["HEAD..HEAD"], "there are no commits in 'HEAD..HEAD'"),
        (["HEAD", "--bench", "absent"], "none of the 1 benchmarks matches absent"),
        (["HEAD", "--setup", "false"], "the process that runs asv ended, with exit status 1"),
        (["HEAD", "--python", "no-such-python"], "no-such-python: not found"),
        (["HEAD", "--folder", "benchmarks"], "is neither empty nor a snapshot"),
        (["HEAD", "--config", "absent.toml"], "cannot read absent.toml"),
        (["ALL", "--environment", "existing"], "so the range must be HEAD"),
    ],
)
def test_bad_request_is_refused_with_its_cause(make_toy, arguments, message):
    toy = make_toy(trackers(1))
    assert message in toy.run(*arguments, *LOCAL, status=2).stderr
    assert not toy.diary


def test_executor_is_local_where_there_is_no_sbatch(make_toy, tmp_path):
    toy = make_toy(trackers(1))
    for program in ("bash", "git"):
        (tmp_path / program).symlink_to(shutil.which(program))
    assert "1 shard on this machine" in toy.run("HEAD", "--dry-run", PATH=str(tmp_path)).stdout
    assert "there is no sbatch here" in toy.run("HEAD", "--executor", "slurm", status=2, PATH=str(tmp_path)).stderr
    (tmp_path / "sbatch").symlink_to(shutil.which("false"))
    assert "1 shard on Slurm" in toy.run("HEAD", "--dry-run", PATH=str(tmp_path)).stdout


def test_task_that_cannot_see_its_gpu_records_nothing(make_toy):
    toy = make_toy(trackers(1), gpus="Card X")
    assert "was given the GPU 0, but" in toy.run("HEAD", *LOCAL, "--setup", "export GPUS=", status=2).stderr
    assert not toy.saved
