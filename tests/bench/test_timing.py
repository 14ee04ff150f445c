"""`measure` and `compare`."""

import itertools
import random

import numpy as np
import pytest

import gpukit
from gpukit import bench
from gpukit.bench import timing
from tests.support import fill_late, python

KERNELS = [
    {"name": "softmax", "launches": 2, "seconds": 9e-6, "grid": [4, 2, 1], "block": [64, 1, 1], "registers": 32},
    {"name": "memset", "launches": 1, "seconds": 1e-6, "bytes": 8},
]


def test_timing_prints_its_time_kernels_audit_and_warnings():
    series = {"launches": 2, "allocations": 1, "syncs": 0, "ps_per_byte": 0.5, "other_processes": 1}
    found = bench.Timing([10e-6, 11e-6, 12e-6], [25e-6], series, {"kernels": KERNELS})
    assert str(found).splitlines() == [
        "device     11.0 µs  quartiles 10.0 µs to 12.0 µs, 3 samples",
        "  softmax  9.00 µs  2 launches, 8 blocks of 64, 32 registers",
        "  memset   1.00 µs",
        "call       25.0 µs  2 launches, 1 allocation, 0 syncs",
        "2,000 GB/s",
        "shared: another process is using the GPU",
    ]
    bare = bench.Timing([1.0], [2.0], {}, {})
    assert (bare.kernels, bare.counts, found.counts.allocations) == (None, None, 1)
    assert "no audit" in str(bare)


def test_turns_cancel_a_drift_and_their_interval_holds_the_ratio(monkeypatch):
    monkeypatch.setattr(timing, "TURN_SECONDS", 0)
    monkeypatch.setattr(timing, "LEAST_ROUNDS", 200)
    clock, noise = itertools.count(), random.Random(0)

    def sampler(cost):
        return lambda: cost * 1.001 ** next(clock) * noise.uniform(0.99, 1.01)

    found = timing.in_turns({"ours": sampler(1e-3), "theirs": sampler(2e-3)}, 0)
    low, high = found["theirs"].interval
    assert (found["ours"].ratio, 1.99 < low < 2 < high < 2.01) == (1, True)
    assert "times ours (" in str(found).splitlines()[1]


def test_bad_arguments_and_a_missing_gpu_are_named():
    for call, message in [
        (lambda: bench.measure(np.ones(3)), "lambda: f.x.`, not ndarray"),
        (lambda: bench.measure(print, stream="main"), "stream must be a handle"),
        (lambda: bench.measure(print, seconds=-1), "seconds must be"),
        (lambda: bench.compare({"alone": print}), "at least two"),
    ]:
        with pytest.raises(gpukit.ArgumentError, match=message):
            call()
    done = python("-c", "from gpukit import bench; bench.measure(print)", CUDA_VISIBLE_DEVICES="")
    assert "NoDeviceError: timing needs a GPU" in done.stderr


@pytest.mark.gpu
def test_measure_finds_a_known_time_its_kernel_and_its_calls():
    out, resets = gpukit.to_device(np.zeros(1, "f4")), []
    found = bench.measure(lambda: fill_late(out, 1, None, 0.002), reset=lambda: resets.append(1), seconds=0.05)
    [kernel] = found.kernels
    assert (found.seconds, kernel.seconds) == pytest.approx((0.002, 0.002), rel=0.05)
    assert (found.counts.launches, found.counts.syncs, tuple(kernel.block)) == (1, 0, (128, 1, 1))
    assert len(resets) > len(found.samples) + len(found.call_samples)


@pytest.mark.gpu
def test_compare_finds_a_known_ratio():
    out = gpukit.to_device(np.zeros(1, "f4"))
    spins = {name: lambda s=s: fill_late(out, 1, None, s) for name, s in [("short", 0.001), ("long", 0.003)]}
    found = bench.compare(spins, seconds=0.05)
    assert (found["long"].ratio, found["short"].seconds) == pytest.approx((3, 0.001), rel=0.05)


@pytest.mark.gpu
def test_pytorch_is_timed_without_asv_git_or_pycuda(tmp_path):
    pytest.importorskip("torch")
    code = """
import sys
sys.modules["asv"] = sys.modules["pycuda"] = None
import torch
from gpukit import bench
x = torch.ones(1024, 1024, device="cuda")
print(bench.measure(lambda: x.softmax(-1)))
"""
    done = python("-c", code, cwd=tmp_path)
    assert "softmax" in done.stdout.lower(), done.stderr
