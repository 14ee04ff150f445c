"""gpukit's own files: the JSON of `gpukit export`, and that of pytest's `--gpu-json`."""

import collections
import dataclasses
import json
import math
from collections.abc import Iterator
from typing import Any

from gpukit.report import export
from gpukit.report.importers.model import FAILED, SKIPPED, Measurement, Run, milliseconds, within
from gpukit.report.model import GPU_TIMES, Spread

RUN_KEY, RUN_FORMAT = "gpukit_run", 1

_SETTING = ("machine", "gpu", "driver", "toolkit")


def read_export(data: Any) -> Iterator[Run]:
    _check_version(data["version"], export.FORMAT)
    runs = collections.defaultdict(list)
    for record in data["records"]:
        with within(record["name"]):
            name = record["operator"] + (f".{record['metric']}" if record["metric"] in GPU_TIMES else "")
            value = {"ok": record["value"], "failed": FAILED, "skipped": SKIPPED}[record["state"]]
            if record["state"] == "ok" and (value is None or isinstance(value, bool)):
                value = SKIPPED if value is None else int(value)  # text and infinities have no place in a history
            spread = Spread(**record["spread"]) if record["spread"] and None not in record["spread"].values() else None
            about = {"series": record["series"]} if record["series"] else {}
            direction = record.get("higher_is_better")
            measurement = Measurement(name, value, record["parameters"], record["unit"], direction, spread, (), about)
            place = tuple(record[key] for key in ("commit", "date", "environment", *_SETTING))
            runs[place].append((milliseconds(record["measured"]), measurement))
    for (commit, date, environment, *setting), found in runs.items():
        started_at = min((at for at, _ in found if at), default=None)
        known = {key: value or "" for key, value in zip(_SETTING, setting, strict=True)}
        yield Run(environment, [each for _, each in found], known, commit, milliseconds(date), started_at)


def run_to_json(run: Run) -> str:
    return json.dumps({"version": RUN_FORMAT, RUN_KEY: dataclasses.asdict(run)})


def read_run(data: Any) -> Iterator[Run]:
    _check_version(data["version"], RUN_FORMAT)
    yield Run(**data[RUN_KEY] | {"measurements": list(map(measurement_from, data[RUN_KEY]["measurements"]))})


def measurement_from(fields: Any) -> Measurement:
    """Undo `dataclasses.asdict`, after a trip through JSON or between processes."""
    value = SKIPPED if isinstance(fields["value"], float) and math.isnan(fields["value"]) else fields["value"]
    return Measurement(**fields | {"value": value, "spread": fields["spread"] and Spread(**fields["spread"])})


def _check_version(version: object, known: int) -> None:
    if version != known:
        raise ValueError(f"its format version is {version!r}, and this gpukit reads version {known}")
