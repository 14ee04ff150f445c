"""How `engine="auto"` chooses. `python -m tools.crossover` measures the constants; these are an H100's."""

from typing import NamedTuple

from gpukit.expr.mode import Mode
from gpukit.expr.ptx.tuning import GROUP_NODES, module_groups
from gpukit.runtime import ceil_div

MULTIPROCESSORS = 132
"""Those of the GPU that was measured. Another's rates are taken to be in proportion."""


class Rates(NamedTuple):
    """Seconds for a node on one row, on each engine; and to assemble a node on one core."""

    interpreter: float
    ptx: float
    assemble: float


# By the size of a value, and fast math.
RATES = {
    (4, True): Rates(0.118e-12, 0.040e-12, 220e-6),
    (4, False): Rates(0.44e-12, 0.24e-12, 330e-6),
    (8, False): Rates(1.66e-12, 0.70e-12, 510e-6),
}
STORE_SECONDS = 0.37e-12
"""For each byte of a matrix. Neither engine can beat it."""

LAUNCH_SECONDS = 6e-6
"""For each module. A call to the PTX engine takes at least as long as Python needs to launch them."""

LOAD_SECONDS = 0.7e-3
"""For each module."""

WRITE_SECONDS = 5e-6
"""To write the PTX of a node."""

WORTHWHILE = 0.85
"""The PTX engine must promise at most this share of the interpreter's time."""

PATIENCE = 0.25
"""Compiling starts when the interpreter has run for this share of the time to compile. A loop that ends sooner
pays nothing, and one that goes on loses little by the delay, since the interpreter works meanwhile."""

HIDDEN = 0.6
"""For this share of the interpreter's time on the GPU, a call goes on writing PTX. A caller who waits for the
result does not notice."""

OVERDUE = 1.5
"""A caller who queues calls without waiting has by then given the GPU more work than is left of the compiling."""


class Estimate(NamedTuple):
    """Seconds for a call on each engine, and to compile."""

    interpreter: float
    ptx: float
    compile: float


def estimate(mode: Mode, expressions: int, nodes: int, rows: int, multiprocessors: int, cores: int) -> Estimate:
    rates, slower = RATES[mode.dtype.itemsize, mode.fastmath], MULTIPROCESSORS / multiprocessors
    stores = 0 if mode.loss else STORE_SECONDS * expressions * rows * mode.dtype.itemsize
    module_nodes = min(module_groups(nodes) * GROUP_NODES, nodes)
    modules, assembling = ceil_div(nodes, module_nodes), rates.assemble * module_nodes
    compiling = max(WRITE_SECONDS * nodes + assembling, assembling * ceil_div(modules, cores)) + LOAD_SECONDS * modules
    return Estimate(
        slower * max(rates.interpreter * nodes * rows, stores) + LAUNCH_SECONDS,
        max(slower * max(rates.ptx * nodes * rows, stores), LAUNCH_SECONDS * modules) + LAUNCH_SECONDS,
        compiling,
    )


def decide(cost: Estimate, spent: float) -> tuple[bool, bool]:
    """Whether a call should work on the code, and whether it should wait for it.

    `spent` is the interpreter's time on the calls that PTX would have sped up, this one included.
    """
    wait = spent >= (PATIENCE + OVERDUE) * cost.compile and spent > cost.interpreter
    wait |= cost.interpreter - cost.ptx >= cost.compile
    return wait or spent >= PATIENCE * cost.compile, wait
