"""One record for each case of a commit, with its parameters and hardware. docs/export.schema.json describes them."""

import csv
import io
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from gpukit.report import parameters
from gpukit.report.causes import disturbances
from gpukit.report.measures import measure_of
from gpukit.report.model import GPU_TIMES, Result
from gpukit.report.store import Store, timestamp
from gpukit.report.tables import spread_record, state

FORMAT = 1

Record = dict[str, Any]

_RATES = {"bytes_per_second": "ps_per_byte", "items_per_second": "ps_per_item", "flops_per_second": "ps_per_flop"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def records(store: Store, commit: str, machine: str | None = None) -> list[Record]:
    """Return a record for each case, without those of which it is known that the run did not include them."""
    return [_record(store, result) for result in store.results(commit, machine) if result.record.selected is not False]


def _record(store: Store, result: Result) -> Record:
    series = dict(result.series) if result.method != "time_call" else {}
    operator, _, _ = result.benchmark.rpartition(".")
    return {
        "name": result.label,
        "operator": operator if result.method in GPU_TIMES else result.benchmark,
        "metric": result.method,
        "parameters": dict(zip(store.parameter_names(result), map(parameters.read, result.params), strict=True)),
        "state": state(result),
        "value": result.number,
        "unit": store.unit(result),
        "higher_is_better": measure_of(result.benchmark, store.benchmarks).higher_is_better,
        "text": result.text or (str(result.value) if result.value in (math.inf, -math.inf) else None),
        "spread": spread_record(result),
        "throughput": {rate: 1e12 / series[name] for rate, name in _RATES.items() if series.get(name, 0) > 1e-100},
        "series": series,
        "disturbances": disturbances(result.series),
        "gpu": result.gpu,
        "driver": result.setting.get("driver"),
        "toolkit": result.setting.get("toolkit"),
        "machine": result.machine,
        "environment": result.environment,
        "commit": result.commit,
        "date": timestamp(result.committed_at),
        "measured": timestamp(result.started_at) if result.started_at else None,
    }


def to_json(found: Sequence[Record]) -> str:
    return json.dumps({"version": FORMAT, "records": found}, indent=2, allow_nan=False) + "\n"


def to_csv(found: Sequence[Record]) -> str:
    """Nested keys become columns such as `parameters.n`. Text that a spreadsheet would run gets a leading `'`."""
    rows = [{"version": FORMAT} | dict(_flatten(record | {"spread": record["spread"] or {}})) for record in found]
    order = ["version", *(found[0] if found else [])]
    columns = sorted(dict.fromkeys(key for row in rows for key in row), key=lambda key: order.index(key.split(".")[0]))
    text = io.StringIO()
    csv.writer(text).writerows([columns, *([_cell(row.get(column)) for column in columns] for row in rows)])
    return text.getvalue()


def to_github_action_benchmark(found: Sequence[Record]) -> str:
    """Write the `customSmallerIsBetter` form, with rates inverted and without cases that have no number."""
    places = {(record["machine"], record["environment"]) for record in found}
    entries = []
    for record in found:
        if record["value"] is not None and (record["value"] > 0 or not record["higher_is_better"]):
            where = f" on {record['machine']}, {record['environment']}" if len(places) > 1 else ""
            scale, unit = (1e6, "µs") if record["unit"] == "seconds" else (1, record["unit"])
            entry = {"name": record["name"] + where, "unit": unit, "value": record["value"] * scale}
            if record["higher_is_better"]:
                entry |= {"unit": f"1/({unit})", "value": 1 / entry["value"]}
            elif (spread := record["spread"]) and None not in (spread["q25"], spread["q75"]):
                entry["range"] = f"± {(spread['q75'] - spread['q25']) / 2 * scale:.3g}"
            extra = {key: record[key] for key in ("gpu", "driver", "toolkit") if record[key]} | record["parameters"]
            entries.append(entry | {"extra": "\n".join(f"{key}: {value}" for key, value in extra.items())})
    return json.dumps(entries, indent=2) + "\n"


def _flatten(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = json.dumps(value, ensure_ascii=False) if value else ""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
