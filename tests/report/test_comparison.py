import json
import math
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gpukit import ArgumentError
from gpukit.report import Store, attribution, compare, export, tables, terminal
from gpukit.report.markdown import markdown
from tests.report.samples import around, kernel, launch, save, traced
from tests.report.test_results import JSON, places


def compared(folder, base, head, **options):
    save(folder, "aaaa", base)
    save(folder, "bbbb", head, day=2)
    return compare(Store(folder), "aaaa", "bbbb", **options)


def verdicts(comparison):
    return [(change.label, change.verdict) for section in comparison.sections for change in section.changes]


def only(comparison):
    [section] = comparison.sections
    [change] = section.changes
    return change


@pytest.mark.parametrize(
    ("name", "head", "spread", "verdict"),
    [
        ("K.time_device", 1.06, 0.002, "slower"),
        ("K.time_device", 0.94, 0.002, "faster"),
        ("K.time_device", 1.03, 0.002, "unconfirmed"),
        ("K.time_device", 1.008, 0.0001, "no change"),
        ("K.time_device", 1.0, 0.1, "inconclusive"),
        ("K.time_call", 1.24, 0.01, "unconfirmed"),
        ("K.time_call", 1.24, 0.7, "inconclusive"),
        ("K.time_call", 1.6, 0.01, "slower"),
        ("Loop.time_sum", 1.04, 0.001, "no change"),
        ("Loop.time_sum", 1.6, 0.3, "unconfirmed"),
    ],
)
def test_a_change_must_be_beyond_drift_and_noise_and_none_must_be_ruled_out(tmp_path, name, head, spread, verdict):
    comparison = compared(tmp_path, {name: [around(1e-4, spread)]}, {name: [around(head * 1e-4, spread)]})
    assert (only(comparison).verdict, only(comparison).ratio) == (verdict, pytest.approx(head))
    assert comparison.has_findings == (verdict == "slower")


def test_noise_alone_raises_no_alarm_among_300_cases(tmp_path):
    rng = random.Random(0)
    base, head = ({f"K{i}.time_device": [[rng.gauss(1, 0.05) for _ in range(50)]] for i in range(300)} for _ in "ab")
    assert not any(verdict.is_change for _, verdict in verdicts(compared(tmp_path, base, head)))


@pytest.mark.parametrize(("control", "verdict"), [(7.45e-6, "unconfirmed"), (7e-6, "slower"), (9e-6, "slower")])
def test_the_processs_offset_is_taken_out_of_a_short_kernel(tmp_path, control, verdict):
    base, head = kernel(around(10e-6), control=7e-6), kernel(around(10.6e-6), control=control)
    assert only(compared(tmp_path, base, head)).verdict == verdict


@pytest.mark.parametrize(("placements", "verdict"), [(1, "unconfirmed"), (16, "slower")])
def test_a_third_of_a_microsecond_counts_only_across_placements(tmp_path, placements, verdict):
    base, head = (kernel(around(time), control=7e-6, placements=placements) for time in (4e-6, 4.33e-6))
    assert only(compared(tmp_path, base, head)).verdict == verdict


def test_threshold_can_be_chosen_by_name(tmp_path):
    base, head = kernel(around(1.0)) | kernel(around(1.0), "Peer"), kernel(around(1.1)) | kernel(around(1.1), "Peer")
    found = verdicts(compared(tmp_path, base, head, thresholds={"Pe+r": 0.25}))
    assert found == [("K.time_device", "slower"), ("Peer.time_device", "below threshold")]


