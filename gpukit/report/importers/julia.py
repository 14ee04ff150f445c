"""What `BenchmarkTools.save` writes: versions, and a list of objects, each a type's name and its fields."""

from collections.abc import Iterator
from typing import Any

from gpukit.report.importers import spreads
from gpukit.report.importers.model import Measurement, Run, number, within


def read(data: Any) -> Iterator[Run]:
    _, saved = data
    paths = [[f"{place}"] if len(saved) > 1 else [] for place in range(1, len(saved) + 1)]
    yield Run("benchmarktools", [m for path, each in zip(paths, saved, strict=True) for m in _walk(path, each)])


def _walk(path: list[str], saved: Any) -> Iterator[Measurement]:
    name = ".".join(path) or "trial"
    with within(name):
        kind, fields = saved[0].removeprefix("BenchmarkTools."), saved[1]
        children = sorted(fields["data"].items()) if kind == "BenchmarkGroup" else []
        if kind in ("Trial", "TrialEstimate"):
            samples = fields["times"] if kind == "Trial" else [fields["time"]]
            median, spread = spreads.of_samples(samples)
            counts = {"allocations": number(fields["allocs"]), "allocated_bytes": number(fields["memory"])}
            yield Measurement(name, median, unit="ns", spread=spread, samples=samples, record={"series": counts})
        elif kind != "BenchmarkGroup":
            raise ValueError(f"it is a {kind}, which has no time; save what `run` or `median` returns")
    for key, child in children:
        yield from _walk([*path, key], child)
