"""Plots of throughput or time against size, as SVG to put in a page."""

import collections
import io
import math
import re
from collections.abc import Iterable
from html import escape

from gpukit.errors import SetupError
from gpukit.extras import require
from gpukit.report.results import Result

Curves = dict[str, dict[int, Result]]
"""The results by line and size."""

_INK = "#010101"  # stands in for the page's text colour, so that a plot suits both themes
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "gpukit", "text.parse_math": False, "font.size": 11} | dict.fromkeys(
    ["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color", "grid.color"], _INK
)
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def curves(pattern: str, results: Iterable[Result]) -> dict[str, Curves]:
    """For each machine, the newest time of every case that fits `pattern`.

    That is a case's name with LINE in place of the parameter that names a line, and SIZE in place of the size.
    """
    if pattern.count("LINE") != 1 or pattern.count("SIZE") != 1:
        raise SetupError(f"the plot {pattern} needs one LINE and one SIZE among its parameters")
    matcher = re.compile(re.escape(pattern).replace("LINE", "(?P<line>.+)").replace("SIZE", r"(?P<size>[1-9]\d{0,18})"))
    found: dict[str, Curves] = collections.defaultdict(lambda: collections.defaultdict(dict))
    for result in sorted(results, key=lambda result: (result.committed_at, result.started_at)):
        if (match := matcher.fullmatch(result.label)) and result.value and not result.skipped:
            found[result.machine][match["line"].strip("'")][int(match["size"])] = result
    return found


def figures(pattern: str, results: Iterable[Result], against: str | None = None) -> str:
    """HTML with a figure for each machine. With `against`, which names the size, it plots the seconds themselves."""
    parts = []
    for machine, lines in curves(pattern, results).items():
        used = [result for points in lines.values() for result in points.values()]
        commits = ", ".join(sorted({result.commit[:8] for result in used}))
        caption = escape(f"{used[0].gpu or machine}, commit {commits}")
        parts.append(f'<figure style="width: 100%">{_svg(lines, against)}<figcaption>{caption}</figcaption></figure>')
    return "\n".join(parts) or f"<p>There are no results yet for <code>{escape(pattern)}</code>.</p>"


def _svg(lines: Curves, against: str | None) -> str:
    require("matplotlib", "site")
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((7, 3.2), layout="constrained")
        axes = figure.subplots()
        for (name, points), marker in zip(lines.items(), "os^Dv" * len(lines), strict=False):
            sizes = sorted(points)
            seconds = [points[size].value or math.nan for size in sizes]
            heights = seconds if against else [size / s / 1e9 for size, s in zip(sizes, seconds, strict=True)]
            axes.plot(sizes, heights, marker=marker, label=name)
        axes.set_xscale("log", base=2)
        if against:
            axes.set(xlabel=against, ylabel="seconds", yscale="log")
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        else:
            axes.set(xlabel="elements", ylabel="10⁹ elements a second", ylim=(0, None))
            axes.xaxis.set_major_formatter(lambda size, _: "2" + f"{math.log2(size):.0f}".translate(_SUPERSCRIPTS))
        axes.grid(alpha=0.15)
        axes.legend(frameon=False)
        drawn = io.StringIO()
        figure.savefig(
            drawn, format="svg", transparent=True, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    svg = drawn.getvalue().partition("<svg")[2].replace(_INK, "currentColor")
    # Its style sheet would apply to the whole page.
    return '<svg role="img" style="width: 100%; height: auto"' + re.sub(r"<style.*?</style>", "", svg, flags=re.DOTALL)
