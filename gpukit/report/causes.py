"""Why a time changed, as far as the series tell, and what disturbed a run."""

from collections.abc import Mapping

from gpukit.bench.quantities import amount, size
from gpukit.bench.series import Mark, Throttling

Series = Mapping[str, float]

_COUNTS = {"allocations": "allocation", "frees": "free", "syncs": "sync", "copies": "copy", "launches": "launch"}
_BYTES = {"spills": "spills", "shared_memory": "shared memory", "peak_memory": "peak memory"}

MEMORY_STEP = 4 * 2**20
"""The driver hands out memory 2 MiB at a time, so a smaller change of the peak may be none."""

CLOCK_STEP = 0.01

_THROTTLING = {
    Throttling.POWER: "throttled by power",
    Throttling.HEAT: "throttled by heat",
    Throttling.HARDWARE: "throttled by the hardware",
}


def causes(base: Series, head: Series) -> list[str]:
    """A series that either side lacks says nothing."""
    changed = {name: (base[name], head[name]) for name in base.keys() & head.keys() if base[name] != head[name]}
    found = []
    for plural, singular in _COUNTS.items():
        if plural in changed:
            more = head[plural] - base[plural]
            found.append(f"{more:+,.0f} {singular if abs(more) == 1 else plural}")
    if "registers" in changed:
        found.append(f"registers {amount(base['registers'])} → {amount(head['registers'])}")
    for name, words in _BYTES.items():
        if name in changed and (name != "peak_memory" or abs(head[name] - base[name]) > MEMORY_STEP):
            scale, unit = size(max(changed[name]))
            found.append(f"{words} {amount(base[name] / scale)} → {amount(head[name] / scale)} {unit}")
    periods = changed.get("clock_period", (0, 0))
    if min(periods) and max(periods) / min(periods) > 1 + CLOCK_STEP:
        found.append("clock {:,.0f} → {:,.0f} MHz".format(*(1e6 / period for period in periods)))
    before, after = map(int, changed.get("marks", (0, 0)))
    flipped = before ^ after
    if flipped & Mark.UNGATED:
        found.append("now blocks the host" if after & Mark.UNGATED else "no longer blocks the host")
    elif flipped & Mark.ALL_STREAMS and not after & Mark.UNGATED:
        found.append("now uses other streams" if after & Mark.ALL_STREAMS else "no longer uses other streams")
    return found


def disturbances(series: Series) -> list[str]:
    if not (series.get("marks") or series.get("throttling") or series.get("other_processes")):
        return []
    marks, others = int(series.get("marks", 0)), series.get("other_processes")
    return [
        *(words for flag, words in _THROTTLING.items() if int(series.get("throttling", 0)) & flag),
        *([f"{others:.0f} other {'process' if others == 1 else 'processes'} on the GPU"] if others else []),
        *(["a profiler attached"] if marks & Mark.PROFILER else []),
    ]
