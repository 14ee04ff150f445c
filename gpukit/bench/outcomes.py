"""What `measure` and `compare` return, and how that prints."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from .auditing import Audit
from .quantities import counted, duration, rounded
from .series import MEANINGS, Throttling

MAX_NAME = 48

_COUNTED = {"launches": "launch", "allocations": "allocation", "frees": "free", "syncs": "sync", "copies": "copy"}
_RATES = {"ps_per_byte": "GB/s", "ps_per_item": "billion items/s", "ps_per_flop": "GFLOP/s"}


@dataclass(frozen=True)
class KernelTime:
    """One kernel, copy or memset of a call, with the `seconds` of all its `launches` in that shape."""

    name: str
    launches: int
    seconds: float
    grid: Sequence[int] = ()
    block: Sequence[int] = ()
    registers: int | None = None


@dataclass(frozen=True, repr=False)
class Timing:
    """What `measure` found. It prints as a table.

    Attributes:
        samples: The device times, in seconds.
        call_samples: The wall-clock times of whole calls, until the GPU was idle.
        series: All else that asv would record, by name.
        record: The kernels, as they are stored with a result.
    """

    samples: Sequence[float]
    call_samples: Sequence[float]
    series: Mapping[str, float]
    record: Mapping[str, Any]

    @property
    def seconds(self) -> float:
        """The median time on the GPU."""
        return statistics.median(self.samples)

    @property
    def call_seconds(self) -> float:
        """The median wall-clock time of a call."""
        return statistics.median(self.call_samples)

    @property
    def kernels(self) -> list[KernelTime] | None:
        """The kernels in the order of their launches, or None if CUPTI cannot trace them here."""
        if "kernels" not in self.record:
            return None
        keys = [field.name for field in fields(KernelTime)]
        return [KernelTime(**{key: kernel[key] for key in keys if key in kernel}) for kernel in self.record["kernels"]]

    @property
    def counts(self) -> Audit | None:
        """What one call asks of the driver, or None without CUPTI. `peak_bytes` includes what the first kept."""
        if "launches" not in self.series:
            return None
        known = {field.name: int(self.series[field.name]) for field in fields(Audit) if field.name in self.series}
        return Audit(**known, peak_bytes=int(self.series.get("peak_memory", 0)))

    def __repr__(self) -> str:
        return "\n".join([*_table(self._rows()), *notes_on(self.series)])

    def _rows(self) -> Iterator[tuple[str, str, str]]:
        q25, _, q75 = statistics.quantiles(self.samples) if len(self.samples) > 1 else [self.seconds] * 3
        spread = f"quartiles {duration(q25)} to {duration(q75)}, {counted(len(self.samples), 'sample')}"
        yield "device", duration(self.seconds), spread
        for kernel in self.kernels or ():
            facts = [f"{kernel.launches:,} launches"] * (kernel.launches > 1)
            if kernel.grid:
                facts += (
                    f"{math.prod(kernel.grid):,} blocks of {math.prod(kernel.block):,}",
                    f"{kernel.registers} registers",
                )
            name = kernel.name if len(kernel.name) <= MAX_NAME else f"{kernel.name[: MAX_NAME - 1]}…"
            yield f"  {name}", duration(kernel.seconds), ", ".join(facts)
        counts = {name: int(self.series[name]) for name in _COUNTED if name in self.series}
        audit = ", ".join(f"{n:,} {_COUNTED[name] if n == 1 else name}" for name, n in counts.items())
        yield "call", duration(self.call_seconds), audit or "no audit, since CUPTI is not available"


@dataclass(frozen=True)
class Ratio:
    """A callable's median device time, and its `ratio` to the first one's, with a 99% confidence `interval`."""

    seconds: float
    ratio: float
    interval: tuple[float, float]


class Ratios(dict[str, Ratio]):
    """What `compare` found, by name. It prints as a table."""

    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        first, rows = next(iter(self)), []
        for name, own in self.items():
            ratio = "{:.3f} times {} ({:.3f} to {:.3f})".format(own.ratio, first, *own.interval)
            rows.append((name, duration(own.seconds), "" if name == first else ratio))
        return "\n".join([*_table(rows), *self.notes])


def notes_on(series: Mapping[str, float]) -> Iterator[str]:
    """Yield a line for the throughput, and one for each thing that made the timing unusual."""
    if rates := [f"{rounded(1000 / series[key])} {unit}" for key, unit in _RATES.items() if series.get(key)]:
        yield ", ".join(rates)
    yield from (meaning for mark, meaning in MEANINGS.items() if int(series.get("marks", 0)) & mark)
    for flag in Throttling(int(series.get("throttling", 0))):
        yield f"throttled: the GPU lowered its clocks ({str(flag.name).lower()})"
    if series.get("other_processes"):
        yield "shared: another process is using the GPU"


def _table(rows: Iterable[tuple[str, str, str]]) -> list[str]:
    listed = list(rows)
    names, times = (max(len(str(row[column])) for row in listed) for column in (0, 1))
    return [f"{name!s:{names}}  {seconds:>{times}}  {more}".rstrip() for name, seconds, more in listed]