def test_every_state_is_shown_and_regressions_come_first(tmp_path):
    ok, nan = around(1.0), math.nan
    cases = {
        "time_much": (ok, around(3.0), "slower"),
        "time_little": (ok, around(1.6), "slower"),
        "track_size": (0, 4, "worse"),
        "time_broke": (ok, None, "newly failing"),
        "time_new_and_broken": ("absent", None, "newly failing"),
        "time_stopped": (ok, nan, "no longer runs"),
        "time_quick": (ok, around(0.5), "faster"),
        "time_mended": (None, ok, "fixed"),
        "time_hopeless": (None, None, "still failing"),
        "time_added": ("absent", ok, "new"),
        "time_possible": (nan, ok, "new"),
        "time_gone": (ok, "absent", "removed"),
        "time_once": ([1.0], [2.0], "too few samples"),
        "track_zero": (0, 0, "no change"),
        "time_skipped": (nan, nan, "skipped"),
    }
    base, head = ({name: [case[side]] for name, case in cases.items() if case[side] != "absent"} for side in (0, 1))
    comparison = compared(tmp_path, base, head)
    assert verdicts(comparison) == [(name, case[2]) for name, case in cases.items()]
    assert len(json.loads(json.dumps(tables.as_json(comparison), allow_nan=False))["rows"]) == len(cases)


def test_changed_workload_is_not_compared(tmp_path):
    save(tmp_path, "aaaa", kernel(around(1.0)))
    save(tmp_path, "bbbb", kernel(around(2.0)), version="2")
    assert only(compare(Store(tmp_path), "aaaa", "bbbb")).verdict == "workload changed"


@pytest.mark.parametrize(
    ("base", "head", "cause"),
    [
        ({"allocations": 0, "syncs": 0}, {"allocations": 1, "syncs": 1}, "+1 allocation, +1 sync"),
        ({"launches": 3, "copies": 1}, {"launches": 1, "copies": 0}, "-1 copy, -2 launches"),
        ({"spills": 0, "registers": 32}, {"spills": 48, "registers": 40}, "registers 32 → 40, spills 0 → 48 B"),
        ({"peak_memory": 2**30}, {"peak_memory": 1.5 * 2**30}, "peak memory 1 → 1.50 GiB"),
        ({"peak_memory": 2**30}, {"peak_memory": 2**30 + 2**21}, ""),
        ({"allocations": math.nan}, {"allocations": 2}, ""),
        ({"marks": 0}, {"marks": 1}, "now blocks the host"),
        (
            {"clock_period": 500, "throttling": 0},
            {"clock_period": 625, "throttling": 2},
            "clock 2,000 → 1,600 MHz, current run disturbed (throttled by heat)",
        ),
        ({"other_processes": 1}, {}, "previous run disturbed (1 other process on the GPU)"),
    ],
)
def test_cause_comes_from_the_series_that_both_sides_have(tmp_path, base, head, cause):
    change = only(compared(tmp_path, kernel(around(1e-4), **base), kernel(around(2e-4), **head)))
    lines = attribution.cause(change).lines
    lines.remove("kernels were not recorded")
    assert (change.verdict, ", ".join(lines)) == ("inconclusive" if "disturbed" in cause else "slower", cause)


@pytest.mark.parametrize("other", [{"gpu": "T4", "machine": "t4"}, {"gpu": "T4"}, {"gpu": None, "machine": "cpu"}])
def test_different_gpus_are_refused(tmp_path, other):
    save(tmp_path, "aaaa", kernel(1.0))
    save(tmp_path, "bbbb", kernel(1.0), **other)
    with pytest.raises(ArgumentError, match=r"do not compare: aaaa0000 ran on NVIDIA H100.*bbbb0000 on (T4|cpu)"):
        compare(Store(tmp_path), "aaaa", "bbbb")


def test_changed_driver_and_toolkit_are_noted(tmp_path):
    save(tmp_path, "aaaa", kernel(1.0), driver="570.1", toolkit="12.8")
    save(tmp_path, "bbbb", kernel(1.0), driver="580.2", toolkit="13.0")
    notes = compare(Store(tmp_path), "aaaa", "bbbb").sections[0].notes
    assert notes == ("The driver changed from 570.1 to 580.2.", "The toolkit changed from 12.8 to 13.0.")


