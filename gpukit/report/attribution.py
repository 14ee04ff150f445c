"""The cause that goes with a verdict: which kernel or other part of the time changed, and what changed in it."""

from dataclasses import dataclass

from gpukit.bench.quantities import duration
from gpukit.report import drift, kernel_changes
from gpukit.report.causes import causes, disturbances
from gpukit.report.kernel_changes import SAME, Part
from gpukit.report.measures import Noise
from gpukit.report.model import GPU_TIMES, Result
from gpukit.report.verdicts import Change, Verdict

SHOWN_PARTS = 6
LEAST_SHARE = 0.1
"""A part in which nothing changed is shown only if its time moved by this share of the part that moved most."""

_FROM_KERNELS = ("launches", "registers", "spills", "shared_memory")
_FIXED = {
    Verdict.FAILED: "it fails on both commits",
    Verdict.NEWLY_FAILING: "it raised an error, timed out or did not build",
    Verdict.STOPPED: "its setup skipped it",
    Verdict.SKIPPED: "its setup skipped it",
    Verdict.FIXED: "it failed before",
    Verdict.NEW: "the earlier commit has no value for it",
    Verdict.REMOVED: "the suite no longer has it",
    Verdict.CHANGED: "the benchmark's version differs",
    Verdict.NOT_MEASURED: "the later run did not include it",
}


@dataclass(frozen=True)
class Cause:
    """Why a case changed, in `parts` with the largest first."""

    parts: tuple[Part, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def lines(self) -> list[str]:
        parts = (f"{part.name} {signed(part.seconds)}" + (f": {part.what}" if part.what else "") for part in self.parts)
        return [*parts, *self.notes]


def signed(seconds: float) -> str:
    return (
        f"{'-' if seconds < 0 else '+'}{duration(abs(seconds))}"
        if abs(seconds) >= 1e-7
        else f"{seconds * 1e9:+z.0f} ns"
    )


def cause(change: Change) -> Cause:
    base, head = change.base, change.head
    peer = (
        ["a peer, which never fails a commit"]
        if change.peer and (change.verdict.is_change or change.verdict.is_undecided)
        else []
    )
    if change.verdict in _FIXED or not (base and head):
        return Cause(notes=(_of_state(change), *peer))
    parts, notes = _of_values(change, base, head)
    for side, result in [("current", head), ("previous", base)]:
        if disturbed := disturbances(result.series):
            notes.append(f"{side} run disturbed ({', '.join(disturbed)})")
    return Cause(tuple(parts), (*notes, *filter(None, [change.doubt]), *peer))


def _of_state(change: Change) -> str:
    result = change.base if change.verdict is Verdict.FIXED else change.head
    if change.verdict is Verdict.NOT_MEASURED and result and result.record.selected is None:
        return "skipped or not selected, which asv stores alike"
    if result and result.record.reason and change.verdict not in (Verdict.NEW, Verdict.CHANGED):
        return ("it failed before: " if change.verdict is Verdict.FIXED else "") + result.record.reason
    return _FIXED[change.verdict]


def _of_values(change: Change, base: Result, head: Result) -> tuple[list[Part], list[str]]:
    old, new = base.record.kernels, head.record.kernels
    if head.method not in GPU_TIMES or not (base.series or head.series or old or new or head.device_seconds):
        timed = change.measure.noise(base, head) is Noise.HOST
        plain = "wall-clock time, with no kernel records" if timed else "the benchmark's own value"
        return [], ["kernels were not recorded" if head.method == "time_device" else plain]
    if old is None or new is None:
        lacking = "" if old is new else f" for {(head if new is None else base).commit[:8]}"
        return _host_and_device(base, head) if change.verdict.is_change else [], [
            *causes(base.series, head.series),
            f"kernels were not recorded{lacking}",
        ]
    notes = causes(*({k: v for k, v in side.series.items() if k not in _FROM_KERNELS} for side in (base, head)))
    if drift.same_code(base, head):
        notes.insert(0, "same machine code and launches")
    parts = kernel_changes.parts(old, new)
    parts.append(Part("gaps between kernels", head.record.gaps - base.record.gaps))
    rest = (head.number or 0) - (base.number or 0) - sum(part.seconds for part in parts)
    if change.measure.noise(base, head) is not Noise.DEVICE:
        parts.append(Part("host time", rest))
    elif abs(rest) > sum(abs(part.seconds) for part in parts):
        parts.append(Part("before and after the kernels", rest))
    moved = LEAST_SHARE * max(abs(part.seconds) for part in parts)
    telling = change.verdict.is_change or any(part.what not in ("", SAME) for part in parts)
    shown = [part for part in parts if part.what not in ("", SAME) or (telling and abs(part.seconds) > moved)]
    shown.sort(key=lambda part: -abs(part.seconds))
    if others := shown[SHOWN_PARTS + 1 :] and shown[SHOWN_PARTS:]:
        shown[SHOWN_PARTS:] = [Part(f"{len(others)} other parts", sum(part.seconds for part in others))]
    return shown, notes


def _host_and_device(base: Result, head: Result) -> list[Part]:
    """Split a call's change between the host and the device, which needs no kernel records."""
    if base.number is None or head.number is None or base.device_seconds is None or head.device_seconds is None:
        return []
    device = head.device_seconds - base.device_seconds
    parts = [Part("host time", head.number - base.number - device), Part("device time", device)]
    return sorted(parts, key=lambda part: -abs(part.seconds))
