"""The data of the pages about cases: their list, and each one's history, peer, limit and kernels."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.bench.quantities import amount, duration, quantity
from gpukit.report import kernel_changes
from gpukit.report.measures import Noise, measure_of
from gpukit.report.model import Result
from gpukit.report.parameters import spelled
from gpukit.report.site import asv_names, changes
from gpukit.report.site.changes import Entry
from gpukit.report.site.facts import Facts
from gpukit.report.site.history import History
from gpukit.report.site.rows import case_id
from gpukit.report.site.timeline import Line, State, Timeline
from gpukit.report.site.writing import with_nulls
from gpukit.report.targets import Target

_STATES = {State.OTHER: "no number", State.FAILED: "failed", State.SKIPPED: "skipped"}


@dataclass(frozen=True)
class Curve:
    """A line's points on one branch. `commits` has the number of each one's commit."""

    line: Line
    branch: str
    points: NDArray[np.void]
    commits: NDArray[np.int64]
    marks: list[dict[str, Any]]

    @property
    def has_run(self) -> bool:
        return bool((self.points["state"] != State.SKIPPED).any())


def data_files(history: History, facts: Facts, entries: Sequence[Entry]) -> Iterator[tuple[str, Any]]:
    curves, by_label = collections.defaultdict[str, list[Curve]](list), dict[tuple[str, str, str], Curve]()
    for timeline in history.timelines:
        for curve in _curves(history, timeline):
            curves[case_id(curve.line.benchmark, curve.line.params)].append(curve)
            if curve.has_run:
                by_label[curve.line.machine, curve.branch, curve.line.label] = curve
    own, newest, traced = collections.defaultdict(list), {}, {}
    for entry in entries:
        for branch in entry.commit.branches:
            own[entry.line.key, branch].append(entry)
    for result in sorted(history.newest, key=lambda result: result.age):
        newest[result.line] = result
        if result.record.kernels and result.number:
            traced[result.line] = result
    targets, listed = {target.case: target for target in reversed(facts.board.targets)}, []
    for name, found in curves.items():
        found = [curve for curve in found if curve.has_run] or found[:1]
        found.sort(key=lambda curve: (not curve.line.gpu, -curve.commits.max(initial=0)))
        line, target = found[0].line, targets.get(found[0].line.label)
        measure = measure_of(line.benchmark, history.benchmarks)
        page = {
            "label": line.label,
            "name": spelled(line.benchmark, line.params),
            "unit": measure.unit,
            "higher_is_better": measure.higher_is_better,
            "work": target.work if target else "",
            "curves": [
                _drawn(history, curve, newest.get(curve.line.key))
                | _beside(curve, target if measure.unit == "seconds" else None, by_label, newest.get(curve.line.key))
                | {"kernels": _kernels(history, traced.get(curve.line.key))}
                | {"changes": changes.table(history, own[curve.line.key, curve.branch])}
                for curve in found
            ],
        }
        yield f"cases/{name}.json", page
        if found[0].has_run:
            listed.append(_listed(history, name, found[0], measure.unit, own[line.key, found[0].branch]))
    yield "cases.json", {"cases": sorted(listed, key=lambda case: case["label"])}


def _curves(history: History, timeline: Timeline) -> Iterator[Curve]:
    commits = [history.commits.get(run.commit) for run in timeline.runs]
    numbers = np.array([commit.number if commit else -1 for commit in commits])
    for branch in history.branches:
        on_branch = np.array([bool(commit and branch in commit.branches) for commit in commits])
        for line in timeline.lines.values():
            points = history.points(line)
            points = points[on_branch[points["run"].astype(int)]]
            runs = set(points["run"].tolist()) if line.marks else set()
            marks = [{"commit": int(numbers[m["run"]]), "causes": m["causes"]} for m in line.marks if m["run"] in runs]
            yield Curve(line, branch, points, numbers[points["run"].astype(int)], marks)


def _drawn(history: History, curve: Curve, newest: Result | None) -> dict[str, Any]:
    """The quartiles are in hundredths of a percent of the value, which halves the file."""
    line, points = curve.line, curve.points
    with np.errstate(all="ignore"):
        shares = {name: np.rint(1e4 * (points[name] / points["value"] - 1)) for name in ("q25", "q75")}
    odd = np.flatnonzero(points["state"] > State.NUMBER)
    return {
        "title": history.place(line) + f", {curve.branch}" * (len(history.branches) > 1),
        "place": history.place(line),
        "machine": line.machine,
        "commits": curve.commits.tolist(),
        "values": with_nulls(points["value"]),
        **{
            name: np.nan_to_num(share, posinf=0, neginf=0).clip(-1e9, 1e9).astype(int).tolist()
            for name, share in shares.items()
        },
        "states": {int(curve.commits[place]): _STATES[State(int(points["state"][place]))] for place in odd},
        "reason": newest and newest.number is None and (newest.record.reason or newest.text),
        "marks": curve.marks,
        "hidden": line.count - len(points),
        "graph": asv_names.address(line, history.benchmarks),
    }


def _beside(
    curve: Curve, target: Target | None, by_label: Mapping[tuple[str, str, str], Curve], newest: Result | None
) -> dict[str, Any]:
    """Return a case's peer and limit. Without a stated limit, it has the floor that its run measured, if any."""
    stated = target if target and target.stated_for == curve.line.gpu else None
    found: dict[str, Any] = {"peer": None, "limit": stated and stated.limit_seconds}
    if not found["limit"] and newest and newest.number and (ratio := newest.series.get("ceiling_ratio")):
        floor = (newest.device_seconds or newest.number) / ratio
        found["limit"] = floor if 0 < floor < math.inf else None
    if target and (peer := by_label.get((curve.line.machine, curve.branch, target.peer_case or ""))):
        values = with_nulls(peer.points["value"])
        case = case_id(peer.line.benchmark, peer.line.params)
        found["peer"] = {"name": target.peer, "case": case, "commits": peer.commits.tolist(), "values": values}
    elif stated and stated.peer_seconds:
        found["peer"] = {"name": stated.peer, "stated": stated.peer_seconds, "source": stated.peer_source}
    return found


