"""The primitives' kernels as their plans would ask for them, for the test that compiles them without a GPU."""

import numpy as np

from gpukit.primitives import cuda, cuda_sort, operators, tuning
from tests.support import ARCHITECTURES

SHARED_BYTES = {"sm_75": 64 * 1024, "sm_80": 163 * 1024, "sm_90": 227 * 1024, "sm_120": 99 * 1024}
i1, i4, i8, u4, u8, f4, f8 = map(np.dtype, ["i1", "i4", "i8", "u4", "u8", "f4", "f8"])


def reducing(name, dtype, op):
    reduction = operators.reduction_for(op, None, dtype, None, on_cpu=False, indexed=True)
    return cuda.reduction_kernel(name, large(name, reduction.item if name == "scan" else dtype), dtype, reduction)


def large(name, dtype):
    return tuning.streaming(name, dtype.itemsize, False)


def sort_pass(dtype, payload, arch, position=4, indices=False):
    shape = tuning.sorting(dtype.itemsize, payload, False, SHARED_BYTES[arch])
    return cuda_sort.tile_kernel(
        "sort_pass", shape, dtype, payload, position, indices, not payload, dtype.itemsize == 8
    )


def variants():
    """Each file for every architecture, and its other branches for one."""
    everywhere = {
        "scan": reducing("scan", f4, "add"),
        "reduce": reducing("reduce", f4, "argmin"),
        "segmented_reduce": reducing("segmented_reduce", f8, "add"),
        "select": cuda.select_kernel(large("select_items", i4), i4, i1, "x != 0", False, u4),
        "run_length_encode": cuda.kernel("run_length_encode", large("run_length_encode", f4), In=f4, Count=u4),
        "histogram": cuda.kernel("histogram", large("histogram", f4), In=f4, Step=f8, Edge=f4, EVEN=True, COPIES=32),
        "count_digits": cuda_sort.count_kernel(large("count_digits", f8), f8, 8, 4),
        "fixup_ties": cuda_sort.fixup_kernel(f8, 4),
        "sort_small": cuda_sort.tile_kernel("sort_small", tuning.SINGLE_LAUNCH_SORTS[0], i4, 8, 4, True),
    }
    once = {
        "scan-bytes": reducing("scan", i1, "max"),
        "scan-widening": reducing("scan", i1, "add"),
        "reduce-in-order": reducing("reduce", u8, operators.Operator("a * b", 1)),
        "partition": cuda.select_kernel(large("select_items", f8), f8, None, "x > 0", True, u8),
        "histogram-edges": cuda.kernel(
            "histogram", large("histogram", i8), In=i8, Step=i8, Edge=i8, EVEN=False, COPIES=0
        ),
        "sort_pass-pairs": sort_pass(u8, 4, "sm_90"),
        "sort_pass-indices": sort_pass(i1, 8, "sm_90", 8, True),
    }
    yield from ((name, kernel, ARCHITECTURES) for name, kernel in everywhere.items())
    yield from ((name, kernel, ["sm_90"]) for name, kernel in once.items())
    yield from (("sort_pass", sort_pass(f8, 0, arch), [arch]) for arch in ARCHITECTURES)
