"""Joins two ages of gpukit: the timer of this checkout, and the package of the commit being measured."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType


def _load_bench() -> ModuleType:
    name, path = "gpukit_checkout_bench", Path(__file__).parents[1] / "gpukit" / "bench" / "__init__.py"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


bench = _load_bench()

PEER_SERIES = (
    "allocations",
    "syncs",
    "launches",
    "ps_per_byte",
    "ps_per_item",
    "throttling",
    "other_processes",
    "control",
    "marks",
)


class WallClock:
    """For a plain asv benchmark whose every sample is one call. Its `setup` does any warming up."""

    version, number, rounds, warmup_time = "1", 1, 1, 0


def needs(module: str) -> ModuleType:
    """Import a module, or skip the case: an old commit may lack a family, and a machine a peer.

    The reason is stored with the result, so a case that stops running because its module moved is reported.
    """
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise NotImplementedError(f"there is no module {module}") from None


def needs_jit(module: str) -> ModuleType:
    """Import a part of the compiler, which older commits have directly in `gpukit.runtime`."""
    runtime = needs("gpukit.runtime")
    return needs(f"gpukit.runtime.jit.{module}" if hasattr(runtime, "jit") else f"gpukit.runtime.{module}")


def needs_compiler() -> None:
    """Skip the case on a machine that has a GPU but cannot compile for it."""
    if missing := [str(finding) for finding in needs("gpukit.runtime").diagnose() if not finding.ok]:
        raise NotImplementedError("; ".join(missing))


def only_series(*kept: str) -> Callable[[type], type]:
    """Leave out `time_call`, and every series but these."""

    def trim(benchmark: type) -> type:
        for name in dir(bench.GpuBenchmark):
            if name == "time_call" or (name.startswith("track_") and name.removeprefix("track_") not in kept):
                setattr(benchmark, name, None)
        return benchmark

    return trim
