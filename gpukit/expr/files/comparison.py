"""One ranking from several files: fits them all, and writes each of the best functions once, in one notation."""

import csv
import itertools
import json
import math
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from gpukit.expr import losses, reference
from gpukit.expr.files import sheet
from gpukit.expr.files.candidates import Chunk
from gpukit.expr.files.criteria import Likelihood, standard_errors
from gpukit.expr.files.leaderboard import Entry, Leaderboard
from gpukit.expr.files.measurements import Measurements
from gpukit.expr.files.ranking import Ranking, front_of
from gpukit.expr.files.run import Outcome
from gpukit.expr.files.scoring import Row, Settings, score
from gpukit.expr.syntax import printer

COLUMNS = (
    *("rank", "file", "line", "expression", "loss", "params", "standard_errors", "test_loss"),
    *("size", "parameters", "aic", "bic", "description_length", "same", "same_as", "sympy", "latex"),
    *("converged", "error"),
)

TOP, MAX_TOP = 100, 10_000


class Source(NamedTuple):
    """A file's chunks, and the data with the names of its dialect."""

    path: Path
    chunks: Iterable[Chunk]
    data: Measurements


class Comparison:
    """`data` has the names of gpukit's own dialect, and `test` any rows that are held out."""

    def __init__(self, data: Measurements, test: Measurements | None, settings: Settings, key: str, top: int) -> None:
        self._data, self._test, self._settings = data, test, settings
        self._board, self._names = Leaderboard(data, settings, key, top), data.names
        self._of_each_size: list[Entry] = []

    def run(self, sources: Iterable[Source], out: IO[str], *, best: bool, front: bool) -> list[Outcome]:
        """Write the `best` functions, then the rest of the Pareto `front`, and then the bad lines."""
        with tempfile.TemporaryFile("w+", encoding="utf-8") as spool, np.errstate(all="ignore"):
            outcomes = [self._add(source, _writer(spool)) for source in sources]
            ranked = self._board.entries if best else []
            shown = {place for entry in ranked for place in (entry.place, *entry.listed)}
            rest = [entry for entry in self.front() if entry.place not in shown] if front else []
            rows = [self._cells(entry) | {"rank": rank} for rank, entry in enumerate(ranked, 1)]
            rows += map(self._cells, rest)
            _writer(out).writeheader()
            _writer(out).writerows(rows)
            spool.seek(0)
            shutil.copyfileobj(spool, out)
        return outcomes

    def front(self) -> list[Entry]:
        """Return the Pareto front of all the files, smallest first, with each function once."""
        sign = losses.sign(self._settings.kind)
        entries = sorted(self._of_each_size, key=lambda entry: (entry.row.size, sign * entry.row.loss))
        front = [entries[place] for place in front_of([entry.row for entry in entries], sign)]
        return front[:1] + [entry for last, entry in itertools.pairwise(front) if not self._board.are_same(last, entry)]

    def in_one_notation(self, entry: Entry) -> Row:
        model = entry.model
        return entry.row._replace(expression=model.text(self._names), params=model.values[model.fitted].tolist())

    def _add(self, source: Source, bad_lines: "csv.DictWriter[str]") -> Outcome:
        outcome = Outcome(Ranking(self._settings.kind, 0))
        for chunk in source.chunks:
            scores = score(chunk, source.data, self._settings, self._test)
            outcome.add(scores)
            self._board.add(source.path, scores, source.data.syntax)
            for row in scores.rows(scores.bad):
                bad_lines.writerow(_basic_cells(source.path, row))
        rows = outcome.ranking.best_of_each_size()
        self._of_each_size += (self._board.entry(source.path, row, source.data.syntax) for row in rows)
        return outcome

    def _cells(self, entry: Entry) -> dict[str, object]:
        model, values = entry.model, entry.model.values.tolist()
        latex = printer.LATEX.write(model.postfix, self._names, values)
        sympy = printer.SYMPY.write(model.postfix, self._names, values)
        cells = _basic_cells(entry.path, self.in_one_notation(entry)) | {
            "parameters": model.estimated.sum(),
            "same": entry.others,
            "same_as": sheet.as_text(" ".join(entry.listed)),
            "sympy": f"({sympy})" if sympy.startswith("-") else sympy,
            "latex": f"{{{latex}}}" if latex.startswith("-") else latex,
        }
        if self._test:
            cells["test_loss"] = sheet.number(self._test_loss(entry, self._test))
        if not losses.is_absolute(self._settings.kind):
            errors = standard_errors(model, entry.likelihood).tolist()
            cells["standard_errors"] = json.dumps([error if math.isfinite(error) else None for error in errors])
            cells |= zip(("aic", "bic", "description_length"), map(sheet.number, astuple(entry.criteria)), strict=True)
        return cells

    def _test_loss(self, entry: Entry, test: Measurements) -> float:
        """A likelihood whose variance is estimated takes it from the rows of the fit."""
        model, kind, loss = entry.model, self._settings.kind, np.empty(1)
        if kind == "gaussian" and test.weights is None:
            held_out, variance = Likelihood.of(test, kind), entry.likelihood.variance(entry.likelihood.squares(model))
            return float(held_out.negative_log(held_out.squares(model), variance))
        reference.loss(model.postfix, test.X, test.y, test.weights, model.values, kind, loss)
        return float(loss[0])


def _writer(file: IO[str]) -> "csv.DictWriter[str]":
    return csv.DictWriter(file, COLUMNS, lineterminator="\n")


def _basic_cells(path: Path, row: Row) -> dict[str, object]:
    return dict(zip(sheet.COLUMNS, sheet.cells(row), strict=True)) | {"file": sheet.as_text(str(path))}
