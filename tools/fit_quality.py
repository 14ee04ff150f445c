"""Fit the whole population to a table, and compare a sample with SciPy's `least_squares` from the same starts.

Run it from the repository's root, as `python -m tools.fit_quality DATA [cuda|cpu]`. DATA has two variables and
then the target. On the CPU, only the sample is fitted.
"""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.oracle import scipy_loss
from benchmarks.population import SIZE, Workload
from gpukit.expr import Batch
from gpukit.expr.files.measurements import Measurements
from gpukit.expr.files.table import read_table

SAMPLE = 500


def main(path: str, device: str = "cuda") -> None:
    data, made = Measurements.of(read_table(Path(path)), "gpukit"), Workload.make(SIZE, 1)
    work = Workload(made.expressions, data.X, data.y, made.params)
    sample = np.sort(np.random.default_rng(0).choice(SIZE, SAMPLE, replace=False))
    theirs = np.array([scipy_loss(work, i) for i in sample])
    started = np.isfinite(theirs)
    print(f"SciPy can start on {started.sum()} of {SAMPLE}; the others' losses are not finite.")
    fitted = np.arange(SIZE) if device == "cuda" else sample
    for dtype in ("float64", "float32"):
        batch, params = Batch([work.expressions[i] for i in fitted], dtype=dtype, device=device), work.params[fitted]
        batch.fit(work.X, work.y, params, iterations=0)
        start = time.perf_counter()
        losses = batch.fit(work.X, work.y, params, iterations=100).loss
        seconds, own = time.perf_counter() - start, np.searchsorted(fitted, sample)
        good, finite = losses[own] <= 1.01 * theirs, started & np.isfinite(batch.loss(work.X, work.y, params)[own])
        print(f"{dtype}: {len(batch):,} fits in {seconds * 1e3:.0f} ms, with copies; best loss {np.nanmin(losses):.3g}")
        print(f"  as good as SciPy, within 1%: {good[started].sum()} of those {started.sum()}")
        print(f"  and {good[finite].sum()} of the {finite.sum()} whose starting loss is finite in {dtype}")


if __name__ == "__main__":
    main(*sys.argv[1:])