def _kernels(history: History, result: Result | None) -> dict[str, Any] | None:
    """Return the parts of a call's time. Kernels are timed in a pass of their own, so their sum can exceed it."""
    if not (result and result.record.kernels):
        return None
    parts: list[dict[str, Any]] = [
        {
            "name": kernel.name,
            "seconds": kernel.seconds,
            "facts": {
                "launches": amount(kernel.launches),
                "grid": kernel_changes.shape(kernel.grid),
                "block": kernel_changes.shape(kernel.block),
                "registers": _optional(kernel.registers, "unit"),
                "spills": _optional(kernel.spills, "bytes"),
                "shared memory": _optional(kernel.shared, "bytes"),
                "size": _optional(kernel.bytes, "bytes"),
                "machine code": kernel.code or "",
            },
        }
        for kernel in result.record.kernels
    ]
    traced = kernel_changes.seconds(result.record.kernels) + result.record.gaps
    on_device = measure_of(result.benchmark, history.benchmarks).noise(result) is Noise.DEVICE
    rest = "before and after the kernels" if on_device else "host time"
    for name, seconds in [("gaps between kernels", result.record.gaps), (rest, (result.number or 0) - traced)]:
        if seconds > 0:
            parts.append({"name": name, "seconds": seconds, "facts": {}})
    total = max(traced, result.number or 0) or 1
    for part in parts:
        seconds = part.pop("seconds")
        part |= {"share": seconds / total, "time": duration(seconds)}
    return {"commit": history.commits[result.commit].number, "parts": sorted(parts, key=lambda part: -part["share"])}


def _optional(number: float | None, unit: str) -> str:
    return "" if number is None else quantity(number, unit)


def _listed(history: History, name: str, curve: Curve, unit: str, entries: Sequence[Entry]) -> dict[str, Any]:
    last = curve.points[-1]
    value = float(last["value"]) if last["state"] <= State.NUMBER else None
    change = entries[0].row if entries else None
    return {
        "case": name,
        "label": curve.line.label,
        "on": history.place(curve.line),
        "peer": history.rules.is_peer(curve.line.label),
        "value": value,
        "shown": _STATES[State(int(last["state"]))] if value is None else quantity(value, unit),
        "results": len(curve.points),
        "change": change and {key: change[key] for key in ("verdict", "factor", "tone", "ratio")},
    }
