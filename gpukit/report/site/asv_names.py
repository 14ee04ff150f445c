"""Names for asv's page, which pastes them into its HTML and its addresses as they are. They are made safe here."""

import functools
import itertools
import math
import urllib.parse
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gpukit.report.comparison import Benchmarks
from gpukit.report.parameters import numbered, short_names
from gpukit.report.results import MAX_CASES
from gpukit.report.site.rows import slug
from gpukit.report.site.timeline import Line

MAX_NAME_BYTES = 200
"""A name is also that of a file."""


def _full_width(characters: str) -> dict[int, int]:
    return {ord(character): ord(character) + 0xFEE0 for character in characters}


_MARKUP, _IN_ADDRESSES = _full_width("<>"), _full_width('<>"&/#?%(:\\^|*')


def plain(value: object) -> str:
    """Make text safe for a place where asv treats it both as text and as HTML."""
    return str(value).translate(_MARKUP)


def file_name(text: str) -> str:
    return text if len(text.encode(errors="replace")) <= MAX_NAME_BYTES and text.isprintable() else slug(text)


def graph_name(benchmark: str) -> str:
    """Return a benchmark's name in asv's page, where the part before the first dot names its group."""
    return file_name(("" if "." in benchmark else "other.") + benchmark.translate(_IN_ADDRESSES))


@dataclass(frozen=True)
class Axes:
    """A benchmark's parameters: their `names`, the short names of their `values`, and the place of each case."""

    names: list[str]
    values: list[tuple[str, ...]]
    places: Mapping[tuple[str, ...], int]


def axes_of(benchmark: str, benchmarks: Benchmarks) -> Axes | None:
    """Return None unless asv's list has the benchmark, whole."""
    axes, names = (benchmarks.get(benchmark, {}).get(key) or [] for key in ("params", "param_names"))
    try:
        return _axes(tuple(map(tuple, axes)), tuple(names)) if benchmark in benchmarks else None
    except TypeError:
        return None


@functools.lru_cache(maxsize=4096)
def _axes(axes: tuple[tuple[str, ...], ...], names: tuple[str, ...]) -> Axes | None:
    if math.prod(map(len, axes)) > MAX_CASES or not all(isinstance(value, str) for axis in axes for value in axis):
        return None
    names = names if len(names) == len(axes) else tuple(f"param{number}" for number in range(1, len(axes) + 1))
    places = {case: place for place, case in enumerate(itertools.product(*map(numbered, axes)))}
    return Axes(list(map(plain, names)), list(map(short_names, axes)), places)


def address(line: Line, benchmarks: Benchmarks) -> str | None:
    """Return the part after `#` that shows a line in asv's page, if that has it."""
    if not (axes := axes_of(line.benchmark, benchmarks)) or (place := axes.places.get(line.params)) is None:
        return None
    indices = np.unravel_index(place, list(map(len, axes.values))) if axes.values else ()
    chosen = [(f"p-{name}", values[i]) for name, values, i in zip(axes.names, axes.values, indices, strict=True)]
    query = urllib.parse.urlencode([("machine", file_name(line.machine)), *chosen], errors="replace")
    return f"{urllib.parse.quote(graph_name(line.benchmark))}?{query}"
