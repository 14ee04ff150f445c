"""The table's kernels as it would ask for them, for the test that compiles them without a GPU."""

import dataclasses

import numpy as np

from gpukit.primitives import cuda as streaming
from gpukit.primitives import tiling
from gpukit.table import cuda, launches
from gpukit.table.layout import HEADER_BYTES, SLOT_BYTES
from tests.support import ARCHITECTURES


def sized(kernel, *structs):
    """It compiles only if these structs are as large as what Python packs for them."""
    sizes = {"Header": HEADER_BYTES, "Slot": SLOT_BYTES} | {s: getattr(launches, s.upper()).size for s in structs}
    checks = "".join(f"\nstatic_assert(sizeof({name}) == {size});" for name, size in sizes.items())
    checked = type(kernel)("", kernel.name)
    checked.unit = dataclasses.replace(kernel.unit, text=kernel.unit.text + checks)
    return checked


def variants():
    """Each file for every architecture, and its other branches for one."""
    everywhere = [
        launches.kernel("collapse"),
        launches.kernel("route"),
        launches.placing(16)[0],
        launches.kernel("vacate"),
        sized(launches.copying("lookup", 16), "Table", "Offer", "Answers"),
        sized(launches.copying("move", 16), "Plan", "Entries"),
        sized(launches.copying("sweep", 16), "Sweep"),
        sized(launches.adding(np.dtype("float16")), "Deltas"),
    ]
    once = {f"lookup-{size}": launches.copying("lookup", size) for size in (1, 2, 4, 8)}
    once |= {f"accumulate-{dtype}": launches.adding(np.dtype(dtype)) for dtype in ("float32", "int8")}
    once |= {"place-newcomers": launches.placing(None)[0], "place-1": launches.placing(1)[0]}
    once["scan-leavers"] = streaming.fold_kernel(
        "scan", tiling.streaming("scan", 4, False), np.dtype(bool), cuda.COUNTING, True
    )
    yield from ((kernel.name, kernel, ARCHITECTURES) for kernel in everywhere)
    yield from ((name, kernel, ["sm_90"]) for name, kernel in once.items())
