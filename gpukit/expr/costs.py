"""How `engine="auto"` chooses. `python -m tools.crossover` measures the constants; these are an H100's."""

from dataclasses import dataclass
from typing import NamedTuple

from gpukit.expr.mode import Mode
from gpukit.expr.ptx import build

MULTIPROCESSORS = 132
"""Those of the GPU that was measured. Another's rates are taken to be in proportion."""


class Rates(NamedTuple):
    """Seconds for a node on one row, on each engine; and to assemble a node on one core."""

    interpreter: float
    ptx: float
    assemble: float


# By the size of a value, and fast math.
RATES = {
    (4, True): Rates(0.119e-12, 0.041e-12, 150e-6),
    (4, False): Rates(0.26e-12, 0.2e-12, 330e-6),
    (8, False): Rates(0.7e-12, 0.5e-12, 550e-6),
}
STORE_SECONDS = 0.37e-12
"""For each byte of a matrix. Neither engine can beat it."""

LAUNCH_SECONDS = 6e-6
"""For each module. A call to the PTX engine takes at least as long as Python needs to launch them."""

HOST_SECONDS = 5e-6
"""For each node, the part of compiling that holds up the caller's thread: writing PTX, and loading it."""

WORTHWHILE = 0.85
"""The PTX engine must promise at most this share of the interpreter's time."""

PATIENCE = 6
"""Compiling starts when the interpreter has run this many times as long as compiling holds the caller up. So
a loop that ends just then has lost a sixth of its time, and any other less."""


class Estimate(NamedTuple):
    """Seconds for a call on each engine, and to compile: in all, and in the caller's thread."""

    interpreter: float
    ptx: float
    compile: float
    held_up: float


def estimate(mode: Mode, expressions: int, nodes: int, rows: int, multiprocessors: int, cores: int) -> Estimate:
    rates, slower = RATES[mode.dtype.itemsize, mode.fastmath], MULTIPROCESSORS / multiprocessors
    stores = 0 if mode.loss else STORE_SECONDS * expressions * rows * mode.dtype.itemsize
    modules, held_up = -(-nodes // build.module_nodes(nodes)), HOST_SECONDS * nodes
    return Estimate(
        slower * max(rates.interpreter * nodes * rows, stores) + LAUNCH_SECONDS,
        max(slower * max(rates.ptx * nodes * rows, stores), LAUNCH_SECONDS * modules) + LAUNCH_SECONDS,
        held_up + rates.assemble * build.module_nodes(nodes) * -(-modules // cores),
        held_up,
    )


@dataclass
class Account:
    """The time that one batch has spent in the interpreter, in one mode, on calls that PTX would have sped up."""

    spent: float = 0.0
    began: float | None = None

    def charge(self, cost: Estimate) -> tuple[bool, bool]:
        """Whether to be compiling by this call, and whether to wait for that."""
        self.spent += cost.interpreter
        if self.began is None and self.spent >= PATIENCE * cost.held_up:
            self.began = self.spent
        # A caller who queues calls without waiting loses nothing by waiting now: the GPU has that much to do.
        overdue = self.began is not None and self.spent - self.began >= cost.compile
        wait = overdue or cost.interpreter - cost.ptx >= cost.compile
        return wait or self.began is not None, wait
