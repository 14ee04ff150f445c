"""How far two results differ, and how far two runs of one commit would.

Samples from one process agree better than two processes do, so asv's confidence interval alone would raise false
alarms. Each kind of time adds its own allowance to it. Those of device times were measured on an H100.
"""

import math
import statistics
from dataclasses import dataclass

from gpukit.bench.sampling import Z_99
from gpukit.bench.series import Mark
from gpukit.report.results import GPU_TIMES, Result

DEVICE_THRESHOLD = 0.01
CALL_THRESHOLD = 0.25
OTHER_THRESHOLD = 0.05
"""The least changes that count: of a gated device time; of a GPU call that waits on the host; of anything else."""

DEVICE_SHARE, DEVICE_SECONDS, CONTROLLED_SECONDS = 0.001, 60e-9, 20e-9
"""A device time's deviation between processes: a share of it, and an offset, most of which the control reveals."""

PLACEMENT_SECONDS = 120e-9
"""The deviation that comes from where one set of arrays lies in memory. Several sets are spread evenly and not at
random, so together they deviate less by about their number."""

MAX_OFFSET = 0.5e-6
"""Controls that differ by more than this show something else than the offset, such as another clock."""

HOST_SHARE_OF_SPREAD = 0.5
"""For a wall-clock time, the deviation between processes is taken to be this share of that between samples."""

_IQR = 1.349  # in standard deviations


@dataclass(frozen=True)
class Difference:
    """`p` is the chance of so large a one from noise alone; None if there are too few samples to tell."""

    ratio: float
    p: float | None
    threshold: float


def difference(base: Result, head: Result) -> Difference:
    assert base.value is not None
    assert head.value is not None
    on_device = _on_device(base) and _on_device(head)
    offset = head.series.get("control", math.nan) - base.series.get("control", math.nan)
    controlled = on_device and abs(offset) < MAX_OFFSET
    change = head.value - base.value - (offset if controlled else 0)
    ratio = 1 + change / abs(base.value) if base.value else math.copysign(math.inf, change) if change else 1.0

    of_a_call = head.method in GPU_TIMES
    threshold = DEVICE_THRESHOLD if on_device else CALL_THRESHOLD if of_a_call else OTHER_THRESHOLD
    deviation = math.hypot(*(_deviation(result, on_device, controlled) for result in (base, head)))
    if not math.isfinite(deviation):
        return Difference(ratio, None, threshold)
    p = 2 * statistics.NormalDist().cdf(-abs(change) / deviation) if deviation else float(not change)
    return Difference(ratio, p, threshold)


def _on_device(result: Result) -> bool:
    return result.method == "time_device" and not int(result.series.get("marks", 0)) & Mark.UNGATED


def _deviation(result: Result, on_device: bool, controlled: bool) -> float:
    spread = result.spread
    if spread and spread.samples < 2:
        return math.inf
    within = (spread.high - spread.low) / (2 * Z_99) if spread else 0
    if on_device:
        offset = CONTROLLED_SECONDS if controlled else DEVICE_SECONDS
        placement = PLACEMENT_SECONDS / max(result.series.get("placements", 1), 1)
        return math.hypot(within, DEVICE_SHARE * (result.value or 0), offset, placement)
    return math.hypot(within, HOST_SHARE_OF_SPREAD * (spread.q75 - spread.q25) / _IQR if spread else 0)
