"""What every importer gives: runs of a harness, each with its measurements."""

import contextlib
import datetime
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from gpukit.bench.series import UNITS
from gpukit.report.model import Spread

SKIPPED, FAILED = math.nan, None
"""The values of a case that has no number, as in asv."""

_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1.0}
_TIME = re.compile(r"(?:([pnuµμm]?)s(?:ecs?)?|((?i:nano|micro|milli|))(?i:seconds?))(?:/(?:iter|op))?")
_WORDS = {"nano": "n", "micro": "u", "milli": "m", "": ""}


@dataclass(frozen=True)
class Measurement:
    """One case. `higher_is_better` is None if the file does not say. `record` is as gpukit/bench/records.py has it."""

    name: str
    value: float | None
    params: Mapping[str, Any] = field(default_factory=dict)
    unit: str = "seconds"
    higher_is_better: bool | None = None
    spread: Spread | None = None
    samples: Sequence[float] = ()
    record: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip() and isinstance(self.unit, str)):
            raise ValueError("its name or its unit is missing")
        if self.value is not None and self.value is not SKIPPED:
            number(self.value)

    @property
    def has_value(self) -> bool:
        return self.value is not FAILED and self.value is not SKIPPED

    def in_seconds(self) -> Self:
        """Convert a time, so that a history survives a change from `us` to `ms`. Any other unit stays."""
        if self.unit == "seconds" or not (match := _TIME.fullmatch(self.unit.strip())):
            return self
        scale = _PREFIXES[match[1] if match[2] is None else _WORDS[match[2].lower()]]
        if spread := self.spread:
            spread = Spread(spread.samples, *(x * scale for x in (spread.q25, spread.q75, spread.low, spread.high)))
        value = self.value if self.value is None or self.value is SKIPPED else self.value * scale
        return replace(self, unit="seconds", value=value, spread=spread, samples=[x * scale for x in self.samples])


@dataclass(frozen=True)
class Run:
    """What a harness measured on one commit and one machine. Dates are in milliseconds since 1970.

    `setting` has what the file says of the machine, under asv's names. `dirty` stands for uncommitted edits.
    """

    environment: str
    measurements: Sequence[Measurement]
    setting: Mapping[str, str] = field(default_factory=dict)
    commit: str | None = None
    committed_at: int | None = None
    started_at: int | None = None
    dirty: bool = False


def number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not abs(value) < 1e100:
        raise ValueError(f"it has {str(value)[:40]!r} in place of a finite number")
    return value


def milliseconds(date: str | None) -> int | None:
    """Read an ISO date. One without a zone counts as UTC, so that it means the same on every machine."""
    if date is None:
        return None
    parsed = datetime.datetime.fromisoformat(date)
    return round(parsed.replace(tzinfo=parsed.tzinfo or datetime.UTC).timestamp() * 1000)


def parameter(text: str) -> str | int:
    """Return a parameter that a harness writes as text. It is a number if that loses nothing."""
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", text) else text


def series(counters: Mapping[str, Any] = {}, *, bytes_per_second: Any = 0, items_per_second: Any = 0) -> dict[str, Any]:
    """Return a record with the harness's counters and its throughput, which gpukit stores inverted.

    A counter with the name of one of gpukit's own series gets a prefix, since those have a meaning.
    """
    found = {
        f"counter_{name}" if name in UNITS else name: value
        for name, value in counters.items()
        if type(value) in (int, float) and abs(value) < 1e100
    }
    rates = {"ps_per_byte": bytes_per_second, "ps_per_item": items_per_second}
    found |= {name: 1e12 / rate for name, rate in rates.items() if rate and 1e-80 < rate < math.inf}
    return {"series": found} if found else {}


@contextlib.contextmanager
def within(place: object) -> Iterator[None]:
    """Turn any surprise in a part of a file into a ValueError that names the part."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{place}: {error} is missing") from None
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
    except (ArithmeticError, AttributeError, IndexError, TypeError) as error:
        raise ValueError(f"{place}: a value has the wrong form ({error})") from None
