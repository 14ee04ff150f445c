"""The family's kernels, for the compile test."""

import itertools

import numpy as np

from gpukit.expr import cuda
from gpukit.expr.fitting import cuda as fitting
from gpukit.expr.interpreter import cuda_lowering, engine, tuning
from gpukit.expr.mode import Mode
from gpukit.expr.syntax import cuda as parsing
from tests.support import ARCHITECTURES

F4, F8 = np.dtype("float32"), np.dtype("float64")
ARITHMETIC = {"fast": Mode(F4, True), "precise": Mode(F4, False), "float64": Mode(F8, False)}
ENDS = [ARCHITECTURES[0], ARCHITECTURES[-1]]


def variants():
    """A name, the kernel, and the architectures: all for each kind of code, and one for its other tile sizes."""
    yield "parse", parsing.KERNELS("parse"), ENDS
    yield "line_ends", parsing.line_ends_kernel(), ENDS
    yield "lower", cuda_lowering.kernel(F4), ENDS
    yield "plan_derivatives", fitting.KERNELS("plan_derivatives"), ENDS
    for name in ("loss_line", "apply_line", "pack", "keep_best"):
        yield f"{name}-float32", cuda.small_kernel(name, F4), ENDS[:1]
        yield f"{name}-float64", cuda.small_kernel(name, F8), ENDS[1:]
    for (name, mode), kind in itertools.product(ARITHMETIC.items(), [None, "mse"]):
        sizes = tuning.lane_rows(mode.dtype)
        for rows in sizes:
            kernel = engine.kernel(mode.giving(kind, weighted=False), rows)
            yield f"interpret-{name}-{kind or 'matrix'}-{rows}", kernel, ENDS if rows == max(sizes) else ["sm_90"]
    for (name, mode), arch in zip(ARITHMETIC.items(), ARCHITECTURES[1:], strict=True):
        rare = mode.giving("mae", weighted=True)._replace(extras=True, safe=True)
        yield f"interpret-{name}-extras", engine.kernel(rare, tuning.lane_rows(mode.dtype)[0]), [arch]
        yield f"fit-{name}-extras-global", fitting.kernel(rare, global_slots=True), [arch]
        kernel = fitting.kernel(mode.giving("mse", weighted=True), global_slots=False)
        yield f"fit-{name}", kernel, ARCHITECTURES if name == "precise" else ["sm_90"]
