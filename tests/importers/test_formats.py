"""The files in formats/ are what the real harnesses wrote for small programs, without their hosts' details."""

import json
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpukit import FileError
from gpukit.report import Store, records
from gpukit.report.importers import read_runs, spreads, store_runs
from tests.support import SHARED

FORMATS, PUBLIC, COMMIT = Path(__file__).with_name("formats"), SHARED / "data/formats", "a" * 40


def state(name, device, mean=None, skipped=None, **axes):
    def named(**values):
        kinds = {int: "int64", float: "float64", str: "string"}
        return [{"name": key, "type": kinds[type(value)], "value": str(value)} for key, value in values.items()]

    cold = {"sample_size": 100, "time/gpu/mean": mean, "time/gpu/stdev/relative": 0.01, "bw/item_rate": 2e9}
    summaries = [{"tag": f"nv/cold/{tag}", "data": named(value=value)} for tag, value in cold.items()] if mean else None
    found = {"name": name, "device": device, "axis_values": named(**axes), "summaries": summaries}
    return found | {"is_skipped": bool(skipped), "skip_reason": skipped}


NVBENCH = {
    "meta": {"version": {"json": {"major": 1}}},
    "devices": [{"id": 0, "name": "NVIDIA L4"}],
    "benchmarks": [
        {
            "name": "copy",
            "states": [
                state("a", 0, 1e-3, T="F32", n=8),
                state("b", 0, skipped="too large", T="F32", n=9),
                state("c", 0, skipped="Unexpected error: /home/me/a.cu:1: illegal address", T="I8", n=8),
            ],
        }
    ],
}
TRIAL = ["Trial", {"times": [10.0, 30.0, 20.0], "gctimes": [0, 0, 0], "memory": 64, "allocs": 2}]
JULIA = [{"Julia": "1", "BenchmarkTools": "1"}, [["BenchmarkGroup", {"data": {"sum": TRIAL}, "tags": []}]]]
CUSTOM = [{"name": "load", "unit": "ms", "value": "2.5", "range": "±4%"}, {"name": "rate", "unit": "req/s", "value": 7}]


def written(folder, content):
    (path := folder / "input").write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def exported(tmp_path, path):
    runs, _ = store_runs({"input": read_runs(path)}, tmp_path / "results", COMMIT)
    assert store_runs({"input": read_runs(path)}, tmp_path / "results", COMMIT) == (runs, 0)
    return {record["name"]: record for record in records(Store(tmp_path / "results"), COMMIT)}


def test_google_benchmark_keeps_arguments_repetitions_counters_and_errors(tmp_path):
    found = exported(tmp_path, FORMATS / "google.json")
    grids = "BM_grid/manual_time(1, 2)", "BM_grid/manual_time(3, 4)"
    assert list(found) == ["BM_sum(64)", "BM_sum(4096)", *grids, "BM_only(2)", "BM_bad"]
    total, grid, only = found["BM_sum(4096)"], found[grids[1]], found["BM_only(2)"]
    assert (total["value"], total["unit"], total["spread"]) == (pytest.approx(1.7311178e-6), "seconds", None)
    assert total["throughput"] == pytest.approx({"bytes_per_second": 9461787682, "items_per_second": 2365446921})
    assert (total["series"]["depth"], total["series"]["counter_marks"], total["disturbances"]) == (3, 8, [])
    assert (grid["value"], grid["parameters"], grid["spread"]["samples"]) == (0.003, {"rows": 3, "cols": 4}, 3)
    assert (only["value"], only["spread"]["samples"]) == (pytest.approx(4.2528845e-10, rel=1e-6, abs=0), 4)
    assert found["BM_bad"]["state"] == "failed"
    assert all('"host"' not in path.read_text() for path in (tmp_path / "results").rglob("*.json"))


def test_pytest_benchmark_names_a_case_by_its_values_or_else_by_its_id(tmp_path):
    found = exported(tmp_path, FORMATS / "pytest.json")
    assert [record["parameters"] for record in found.values()] == [
        *({"n": 10, "kind": "list"}, {"n": 100, "kind": "tuple"}, {"pytest_id": "one"}, {"pytest_id": "two"})
    ]
    own = json.loads((FORMATS / "pytest.json").read_text())["benchmarks"][1]["stats"]
    record = found["test_a.test_sum(100, 'tuple')"]
    assert (record["value"], record["spread"]["samples"], record["series"]) == (own["median"], 9, {"depth": 3})


