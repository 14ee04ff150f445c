"""The `gpu_benchmark` fixture, in a project of its own."""

import pytest

from gpukit.report import Store
from tests.report.samples import commit_all, git
from tests.support import python

# All but the timer itself can be tested without a GPU.
KNOWN_TIMES = """
from gpukit import bench

def measure(function, **options):
    function(), function()
    kernel = {"name": "add", "launches": 1, "seconds": 1e-6}
    return bench.Timing([1e-6, 2e-6, 3e-6], [5e-6], {"launches": 1, "ps_per_byte": 2.0}, {"kernels": [kernel]})

bench.measure, bench.missing_gpu = measure, lambda: None
"""
TESTS = """
import itertools, pytest

@pytest.mark.parametrize("n", [1, 2])
def test_add(gpu_benchmark, n):
    counter = itertools.count()
    assert gpu_benchmark(lambda a, *, b: a + b + next(counter), n, b=1) == 2

@pytest.mark.skip(reason="not yet")
def test_later(gpu_benchmark):
    pass

def test_plain():
    pass
"""
ON_THE_GPU = """
import numpy as np, gpukit
from gpukit import primitives

def test_scan(gpu_benchmark):
    assert gpu_benchmark(primitives.scan, gpukit.to_device(np.ones(9, "i4"))).numpy()[-1] == 9
"""


def run(folder, *arguments, **variables):
    options = "-p", "no:cacheprovider", "-p", "gpukit.pytest_plugin", *(["-p", "xdist.plugin"] * ("-n" in arguments))
    return python("-m", "pytest", *options, *arguments, cwd=folder, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **variables)


def project(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    git(folder, "init")
    return commit_all(folder)


@pytest.mark.parametrize("workers", [[], ["-n", "1"]])
def test_times_failures_and_skips_are_stored_for_the_commit(tmp_path, workers):
    commit = project(tmp_path, conftest=KNOWN_TIMES, test_it=TESTS)
    done = run(tmp_path, "--gpu-save", "--gpu-json", "run.json", *workers)
    assert f"Stored 3 tests for {commit[:8]}" in done.stdout, done.stdout + done.stderr
    assert "test_it.py::test_add[1]\n  device  2.00 µs" in done.stdout
    python("-m", "gpukit", "import", "run.json", "--results", "again", cwd=tmp_path)
    for folder in "results", "again":
        found = {result.label.removeprefix("test_it."): result for result in Store(tmp_path / folder).results(commit)}
        passed, call = found["test_add.time_device(1)"], found["test_add.time_call(1)"]
        assert (passed.value, passed.spread.samples, passed.record.kernels[0].name) == (2e-6, 3, "add")
        assert (passed.series["launches"], call.value, call.device_seconds) == (1, 5e-6, 2e-6)
        wrong, later = found["test_add.time_device(2)"], found["test_later.time_device"]
        assert (wrong.value, "assert 3 == 2" in wrong.record.reason) == (None, True)
        assert (later.skipped, later.record.reason, len(found)) == (True, "not yet", 6)


def test_without_a_gpu_it_skips_and_edits_are_not_stored_as_the_commits(tmp_path):
    project(tmp_path, test_it=TESTS)
    (tmp_path / "test_it.py").write_text(TESTS + "\n")
    assert "1 passed, 3 skipped" in run(tmp_path, CUDA_VISIBLE_DEVICES="").stdout
    assert "test_it.py has uncommitted edits" in run(tmp_path, "--gpu-save").stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.gpu
def test_real_kernel_is_stored_with_its_record(tmp_path):
    commit = project(tmp_path, test_it=ON_THE_GPU)
    done = run(tmp_path, "--gpu-save")
    assert done.returncode == 0, done.stdout
    device, call = Store(tmp_path / "results").results(commit)
    assert 0 < device.value < call.value
    assert any("scan" in kernel.name and kernel.code for kernel in device.record.kernels)
