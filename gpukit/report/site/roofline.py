"""Rooflines: the rate of the scoreboard's cases against their work for each byte, under the hardware's ceilings."""

import functools
import itertools
import math
from dataclasses import dataclass
from html import escape
from typing import Any

from gpukit.report.model import Result
from gpukit.report.scoreboard import Row, by_machine
from gpukit.report.site.drawing import COLOURS, MARKERS, figure, prefixed
from gpukit.report.site.facts import Facts

ITEMS = "items"
"""In place of a kind of arithmetic, for work that has none to speak of. Its roof is memory's alone."""


@dataclass(frozen=True)
class Point:
    """A result on a roofline. `intensity` is the flops or items for each byte, and `rate` those in a second."""

    result: Result
    intensity: float
    rate: float


@dataclass(frozen=True)
class Roof:
    bandwidth: float
    peak: float

    def at(self, intensity: float) -> float:
        return min(self.bandwidth * intensity, self.peak)


def point(result: Result | None, kind: str) -> Point | None:
    """Return a result's point, or None unless its `work` states both amounts."""
    series = result.series if result else {}
    per_byte, per_unit = series.get("ps_per_byte"), series.get("ps_per_item" if kind == ITEMS else "ps_per_flop")
    return Point(result, per_byte / per_unit, 1e12 / per_unit) if result and per_byte and per_unit else None


def roof(facts: Facts, row: Row, kind: str) -> Roof:
    """The stated ceilings. Another GPU has only the highest speed of memory that its cases recorded."""
    stated = facts.board.ceilings if row.gpu == facts.board.stated_for else {}
    newest = (history[-1].series for (machine, _), history in facts.history.items() if machine == row.machine)
    rates = [
        1e12 * series["ceiling_ratio"] / series["ps_per_byte"]
        for series in newest
        if series.get("ceiling_ratio") and series.get("ps_per_byte") and "ps_per_flop" not in series
    ]
    return Roof(stated.get("memory") or max(rates, default=math.inf), stated.get(kind, math.inf))


def figures(facts: Facts, kind: str, prefix: str, title: str) -> str:
    """HTML with a figure for each machine, of the rows whose ids start with `prefix`."""
    parts = []
    for rows in by_machine(facts.rows(prefix)).values():
        points = {
            row.id: (own, point(facts.result(row, peer=True), kind))
            for row in rows
            if (own := point(facts.result(row), kind))
        }
        if points:
            draw = functools.partial(_draw, points, roof(facts, rows[0], kind), kind)
            height = 3.1 + 0.21 * (len(points) // 2 + 1)
            parts.append(figure(draw, title, (own.result for own, _ in points.values()), height))
    return "\n".join(parts) or f"<p>No result of <code>{escape(prefix)}</code> states its work for a roofline yet.</p>"


def _draw(points: dict[str, tuple[Point, Point | None]], limit: Roof, kind: str, axes: Any) -> None:
    for (name, (own, peer)), colour, marker in zip(points.items(), itertools.cycle(COLOURS), itertools.cycle(MARKERS)):
        share = own.rate / limit.at(own.intensity)
        label = name.split(".", 1)[-1] + f": {share:.0%}" * bool(share)
        axes.plot(own.intensity, own.rate, marker, color=colour, markersize=7, label=label, zorder=3)
        if peer:
            axes.plot(peer.intensity, peer.rate, marker, color=colour, markersize=7, fillstyle="none")
    intensities = [own.intensity for own, _ in points.values()]
    ridge = limit.peak / limit.bandwidth
    intensities += [ridge] if 0 < ridge < math.inf else []
    ends = min(intensities) / 2, max(intensities) * 2
    if math.isfinite(limit.at(1)):
        corners = sorted([*ends, *intensities])
        ceilings = {"B/s": limit.bandwidth, "op/s": limit.peak}
        label = ", ".join(prefixed(rate) + unit for unit, rate in ceilings.items() if math.isfinite(rate))
        axes.plot(corners, list(map(limit.at, corners)), color=COLOURS[-1], linewidth=2, label=label)
    unit = "items" if kind == ITEMS else f"{kind} operations"
    axes.set(xscale="log", yscale="log", xlim=ends, xlabel=f"{unit} a byte", ylabel=f"{unit} a second")
    for axis in (axes.xaxis, axes.yaxis):
        if math.log10(axis.get_view_interval()[1] / axis.get_view_interval()[0]) < 2.2:
            axis.get_major_locator().set_params(subs=(1, 2, 5))
        axis.set_major_formatter(prefixed)
        axis.set_minor_formatter("")
    axes.figure.legend(loc="outside lower center", ncols=2, handletextpad=0.4, columnspacing=1)