def test_criterion_gives_the_median_of_its_own_estimates_and_no_baseline(tmp_path):
    found = exported(tmp_path, FORMATS / "criterion")
    assert list(found) == ["alone", "sum/bytes(64)"]
    estimates = json.loads((FORMATS / "criterion/sum/bytes/64/new/estimates.json").read_text())
    nanoseconds = estimates["median"]["point_estimate"]
    assert found["sum/bytes(64)"]["value"] * 1e9 == pytest.approx(nanoseconds)
    assert found["sum/bytes(64)"]["throughput"] == {"bytes_per_second": pytest.approx(64e9 / nanoseconds)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_cargo_bench_as_a_terminal_or_a_log_saves_it(tmp_path, encoding):
    lines = (FORMATS / "libtest.txt").read_text().replace("bench:", "\x1b[36mbench\x1b(B\x1b[m:").splitlines()
    text = "[package]\r\n" + "".join(f"2026-01-01T00:00:00Z {line}\r\n" for line in lines)
    (tmp_path / "log").write_bytes(text.encode(encoding))
    found = exported(tmp_path, tmp_path / "log")
    assert [found[f"tests::{name}"]["state"] for name in ("sum", "later", "bad")] == ["ok", "skipped", "failed"]
    assert found["tests::sum"]["value"] == pytest.approx(7205.34e-9)
    assert found["tests::sum"]["throughput"] == {"bytes_per_second": pytest.approx(5684e6)}


def test_criterions_bencher_lines_and_a_unit_that_is_no_time(tmp_path):
    text = (FORMATS / "bencher.txt").read_text() + "test up load ... noise\nbench: 1911 MS/s (+/- 420)\n"
    found = exported(tmp_path, written(tmp_path, text))
    assert found["sum/bytes/4096"]["spread"]["high"] == pytest.approx((699 + 74) * 1e-9)
    assert [found["up load"][key] for key in ("value", "unit", "higher_is_better")] == [1911, "MS/s", True]


def test_nvbench_keeps_its_gpu_axes_skips_and_errors(tmp_path):
    found = exported(tmp_path, written(tmp_path, NVBENCH))
    assert {name: record["state"] for name, record in found.items()} == {
        "copy.time_device('F32', 8)": "ok",
        "copy.time_device('F32', 9)": "skipped",
        "copy.time_device('I8', 8)": "failed",
    }
    record = found["copy.time_device('F32', 8)"]
    assert (record["gpu"], record["machine"], record["parameters"]) == ("NVIDIA L4", "nvidia-l4", {"T": "F32", "n": 8})
    assert record["spread"]["high"] == pytest.approx(1e-3 + 2.626 * 1e-5 / 10)
    reasons = [result.record.reason for result in Store(tmp_path / "results").results(COMMIT)]
    assert reasons == [None, "too large", "Unexpected error: …/a.cu:1: illegal address", None]


def test_benchmarktools_and_custom_json(tmp_path):
    exported(tmp_path, written(tmp_path, JULIA))
    found = exported(tmp_path, written(tmp_path, CUSTOM))
    assert (found["sum"]["value"], found["sum"]["series"]["allocations"]) == (pytest.approx(20e-9), 2)
    assert (found["load"]["value"], found["load"]["spread"]["high"]) == pytest.approx((2.5e-3, 2.6e-3))
    assert [found[name]["higher_is_better"] for name in ("load", "rate")] == [False, True]


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs the public samples")
@pytest.mark.parametrize(
    ("file", "case", "seconds"),
    [
        ("nvbench.json", "copy_sweep_grid_shape.time_device(64, 256)", 2.1650726e-3),
        ("google-benchmark.json", "fib_20", 27455.6e-9),
        ("pytest-benchmark.json", "tests.benchmarking.test_basic_benchmarks.test_magic", 234.403e-6),
        ("criterion", "basic dice", 1136.2198e-9),
        ("cargo-bench.txt", "bench_fib_20", 18794.12e-9),
        ("benchmarktools.json", "fib.20", 31028e-9),
    ],
)
def test_public_samples(tmp_path, file, case, seconds):
    assert exported(tmp_path, PUBLIC / file)[case]["value"] == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("a,b\n1,2", "it is not the JSON of NVBench"),
        ([], "it holds no benchmark"),
        ('{\n"context": {}, "benchmarks": [', "damaged or truncated, at line 2"),
        ("[" * 100_000, "nested too deeply"),
        ([{"name": "a", "value": 1}], "a: 'unit' is missing"),
        ([{"name": "a", "value": "1,5", "unit": "s"}], "a: could not convert string to float: '1,5'"),
        ("running 2 tests\ntest a ... bench: 5 ns/iter (+/- 1)\n", "truncated"),
        ("test a ... bench: 1,23 ns/iter (+/- 1)", "line 1: 'bench: 1,23"),
        ({"version": 2, "records": []}, "version is 2"),
        ({"devices": [], "benchmarks": []}, "version 1 of NVBench's"),
        ([JULIA[0], [["TrialRatio", {}]]], "TrialRatio, which has no time"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_fault_is_named(tmp_path, content, message):
    with pytest.raises(FileError, match=f"input: .*{message}"):
        read_runs(written(tmp_path, content))


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


@settings(max_examples=120)
@given(st.data())
def test_any_value_anywhere_gives_readable_results_or_an_error_that_changes_nothing(tmp_path, caplog, data):
    texts = [
        *((FORMATS / name).read_text() for name in ("google.json", "pytest.json")),
        *map(json.dumps, [NVBENCH, JULIA, CUSTOM]),
    ]
    content = json.loads(data.draw(st.sampled_from(texts)))
    found = list(places(content))
    parent, key = found[data.draw(st.integers(0, len(found) - 1))]
    parent[key] = data.draw(
        st.sampled_from([None, True, 0, -1, 10**400, np.nan, np.inf, "", "../\0\ud800", [], {}, [1]])
    )
    shutil.rmtree(folder := tmp_path / "results", ignore_errors=True)
    try:
        store_runs({"input": read_runs(written(tmp_path, content))}, folder, COMMIT)
    except FileError:
        assert not folder.exists()
    else:
        assert records(Store(folder), COMMIT)
        assert not caplog.records


@pytest.mark.parametrize("n", [2, 5, 8, 100])
def test_intervals_hold_the_median_as_often_as_they_say(n):
    rows = np.random.default_rng(n).normal(10, 1, (600, n)).tolist()
    by_samples = [spreads.of_samples(row)[1] for row in rows]
    by_deviation = [spreads.of_deviation(statistics.fmean(row), float(np.std(row, ddof=1)), n) for row in rows]
    for found in by_samples, by_deviation:
        assert sum(spread.low <= 10 <= spread.high for spread in found) >= 0.975 * len(rows)
        assert n < 100 or max(spread.high - spread.low for spread in found) < 1.2
