import dataclasses
import json
import math
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpukit import ArgumentError, FileError, SetupError
from gpukit.snapshot import Settings, journal, progress
from gpukit.snapshot.folder import Folder
from gpukit.snapshot.sharding import Batch, divide, finishing_time
from gpukit.snapshot.suite import GUESS
from tests.report.samples import save
from tests.snapshot.plans import make_plan

SLURM = Settings(executor="slurm")


@given(st.data(), st.lists(st.floats(0.01, 1000), min_size=1, max_size=8), st.integers(1, 9))
def test_shards_hold_each_unit_once_and_are_balanced(data, seconds, count):
    chosen = data.draw(st.lists(st.sets(st.integers(0, len(seconds) - 1), min_size=1), min_size=1, max_size=30))
    batches = [Batch(f"{commit:02}", "env", sorted(units)) for commit, units in enumerate(chosen)]
    shards = divide(batches, seconds, count)
    work = [[(batch.commit, unit) for batch in shard for unit in batch.units] for shard in shards]
    assert sorted(item for shard in work for item in shard) == [(b.commit, unit) for b in batches for unit in b.units]
    assert all(shard and shard == sorted(shard) for shard in work)
    assert len(shards) <= count
    loads = [sum(seconds[unit] for _, unit in shard) for shard in work]
    assert max(loads) <= sum(loads) / count + max(seconds) + 1e-6


def test_most_commits_stay_whole():
    shards = divide([Batch(str(commit), "env", range(10)) for commit in range(103)], [1.0] * 10, 4)
    assert [sum(len(batch.units) == 10 for batch in shard) for shard in shards] == [25] * 4
    assert sorted(sum(len(batch.units) for batch in shard) for shard in shards) == [257, 257, 258, 258]


def test_waiting_shard_goes_to_the_first_free_worker():
    assert finishing_time([5, 1, 1, 4], 2) == 6


def with_durations(path, **seconds):
    document = json.loads(path.read_text())
    for name, row in document["results"].items():
        row[4:5] = [seconds[name.partition(".")[2]]]
    path.write_text(json.dumps(document))


def test_durations_are_medians_of_real_runs_and_series_go_with_their_time(tmp_path):
    values = {"Sum.time_device": [1.0, math.nan], "Sum.track_syncs": [0, math.nan], "Sum.track_own": [1, 1]}
    for commit, seconds in zip("abc", [10, 30, 1000], strict=True):
        with_durations(save(tmp_path / "results", commit, values), time_device=seconds, track_syncs=1, track_own=8)
    for commit in "abcd":
        skipped = save(tmp_path / "results", commit, {"Sum.time_device": [math.nan] * 2}, machine="cpu")
        with_durations(skipped, time_device=0.01)
    skipped.with_name("damaged.json").write_text('{"version": 2, "result_columns": 3}')
    plan = make_plan(tmp_path, SLURM, [*values, "New.time_it"])
    assert {unit.name: (list(unit.selection), unit.seconds, unit.recorded) for unit in plan.units} == {
        "Sum.time_device": (["Sum.time_device", "Sum.track_syncs"], 62, True),
        "Sum.track_own": (["Sum.track_own"], 8, True),
        "New.time_it": (["New.time_it"], 17, False),
    }


def test_old_files_count_only_for_benchmarks_that_newer_ones_lack(tmp_path, monkeypatch):
    monkeypatch.setattr("gpukit.snapshot.suite.FILES", 2)
    for age, (commit, seconds) in enumerate(zip("abcde", [1, 1, 50, 50, 50], strict=True)):
        path = save(tmp_path / "results", commit, {"Loop.time_sum": [1.0]})
        with_durations(path, time_sum=seconds)
        os.utime(path, (0, 1000 - age))
    with_durations(path := save(tmp_path / "results", "f", {"Rare.time_it": [1.0]}), time_it=7)
    os.utime(path, (0, 0))
    assert [unit.seconds for unit in make_plan(tmp_path, SLURM, ["Loop.time_sum", "Rare.time_it"]).units] == [1, 7]


