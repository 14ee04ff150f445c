"""A whole job: a file of expressions, scored chunk by chunk against measurements, into a table of results."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from gpukit.expr.files.candidates import Chunk
from gpukit.expr.files.measurements import Measurements
from gpukit.expr.files.ranking import Ranking
from gpukit.expr.files.scoring import Row, Scores, Settings, score
from gpukit.expr.files.sheet import Sheet

MAX_CHUNK_LINES, MIN_CHUNK_LINES = 250_000, 1000
CHUNK_VALUES = {"cuda": 10**9, "cpu": 10**6}
"""Expressions times rows. It keeps a chunk to seconds, so that the progress bar moves."""

ERRORS_KEPT = 5


@dataclass
class Outcome:
    ranking: Ranking
    count: int = 0
    bad: int = 0
    stopped_early: int = 0
    first_errors: list[Row] = field(default_factory=list)

    def add(self, scores: Scores) -> None:
        self.ranking.add(scores)
        self.stopped_early += int(np.count_nonzero(~scores.converged & np.isfinite(scores.losses)))
        self.first_errors += scores.rows(scores.bad[: ERRORS_KEPT - len(self.first_errors)])
        self.count, self.bad = self.count + len(scores.losses), self.bad + len(scores.errors)


def chunk_lines(device: str, rows: int) -> int:
    return min(max(CHUNK_VALUES[device] // rows, MIN_CHUNK_LINES), MAX_CHUNK_LINES)


def run(
    chunks: Iterable[Chunk], data: Measurements, settings: Settings, out: IO[str], top: int | None, pareto: bool
) -> Outcome:
    """Every row in the file's order; or the `top` best, or the Pareto front, or both, and then the bad lines."""
    outcome, selects = Outcome(Ranking(settings.kind, top or 0)), bool(top or pareto)
    with contextlib.ExitStack() as stack:
        spool = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8")) if selects else out
        sheet, spooled = (Sheet(file, pareto, settings.iterations is not None) for file in (out, spool))
        for chunk in chunks:
            scores = score(chunk, data, settings)
            if not outcome.count:  # only now, so that bad data prints nothing
                sheet.write_header()
            spooled.write(scores.rows(scores.bad if selects else np.arange(len(chunk.texts))))
            outcome.add(scores)
        if not outcome.count:
            sheet.write_header()
        if selects:
            front = outcome.ranking.front() if pareto else []
            listed = {row.line for row in outcome.ranking.best}
            sheet.write([*outcome.ranking.best, *(row for row in front if row.line not in listed)])
            spool.seek(0)
            shutil.copyfileobj(spool, out)
    return outcome
