"""A case's record, checked and typed. gpukit/bench/records.py writes them."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Kernel:
    """The launches of one kernel in one shape within a call, and their `seconds` together.

    `code` is a hash of the machine code, and `mix` counts its instructions by class. A copy or a memset has only
    `bytes`.
    """

    name: str
    launches: int
    seconds: float
    code: str | None = None
    registers: int | None = None
    spills: int | None = None
    mix: Mapping[str, int] = field(default_factory=dict)
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    shared: int | None = None
    bytes: int | None = None

    @property
    def launch(self) -> tuple[object, ...]:
        return self.grid, self.block, self.shared, self.bytes

    @property
    def is_known(self) -> bool:
        return self.code is not None or self.bytes is not None


@dataclass(frozen=True)
class Record:
    """A case's record. `kernels` is None if none were recorded, and `reason` says why it did not run.

    From a paired run, `pairs` has this side's value in each pair of processes, and `error` is the standard error of
    their mean log ratio that comes from sampling alone. `slower_since` has its ratio to a commit that accepted a
    slowdown, if a second run found it slower again. An imported case has its own `series`. If its value is no time,
    `seconds` is the inverse of a rate, or else 0.
    """

    occasion: str | None = None
    card: str | None = None
    selected: bool | None = None
    reason: str | None = None
    kernels: tuple[Kernel, ...] | None = None
    gaps: float = 0.0
    pairs: tuple[float, ...] = ()
    error: float = 0.0
    slower_since: Mapping[str, float] = field(default_factory=dict)
    series: Mapping[str, float] = field(default_factory=dict)
    seconds: float | None = None

    @functools.cached_property
    def fingerprint(self) -> tuple[str, ...] | None:
        """Equal for the same machine code and launches. None if some of the code is not known."""
        if self.kernels is None or not all(kernel.is_known for kernel in self.kernels):
            return None
        return tuple(sorted(repr((k.code or k.name, k.launch, k.launches)) for k in self.kernels))


ABSENT = Record()


def read_record(data: Mapping[str, Any] | None) -> Record:
    """ValueError says what is wrong with it."""
    if data is None:
        return ABSENT
    return Record(
        occasion=_text(data.get("occasion")),
        card=_text(data.get("card")),
        selected=data.get("selected") is not False,
        reason=_text(data.get("reason")),
        kernels=tuple(map(_kernel, data["kernels"])) if "kernels" in data else None,
        gaps=_number(data.get("gaps", 0)),
        pairs=_numbers(data.get("pairs", [])),
        error=_number(data.get("error", 0)),
        slower_since=_named_numbers(data.get("slower_since", {})),
        series=_named_numbers(data.get("series", {})),
        seconds=_number(data["seconds"]) if "seconds" in data else None,
    )


def _kernel(data: Mapping[str, Any]) -> Kernel:
    return Kernel(
        name=_text(data.get("name")) or "unnamed",
        launches=_number(data.get("launches")),
        seconds=_number(data.get("seconds")),
        code=_text(data.get("code")),
        mix=_named_numbers(data.get("mix", {})),
        grid=_numbers(data.get("grid", [])),
        block=_numbers(data.get("block", [])),
        **{key: _number(data[key]) for key in ("registers", "spills", "shared", "bytes") if key in data},
    )


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    raise ValueError(f"a record has {str(value)[:40]} in place of text")


def _number(value: Any) -> Any:
    if type(value) in (int, float) and abs(value) < 1e100 and math.isfinite(value):
        return value
    raise ValueError(f"a record has {str(value)[:40]} in place of a number")


def _named_numbers(values: object) -> dict[str, Any]:
    if not isinstance(values, dict):
        raise ValueError(f"a record has {str(values)[:40]} in place of an object")
    return {name: _number(value) for name, value in values.items()}


def _numbers(values: object) -> tuple[Any, ...]:
    if not isinstance(values, list):
        raise ValueError(f"a record has {str(values)[:40]} in place of a list")
    return tuple(map(_number, values))
