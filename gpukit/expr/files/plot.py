"""Draws the Pareto front, beside the best expression's values against the measured ones."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.expr.batch import Batch
from gpukit.expr.files.measurements import Measurements
from gpukit.expr.files.scoring import Row
from gpukit.expr.syntax import parser
from gpukit.extras import require
from gpukit.runtime import ceil_div

FORMATS = ("png", "svg", "pdf")
CAPTION_WIDTH, CAPTION_LINES = 140, 4
MAX_POINTS = 5000
"""More rows are thinned out evenly."""


def format_of(path: Path) -> str:
    """Return the picture's format, after checking that Matplotlib is there to draw it."""
    if path.suffix.lower()[1:] not in FORMATS:
        raise ArgumentError(f"--plot: {path} must end in {', '.join(f'.{name}' for name in FORMATS)}")
    require("matplotlib", "plot")
    return path.suffix.lower()[1:]


def draw(
    file: BinaryIO, file_format: str, front: list[Row], data: Measurements, kind: str, labels: Sequence[str] = ()
) -> None:
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure(front, data, kind, labels).savefig(file, format=file_format, dpi=130)


def figure(front: list[Row], data: Measurements, kind: str, labels: Sequence[str] = ()) -> Any:
    """Return Matplotlib's figure, with each model's line or label. The user's text is never read as mathtext."""
    from matplotlib.figure import Figure

    drawn, name = Figure((10, 4.6), layout="constrained"), data.target.name[:40] or "target"
    left, right = drawn.subplots(1, 2)
    left.set(xlabel="size, in nodes", ylabel=kind)
    left.set_title("Pareto front, with each model's line" if front else "No loss is finite")
    right.set_xlabel(f"measured {name}", parse_math=False)
    right.set_ylabel(f"predicted {name}", parse_math=False)
    if not front:
        return drawn
    left.step([row.size for row in front], [row.loss for row in front], "o-", where="post", markersize=4)
    left.margins(0.1)
    left.xaxis.get_major_locator().set_params(integer=True)
    if kind in ("mse", "mae") and front[0].loss > 10 * front[-1].loss > 0:
        left.set_yscale("log")
    best, rows = front[-1], slice(None, None, ceil_div(len(data.y), MAX_POINTS))
    batch = Batch(parser.parse_each([best.expression], data.syntax), dtype=np.float64, device="cpu")
    right.scatter(data.y[rows], batch.evaluate(data.X[rows], [best.params])[0], s=9, alpha=0.6)
    right.axline((data.y[0], data.y[0]), slope=1, color="grey", linewidth=1)
    place = labels[-1] if labels else f"line {best.line}"
    right.set_title(f"The best model, on {place}", parse_math=False)
    caption = textwrap.fill(f"{place}: {best.expression[:1000]}", CAPTION_WIDTH, max_lines=CAPTION_LINES)
    drawn.supxlabel(caption, family="monospace", size=8, parse_math=False)
    _label(drawn, left, front, labels or [str(row.line) for row in front])
    return drawn


def _label(drawn: Any, axes: Any, front: list[Row], labels: Sequence[str]) -> None:
    """Number the points, the best first, and leave out a number that would overprint another."""
    drawn.draw_without_rendering()
    taken: list[Any] = []
    for row, text in zip(front[::-1], labels[::-1], strict=True):
        label = axes.annotate(text, (row.size, row.loss), (2, 4), textcoords="offset points", size=7)
        label.set(rotation=90 if len(text) > 2 else 0, in_layout=False, parse_math=False)
        if label.get_window_extent().y1 > axes.bbox.y1:
            label.set(rotation=0)
        if (box := label.get_window_extent().padded(1)).count_overlaps(taken):
            label.remove()
        else:
            taken.append(box)
