"""What is recorded for each case besides its times. asv takes lower to be better, so rates are stored inverted."""

import enum
from collections.abc import Container

UNITS = {
    "allocations": "calls",
    "frees": "calls",
    "syncs": "calls",
    "copies": "calls",
    "launches": "calls",
    "peak_memory": "bytes",
    "registers": "registers",
    "spills": "bytes",
    "shared_memory": "bytes",
    "energy": "joules",
    "ps_per_byte": "ps/byte",
    "ps_per_item": "ps/item",
    "ps_per_flop": "ps/flop",
    "ceiling_ratio": "times the floor",
    "control": "seconds",
    "placements": "sets of inputs",
    "clock_period": "ps",
    "throttling": "flags",
    "other_processes": "processes",
    "marks": "flags",
}
"""Series `name` is the asv benchmark `track_name`. Names and flag values are stored in results: never change one."""


def is_series(name: str, among: Container[str]) -> bool:
    """Whether a benchmark is a series of a GpuBenchmark whose time is `among` these."""
    owner, _, series = name.rpartition(".track_")
    return series in UNITS and f"{owner}.time_device" in among


class Throttling(enum.IntFlag):
    """Why the GPU lowered its clocks."""

    POWER = 1
    HEAT = 2
    HARDWARE = 4


class Mark(enum.IntFlag):
    """How the timing differed from the usual."""

    UNGATED = 1
    ALL_STREAMS = 2
    UNSETTLED = 4
    PROFILER = 8


MEANINGS = {
    Mark.UNGATED: "ungated: the work blocks the host, so its time includes the host's",
    Mark.ALL_STREAMS: "all streams: the time is that of the whole context, which adds about half a microsecond",
    Mark.UNSETTLED: "unsettled: the time ran out before the median was certain",
    Mark.PROFILER: "profiler: one is attached, so the time includes its overhead",
}
