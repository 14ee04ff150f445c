"""Which kernels a call runs, with their machine code, launch shapes and own times."""

import collections
import contextlib
import hashlib
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import activity, cubin, cupti, instructions
from .activity import Activity
from .driver import api, check, use_context
from .timer import GATE, Timer

MAX_LAUNCHES = 20_000
"""A call that makes more is not traced."""

MAX_KERNELS = 64
"""Where a call has more kernels or launch shapes, the shortest are recorded together as one."""

LEAST_CALLS, MOST_CALLS, SECONDS = 3, 40, 0.05
LONG_CALL_SECONDS = 0.25
"""A call that takes longer is traced once."""

_cubins: dict[bytes, None] = {}
_modules: dict[int, bytes] = {}


@contextlib.contextmanager
def keeping_cubins() -> Iterator[None]:
    """Keep the code that is loaded within the block, if CUPTI can be had. The driver does not give it out later."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(cupti.AuditUnavailableError):
            stack.enter_context(cupti.watch_modules(_cubins, _modules))
        yield


class Launch(NamedTuple):
    """What the launches that are recorded together have in common."""

    symbol: str
    registers: int
    grid: tuple[int, ...]
    block: tuple[int, ...]
    size: int


@dataclass(frozen=True)
class Trace:
    """How often a call makes each launch, and the seconds of those together. `modules` are CUmodules that it used."""

    launches: dict[Launch, tuple[int, float]]
    gaps: float
    modules: frozenset[int] = frozenset()

    def record(self, *, disassemble: bool) -> dict[str, Any]:
        """Return the kernels' part of a case's record, in the order of the launches."""
        longest = sorted(self.launches, key=lambda launch: -self.launches[launch][1])
        codes = {launch: self._codes(launch) for launch in longest}
        shown, rest = longest[:MAX_KERNELS], longest[MAX_KERNELS:]
        plain = [codes[launch][0] for launch in shown if len(codes[launch]) == 1]
        mixes = instructions.mixes(plain, _capability()) if disassemble else {}
        kernels = [
            _kernel(launch, codes[launch], mixes) | self._totals([launch])
            for launch in self.launches
            if launch in shown
        ]
        if rest:
            parts = (f"{launch[1:]}{[code.hash for code in codes[launch]]}" for launch in rest)
            kernels.append({"name": "all other kernels", "code": _combined(parts)} | self._totals(rest))
        return {"kernels": kernels, "gaps": round(self.gaps, 9)}

    def _totals(self, launches: Sequence[Launch]) -> dict[str, Any]:
        counts, seconds = zip(*(self.launches[launch] for launch in launches), strict=True)
        return {"launches": sum(counts), "seconds": round(sum(seconds), 9)}

    def _codes(self, launch: Launch) -> list[cubin.Code]:
        """The code that it may have run. Variants that are compiled at run time often share a name.

        Those in a module that the call used come first. A graph shows no modules, so then the registers decide.
        """
        for sources in ([_modules[module] for module in self.modules & _modules.keys()], _cubins):
            if found := {code for source in sources if (code := cubin.kernels_in(source).get(launch.symbol))}:
                fitting = [code for code in found if code.registers == launch.registers]
                return sorted(fitting or found, key=lambda code: code.hash)
        return []


def trace(timer: Timer, modules: Iterable[int]) -> Trace | None:
    """Watch a few calls, made as they are when they are timed. None if CUPTI cannot trace here."""
    calls: list[list[Activity]] = []
    try:
        with activity.tracing() as take:
            if timer.latest.seconds < LONG_CALL_SECONDS:
                timer.call_time()  # CUPTI sets itself up in the first call, which could wait for a closed gate
            start = time.perf_counter()
            while not calls or _wants_more(len(calls), time.perf_counter() - start):
                take()
                timer.call_as_timed()
                if (own := of_the_work(take(), timer.flush_bytes)) is None:
                    return None
                calls.append(own)
    except cupti.AuditUnavailableError:
        return None
    return summarise(calls, frozenset(modules))


def _wants_more(calls: int, seconds: float) -> bool:
    return seconds < (LONG_CALL_SECONDS if calls < LEAST_CALLS else SECONDS) and calls < MOST_CALLS


def of_the_work(activities: Sequence[Activity], flush_bytes: int) -> list[Activity] | None:
    """Return the activities after the timer's flush of L2, without its gate; or None if there is no flush."""
    flushes = (each.call for each in activities if (each.name, each.size) == (activity.MEMSET, flush_bytes))
    if (flush := max(flushes, default=None)) is None:
        return None
    return sorted((each for each in activities if each.call > flush and each.name != GATE), key=lambda a: a.start)


def summarise(calls: Sequence[Sequence[Activity]], modules: frozenset[int] = frozenset()) -> Trace:
    """The medians over several calls, each with its activities in the order of their starts.

    A kernel that starts before the one ahead of it on its stream has ended, as by programmatic dependent launch, is
    only waiting until then, so its own time starts at that end.
    """
    counts = collections.defaultdict[Launch, list[int]](lambda: [0] * len(calls))
    times = collections.defaultdict[Launch, list[int]](lambda: [0] * len(calls))
    gaps = [0] * len(calls)
    for number, call in enumerate(calls):
        ends: dict[int, int] = {}
        for each in call:
            launch = Launch(each.name, each.registers, each.grid, each.block, each.size)
            gaps[number] += max(each.start - max(ends.values(), default=each.start), 0)
            start = max(each.start, ends.get(each.stream, 0))
            ends[each.stream] = max(each.end, start)
            counts[launch][number] += 1
            times[launch][number] += ends[each.stream] - start
    launches = {
        launch: (count, statistics.median(times[launch]) / 1e9)
        for launch in counts
        if (count := statistics.median_high(counts[launch]))
    }
    return Trace(launches, statistics.median(gaps) / 1e9, modules)


def _kernel(launch: Launch, codes: Sequence[cubin.Code], mixes: dict[str, dict[str, int]]) -> dict[str, Any]:
    if not launch.grid:
        return {"name": launch.symbol, "bytes": launch.size}
    kernel: dict[str, Any] = {"name": cubin.readable(launch.symbol), "registers": launch.registers}
    if len(codes) == 1:
        kernel |= {"code": codes[0].hash, "spills": codes[0].spills, "mix": mixes.get(codes[0].hash)}
    elif codes:
        kernel["code"] = _combined(code.hash for code in codes)
    known = {key: value for key, value in kernel.items() if value is not None}
    return known | {"grid": list(launch.grid), "block": list(launch.block), "shared": launch.size}


def _combined(parts: Iterable[str]) -> str:
    return hashlib.sha256("".join(sorted(parts)).encode()).hexdigest()[:16]


def _capability() -> tuple[int, int]:
    cu, device = api(), use_context()
    keys = (
        getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR")
    )
    major, minor = (int(check(cu.cuDeviceGetAttribute(key, device))) for key in keys)
    return major, minor