def test_each_machine_and_environment_meets_its_own(tmp_path):
    for scale, place in enumerate([{"env": "x"}, {"env": "y"}, {"gpu": "T4", "machine": "t4"}], 1):
        for commit in ("aaaa", "bbbb"):
            save(tmp_path, commit, kernel(around(scale)), **place)
    comparison = compare(Store(tmp_path), "aaaa", "bbbb")
    assert [(s.title, s.changes[0].ratio) for s in comparison.sections] == [("h100, x", 1), ("h100, y", 1), ("T4", 1)]
    assert len(compare(Store(tmp_path), "aaaa", "bbbb", machine="t4").sections) == 1


@pytest.mark.parametrize(("name", "message"), [("cccc", "has no results in .* these have"), ("abcd", "is ambiguous")])
def test_unknown_or_ambiguous_commit_lists_those_with_results(tmp_path, name, message):
    save(tmp_path, "abcd1", kernel(1.0))
    save(tmp_path, "abcd2", kernel(1.0), day=2)
    with pytest.raises(ArgumentError, match=rf"{message}.*\n  abcd2.*1970-01-03  h100\n  abcd1"):
        Store(tmp_path).results(name)


@given(st.text(st.sampled_from("|`<>&*_[]()\\~!#@$: aé\"'/-"), min_size=1, max_size=25).map("x{}x".format))
@settings(max_examples=60)
def test_any_name_stays_text_in_markdown(name):
    with tempfile.TemporaryDirectory() as folder:
        text = markdown(compared(Path(folder), {name: [1.0]}, {name: [1.0]}))
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    cells = [tokens[i + 1].children for i, token in enumerate(tokens) if token.type == "td_open"]
    parts = [(part.type, part.content) for part in cells[0]]
    assert parts == [("html_inline", "<code>"), ("text", name), ("html_inline", "</code>")]
    assert cells[3][0].content == "1.000"


def test_markdown_keeps_the_regressions_within_githubs_limit(tmp_path):
    base = {f"time_{'<é' * 100}{i}": [1.0] for i in range(2000)} | {"time_zzz": [1.0]}
    text = markdown(compared(tmp_path, base, base | {"time_zzz": [2.0]}))
    assert len(text.encode()) < 65_536
    assert "| Benchmark suite | Current: bbbb0000 | Previous: aaaa0000 | Ratio |" in text
    assert "<code>time_zzz</code> | 2.00 s | 1.00 s | 2.000 | **slower** |" in text
    assert f"{2001 - text.count(chr(10) + '| <code>'):,} more rows" in text


@given(st.integers(0, 1000), JSON)
@settings(max_examples=200)
def test_any_value_anywhere_in_a_file_gives_output_or_an_error_of_ours(place, value):
    series = {"spills": 8, "marks": 0, "clock_period": 500, "ps_per_byte": 1, "control": 7e-6, "other_processes": 0}
    with tempfile.TemporaryDirectory() as name:
        traced(Path(name), "aaaa", 1e6, launch("k", 1, mix={"atomics": 1}), series=series)
        path = traced(Path(name), "bbbb", 2e6, launch("k", 2, "new", mix={"atomics": 2}), series=series, pairs=[2])
        data = json.loads(path.read_text())
        node, key = (every := list(places(data)))[place % len(every)]
        node[key] = value
        path.write_text(json.dumps(data))
        try:
            comparison, records = compare(Store(name), "aaaa", "bbbb"), export.records(Store(name), "bbbb")
        except ArgumentError:
            return
    assert "Benchmark suite" in markdown(comparison)
    assert max(map(len, terminal.comparison_lines(comparison, 80))) <= 80
    assert json.dumps(tables.as_json(comparison), allow_nan=False)
    assert all(write(records) for write in (export.to_json, export.to_csv, export.to_github_action_benchmark))
