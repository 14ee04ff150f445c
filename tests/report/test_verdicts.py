"""Drift between stored results, and every kind of value that asv can store."""

import json
import math
import shlex
from pathlib import Path

import pytest
from asv.benchmarks import Benchmarks
from asv.config import Config
from scipy.special import stdtrit

from gpukit.paired.cases import choose
from gpukit.report import Store, attribution, compare, drift, export, tables
from gpukit.report.parameters import labels
from tests.report.samples import annotate, around, benchmark, commit_all, git, kernel, launch, save, traced
from tests.report.test_comparison import compared, only, verdicts


def judged(folder, base="aaaa", head="bbbb", **options):
    return compare(Store(folder), base, head, **options)


@pytest.mark.parametrize(
    ("micros", "code", "record", "verdict"),
    [
        (103, "new", {"occasion": "aaaa"}, "slower"),
        (103, "new", {"occasion": "aaaa", "card": "another"}, "unconfirmed"),
        (103, "new", {}, "unconfirmed"),
        (103, "c0de", {"occasion": "aaaa"}, "unconfirmed"),
        (110, "c0de", {}, "slower"),
    ],
)
def test_drift_is_less_within_an_occasion_unless_the_code_is_the_same(tmp_path, micros, code, record, verdict):
    traced(tmp_path, "aaaa", 100, launch("k", 100))
    traced(tmp_path, "bbbb", micros, launch("k", micros, code), day=2, **record)
    change = only(judged(tmp_path))
    assert change.verdict == verdict
    assert ("same machine code and launches" in attribution.cause(change).notes) == (code == "c0de")


@pytest.mark.parametrize(
    ("wobble", "codes", "card", "micros", "verdict"),
    [
        (0.1, 1, "one", 103, "slower"),
        (0.1, 1, "another", 103, "unconfirmed"),
        (0.1, 2, "one", 103, "unconfirmed"),
        (4, 1, "one", 108, "unconfirmed"),
    ],
)
def test_history_of_the_same_code_replaces_the_default_drift(tmp_path, wobble, codes, card, micros, verdict):
    for day in range(1, 11):
        traced(tmp_path, f"{day:04}", 100 + wobble * (day % 2), launch("k", 100, day % codes), day=day)
    traced(tmp_path, "bbbb", micros, launch("k", micros, "new"), day=11, card=card)
    assert only(judged(tmp_path, "0010")).verdict == verdict


@pytest.mark.parametrize(
    ("head", "verdict"), [(around(1.9), "unconfirmed"), (around(3), "slower"), (None, "newly failing")]
)
def test_peer_has_its_own_drift_and_is_never_a_finding(tmp_path, head, verdict):
    comparison = compared(tmp_path, {"Other.time_it": [around(1)]}, {"Other.time_it": [head]}, peers=["Other"])
    assert (only(comparison).verdict, comparison.has_findings) == (verdict, False)
    assert comparison.settling(comparison.changes) == []


def test_unsettled_samples_are_no_disturbance(tmp_path):
    change = only(compared(tmp_path, kernel(around(14e-6), marks=4), kernel(around(28e-6), marks=4)))
    assert (change.verdict, attribution.cause(change).lines) == ("slower", ["kernels were not recorded"])


def test_settling_command_selects_exactly_the_undecided_cases(tmp_path):
    sizes = [["{'name': 'a b', 'n': 1}", "'$(x) `y` \"z\"!'", "2", "22"]]
    for commit, factor in [("aaaa", 1), ("bbbb", 1.03)]:
        save(tmp_path, commit, {"Sum.time_device": [*[around(factor)] * 3, around(1)]}, sizes=sizes)
    comparison = judged(tmp_path)
    words = shlex.split(" ".join(comparison.settling(comparison.changes)))
    assert words[:5] == ["gpukit", "compare", "aaaa0000", "bbbb0000", "--run"]
    suite = Benchmarks(Config(), [benchmark("Sum.time_device", sizes=sizes)])
    assert [case.index for case in choose(suite, words[6::2])] == [0, 1, 2]


def stored(folder, base, head, **listed):
    """A benchmark with these two values, beside one that gets worse."""
    for commit, value, count in [("aaaa", base, 10), ("bbbb", head, 20)]:
        save(folder, commit, {"track_it": [value], "track_n": [count]})
    entries = json.loads((folder / "benchmarks.json").read_text())
    entries["track_it"] |= listed
    (folder / "benchmarks.json").write_text(json.dumps(entries))
    return judged(folder)


