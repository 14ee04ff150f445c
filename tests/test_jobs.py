"""The primitives' benchmarks: every library passes the checks, and a wrong answer does not."""

from dataclasses import replace

import numpy as np
import pytest
from asv.benchmarks import Benchmarks
from asv.config import Config
from asv_runner.discovery import disc_benchmarks

import gpukit
from benchmarks import jobs, tensors
from benchmarks.jobs import Arrays, Job
from benchmarks.peers import cub, frameworks
from gpukit.bench import optional
from gpukit.report import Project
from tests.support import ROOT

SMALL = [Job(job.operation, job.dtype, 10_001) for job in jobs.TARGETS.values() if job.n > 2**16]
each_job = pytest.mark.parametrize("job", SMALL, ids=lambda job: job.operation)


@pytest.mark.gpu
@each_job
@pytest.mark.parametrize("library", [jobs.with_gpukit, cub.with_cub, frameworks.with_torch, frameworks.with_cupy])
def test_every_library_passes_the_check(library, job):
    try:
        call, check = library(job)
    except NotImplementedError as reason:
        pytest.skip(str(reason))
    check(call())


@pytest.mark.gpu
@each_job
def test_numpys_answer_passes_and_a_slightly_wrong_one_fails(job):
    arrays = Arrays(job)
    x, extra = arrays.x.numpy(), arrays.extra and arrays.extra.numpy()
    answer = {
        "scan": lambda: [np.cumsum(x, dtype=x.dtype) - x],
        "reduce": lambda: [x.sum(keepdims=True)],
        "select": lambda: [x[extra]],
        "histogram": lambda: [np.histogram(x, jobs.BINS, (0, 1))[0]],
        "sort": lambda: [np.sort(x)],
        "pairs": lambda: [np.sort(x), extra[np.argsort(x)]],
    }[job.operation]()
    arrays.check(*map(gpukit.to_device, answer))
    if job.operation in ("reduce", "histogram"):
        answer[0][0] += 1
    else:
        answer[-1][[70, 71]] = answer[-1][[71, 70]]
    with pytest.raises(AssertionError, match="wrong result"):
        arrays.check(*map(gpukit.to_device, answer))


@pytest.mark.gpu
def test_unstable_sort_fails():
    arrays = Arrays(Job("pairs", "uint64", 101, "equal"))
    arrays.check(arrays.x, arrays.extra)
    with pytest.raises(AssertionError, match="wrong result"):
        arrays.check(arrays.x, gpukit.to_device(arrays.extra.numpy()[::-1]))


def small(name):
    job = tensors.TARGETS[name]
    return replace(job, shape=(20, 300)[-len(job.shape) :], k=min(job.k, 50))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("library", "name"),
    [(cub.rows_with_cub, name) for name in cub.CubRows.params[0]]
    + [(frameworks.tensors_with_torch, name) for name in tensors.TARGETS]
    + [(frameworks.tensors_with_cupy, name) for name, job in tensors.TARGETS.items() if job.dtype != "bfloat16"],
)
def test_every_peer_passes_the_check_of_tensors(library, name):
    try:
        call, check = library(small(name))
    except NotImplementedError as reason:
        pytest.skip(str(reason))
    check(call())


@pytest.mark.gpu
@pytest.mark.parametrize("name", tensors.TARGETS)
def test_tensors_pass_their_check_until_two_results_are_swapped(name):
    call, check = tensors.with_gpukit(small(name))
    check(results := call())
    *others, last = (np.array(result) for result in results)
    last.flat[[0, 7]] = last.flat[[7, 0]]
    with pytest.raises(AssertionError, match="wrong result"):
        check([*map(gpukit.to_device, [*others, last])])


@pytest.mark.parametrize(("asked", "launch_each"), [("", [2]), ("1", [0, 1, 2])])
def test_grid_is_always_listed_and_selected_only_when_asked_for(asked, launch_each, monkeypatch):
    monkeypatch.setenv("GPUKIT_GRID", asked)
    config = Config.from_json(Project.find(ROOT).config)
    found = [{"name": each.name, "params": each.params} for each in disc_benchmarks(str(ROOT / "benchmarks"))]
    suite = optional.leave_out(Benchmarks(config, found), config)
    assert ("grid.Pairs.time_device" in suite, "grid.Pairs.time_device" in suite._all_benchmarks) == (bool(asked), True)
    assert suite.benchmark_selection["peers.launch_each.LaunchEach.time_device"] == launch_each