def test_shards_fit_the_limit_and_come_in_whole_waves(tmp_path):
    plan = make_plan(tmp_path, Settings(executor="slurm", time_limit="10m", parallelism=4), commits=1000)
    assert len(plan.shards) == 12
    assert max(map(plan.load, range(12))) < 0.8 * plan.allowance == 384
    assert plan.seconds == pytest.approx(2000 * GUESS / 4, rel=0.01)


def test_plan_past_the_limit_is_refused(tmp_path):
    with pytest.raises(ArgumentError, match="6,000,000 runs, and a snapshot holds 5,000,000"):
        make_plan(tmp_path, SLURM, [f"time_{i}" for i in range(1000)], commits=6000)


@pytest.fixture
def started(tmp_path):
    folder, plan = Folder(tmp_path / "snapshot"), make_plan(tmp_path, Settings(executor="local", shards=1), commits=3)
    folder.create()
    folder.write_plan(plan)
    path, items = folder.new_journal(plan, 0), [item for item, _ in plan.work(0)]
    with journal.begin(path) as file:
        for number, item in enumerate(items[:3]):
            journal.record(file, item, 3 * GUESS, "é\t\n" if number == 1 else None, {"params": {"machine": "m"}})
    return folder, plan, path, items


def test_journal_that_is_cut_anywhere_gives_its_whole_lines(started):
    _, _, path, items = started
    content = path.read_bytes()
    for length in range(len(content) + 1):
        path.write_bytes(content[:length])
        entries = journal.read([path])
        assert list(entries) == items[: max(content[:length].count(b"\n") - 1, 0)]
        assert all(entry.document() == {"params": {"machine": "m"}} for entry in entries.values())


def test_damaged_line_costs_only_itself_and_a_later_format_is_refused(started, caplog):
    _, _, path, items = started
    first, *lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([first, lines[0], b"\0" * 40 + lines[1][40:], lines[2]]))
    assert list(journal.read([path])) == [items[0], items[2]]
    assert "line 3" in caplog.text
    path.write_bytes(b'{"version": 2}\n')
    with pytest.raises(FileError, match="not in version 1"):
        journal.read([path])


def test_time_left_learns_from_the_pace_so_far(started):
    folder, plan, _, items = started
    assert json.dumps(folder.read_plan().to_json()) == json.dumps(plan.to_json())
    status = progress.status(folder)
    assert (status.state, status.done, status.total, status.seconds_left) == ("stopped", 3, 6, 3 * 3 * GUESS)
    assert [(failure.commit, failure.reason) for failure in status.failures] == [(items[1].commit, "é\t\n")]


def test_failure_that_is_to_be_tried_again_counts_as_missing(started, tmp_path):
    folder, plan, _, items = started
    folder.write_plan(make_plan(tmp_path, plan.settings, commits=3, done={items[0], items[2]}))
    status = progress.status(folder)
    assert (status.done, status.failures) == (2, [])


def test_plan_from_before_machines_were_kept_counts_all_its_work(started):
    path = started[0].path / "plan.json"
    fields = json.loads(path.read_text())
    path.write_text(json.dumps({key: fields[key] for key in fields.keys() - {"machine", "retry_failed"}}))
    assert progress.status(started[0]).done == 3


@pytest.mark.parametrize(("machine", "done"), [("m", 3), ("other", 0)])
def test_first_task_decides_the_machine_and_only_its_earlier_work_counts(started, tmp_path, machine, done):
    folder = started[0]
    plan = dataclasses.replace(make_plan(tmp_path, SLURM, commits=3), machine=None, retry_failed=False)
    folder.write_plan(plan)
    assert progress.finished(folder, plan) == {}
    folder.claim(plan, machine), folder.claim(plan, machine)
    assert len(progress.finished(folder, plan)) == done
    with pytest.raises(SetupError, match=f"got the machine a100, but the snapshot is on {machine};.*--constraint"):
        folder.claim(plan, "a100")


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 2}', '{"version": 1, "settings": 3}'])
def test_damaged_plan_says_what_to_do(started, text):
    (started[0].path / "plan.json").write_text(text)
    with pytest.raises(FileError, match="remove it and start again"):
        progress.status(started[0])