@pytest.mark.parametrize(
    ("base", "head", "listed", "verdict"),
    [
        (True, True, {}, "no change"),
        (True, False, {}, "flipped"),
        (False, True, {"higher_is_better": True}, "better"),
        ("1.0", "1.1", {}, "different"),
        ({"a": 1}, {"a": 1}, {}, "no change"),
        (1, 10**400, {}, "different"),
        (1.0, math.inf, {}, "worse"),
        (math.inf, 1.0, {}, "better"),
        (math.inf, math.inf, {}, "no change"),
        (-10, -5, {}, "worse"),
        (-10, -30, {}, "better"),
        (5, 0, {}, "better"),
        (100, 104, {}, "below threshold"),
        (1.0, 1.06, {"unit": "seconds"}, "too few samples"),
        (1.0, 1.06, {"unit": "ms"}, "too few samples"),
        (1.0, 3.0, {"unit": "ns/item"}, "slower"),
        (100, 200, {"unit": "items/s"}, "better"),
        (200, 100, {"unit": "tokens per second"}, "worse"),
        (100, 200, {"unit": "GFLOPS"}, "better"),
        (100, 94, {"unit": "GB/s"}, "unconfirmed"),
        (100, 200, {"unit": "bytes/sample"}, "worse"),
        (100, 200, {"unit": "errors/s", "higher_is_better": False}, "worse"),
        (0.9, 0.8, {"unit": "accuracy", "higher_is_better": True}, "worse"),
    ],
)
def test_any_value_is_judged_rightly_and_hides_no_other(tmp_path, base, head, listed, verdict):
    comparison = stored(tmp_path, base, head, **listed)
    assert dict(verdicts(comparison)) == {"track_it": verdict, "track_n": "worse"}
    assert all(row["causes"] for row in json.loads(json.dumps(tables.as_json(comparison), allow_nan=False))["rows"])
    assert len(json.loads(export.to_json(export.records(Store(tmp_path), "bbbb")))["records"]) == 2


def test_rate_is_inverted_for_a_reader_that_takes_smaller_as_better(tmp_path):
    stored(tmp_path, 100, 200, unit="items/s")
    first, _ = json.loads(export.to_github_action_benchmark(export.records(Store(tmp_path), "bbbb")))
    assert (first["unit"], first["value"]) == ("1/(items/s)", 0.005)


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("[7]", "[7, 8]", "track_it in"),
        ('"version": 1', '"version": 9', "records have version 9"),
        ('"here"', "5", "in place of text"),
    ],
)
def test_damaged_benchmark_or_record_is_named_and_hides_no_other(tmp_path, caplog, old, new, warning):
    stored(tmp_path, 7, 7)
    path = annotate(tmp_path / "h100/bbbb0000-env.json", {"track_n": [{"occasion": "here"}]})
    path.write_text(path.read_text().replace(old, new))
    assert dict(verdicts(judged(tmp_path)))["track_n"] == "worse"
    assert warning in caplog.text


def test_environment_that_only_one_commit_has_is_listed(tmp_path):
    for commit, env, value in [("aaaa", "old", 1), ("aaaa", "both", 1), ("bbbb", "both", 1)]:
        save(tmp_path, commit, {"track_n": [value]}, env=env)
    assert [verdict for _, verdict in verdicts(judged(tmp_path))] == ["no change", "not measured"]
    save(tmp_path, "bbbb", {"track_n": [None]}, gpu="T4", machine="t4")
    assert [(s.title, s.changes[0].verdict) for s in judged(tmp_path).sections][1] == ("T4", "newly failing")
    assert judged(tmp_path).has_findings


