"""A case's steps, packed as rows of numbers. The build, its cache and the browser all keep them so."""

import bisect
from array import array

from gpukit.report import drift

WIDTH = 5
"""A row has the numbers of its later and its earlier run, and then the fields of a `drift.Step`."""


def append(steps: "array[float]", earlier: int, later: int, step: drift.Step) -> None:
    steps.extend((later, earlier, *step))


def between(rows: "array[float]", start: int, stop: int, width: int = WIDTH) -> "array[float]":
    """Return the rows whose first number, by which they are sorted, is at least `start` and below `stop`."""
    first, last = (
        bisect.bisect_left(range(0, len(rows), width), run, key=lambda i: int(rows[i])) for run in (start, stop)
    )
    return rows[first * width : last * width]


def window(steps: "array[float]", run: int) -> list[drift.Step]:
    """Return the steps within the window that ends at this run."""
    start = run + 1 - drift.WINDOW
    rows = between(steps, start, run + 1)
    if rows and rows[1] < start:  # only the first step can begin before the window
        del rows[:WIDTH]
    return list(zip(rows[2::WIDTH], rows[3::WIDTH], rows[4::WIDTH], strict=True))
