"""Local snapshots that are killed, cancelled and interrupted."""

import collections
import contextlib
import os
import random
import signal
import time

import psutil
import pytest

from tests.snapshot.toy import HELD, trackers, wait_until

ARGUMENTS = ["ALL", "--executor", "local"]


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def test_after_twenty_kills_every_result_is_there_exactly_once(make_toy):
    toy, chance = make_toy(trackers(30, seconds=0.05), commits=4, gpus="Card X,Card X"), random.Random(9)
    victims = ["command", "its group", "everything", "an agent", "a descendant"] * 4
    chance.shuffle(victims)
    command, restarts = None, 0
    for number, victim in enumerate(victims):
        if command is None:
            command = toy.start(*ARGUMENTS, "--shards", 5)
        # The first points lie in the preparation, and the others some way into the work that is left.
        if number < 3:
            installs = len(toy.lines("installs.txt"))
            wait_until(lambda: len(toy.lines("installs.txt")) > installs or toy.diary)  # noqa: B023
        else:
            wanted = len(toy.saved) + chance.randint(1, 3)
            wait_until(lambda: len(toy.saved) >= wanted)  # noqa: B023
        time.sleep(chance.uniform(0, 0.1))
        assert command.poll() is None, toy.lines("output.txt")
        own = psutil.Process(command.pid)
        agents, descendants = own.children(), own.children(recursive=True)
        if victim == "its group":
            os.killpg(command.pid, signal.SIGKILL)
        elif victim in ("command", "everything") or number < 3 or not agents:
            kill(chance.sample([own, *descendants], 1 + len(descendants)) if victim == "everything" else [own])
        else:
            kill([chance.choice(agents if victim == "an agent" else descendants)])
            continue
        command.wait()
        command = None
        restarts += 1
    assert (command or toy.start(*ARGUMENTS, "--shards", 5)).wait(300) == 0, toy.lines("output.txt")

    assert toy.values() == toy.tracked(30)
    assert set(collections.Counter(tuple(head[:3]) for head in toy.saved).values()) == {1}
    assert len(toy.saved) == 120
    assert len(toy.diary) <= 120 + 2 * len(victims)  # a kill costs each worker at most the run that it was in
    assert restarts >= 12
    assert not toy.processes()


@pytest.mark.parametrize("how", ["cancel", "SIGINT", "SIGTERM", "SIGKILL"])
def test_stopped_snapshot_keeps_its_work_leaves_no_process_and_resumes(make_toy, how):
    toy = make_toy(HELD, commits=1)
    (toy.root / "hold").touch()
    command = toy.start(*ARGUMENTS)
    wait_until(lambda: len(toy.diary) == 2)
    if how == "cancel":
        status = toy.status()
        assert (status["state"], status["done"], status["total"]) == ("running", 1, 2)
        assert status["seconds_left"] > 0
        assert "another command is at work" in toy.run(*ARGUMENTS, status=2).stderr
        assert "is cancelled: 1 of 2 runs done (50%)" in toy.run("cancel").stdout
    else:
        command.send_signal(signal.Signals[how])
    assert command.wait(60) == {"cancel": 1, "SIGKILL": -9}.get(how, 130)
    wait_until(lambda: not toy.processes(), 10)
    assert "1 of its 2 runs are missing" in toy.run("pack", status=2).stderr
    if how == "SIGKILL":
        assert "is stopped" in toy.run("status", status=1).stdout
        assert toy.run("merge").stdout == "Merged 1 run.\n"
    assert toy.values() == toy.tracked(1)

    (toy.root / "hold").unlink()
    toy.run(*ARGUMENTS)
    assert [run.name for run in toy.diary] == ["track_0", "held", "held"]


def test_cancel_leaves_another_snapshot_running(make_toy):
    toy = make_toy(HELD, commits=1)
    (toy.root / "hold").touch()
    first, second = toy.start(*ARGUMENTS), toy.start(*ARGUMENTS, "--folder", ".asv/other")
    wait_until(lambda: len(toy.diary) == 4)
    toy.run("cancel")
    assert first.wait(60) == 1
    (toy.root / "hold").unlink()
    assert second.wait(60) == 0
    assert len(toy.diary) == 4
    assert toy.values() == {(1, "track_0"): 100, (1, "track_held"): 1}


def test_benchmark_that_outlives_a_kill_of_all_its_minders_is_ended_by_the_next_run(make_toy):
    toy = make_toy(HELD, commits=1)
    (toy.root / "hold").touch()
    command = toy.start(*ARGUMENTS)
    wait_until(lambda: len(toy.diary) == 2)
    [agent] = psutil.Process(command.pid).children()
    agent.suspend()
    command.kill()
    command.wait()
    agent.kill()
    orphans = {process.pid for process in toy.processes()} - {agent.pid}
    assert orphans
    command = toy.start(*ARGUMENTS)
    wait_until(lambda: len(toy.diary) == 3)
    assert orphans.isdisjoint(process.pid for process in toy.processes())
    (toy.root / "hold").unlink()
    assert command.wait(60) == 0
