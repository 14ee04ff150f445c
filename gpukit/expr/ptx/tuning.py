"""The tuned numbers of the PTX engine, from an H100."""

import math
from typing import NamedTuple

from gpukit.expr.mode import Mode
from gpukit.runtime import ceil_div

BLOCK = 128


class GroupLimits(NamedTuple):
    """The limits of a group: its `expressions`, and the `kept_bytes` in registers from row to row. With
    `resident` blocks on a multiprocessor, ptxas would have too few registers left to overlap instructions."""

    resident: int
    expressions: int
    kept_bytes: int


GROUP_LIMITS = {True: GroupLimits(3, 40, 440), False: GroupLimits(4, 32, 320)}
"""By fast math. It gains most from the sharing in large groups. Precise math waits on calls, and needs more warps."""

GROUP_INSTRUCTIONS = 600
"""A group is also closed when its loop is this long, since ptxas slows down on long ones."""

GROUP_NODES = 320
"""About so many nodes make a group."""

MAX_NODES = 1000
"""A longer expression is left to the interpreter, because ptxas's time grows with the square of the length."""

MIN_MODULE_GROUPS, MAX_MODULE_GROUPS = 2, 4
WANTED_MODULES = 32
"""ptxas is quickest for each node at the larger size. The smaller keeps the cores busy with a small batch.
Neither depends on the number of cores, so that the cache does not."""

BACKLOG = 2
"""Modules that may wait for each core. More would only take memory, and delay Python's exit."""

START_TURNS = {True: 2, False: 0.5}
"""A block's start and end take about as long as so many turns of its loop. Only a loss with fast math has short
turns."""

MAX_WAVES = 12
"""More waves of blocks gain nothing, and a loss takes scratch for each."""

MAX_THREAD_ROWS = 1024
"""A thread adds up its rows in the batch's own type, which loses digits on many more."""


def module_groups(nodes: int) -> int:
    return min(max(nodes // GROUP_NODES // WANTED_MODULES, MIN_MODULE_GROUPS), MAX_MODULE_GROUPS)


def slices(rows: int, groups: int, mode: Mode, multiprocessors: int) -> int:
    """Return the number of blocks for each group.

    Every wave of blocks pays for a start, and the GPU is half idle during the last. A square root balances the two.
    """
    tiles, wave = max(ceil_div(rows, BLOCK), 1), GROUP_LIMITS[mode.fastmath].resident * multiprocessors
    waves = min(max(math.sqrt(tiles * groups / wave / START_TURNS[mode.loss and mode.fastmath]), 1), MAX_WAVES)
    return min(tiles, max(math.ceil(waves * wave / groups), ceil_div(tiles, MAX_THREAD_ROWS)))
