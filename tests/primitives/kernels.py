"""The primitives' kernels as their plans would ask for them, for the test that compiles them without a GPU."""

import numpy as np

from gpukit.primitives import cuda, cuda_radix, cuda_scan, cuda_select, cuda_sort, cuda_topk, operators, tuning
from gpukit.primitives.cuda import kernel, key_constants
from gpukit.primitives.cuda_radix import Rows
from tests.primitives.cases import BFLOAT16
from tests.support import ARCHITECTURES

SHARED_BYTES = {"sm_75": 64 * 1024, "sm_80": 163 * 1024, "sm_90": 227 * 1024, "sm_120": 99 * 1024}
i1, i4, i8, u4, u8, f2, f4, f8 = map(np.dtype, ["i1", "i4", "i8", "u4", "u8", "f2", "f4", "f8"])
FLAT, EVEN, LISTED = Rows(1), Rows(1, 2), Rows(1, 2, True)


def reducing(name, dtype, op, length=65536, **more):
    reduction = operators.reduction_for(op, None, dtype, None, on_cpu=False, indexed=True)
    shape = large("scan", reduction.result) if name.endswith("scan") else large(name, dtype)
    if name == "columns":
        shape, more["LANES"] = tuning.columns(dtype.itemsize, reduction.value_bytes, 1024, 1024, length, more["SCANS"])
    if name == "reduce_rows":
        shape, more["LANES"] = tuning.row_reduction(dtype.itemsize, 256, 131_072)
    return cuda_scan.reduction_kernel(name, shape, dtype, reduction, **more)


def large(name, dtype):
    return tuning.streaming(name, dtype.itemsize, False)


def sort_pass(dtype, payload, arch, position=4, indices=False, rows=FLAT):
    shape = tuning.sorting(dtype.itemsize, payload, rows.listed, SHARED_BYTES[arch])
    options = {"BARE": not payload, "HIGH_BITS_SORT": rows.flat and dtype.itemsize == 8, "RING": tuning.RING}
    return cuda_radix.tile_kernel("sort_pass", shape, dtype, payload, position, indices, **options, **rows.constants)


def count_digits(dtype, rows):
    shape, copies = tuning.digit_counts(dtype.itemsize, 256 * dtype.itemsize, rows.flat, SHARED_BYTES["sm_75"])
    return cuda_radix.count_kernel(shape, dtype, dtype.itemsize, copies, rows)


def sort_rows(dtype, length, payload, indices, listed):
    shape = tuning.row_sort(length, dtype.itemsize, 0 if indices else payload)[0]
    return cuda_sort.rows_kernel(shape, length.bit_length() - 1, dtype, payload, indices, listed)


def top_in_registers(dtype):
    shape, kept, lanes = tuning.top_in_registers(256, 65536, 8, dtype.itemsize)
    return kernel("top_in_registers", shape, **key_constants(dtype), KEPT=kept, LANES=lanes)


def variants():
    """Each file for every architecture, and its other branches for one."""
    drop, number, fill = cuda_select.unique_kernels(f8, u4, True, True)
    everywhere = {
        "scan": reducing("scan", f4, "add"),
        "reduce": reducing("reduce", f4, "argmin"),
        "segmented_scan": reducing("segmented_scan", f4, "add", **cuda_scan.segment_constants(None)),
        "segmented_reduce": reducing("segmented_reduce", f8, "add", **cuda_scan.segment_constants(i8)),
        "reduce_rows": reducing("reduce_rows", BFLOAT16, "argmax"),
        "columns": reducing("columns", f4, "add", SCANS=True),
        "select": cuda_select.select_kernel(large("select_items", i4), i4, i1, "x != 0", False, u4),
        "run_length_encode": kernel("run_length_encode", large("run_length_encode", f2), In=f2, Count=u4, STARTS=False),
        "histogram": kernel("histogram", large("histogram", f4), In=f4, Stored=f8, Edge=f4, EVEN=True, COPIES=32),
        "count_digits": count_digits(f8, FLAT),
        "fixup_ties": cuda_radix.fixup_kernel(f8, 4),
        "sort_small": cuda_radix.tile_kernel("sort_small", tuning.SINGLE_LAUNCH_SORTS[0], i4, 8, 4, True),
        "sort_rows": sort_rows(f4, 1024, 8, True, False),
        "list_segments": cuda.KERNELS("list_segments"),
        "top_in_registers": top_in_registers(BFLOAT16),
        "chunk_best": cuda_topk.chunk_kernel(large("chunk_best", BFLOAT16), BFLOAT16, True),
        "top_in_chunks": kernel("top_in_chunks", tuning.Tiling(512, 1, 1, 2), **key_constants(f4), IN_SHARED=True),
        "drop_repeats": drop,
        "number_runs": number,
        "fill_inverse": fill,
        "search_sorted": kernel("search_sorted", tuning.Tiling(1024, 4, 1, 1), Sorted=f2, In=i4, Common=f8, RIGHT=True),
    }
    once = {
        "scan-bytes": reducing("scan", i1, "max"),
        "scan-widening": reducing("scan", i1, "add"),
        "reduce-in-order": reducing("reduce", u8, operators.Operator("a * b", 1)),
        "segmented_scan-offsets": reducing("segmented_scan", BFLOAT16, "add", **cuda_scan.segment_constants(i4)),
        "segmented_reduce-rows": reducing(
            "segmented_reduce", f2, operators.Operator("b", 0), **cuda_scan.segment_constants(None)
        ),
        "columns-reduce": reducing("columns", f4, "argmin", 5, SCANS=False),
        "partition": cuda_select.select_kernel(large("select_items", f8), f8, None, "x > 0", True, u8),
        "histogram-edges": kernel("histogram", large("histogram", i8), In=i8, Stored=i8, Edge=i8, EVEN=False, COPIES=0),
        "count_digits-listed": count_digits(i4, LISTED),
        "sort_pass-pairs": sort_pass(u8, 4, "sm_90"),
        "sort_pass-indices": sort_pass(BFLOAT16, 4, "sm_90", 8, True, EVEN),
        "sort_pass-listed": sort_pass(i1, 8, "sm_90", rows=LISTED),
        "sort_rows-listed": sort_rows(i8, 8192, 4, False, True),
        "chunk_best-integers": cuda_topk.chunk_kernel(large("chunk_best", i4), i4, False),
    }
    yield from ((name, each, ARCHITECTURES) for name, each in everywhere.items())
    yield from ((name, each, ["sm_90"]) for name, each in once.items())
    yield from (("sort_pass", sort_pass(f8, 0, arch), [arch]) for arch in ARCHITECTURES)
