"""Plots of throughput or time against size."""

import collections
import functools
import itertools
import math
import re
from collections.abc import Iterable
from html import escape
from typing import Any

from gpukit.bench.quantities import duration
from gpukit.errors import SetupError
from gpukit.report.model import Result
from gpukit.report.site.drawing import COLOURS, MARKERS, figure, prefixed

Curves = dict[str, dict[int, Result]]
"""The results by line and size."""

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_PLAIN_SIZES = 10_000


def curves(pattern: str, results: Iterable[Result]) -> dict[str, Curves]:
    """Return each machine's newest time of every case that fits `pattern`.

    That is a case's name with LINE in place of the parameter that names a line, and SIZE in place of the size.
    """
    if pattern.count("LINE") != 1 or pattern.count("SIZE") != 1:
        raise SetupError(f"the plot {pattern} needs one LINE and one SIZE among its parameters")
    matcher = re.compile(re.escape(pattern).replace("LINE", "(?P<line>.+)").replace("SIZE", r"(?P<size>[1-9]\d{0,18})"))
    found: dict[str, Curves] = collections.defaultdict(lambda: collections.defaultdict(dict))
    own = (result for result in results if pattern.startswith(result.benchmark))
    for result in sorted(own, key=lambda result: result.age):
        if (match := matcher.fullmatch(result.label)) and (result.number or 0) > 0:
            found[result.machine][match["line"].strip("'")][int(match["size"])] = result
    return found


def figures(pattern: str, results: Iterable[Result], *, times: bool = False, against: str = "", title: str = "") -> str:
    """HTML with a figure for each machine. `against` names the size. With `times`, it plots the seconds themselves."""
    parts = [
        figure(
            functools.partial(_draw, lines, times, against or "elements"),
            title,
            (result for points in lines.values() for result in points.values()),
        )
        for lines in curves(pattern, results).values()
    ]
    return "\n".join(parts) or f"<p>There are no results yet for <code>{escape(pattern)}</code>.</p>"


def _rate(result: Result, size: int) -> float:
    """The items are those that its `work` states, or else its size."""
    each = result.series.get("ps_per_item")
    return 1e12 / each if each else size / (result.value or math.nan)


def _draw(lines: Curves, times: bool, against: str, axes: Any) -> None:
    for (name, points), colour, marker in zip(lines.items(), itertools.cycle(COLOURS), itertools.cycle(MARKERS)):
        sizes = sorted(points)
        heights = [points[size].value if times else _rate(points[size], size) for size in sizes]
        axes.plot(sizes, heights, marker=marker, markersize=5, color=colour, label=name)
    axes.set_xscale("log", base=2)
    axes.set_xlabel(against)
    if max(max(points) for points in lines.values()) < _PLAIN_SIZES:
        axes.xaxis.set_major_formatter("{x:,.0f}")
    else:
        axes.xaxis.set_major_formatter(lambda size, _: "2" + f"{math.log2(size):.0f}".translate(_SUPERSCRIPTS))
    if times:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(lambda seconds, _: re.sub(r"\.0+ ", " ", duration(seconds)))
        axes.yaxis.set_minor_formatter("")
    else:
        axes.set(ylabel="items a second", ylim=(0, None))
        axes.yaxis.set_major_formatter(prefixed)
    axes.legend()
