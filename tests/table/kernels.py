"""The table's kernels as it would ask for them, for the test that compiles them without a GPU."""

import numpy as np

from gpukit.primitives import cuda_scan, tuning
from gpukit.runtime.dtypes import as_dtype
from gpukit.table import cuda, plans
from tests.support import ARCHITECTURES


def variants():
    """Each file for every architecture, and its other branches for one."""
    everywhere = [
        *map(plans.kernel, ["deduplicate", "bucket_index", "erase", "lookup", "overflow", "move", "sweep"]),
        plans.kernel("place", SEARCHES=True, STRIDE=120),
        plans.KERNELS("sort_batch", THREADS=1024),
        plans.accumulate_kernel(as_dtype("bfloat16", "dtype")),
        plans.embedding_kernel("pool", np.dtype("float32"), 64, 4, 256, 0)[0],
        plans.embedding_kernel("update", np.dtype("float32"), 64, 4, 256, 1)[0],
    ]
    once = {f"lookup-{size}": plans.kernel("lookup", size) for size in (1, 2, 4, 8)}
    once |= {f"accumulate-{dtype}": plans.accumulate_kernel(np.dtype(dtype)) for dtype in ("float32", "int8")}
    for name in "initialize", "list_terms", "update_long":
        once[f"{name}-odd"] = plans.embedding_kernel(name, as_dtype("bfloat16", "dtype"), 33, 1, 68, 2)[0]
    once["tick"] = plans.kernel("tick")
    once["place-candidates"] = plans.kernel("place", SEARCHES=False, STRIDE=128)
    once["place-1"] = plans.kernel("place", 1, SEARCHES=True, STRIDE=120)
    shape = tuning.streaming("scan", 4, False)
    once["scan-evicted"] = cuda_scan.reduction_kernel("scan", shape, cuda.BOOL, cuda.COUNTING, True)
    yield from ((kernel.name, kernel, ARCHITECTURES) for kernel in everywhere)
    yield from ((name, kernel, ["sm_90"]) for name, kernel in once.items())
