"""The data files of asv's HTML, in the format of `asv publish`, made from the history that the other pages show.

So asv's page draws the same commits in the same order, and lists the same regressions.
"""

import collections
import html
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.bench.series import UNITS, is_series
from gpukit.report.comparison import Benchmarks
from gpukit.report.site.asv_names import address, axes_of, file_name, graph_name, plain
from gpukit.report.site.changes import STANDING, Entry
from gpukit.report.site.history import History
from gpukit.report.site.rows import commit_id
from gpukit.report.site.timeline import Line, Timeline
from gpukit.report.site.writing import with_nulls

TILE_POINTS = 400

Setting = dict[str, str | None]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Piece:
    """The values of a line under one setting, by revision. `place` is its case's among the benchmark's."""

    line: Line
    place: int
    revisions: NDArray[np.int64]
    values: Floats


@dataclass
class Graphs:
    """asv draws a graph for each benchmark and setting. A setting is a machine, its software, and a branch."""

    history: History
    settings: list[Setting] = field(default_factory=list)
    pieces: dict[str, dict[int, list[Piece]]] = field(default_factory=dict)
    """By benchmark, and by the place of the setting."""

    def __post_init__(self) -> None:
        self._keys = sorted(
            {key for commit in self.history.commits.values() for run in commit.runs for key in run.setting}
        )
        for timeline in self.history.timelines:
            for branch in self.history.branches:
                self._add(timeline, branch)

    def setting(self, own: Mapping[str, Any], branch: str) -> int:
        """Return the place of a run's setting. As in asv, null means the default, and a missing key null."""
        values = {key: file_name(str(own[key] or "")) if key in own else None for key in self._keys}
        setting = {re.sub(r"^\.", "_", file_name(plain(key))): value for key, value in values.items()}
        setting["branch"] = branch
        if setting not in self.settings:
            self.settings.append(setting)
        return self.settings.index(setting)

    def _add(self, timeline: Timeline, branch: str) -> None:
        history = self.history
        drawn = [bool(run.packed) and branch in history.commits[run.commit].branches for run in timeline.runs]
        settings = np.array(
            [self.setting(run.setting, branch) if on else -1 for run, on in zip(timeline.runs, drawn, strict=True)]
        )
        revisions = np.array([history.revisions[run.commit] for run in timeline.runs])

        def add(name: str, line: Line, rows: NDArray[np.void], column: str) -> None:
            if (axes := axes_of(name, history.benchmarks)) and (place := axes.places.get(line.params)) is not None:
                runs, values = rows["run"].astype(int), rows[column]
                for setting in set(settings[runs[np.isfinite(values)]].tolist()) - {-1}:
                    own = settings[runs] == setting
                    piece = Piece(line, place, revisions[runs[own]], values[own])
                    self.pieces.setdefault(name, {}).setdefault(setting, []).append(piece)

        for line in timeline.lines.values():
            add(line.benchmark, line, history.points(line), "value")
            if line.series:
                rows, owner = history.points(line, series=True), line.benchmark.rpartition(".")[0]
                for name in UNITS:
                    add(f"{owner}.track_{name}", line, rows, name)


def data_files(history: History, entries: Sequence[Entry], commit_url: str) -> Iterator[tuple[str, Any]]:
    """Yield each file's path and content. `commit_url` and a hash make the address that a click on a point opens."""
    graphs, lists = Graphs(history), collections.defaultdict[int, list[Any]](list)
    numeric = [entry for entry in entries if entry.commit.branches and None not in entry.row["values"]]
    by_line = collections.defaultdict[object, list[Entry]](list)
    for entry in numeric:
        by_line[entry.line.key].append(entry)
    for name, by_setting in graphs.pieces.items():
        axes, shown = axes_of(name, history.benchmarks), not is_series(name, history.benchmarks)
        assert axes
        for setting, pieces in by_setting.items():
            revisions, values = _matrix(pieces, [piece.place for piece in pieces], len(axes.places))
            points = zip(revisions.tolist(), with_nulls(values if axes.values else values[:, 0]), strict=True)
            yield _path(graphs.settings[setting], graph_name(name)), list(points)
            lists[setting] += [_listed(history, piece, by_line[piece.line.key]) for piece in pieces if shown]
        if shown:
            yield _path({"summary": ""}, graph_name(name)), tile([p for pieces in by_setting.values() for p in pieces])
    for place, own in enumerate(graphs.settings):
        yield _path(own, "summary"), lists[place]
    yield "regressions.json", {"regressions": [row for entry in numeric for row in _regressions(graphs, entry)]}
    # asv's list opens on the first value of each key.
    order = sorted(range(len(graphs.settings)), key=lambda i: (not graphs.settings[i].get("gpu"), -len(lists[i])))
    yield "index.json", _index(graphs, [graphs.settings[place] for place in order], commit_url)


def _path(setting: Mapping[str, Any], name: str) -> str:
    from asv.graph import Graph

    return f"{Graph.get_file_path(setting, name)}.json"


