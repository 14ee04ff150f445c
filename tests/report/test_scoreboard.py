import math
import re

import pytest

from gpukit import SetupError
from gpukit.bench.quantities import duration
from gpukit.report import read_results, read_targets, scoreboard
from gpukit.report.scoreboard import by_machine, footnotes
from tests.report.samples import H100, TARGETS, annotate, save


def rows_of(folder, targets=TARGETS):
    (folder / "rows.toml").write_text(targets)
    return scoreboard(read_targets(folder / "rows.toml"), read_results(folder))


def test_row_has_the_newest_commit_beside_its_peer_and_limit(tmp_path):
    save(tmp_path, "b", {"Sum.time_device": [9e-6, 9e-3], "Loop.time_sum": [9.0]}, day=1)
    save(tmp_path, "a", {"Sum.time_device": [2e-6, 4e-3], "Loop.time_sum": [3e-3]}, day=2)
    save(tmp_path, "c", {"Loop.time_sum": [7.0]}, day=3)
    rows = rows_of(tmp_path)
    assert [row.cells() for row in rows] == [
        ("sum", "2.00 µs", "Loop", "3.00 ms", "1,500\N{MULTIPLICATION SIGN}", "1.00 µs", "a0000000"),
        ("sum.big", "4.00 ms", "Book (stated baseline)", "500 ms", "125\N{MULTIPLICATION SIGN}", "", "a0000000"),
    ]
    assert footnotes(rows) == ["Book is a stated baseline: page 7."]


def test_peer_from_another_run_names_that_commit(tmp_path):
    save(tmp_path, "a", {"Loop.time_sum": [3.0]}, day=1)
    save(tmp_path, "b", {"Sum.time_device": [1.0, 1.0], "Loop.time_sum": [None]}, day=2)
    row = rows_of(tmp_path)[0]
    assert (row.commit[0], row.peer_commit[0], row.peer_seconds) == ("b", "a", 3.0)


def test_failure_is_shown_rather_than_an_older_time(tmp_path):
    save(tmp_path, "a", {"Sum.time_device": [1.0, 1.0]}, day=1)
    save(tmp_path, "b", {"Sum.time_device": [None, 2.0]}, day=2)
    assert [row.cells()[1] for row in rows_of(tmp_path)] == ["failed", "2.00 s"]


def test_case_that_stops_running_loses_its_figure_and_one_that_was_not_selected_keeps_it(tmp_path):
    save(tmp_path, "a", {"Sum.time_device": [1.0, 1.0]}, day=1)
    path = save(tmp_path, "b", {"Sum.time_device": [math.nan, math.nan]}, day=2)
    annotate(path, {"Sum.time_device": [{"reason": "there is no module sums"}, {"selected": False}]})
    assert [(row.cells()[1], row.seconds, row.commit[0]) for row in rows_of(tmp_path)] == [
        ("skipped", None, "b"),
        ("1.00 s", 1, "a"),
    ]


def test_another_gpu_borrows_no_peer_baseline_or_limit(tmp_path):
    save(tmp_path, "a", {"Sum.time_device": [1.0, 1.0], "Loop.time_sum": [3.0]})
    save(tmp_path, "a", {"Sum.time_device": [5.0, 6.0]}, gpu="T4", machine="t4")
    save(tmp_path, "a", {"Sum.time_device": [math.nan, math.nan]}, gpu=None, machine="cpu")
    groups = by_machine(rows_of(tmp_path))
    assert list(groups) == [H100, "T4"]
    assert [(r.seconds, r.peer_seconds, r.limit_seconds) for r in groups["T4"]] == [(5, None, None), (6, None, None)]


def test_two_machines_with_one_gpu_model_are_told_apart(tmp_path):
    for machine in "ab":
        save(tmp_path, "a", {"Sum.time_device": [1.0, 1.0]}, gpu="T4", machine=machine)
    assert list(by_machine(rows_of(tmp_path))) == ["T4 (a)", "T4 (b)"]


@pytest.mark.parametrize(
    ("seconds", "text"), [(9.996e-5, "100 µs"), (9.996e-4, "1.00 ms"), (0.1775, "177 ms"), (1234, "1,230 s")]
)
def test_rounding_picks_the_unit_and_digits(seconds, text):
    assert duration(seconds) == text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "its version is 2"),
        ("limit_seconds", "limit", "row 1 has the unknown key 'limit'"),
        ("version = 1", "version = 1\nceilings = {memory = 0}", "ceilings: memory must be a positive number"),
        ("version = 1", 'version = 1\ngroup = [{prefix = "s"}]', "group 1 lacks title"),
        ("1e-6", '"1 us"', "row 1: limit_seconds must be a positive number"),
        ('peer_source = "page 7"', "", "row 2 lacks peer_source"),
        ('id = "sum.big"', 'id = "sum"', "two rows have the id 'sum'"),
        ('id = "sum.big"', "id = 5", "row 2: id must be text"),
        ('id = "sum.big"', "id = sum", "line 13"),
    ],
)
def test_mistake_in_the_rows_is_named(tmp_path, old, new, message):
    with pytest.raises(SetupError, match=f"rows.toml: .*{re.escape(message)}"):
        rows_of(tmp_path, TARGETS.replace(old, new))


def test_row_without_a_peers_time_has_no_speed_up_and_another_gpu_no_footnote(tmp_path):
    save(tmp_path, "a", {"Sum.time_device": [1.0, 1.0]}, gpu="T4", machine="t4")
    rows = rows_of(tmp_path)
    assert ([row.cells()[4] for row in rows], footnotes(rows)) == (["", ""], [])
