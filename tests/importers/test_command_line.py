import json

import pytest

from gpukit.report import Store, compare, records
from gpukit.report.importers import Measurement, Run, store_runs
from tests.importers.test_formats import FORMATS
from tests.report.samples import around, commit_all, git, kernel, save

A, B = "0" * 39 + "1", "0" * 39 + "2"  # asv's file names have only the first eight digits


def contents(root):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}


def history(folder, tool, unit, values):
    entries = [
        {
            "commit": {"id": commit, "timestamp": f"2024-01-0{day}T12:00:00+02:00"},
            "date": 1704200000000 + day,
            "tool": tool,
            "benches": [{"name": "a", "value": value, "unit": unit, "range": "± 1%"}],
        }
        for day, (commit, value) in enumerate(zip((A, B), values, strict=True), 1)
    ]
    (folder / "data.js").write_text("window.BENCHMARK_DATA = " + json.dumps({"entries": {"Suite": entries}}))


@pytest.mark.parametrize(
    ("tool", "unit", "verdict"),
    [
        ("pytest", "iter/sec", "better"),
        ("customBiggerIsBetter", "points", "better"),
        ("customSmallerIsBetter", "MB/s", "worse"),
        ("jmh", "ops/s", "better"),
        ("cargo", "ns/iter", "slower"),
    ],
)
def test_history_keeps_its_direction_even_after_asv_replaces_its_list(run_gpukit, tmp_path, tool, unit, verdict):
    history(tmp_path, tool, unit, [100, 200])
    assert "2 results of 2 commits" in run_gpukit("import", "data.js").out
    (tmp_path / "results/benchmarks.json").write_text('{"version": 2}')
    done = run_gpukit("compare", A, B)
    assert (f"{verdict}  a" in done.out, done.status) == (True, verdict != "better")
    assert "several commits" in run_gpukit("import", "data.js", "--commit", A).err


def test_scoreboard_shows_a_rate_as_a_time(run_gpukit, tmp_path):
    history(tmp_path, "pytest", "iter/sec", [100, 200])
    run_gpukit("import", "data.js")
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/scoreboard.toml").write_text('version = 1\n[[row]]\nid = "a"\ncase = "a"')
    assert "5.00 ms" in run_gpukit("scoreboard").out


def test_unknown_direction_is_said_and_can_be_given_once(run_gpukit, tmp_path):
    for commit, value, more, asks in [
        (A, 1, [], True),
        (A, 1, ["--higher-is-better", "free"], False),
        (B, 2, [], False),
    ]:
        (tmp_path / "c.json").write_text(json.dumps([{"name": "free", "unit": "Megabytes", "value": value}]))
        assert ("for 'Megabytes'" in run_gpukit("import", "c.json", "--commit", commit, *more).out) == asks
    assert "better  free" in run_gpukit("compare", A, B).out


def test_second_import_and_a_damaged_file_change_nothing(run_gpukit, tmp_path):
    git(tmp_path, "init")
    first, head = commit_all(tmp_path), commit_all(tmp_path)
    assert head[:8] in run_gpukit("import", *FORMATS.iterdir(), "--machine", "box").out
    before = contents(tmp_path / "results")
    assert "Nothing changed" in run_gpukit("import", *FORMATS.iterdir(), "--machine", "box").out
    (tmp_path / "cut.json").write_text((FORMATS / "google.json").read_text()[:-20])
    for arguments, message in [
        (["cut.json", "--commit", first], "cut.json: its JSON is damaged"),
        (["--commit", "nowhere"], "git knows no commit nowhere"),
        (["--machine", "../up"], "cannot be '../up'"),
        (["absent.json"], "cannot read absent.json"),
    ]:
        done = run_gpukit("import", FORMATS / "google.json", *arguments)
        assert (done.status, message in done.err) == (2, True), done.err
    assert contents(tmp_path / "results") == before


def test_run_on_uncommitted_edits_is_not_given_to_its_commit(run_gpukit, tmp_path):
    run = json.loads((FORMATS / "pytest.json").read_text()) | {"commit_info": {"id": A, "dirty": True}}
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert "uncommitted edits" in run_gpukit("import", "run.json").err
    assert run_gpukit("import", "run.json", "--commit", A).status == 0


def test_export_comes_back_the_same_and_leaves_its_own_folder_alone(run_gpukit, tmp_path):
    values = kernel(around(1e-3), ps_per_byte=2.0, launches=3) | {"Sum.time_device": [None, 2e-6]}
    save(tmp_path / "first", A, values)
    run_gpukit("export", A, "--results", "first", "-o", "export.json")
    original = records(Store(tmp_path / "first"), A)
    for folder in "second", "first":
        assert run_gpukit("import", "export.json", "--results", folder).status == 0
        assert sorted(records(Store(tmp_path / folder), A), key=str) == sorted(original, key=str)


def test_sparse_parameters_a_new_unit_and_namesakes_lose_nothing(tmp_path):
    def store(commit, sizes, unit):
        shapes = [Measurement("gemm", n, {"m": n, "n": n + 1, "k": n + 2}) for n in sizes]
        others = [Measurement(name, value, unit=unit) for name, value in [("size", 1), ("size", 2), ("version", 3)]]
        store_runs({"run": [Run("mine", [*shapes, *others, Measurement("x" * 999, 4)])]}, tmp_path, commit)

    store(A, range(1, 100), "MB")
    store(B, [1], "KB")
    found = {change.label: change.verdict for change in compare(Store(tmp_path), A, B).changes}
    assert found["gemm({'k': 3, 'm': 1, 'n': 2})"] == "too few samples"
    assert [found[name] for name in ("size", "size #2", "size [KB]", "version [KB]")] == [
        *["not measured"] * 2,
        *["new"] * 2,
    ]
    assert len(records(Store(tmp_path), A)) == 99 + 4
    assert max(map(len, found)) < 200