def _regressions(graphs: Graphs, entry: Entry) -> Iterator[list[Any]]:
    """Yield a row of asv's for each branch on which the change is a standing regression."""
    history, line, (before, after) = graphs.history, entry.line, entry.row["values"]
    if entry.status != STANDING or not address(line, history.benchmarks):
        return
    name, jumps = graph_name(line.benchmark), [[*_revisions(history, entry), before, after]]
    label, case = name + entry.row["label"].removeprefix(line.benchmark), _place(line, history.benchmarks)
    for branch in entry.commit.branches:
        setting = graphs.settings[graphs.setting(entry.run.setting, branch)]
        yield [
            label,
            _path(setting, name),
            {"machine": setting["machine"], "branch": branch},
            case,
            after,
            before,
            jumps,
        ]


def _matrix(pieces: Sequence[Piece], columns: Sequence[int], width: int) -> tuple[NDArray[np.int64], Floats]:
    """Return the revisions of the pieces, and a row for each with every piece's value in its column, or NaN."""
    revisions = np.unique(np.concatenate([piece.revisions for piece in pieces]))
    values = np.full((len(revisions), width), np.nan)
    for piece, column in zip(pieces, columns, strict=True):
        values[np.searchsorted(revisions, piece.revisions), column] = piece.values
    return revisions, values


def tile(pieces: Sequence[Piece]) -> list[tuple[int, float]]:
    """Return the curve of a benchmark's tile: the geometric mean of its cases, chained from commit to commit.

    A case counts with its last value until it has another, and with its first value before that. So the curve moves
    only when a case does, and never because one was added or left out.
    """
    lines = {key: column for column, key in enumerate(dict.fromkeys(piece.line.key for piece in pieces))}
    revisions, values = _matrix(pieces, [lines[piece.line.key] for piece in pieces], len(lines))
    known = abs(values) < 1e100
    rows = np.maximum(np.maximum.accumulate(known * np.arange(len(values))[:, None]), known.argmax(axis=0))
    filled = np.take_along_axis(values, rows, axis=0)[known.any(axis=1)][:, known.any(axis=0)]
    if not filled.size:
        return []
    means = np.exp(np.log(filled).mean(axis=1)) if (filled > 0).all() else filled.mean(axis=1)
    points = list(zip(revisions[known.any(axis=1)].tolist(), means.tolist(), strict=True))
    return points[:: -(len(points) // TILE_POINTS + 1)][::-1]


def _place(line: Line, benchmarks: Benchmarks) -> int | None:
    axes = axes_of(line.benchmark, benchmarks)
    return axes.places[line.params] if axes and axes.values else None


def _revisions(history: History, entry: Entry) -> list[int | None]:
    """A range as asv has it: without a start if it is one commit."""
    return [None if entry.range.commits == 1 else history.revisions[entry.range.base], entry.commit.revision]


def _listed(history: History, piece: Piece, entries: Sequence[Entry]) -> dict[str, Any]:
    last = np.flatnonzero(np.isfinite(piece.values))[-1]
    change = next((entry for entry in entries if entry.commit.revision <= piece.revisions[last]), None)
    return {
        "name": graph_name(piece.line.benchmark),
        "idx": _place(piece.line, history.benchmarks),
        "pretty_name": piece.line.label,
        "last_rev": int(piece.revisions[last]),
        "last_value": float(piece.values[last]),
        "last_err": "NaN",  # which asv's page shows as no error
        "prev_value": change and change.row["values"][0],
        "change_rev": change and _revisions(history, change),
    }


def _index(graphs: Graphs, settings: Sequence[Setting], commit_url: str) -> dict[str, Any]:
    history, config = graphs.history, graphs.history.project.config
    commits = {history.revisions[commit]: commit for commit in (*history.commits, *history.tags.values())}
    params = {key: list(dict.fromkeys(setting[key] for setting in settings)) for key in settings[0]}
    machines = {
        setting["machine"]: {key: html.escape(value) for key, value in setting.items() if value and key != "branch"}
        for setting in reversed(settings)
    }
    return {
        "project": str(config.get("project", "")),
        "project_url": str(config.get("project_url") or "../"),
        "show_commit_url": commit_url,
        "hash_length": 8,
        "revision_to_hash": {revision: commit_id(commit) for revision, commit in commits.items()},
        "revision_to_date": {revision: history.ancestry.dates[commit] for revision, commit in commits.items()},
        "params": params | {"branch": history.branches},
        "graph_param_list": settings,
        "benchmarks": {graph_name(name): _described(graphs, name, settings) for name in sorted(graphs.pieces)},
        "machines": machines,
        "tags": {html.escape(tag): history.revisions[commit] for tag, commit in history.tags.items()},
    }


def _described(graphs: Graphs, name: str, settings: Sequence[Setting]) -> dict[str, Any]:
    """`settings` has the places of those with a graph, so that the page asks for no other."""
    entry, axes = graphs.history.benchmarks[name], axes_of(name, graphs.history.benchmarks)
    assert axes
    pretty = entry.get("pretty_name") or (name.partition(".")[2] or name if graph_name(name) != name else "")
    return {
        "name": graph_name(name),
        "pretty_name": html.escape(str(pretty)),
        "params": axes.values,
        "param_names": axes.names,
        "unit": plain(entry.get("unit", "")),
        "code": html.escape(str(entry.get("code", ""))),
        "series": is_series(name, graphs.history.benchmarks),
        "settings": sorted(settings.index(graphs.settings[place]) for place in graphs.pieces[name]),
    }
