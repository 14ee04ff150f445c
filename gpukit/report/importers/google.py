"""Google Benchmark's JSON. It has an entry for each repetition of a case, and for each aggregate of those."""

import collections
import re
import statistics
from collections.abc import Iterator
from typing import Any

from gpukit.report.importers import spreads
from gpukit.report.importers.model import FAILED, SKIPPED, Measurement, Run, milliseconds, parameter, series, within

_SETTINGS = {"min_time", "min_warmup_time", "iterations", "repeats"}
_ARGUMENT = re.compile(r"(?:([^:<>]+):)?(-?\d+(?:\.\d+)?)")
_NO_COUNTERS = {"family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads"}
_NO_COUNTERS |= {"iterations", "real_time", "cpu_time", "bytes_per_second", "items_per_second"}


def read(data: Any) -> Iterator[Run]:
    cases = collections.defaultdict(list)
    for entry in data["benchmarks"]:
        if not ("big_o" in entry or "rms" in entry):  # those are fits over several cases
            family = entry.get("family_index"), entry.get("per_family_instance_index")
            cases[entry.get("run_name") or entry["name"], family].append(entry)
    measurements = []
    for (name, _), entries in cases.items():
        with within(name):
            measurements.append(_measurement(name, entries))
    context = data["context"]
    date = context["date"] if re.match(r"\d{4}-", context.get("date", "")) else None  # old releases use the locale's
    setting = {"gpu": context.get("gpu") or context.get("gpu_name") or ""}
    yield Run("google-benchmark", measurements, setting, started_at=milliseconds(date))


def _measurement(full_name: str, entries: list[Any]) -> Measurement:
    name, params = _split(full_name)
    for flag, message, value in ("error_occurred", "error_message", FAILED), ("skipped", "skip_message", SKIPPED):
        if ended := next((entry for entry in entries if entry.get(flag)), None):
            return Measurement(name, value, params, record={"reason": ended.get(message, "")})
    aggregates = {entry["aggregate_name"]: entry for entry in entries if "aggregate_name" in entry}
    repetitions = [entry for entry in entries if "aggregate_name" not in entry]
    if repetitions:
        samples = [entry["real_time"] for entry in repetitions]
        median, spread = spreads.of_samples(samples)
    else:
        repetitions, samples, median = [aggregates["median"]], [], aggregates["median"]["real_time"]
        spread = spreads.of_deviation(median, aggregates["stddev"]["real_time"], aggregates["median"]["repetitions"])
    numeric = [key for key, value in repetitions[0].items() if type(value) in (int, float)]
    typical = {key: statistics.median(entry[key] for entry in repetitions if key in entry) for key in numeric}
    unit = repetitions[0].get("time_unit", "ns")
    counters = {key: value for key, value in typical.items() if key not in _NO_COUNTERS}
    record = series(
        counters | {"cpu_time": Measurement(name, typical["cpu_time"], unit=unit).in_seconds().value},
        bytes_per_second=typical.get("bytes_per_second"),
        items_per_second=typical.get("items_per_second"),
    )
    return Measurement(name, median, params, unit, spread=spread, samples=samples, record=record)


def _split(full_name: str) -> tuple[str, dict[str, Any]]:
    """Split `BM_copy/8/rows:2/repeats:3/real_time` into `BM_copy/real_time` and its two arguments."""
    first, *rest = full_name.split("/")
    words, params = [first], dict[str, Any]()
    for part in rest:
        match = _ARGUMENT.fullmatch(part)
        if not match or match[1] in params:
            words.append(part)
        elif match[1] not in _SETTINGS:
            params[match[1] or f"arg{len(params)}"] = parameter(match[2])
    return "/".join(words), params
