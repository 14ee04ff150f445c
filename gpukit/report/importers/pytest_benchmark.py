"""pytest-benchmark's `--benchmark-json` and `--benchmark-save`. It leaves out tests that failed or were skipped."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gpukit.report.importers import spreads
from gpukit.report.importers.model import Measurement, Run, milliseconds, series, within

MAX_PARAMETER = 200
"""The most characters of a parameter that is kept by its value."""

_SUMMARY = ("median", "q1", "q3", "rounds")


def read(data: Any) -> Iterator[Run]:
    measurements = []
    for test in data["benchmarks"]:
        with within(test["fullname"]):
            stats = test["stats"]
            if samples := stats.get("data") or ():
                median, spread = spreads.of_samples(samples)
            else:
                median, spread = stats["median"], spreads.of_quartiles(*map(stats.__getitem__, _SUMMARY))
            name, params = case_of(test["fullname"], test.get("params") or {})
            record = series(test.get("extra_info") or {})
            measurements.append(Measurement(name, median, params, spread=spread, samples=samples, record=record))
    machine, commit = data["machine_info"], data.get("commit_info") or {}
    cpu = machine.get("cpu") or {}
    known = re.fullmatch(r"[0-9a-f]{40,64}", commit.get("id") or "")  # else it is "unversioned", or "unknown"
    yield Run(
        "pytest-benchmark",
        measurements,
        {"cpu": cpu.get("brand_raw") or cpu.get("brand") or "", "python": machine.get("python_version", "")},
        commit=known[0] if known else None,
        committed_at=milliseconds(commit.get("author_time") or commit.get("time")) if known else None,
        started_at=milliseconds(data.get("datetime")),
        dirty=bool(commit.get("dirty")),
    )


def case_of(node_id: str, params: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return a test's name in asv's manner, and its parameters.

    An object has no value that another run would repeat, so pytest's id for the case stands in for all such.
    """
    path, _, test = node_id.rpartition(".py::")
    test, _, case = test.partition("[")
    plain = {name: value for name, value in params.items() if _is_plain(value) and len(repr(value)) <= MAX_PARAMETER}
    if case and (not plain or len(plain) < len(params)):
        plain["pytest_id"] = case.removesuffix("]")
    return ".".join(filter(None, [*path.split("/"), *test.split("::")])), plain


def _is_plain(value: object) -> bool:
    if type(value) is list or type(value) is tuple:
        return len(value) <= MAX_PARAMETER and all(map(_is_plain, value))
    if type(value) is dict:
        return _is_plain(list(value.items()))
    return (
        not value.startswith("UNSERIALIZABLE[") if type(value) is str else type(value) in (int, float, bool, type(None))
    )
