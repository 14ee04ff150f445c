"""Snapshots on a real Slurm of one node, with two GPUs that are only names. `make test-slurm` starts it."""

import collections
import json
import os
import re
import subprocess
import zipfile

import psutil
import pytest

from tests.snapshot.toy import AWKWARD, HELD, trackers, wait_until

pytestmark = pytest.mark.slurm

GPUS = "Card X,Card X,Card X,Card X,Card X,Card X"


def slurm(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def queue(*filters):
    return slurm("squeue", "--noheader", "--array", "--format=%i %T", *filters).splitlines()


def job_of(done):
    return re.search(r"Submitted job (\d+)", done.stdout)[1]


def restarts(job):
    return [int(count) for count in re.findall(r"Restarts=(\d+)", slurm("scontrol", "show", "job", job))]


def finished(toy):
    wait_until(lambda: not queue(), 240, pause=0.5)
    return toy.status()


@pytest.fixture(autouse=True)
def empty_queue():
    yield
    slurm("scancel", f"--user={os.getuid()}")
    wait_until(lambda: not queue(), pause=0.5)


def test_this_slurm_is_unprivileged_and_on_loopback():
    assert os.geteuid() != 0
    daemons = [
        process
        for process in psutil.process_iter(["name", "environ"])
        if process.info["name"] in ("slurmd", "slurmctld")
        and (process.info["environ"] or {}).get("SLURM_CONF") == os.environ["SLURM_CONF"]
    ]
    listening = [c for process in daemons for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) >= 2
    assert all(connection.laddr.ip.startswith("127.") for connection in listening)


def test_one_array_runs_every_shard_on_a_gpu_and_the_last_task_merges(make_toy):
    toy = make_toy(trackers(6), name=AWKWARD, commits=2, gpus=GPUS)
    comment = 'it\'s $(touch hit); \\ "x" #y'
    options = ["ALL", "--shards", 3, "--parallelism", 2, "--partition", "main", "--constraint", "fast"]
    options += ["--account", AWKWARD.lower(), "--sbatch", f"comment={comment}", "--setup", "export FROM_SETUP='a b'"]
    promised = toy.run(*options, "--dry-run").stdout.partition("#!/bin/bash")[2]
    job = job_of(toy.run(*options, SBATCH_PARTITION="absent", SBATCH_JOB_NAME="other", SBATCH_TIMELIMIT="1"))
    shown = slurm("scontrol", "show", "job", job)
    assert all(fact in shown for fact in [f"Comment={comment}", f"Account={AWKWARD.lower()}", "TimeLimit=04:00:00"])
    [script] = toy.folder.glob("slurm/*/*_submission.sh")
    assert script.read_text().partition("#!/bin/bash")[2] == re.sub(r"gpukit-\w{12}", script.parent.name, promised)

    status = finished(toy)
    assert (status["state"], status["merged"], status["machines"]) == ("finished", True, {"card-x": 12})
    assert toy.values() == toy.tracked(6)
    assert collections.Counter(run.task for run in toy.diary) == {"0": 4, "1": 4, "2": 4}
    assert all(run.gpu and "," not in run.gpu and run.from_setup == "a b" for run in toy.diary)
    assert sorted(toy.lines("installs.txt")) == sorted(f"{commit} 1" for commit in toy.commits)
    assert not list(toy.root.parent.rglob("hit"))
    assert "Submitted" not in toy.run(*options).stdout
    toy.run("pack")
    with zipfile.ZipFile(toy.root / "snapshot.zip") as packed:
        assert json.loads(packed.read("snapshot.json"))["software"]["slurm"] == slurm("sbatch", "--version").strip()


def test_task_requeues_near_its_limit_and_gives_up_on_what_can_never_fit(make_toy):
    endless = "def track_endless():\n    print('begun', flush=True)\n    note('endless')\n    time.sleep(1000)\n"
    toy = make_toy(trackers(4, seconds=13) + endless + "track_endless.timeout = 2000", commits=1, gpus=GPUS)
    done = toy.run("HEAD", "--time-limit", "1m", "--shards", 1, "--wait", status=1)
    assert restarts(job_of(done)) == [2]
    assert "track_endless: does not fit the time limit of 1m" in done.stdout
    assert toy.values() == toy.tracked(4) | {(1, "track_endless"): None}
    assert [run.name for run in toy.diary] == [*(f"track_{i}" for i in range(4)), "endless", "endless"]
    assert "begun" in toy.root.joinpath(toy.status()["failures"][0]["log"]).read_text()


@pytest.mark.parametrize("partition", ["main", "graced", "scavenger"])
def test_preempted_task_carries_on(make_toy, partition):
    toy = make_toy(HELD, commits=1, gpus=GPUS)
    (toy.root / "hold").touch()
    job = job_of(toy.run("HEAD", "--shards", 1, "--partition", partition))
    wait_until(lambda: len(toy.diary) == 2)
    slurm("sbatch", "--wait", "--partition=urgent", "--gres=gpu:2", "--output=/dev/null", "--wrap=true")
    wait_until(lambda: len(toy.diary) == 3)
    (toy.root / "hold").unlink()
    assert finished(toy)["failures"] == []
    assert restarts(job) == [1]
    assert [run.name for run in toy.diary] == ["track_0", "held", "held"]
    assert toy.values() == {(1, "track_0"): 100, (1, "track_held"): 1}


def test_cancel_ends_its_own_jobs_alone_and_the_same_command_resumes(make_toy):
    toy = make_toy(HELD, commits=3, gpus=GPUS)
    (toy.root / "hold").touch()
    other = slurm("sbatch", "--parsable", "--job-name=gpukit", "--output=/dev/null", "--wrap=sleep 600").strip()
    options = ["ALL", "--shards", 3, "--parallelism", 2]
    toy.run(*options)
    wait_until(lambda: [run.name for run in toy.diary].count("held") == 2)
    status = toy.status()
    assert (status["state"], status["tasks"]) == ("running", {"running": 2, "pending (JobArrayTaskLimit)": 1})
    assert "still has 3 tasks in Slurm's queue" in toy.run(*options, status=2).stderr

    assert "is cancelled" in toy.run("cancel", SCANCEL_PARTITION="urgent", SQUEUE_STATES="CD").stdout
    assert queue() == [f"{other} RUNNING"]
    assert not toy.processes()
    saved = toy.values()
    assert len(saved) == status["done"] > 0
    assert None not in saved.values()

    (toy.root / "hold").unlink()
    toy.run(*options, "--wait")
    assert len(toy.values()) == len(toy.saved) == 6


def test_job_that_its_owner_cancels_stays_cancelled(make_toy):
    toy = make_toy(HELD, commits=1, gpus=GPUS)
    (toy.root / "hold").touch()
    job = job_of(toy.run("HEAD", "--shards", 1))
    wait_until(lambda: len(toy.diary) == 2)
    slurm("scancel", job)
    status = finished(toy)
    assert (status["state"], status["done"], status["failures"], restarts(job)) == ("stopped", 1, [], [0])


def test_task_that_ends_early_is_shown_with_its_last_words(make_toy):
    toy = make_toy(trackers(2), commits=1, gpus=GPUS)
    printed = toy.run("HEAD", "--setup", "no-such-module load cuda", "--wait", status=1).stdout
    assert len(re.findall(r"A task ended early: .*no-such-module: command not found", printed)) == 2
    printed = toy.run("HEAD", "--shards", 1, "--wait", status=1, GPUS="").stdout
    assert re.search(r"A task ended early: gpukit: this task was given the GPU \d+, but", printed)
    toy.run("HEAD", "--gres", "none", "--wait", GPUS="")
    assert toy.values() == toy.tracked(2)


def test_refusals_name_their_cause_and_the_way_out(make_toy):
    toy = make_toy(trackers(6), commits=1, gpus=GPUS)
    refusals = {
        "--partition=absent": r"invalid partition specified: absent.*takes one of: main, graced, scavenger, urgent",
        "--shards=6": r"Invalid job array specification; the array has 6 tasks; give --shards 5 or fewer",
        "--constraint=slow": r"Invalid feature specification; check --constraint \(slow\)",
        "--time-limit=5h": r"time limit is invalid.*; give a --time-limit shorter than 5h",
        "--gres=gpu:3": r"node configuration is not available; check --gres",
        "--sbatch=no-such-option": r"unrecognized option",
    }
    for option, message in refusals.items():
        error = toy.run("HEAD", "--shards=2", option, status=2).stderr
        assert re.fullmatch(rf"gpukit: Slurm refused the job: .*{message}.*\n", error)
    assert queue() == []


def test_work_is_remembered_for_each_model_and_never_mixed(make_toy):
    toy, other = make_toy(trackers(2), commits=1, gpus=GPUS), GPUS.replace("X", "Y")
    toy.run("HEAD", "--bench", "track_0", "--wait")
    stopped = toy.run("HEAD", "--wait", GPUS=other, status=1).stdout
    assert "got the machine card-y, but the snapshot is on card-x" in stopped
    toy.run("HEAD", "--wait", "--constraint", "fast", GPUS=other)
    assert toy.status()["machines"] == {"card-y": 2}
    toy.run("HEAD", "--wait")
    assert toy.status()["machines"] == {"card-x": 2}
    assert sorted(run.name for run in toy.diary) == ["track_0", "track_0", "track_1", "track_1"]
