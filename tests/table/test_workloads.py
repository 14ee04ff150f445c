"""The table's benchmarks: a right answer passes the check, and a wrong one does not."""

import pytest

from benchmarks import table
from benchmarks.embeddings import Job, Workload

SMALL = {"capacity": 2**16, "n": 2**12}
JOBS = [
    Job("find", 64, **SMALL),
    Job("find", load=0.75, keys="zipf", **SMALL),
    Job("peek", **SMALL),
    Job("insert", load=0.5, **SMALL),
    Job("insert", **SMALL),
    *(Job(operation, load=0.5, capacity=2**16, n=33) for operation in ("find", "insert")),
    Job("evict", capacity=2**16, n=33),
    Job("evict", on_host=True, **SMALL),
    Job("evict", keys="zipf", **SMALL),
    Job("accumulate", keys="zipf", **SMALL),
]


@pytest.mark.gpu
@pytest.mark.parametrize("job", JOBS, ids=lambda job: f"{job.operation}-{job.load}-{job.keys}")
def test_check_passes_until_a_vector_is_changed(job):
    workload = Workload(job)
    for _ in range(3):
        workload.reset()
        workload.run()
        workload.check()
    workload.table.accumulate(workload.keys.numpy()[:1], [[1] * job.dim])
    if job.operation in ("find", "peek"):
        workload.run()
    with pytest.raises(AssertionError, match="wrong result"):
        workload.check()


def test_cpu_case_evicts_a_key_for_each_that_it_inserts():
    case = table.Cpu()
    case.setup()
    assert case.time_call() == 2**14
