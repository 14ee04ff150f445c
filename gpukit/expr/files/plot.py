"""Draws the Pareto front, beside the best expression's values against the measured ones."""

import textwrap
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.expr.batch import Batch
from gpukit.expr.files.measurements import Measurements
from gpukit.expr.files.ranking import Ranking
from gpukit.expr.syntax import parser
from gpukit.extras import require
from gpukit.runtime import ceil_div

FORMATS = ("png", "svg", "pdf")
MAX_POINTS = 5000
"""More rows are thinned out evenly."""


def format_of(path: Path) -> str:
    """Return the picture's format, after checking that Matplotlib is there to draw it."""
    if path.suffix.lower()[1:] not in FORMATS:
        raise ArgumentError(f"--plot: {path} must end in {', '.join(f'.{name}' for name in FORMATS)}")
    require("matplotlib", "plot")
    return path.suffix.lower()[1:]


def draw(file: BinaryIO, file_format: str, ranking: Ranking, data: Measurements, kind: str) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        figure = Figure((10, 4.2), layout="constrained")
        left, right = figure.subplots(1, 2)
        front, name = ranking.front(), data.target.name[:40] or "target"
        left.set(xlabel="size, in nodes", ylabel=kind, title="Pareto front" if front else "No loss is finite")
        right.set(xlabel=f"measured {name}", ylabel=f"predicted {name}")
        if front:
            left.step([row.size for row in front], [row.loss for row in front], "o-", where="post")
            left.margins(0.1)
            left.xaxis.get_major_locator().set_params(integer=True)
            for row in front:
                left.annotate(f"line {row.line}", (row.size, row.loss), (4, 4), textcoords="offset points", size=7)
            if kind in ("mse", "mae") and front[0].loss > 10 * front[-1].loss > 0:
                left.set_yscale("log")
            best, rows = front[-1], slice(None, None, ceil_div(len(data.y), MAX_POINTS))
            batch = Batch(parser.parse_each([best.expression], data.syntax), dtype=np.float64, device="cpu")
            right.scatter(data.y[rows], batch.evaluate(data.X[rows], [best.params])[0], s=9, alpha=0.6)
            right.axline((data.y[0], data.y[0]), slope=1, color="grey", linewidth=1)
            right.set_title(textwrap.fill(f"line {best.line}: {best.expression}", 60, max_lines=2), size=9)
        figure.savefig(file, format=file_format, dpi=130)
