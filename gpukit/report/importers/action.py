"""github-action-benchmark's custom JSON, and the history that it keeps in `data.js`."""

import re
from collections.abc import Iterator
from typing import Any

from gpukit.bench.machine import slug
from gpukit.report.importers import spreads
from gpukit.report.importers.model import Measurement, Run, milliseconds, number, within
from gpukit.report.model import Spread

PREFIX = "window.BENCHMARK_DATA"

# For any other tool the unit decides, since JMH, Go and Cargo can give rates too.
_HIGHER_IS_BETTER = {"customBiggerIsBetter": True, "benchmarkjs": True, "pytest": True, "customSmallerIsBetter": False}
_RANGE = re.compile(r"\s*(?:±|\+/?-|stddev:)?\s*(\d+\.?\d*(?:[eE][-+]?\d+)?)\s*(%?)\s*")


def read_custom(data: Any) -> Iterator[Run]:
    yield Run("github-action-benchmark", [_measurement(bench, "") for bench in data])


def read_history(data: Any) -> Iterator[Run]:
    """Yield each entry of each suite. Suites may share their names of benchmarks, so each is an environment."""
    names: dict[str, str] = {}
    for suite, entries in data["entries"].items():
        name = slug(suite)[:100] or "suite"
        name = name if names.setdefault(name, suite) == suite else f"{name}-{list(data['entries']).index(suite) + 1}"
        for place, entry in enumerate(entries, 1):
            with within(f"entry {place} of {suite!r}"):
                yield Run(
                    name,
                    [_measurement(bench, entry.get("tool", "")) for bench in entry["benches"]],
                    commit=entry["commit"]["id"],
                    committed_at=milliseconds(entry["commit"].get("timestamp")),
                    started_at=int(number(entry["date"])),
                )


def _measurement(bench: Any, tool: str) -> Measurement:
    with within(bench["name"]):
        value = bench["value"]
        if isinstance(value, str):  # shell scripts often quote it, and the action accepts that
            value = float(value)
        spread = None if value is None else _spread(number(value), bench, tool)
        return Measurement(bench["name"], value, {}, bench["unit"], _HIGHER_IS_BETTER.get(tool), spread)


def _spread(value: float, bench: Any, tool: str) -> Spread | None:
    """Take the range, which is free text, as a standard deviation if it is a single number."""
    if not (match := _RANGE.fullmatch(str(bench.get("range")).removesuffix(bench["unit"]))):
        return None
    deviation = float(match[1]) * (abs(value) / 100 if match[2] else 1)
    if tool == "pytest" and not match[2]:  # its value is a rate, and its deviation that of the seconds
        rounds = re.search(r"rounds: (\d+)", str(bench.get("extra")))
        return spreads.of_deviation(value, deviation * value**2, int(rounds[1]) if rounds else 0)
    return spreads.of_deviation(value, deviation)
