"""The primitives' benchmarks: every library passes the checks, and a wrong answer does not."""

import numpy as np
import pytest

import gpukit
from benchmarks import jobs
from benchmarks.jobs import Arrays, Job
from benchmarks.peers import cub, frameworks
from tests.support import python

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


@pytest.mark.parametrize(("asked", "found"), [("", "False"), ("1", "True")])
def test_grid_is_there_only_when_asked_for(asked, found):
    done = python("-c", "from benchmarks import grid; print(hasattr(grid, 'Pairs'))", GPUKIT_GRID=asked)
    assert done.stdout.strip() == found