def test_case_that_was_not_selected_is_neither_removed_nor_stopped(tmp_path):
    save(tmp_path, "aaaa", {"Sum.time_device": [1.0, 1.0], "Loop.time_sum": [1.0], "Sum.track_n": [1, 1]})
    path = save(tmp_path, "bbbb", {"Sum.time_device": [math.nan] * 2, "Sum.track_n": [1, math.nan]})
    annotate(path, {"Sum.time_device": [{"reason": "there is no module sums"}, {"selected": False}]})
    assert {
        c.label: (c.verdict, *attribution.cause(c).lines) for c in judged(tmp_path).changes if c.verdict != "no change"
    } == {
        "Sum.time_device(1)": ("no longer runs", "there is no module sums"),
        "Sum.time_device('big')": ("not measured", "the later run did not include it"),
        "Loop.time_sum": ("not measured", "the later run did not include it"),
        "Sum.track_n('big')": ("not measured", "skipped or not selected, which asv stores alike"),
    }


@pytest.mark.parametrize(
    ("base", "head", "reason"),
    [
        ({"time_a": [math.nan]}, {"time_a": [math.nan]}, "every case was skipped"),
        ({"time_a": [1.0]}, {"time_a": [math.nan]}, "every case was skipped"),
        ({"time_a": [None]}, {"time_a": [None]}, "every case fails on both commits"),
        ({"time_a": [1.0]}, {"time_b": [1.0]}, "no case has a value on both aaaa0000 and bbbb0000"),
        ({"time_a": [1.0]}, {"time_a": [None]}, None),
    ],
)
def test_comparison_of_nothing_says_why(tmp_path, base, head, reason):
    assert compared(tmp_path, base, head).why_empty == reason


def test_sets_of_one_name_are_different_cases_with_different_labels(tmp_path):
    wide, wider = ("{'name': 'wide', 'rows': %d, 'columns': 4}" % rows for rows in (1, 2))  # noqa: UP031
    save(tmp_path, "aaaa", {"Sum.track_n": [1]}, sizes=[[wide]])
    save(tmp_path, "bbbb", {"Sum.track_n": [2]}, sizes=[[wider]])
    assert verdicts(judged(tmp_path)) == [
        ("Sum.track_n('wide' {rows=2})", "new"),
        ("Sum.track_n('wide' {rows=1})", "removed"),
    ]
    assert list(labels([("f", ("a, b", "c")), ("f", ("a", "b, c"))]).values()) == ["f(a, b, c)", "f(a, b, c) #2"]


def test_only_the_steps_within_the_window_up_to_the_earlier_commit_are_drift(tmp_path, monkeypatch):
    monkeypatch.setattr(drift, "WINDOW", 3)
    monkeypatch.setattr(drift, "LEAST_STEPS", 2)
    for day, micros in enumerate([100, 101, 103, 106, 110, 115, 121], 1):
        traced(tmp_path, f"{day:04}", micros, launch("k", 100), day=day)
    store = Store(tmp_path)
    [base], [head] = store.results("0004"), store.results("0006")
    for steps in store.steps([(base, head), (head, base)]):
        assert [math.exp(distance) for distance, *_ in steps] == pytest.approx([103 / 101, 106 / 103])


def test_table_of_quantiles_is_students_for_every_size_of_window():
    expected = [stdtrit(steps / 2, 0.999) for steps in range(drift.LEAST_STEPS, drift.WINDOW)]
    assert pytest.approx(expected, abs=1e-3) == drift.T_QUANTILES


@pytest.mark.parametrize(("micros", "read"), [(100.1, {11, 12}), (120, {*range(2, 13)})])
def test_comparison_opens_two_files_and_the_window_only_if_a_case_moved(tmp_path, monkeypatch, micros, read):
    git(tmp_path, "init")
    commits = [commit_all(tmp_path) for _ in range(14)]
    paths = [traced(tmp_path, commit, micros if i == 12 else 100, launch("k", 100)) for i, commit in enumerate(commits)]
    opened, plain = set(), Path.open
    monkeypatch.setattr(drift, "WINDOW", 10)
    monkeypatch.setattr(Path, "open", lambda path, *rest, **more: opened.add(path) or plain(path, *rest, **more))
    assert only(compare(Store(tmp_path), "HEAD~2", "HEAD~")).verdict.is_change == (micros == 120)
    assert {number for number, path in enumerate(paths) if path in opened} == read


def test_result_file_is_found_under_any_name(tmp_path):
    traced(tmp_path, "aaaa", 100, launch("k", 100)).rename(tmp_path / "h100/before.json")
    traced(tmp_path, "bbbb", 200, launch("k", 200), day=2)
    assert only(judged(tmp_path)).verdict == "slower"
