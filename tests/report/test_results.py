import json
import math
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpukit import SetupError
from gpukit.report import read_results, read_targets, scoreboard
from tests.report.samples import TARGETS, around, save


def test_cases_are_named_as_asv_names_them_and_failed_is_not_skipped(tmp_path):
    save(tmp_path, "a", {"Sum.time_device": [math.nan, 2e-6], "Loop.time_sum": [None]})
    assert {r.case: "skipped" if r.skipped else r.value for r in read_results(tmp_path)} == {
        "Sum.time_device(1)": "skipped",
        "Sum.time_device('big')": 2e-6,
        "Loop.time_sum": None,
    }


def test_results_of_a_workload_that_has_changed_are_left_out(tmp_path):
    save(tmp_path, "a", {"Loop.time_sum": [1.0]}, version="1")
    save(tmp_path, "b", {"Loop.time_sum": [2.0]}, version="2")
    assert [result.value for result in read_results(tmp_path)] == [2.0]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda text: text[:-20], "damaged or truncated"),
        (lambda text: "", "damaged or truncated"),
        (lambda text: "[" * 100_000, "damaged or truncated"),
        (lambda text: "[]", "holds no JSON object"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "format version is 3, not 2"),
        (lambda text: text.replace('"commit_hash"', '"hash"'), "'commit_hash' is missing"),
        (lambda text: text.replace("[1.5]", "[1.5, 2]"), "a value for each of its 1 cases"),
        (lambda text: text.replace("[1.5], []", f"null, {json.dumps([['1', '2']] * 40)}"), "more than 100,000 cases"),
    ],
)
def test_damaged_file_is_named_and_the_rest_are_read(tmp_path, caplog, damage, reason):
    save(tmp_path, "a", {"Loop.time_sum": [1.0]})
    path = save(tmp_path, "b", {"Loop.time_sum": [1.5]})
    path.write_text(damage(path.read_text()))
    assert [result.value for result in read_results(tmp_path)] == [1.0]
    assert str(path) in caplog.text
    assert reason in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_saved_again_on_windows_reads_the_same(tmp_path, encoding):
    path = save(tmp_path, "a", {"Loop.time_sum": [1.0]})
    before = read_results(tmp_path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), encoding, newline="\r\n")
    assert read_results(tmp_path) == before != []


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@given(st.integers(0, 1000), JSON)
def test_any_value_anywhere_in_a_file_leaves_the_other_machines_rows(place, value):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save(folder, "a", {"Sum.time_device": [1.0, 2.0]}, machine="whole")
        values = {"Sum.time_device": [around(3.0), 4.0], "Sum.track_spills": [0, 8], "Loop.time_sum": [5.0]}
        path = save(folder, "b", values)
        data = json.loads(path.read_text())
        every = list(places(data))
        node, key = every[place % len(every)]
        node[key] = value
        path.write_text(json.dumps(data))
        (folder / "rows.toml").write_text(TARGETS)
        cells = [row.cells() for row in scoreboard(read_targets(folder / "rows.toml"), read_results(folder))]
    assert [time for _, time, *_, commit in cells if commit == "a0000000"] == ["1.00 s", "2.00 s"]


def test_files_in_asvs_first_format_get_one_message(tmp_path, caplog):
    for name in "benchmarks.json", "m/a.json", "m/b.json":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"version": 1}')
    with pytest.raises(SetupError, match=r"2 of 2 result files .* `asv update`"):
        read_results(tmp_path)
    assert not caplog.records
    (tmp_path / "benchmarks.json").unlink()
    save(tmp_path, "c" * 40, {"Sum.time_device": [1, 2]})
    assert len(read_results(tmp_path)) == 2
    assert ["2 of 3 result files" in record.message for record in caplog.records] == [True]
