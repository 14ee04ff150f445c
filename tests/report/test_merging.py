import json
import math
import tempfile
import zipfile
from pathlib import Path

import pytest
from asv.results import Results
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukit import FileError
from gpukit.report import Store, archive, read_results
from gpukit.report.merging import merge_benchmarks, merge_into
from gpukit.report.results import result_files
from gpukit.report.site.gathering import gather
from tests.report.samples import H100, around, kernel, save

NAN = math.nan


def document(values, **options):
    with tempfile.TemporaryDirectory() as folder:
        return json.loads(save(Path(folder), "a", values, **options).read_text())


def values(folder):
    return {(result.machine, result.case): result.value for result in read_results(folder) if not result.skipped}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.json")}


CASES = st.dictionaries(st.sampled_from("1234"), st.sampled_from([None, NAN, 1.0, 2.0, [3.0, 4.0, 5.0]]), min_size=1)


@settings(max_examples=60)
@given(old=CASES, new=CASES, day=st.sampled_from([1, 3]))
def test_each_case_keeps_its_best_result_and_merging_again_changes_nothing(old, new, day):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = save(folder, "a", {"Sum.time_it": [*old.values()], "Loop.time_sum": [9.0]}, sizes=[[*old]], day=2)
        offered = document({"Sum.time_it": [*new.values()]}, sizes=[[*new]], day=day)
        merge_into(folder, [offered])
        merged = {result.params: result for result in read_results(folder)}
        assert merged.pop(()).value == 9
        assert merged.keys() == {(case,) for case in old | new}
        for (case,), result in merged.items():
            newest_first = [side[case] for side in ((new, old) if day > 2 else (old, new)) if case in side]
            best = next((v for v in newest_first if v not in (None, NAN)), None if None in newest_first else NAN)
            assert repr(result.value) == repr(4.0 if isinstance(best, list) else best)
            assert (result.spread is not None) == isinstance(best, list)
        before = contents(folder)
        merge_into(folder, [offered])
        assert contents(folder) == before
        assert set(Results.load(str(path)).get_all_result_keys()) == {"Sum.time_it", "Loop.time_sum"}


def test_series_stay_with_the_time_that_they_explain(tmp_path):
    save(tmp_path, "a", kernel(around(1.0), control=1e-6, syncs=1))
    merge_into(tmp_path, [document(kernel(None, control=None, syncs=None), day=2)])
    assert [(r.value, r.series) for r in read_results(tmp_path)] == [(1.0, {"control": 1e-6, "syncs": 1})]
    merge_into(tmp_path, [document(kernel(around(2.0), control=NAN, syncs=0), day=3)])
    assert [(r.value, r.series) for r in read_results(tmp_path)] == [(2.0, {"syncs": 0})]


def test_later_workload_wins_whichever_is_merged_last(tmp_path):
    path = save(tmp_path, "a", {"Loop.time_sum": [2.0]}, version="2", day=2)
    before = path.read_bytes()
    merge_into(tmp_path, [document({"Loop.time_sum": [1.0]}, version="1", day=1)])
    assert path.read_bytes() == before


@pytest.mark.parametrize("described", [True, False])
def test_other_gpu_gets_a_machine_of_its_own(tmp_path, described):
    save(tmp_path, "a", {"Loop.time_sum": [1.0]}, machine="lab")
    if not described:
        (tmp_path / "lab/machine.json").unlink()
    offers = [document({"Loop.time_sum": [n]}, machine="lab", gpu=gpu, day=2) for n, gpu in [(2.0, "T4"), (3.0, None)]]
    for _ in range(2):
        merge_into(tmp_path, offers)
        assert values(tmp_path) == {(m, "Loop.time_sum"): n for n, m in enumerate(["lab", "lab-t4", "lab-cpu"], 1)}
    assert json.loads((tmp_path / "lab-t4/machine.json").read_text()) == {
        "machine": "lab-t4",
        "gpu": "T4",
        "version": 1,
    }


@pytest.mark.parametrize("damage", ['{"version": 2, "resu', '{"version": 2}', '{"version": 1}'])
def test_damaged_file_is_not_overwritten(tmp_path, damage):
    path = save(tmp_path, "a", {"Loop.time_sum": [1.0]})
    path.write_text(damage)
    with pytest.raises(FileError, match=f"cannot add results to {path}"):
        merge_into(tmp_path, [document({"Loop.time_sum": [2.0]})])
    assert path.read_text() == damage


@pytest.mark.parametrize("change", [{"params": {"machine": "../up"}}, {"params": {"machine": "/x"}}, {"env_name": "/"}])
def test_no_name_leads_out_of_the_folder(tmp_path, change):
    with pytest.raises(FileError, match="cannot be stored as"):
        merge_into(tmp_path / "results", [document({"Loop.time_sum": [1.0]}) | change])
    assert not list(tmp_path.iterdir())


def test_list_of_benchmarks_grows_and_an_outdated_one_replaces_nothing(tmp_path):
    merge_benchmarks(tmp_path, {"a": {"version": 1}, "b": {"version": 1}}, current=True)
    merge_benchmarks(tmp_path, {"a": {"version": 2}}, current=True)
    merge_benchmarks(tmp_path, {"b": {"version": 0}, "c": {"version": 0}}, current=False)
    listed = json.loads((tmp_path / "benchmarks.json").read_text())
    assert listed == {"a": {"version": 2}, "b": {"version": 1}, "c": {"version": 0}, "version": 2}


@pytest.fixture
def packed(tmp_path):
    save(tmp_path / "source/results", "a", {"Loop.time_sum": [1.0]}, day=2)
    members = {str(path.relative_to(tmp_path / "source")): path for path in (tmp_path / "source").rglob("*.json")}
    archive.write_archive(tmp_path / "snapshot.zip", {}, members)
    return tmp_path / "snapshot.zip"


def test_site_adds_an_archive_to_a_file_of_the_same_commit(packed, tmp_path):
    save(tmp_path / "own", "a", {"Sum.time_device": [5.0, 6.0]})
    [paths] = gather([tmp_path / "own"], tmp_path / "merged", [packed])
    [(_, merged)] = result_files(paths)
    assert sorted((result.value, result.gpu) for result in merged) == [(1, H100), (5, H100), (6, H100)]


def test_damaged_archive_is_refused_or_read_right(packed):
    content, refused = packed.read_bytes(), 0
    flipped = (content[:at] + bytes([content[at] ^ 0x11]) + content[at + 1 :] for at in range(len(content)))
    for damaged in [*(content[:length] for length in range(0, len(content), 7)), *flipped]:
        packed.write_bytes(damaged)
        try:
            assert values(packed) == {("h100", "Loop.time_sum"): 1.0}
        except FileError:
            refused += 1
    assert refused > len(content) / 2


def test_archive_of_another_kind_version_or_size_is_refused(packed, tmp_path, monkeypatch):
    other = tmp_path / "other.zip"
    for members, message in [
        ({"a": ""}, "has no snapshot.json"),
        ({"snapshot.json": '{"version": 2}'}, "version is 2"),
    ]:
        with zipfile.ZipFile(other, "w") as file:
            for name, text in members.items():
                file.writestr(name, text)
        with pytest.raises(FileError, match=message):
            Store(other)
    monkeypatch.setattr(archive, "MAX_BYTES", 100)
    with pytest.raises(FileError, match="holds more than"):
        Store(packed)
