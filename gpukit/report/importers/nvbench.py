"""NVBench's `--json`, version 1. It writes every number of a state as text, beside its type."""

import collections
from collections.abc import Iterator
from typing import Any

from gpukit.report.importers import spreads
from gpukit.report.importers.model import FAILED, SKIPPED, Measurement, Run, series, within

# Its cold time is taken as gpukit's device time is: behind a gate, with L2 flushed.
_TIMES = {
    "time_device": ("nv/cold", "time/gpu"),
    "time_batch": ("nv/batch", "time/gpu"),
    "time_cpu": ("nv/cpu_only", "time/cpu"),
}
_TYPES = {"int64": int, "float64": float, "string": str}


def read(data: Any) -> Iterator[Run]:
    """Yield a run for each device."""
    if "meta" not in data or data["meta"]["version"]["json"]["major"] != 1:
        raise ValueError("gpukit reads version 1 of NVBench's JSON, and this file has another")
    gpus = {device["id"]: device["name"] for device in data["devices"] or ()}
    found = collections.defaultdict[int, list[Measurement]](list)
    for benchmark in data["benchmarks"]:
        for state in benchmark.get("states") or ():
            with within(f"{benchmark['name']} {state.get('name')}"):
                found[state.get("device")] += _measurements(benchmark["name"], state)
    models = collections.Counter[str]()
    for device, measurements in found.items():
        models[gpu := gpus.get(device, "")] += 1
        yield Run("nvbench" if models[gpu] == 1 else f"nvbench-device-{device}", measurements, {"gpu": gpu})


def _measurements(name: str, state: Any) -> list[Measurement]:
    params = _named(state.get("axis_values"))
    if state["is_skipped"]:  # so is a state whose benchmark raised an exception
        reason = state.get("skip_reason", "")
        value = FAILED if reason.startswith("Unexpected error") else SKIPPED
        return [Measurement(f"{name}.time_device", value, params, record={"reason": reason})]
    values: Any = {summary["tag"]: _named(summary.get("data")).get("value") for summary in state["summaries"] or ()}
    found = []
    for method, (kind, time) in _TIMES.items():
        if (mean := values.get(f"{kind}/{time}/mean")) is not None:
            noise = values.get(f"{kind}/{time}/stdev/relative")
            spread = None if noise is None else spreads.of_deviation(mean, noise * mean, values[f"{kind}/sample_size"])
            record = series(
                {"cpu_time": values.get(f"{kind}/time/cpu/mean")} if method == "time_device" else {},
                bytes_per_second=values.get(f"{kind}/bw/global/bytes_per_second"),
                items_per_second=values.get(f"{kind}/bw/item_rate"),
            )
            found.append(Measurement(f"{name}.{method}", mean, params, spread=spread, record=record))
    return found or [Measurement(f"{name}.time_device", SKIPPED, params, record={"reason": "NVBench took no time"})]


def _named(values: Any) -> dict[str, Any]:
    return {each["name"]: _TYPES[each["type"]](each["value"]) for each in values or ()}
