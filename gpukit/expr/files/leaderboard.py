"""The best distinct functions among the fitted expressions of several files, in memory that does not grow with them."""

import bisect
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gpukit.expr import losses
from gpukit.expr.files.criteria import Criteria, Likelihood
from gpukit.expr.files.measurements import Measurements
from gpukit.expr.files.model import Floats, Model
from gpukit.expr.files.scoring import Row, Scores, Settings
from gpukit.expr.syntax.dialects import Syntax
from gpukit.runtime import ceil_div

PROBES = 256
"""Two models are compared on so many rows of the data, and on as many points between rows."""

SAME = {"float64": 1e-4, "float32": 3e-3}
"""They are the same function if they differ there by less than this share of their errors. A fit is far closer."""

TIE = {"float64": 1e-6, "float32": 1e-4}
"""Keys that differ by less than this share may differ by rounding alone."""

MAX_LISTED, ROWS_AT_ONCE = 20, 256


@dataclass(eq=False)
class Entry:
    """A fitted line of a file, and the places of the `others` that are the same function, of which some are listed."""

    path: Path
    row: Row
    model: Model
    likelihood: Likelihood
    others: int = 0
    listed: list[str] = field(default_factory=list)

    @property
    def place(self) -> str:
        return f"{self.path}:{self.row.line}"

    @functools.cached_property
    def criteria(self) -> Criteria:
        return Criteria.of(self.model, self.likelihood)


class Leaderboard:
    """The `top` functions by a `key`, which is "loss" or a field of Criteria. Each stands as its best expression."""

    def __init__(self, data: Measurements, settings: Settings, key: str, top: int) -> None:
        self._settings, self._key, self._top = settings, key, top
        self.likelihood = likelihood = Likelihood.of(data, settings.kind)
        step = ceil_div(len(likelihood.y), PROBES)
        rows = likelihood.X[::step]
        rng = np.random.default_rng(0)
        shares = rng.random((PROBES, rows.shape[1]))
        between = shares * rng.choice(rows, PROBES) + (1 - shares) * rng.choice(rows, PROBES)
        self._probes, self._y = np.vstack([rows, between]), likelihood.y[::step]
        self._best: list[tuple[float, Entry, Floats]] = []
        self._files: dict[Path, int] = {}

    @property
    def entries(self) -> list[Entry]:
        return [entry for _, entry, _ in self._best]

    def entry(self, path: Path, row: Row, syntax: Syntax) -> Entry:
        return Entry(path, row, Model.of(row, syntax, self._settings.refit_constants), self.likelihood)

    def add(self, path: Path, scores: Scores, syntax: Syntax) -> None:
        """Look at a chunk's expressions from the best loss on, until the loss alone rules out the rest."""
        self._files.setdefault(path, len(self._files))
        for bound, row in self._by_bound(scores):
            if len(self._best) == self._top and not self._ties(bound, worst := self._best[-1][0]) and bound > worst:
                return
            self._admit(self.entry(path, row, syntax))

    def are_same(self, a: Entry, b: Entry) -> bool:
        return self._find(a.model.predict(self._probes), [b.model.predict(self._probes)]) is not None

    def _by_bound(self, scores: Scores) -> Iterator[tuple[float, Row]]:
        kind, finite = self._settings.kind, np.flatnonzero(np.isfinite(scores.losses))
        values = scores.losses[finite].astype(float)
        if self._key == "loss":
            bounds = losses.sign(kind) * values
        else:
            bounds = self.likelihood.from_losses(kind, values) * (1 if self._key == "description_length" else 2)
        order = np.lexsort((scores.sizes[finite], bounds))
        for start in range(0, len(order), ROWS_AT_ONCE):
            part = order[start : start + ROWS_AT_ONCE]
            yield from zip(bounds[part].tolist(), scores.rows(finite[part]), strict=True)

    def _admit(self, entry: Entry) -> None:
        is_loss = self._key == "loss"
        key = losses.sign(self._settings.kind) * entry.row.loss if is_loss else getattr(entry.criteria, self._key)
        if not np.isfinite(key):
            return
        values = entry.model.predict(self._probes)
        if (place := self._find(values, (others for _, _, others in self._best))) is not None:
            other_key, other, other_values = self._best.pop(place)
            are_equal = is_loss or self._ties(key, other_key)
            if self._precedence(entry) >= self._precedence(other) if are_equal else key > other_key:
                key, entry, values, other = other_key, other, other_values, entry
            entry.others += 1 + other.others
            entry.listed = [*entry.listed, other.place, *other.listed][:MAX_LISTED]
        bisect.insort(self._best, (key, entry, values), key=lambda best: best[0])
        del self._best[self._top :]

    def _precedence(self, entry: Entry) -> tuple[int, int, int]:
        """Among equally good forms the smallest and then the first is shown, so that rounding has no say."""
        return entry.row.size, self._files[entry.path], entry.row.line

    def _find(self, values: Floats, known: Iterable[Floats]) -> int | None:
        """Return the place of the known function that has these values at the probes."""
        error, size = (np.sqrt(np.mean(each**2)) for each in (values[: len(self._y)] - self._y, self._y))
        tolerance = SAME[self._settings.dtype] * error + 100 * np.finfo(self._settings.dtype).eps * size
        for place, others in enumerate(known):
            if not abs(values[0] - others[0]) > tolerance * len(values) * max(1, abs(values[0]) / size):
                gaps = np.where((values == others) | (np.isnan(values) & np.isnan(others)), 0, values - others)
                # Between the rows a model may have a pole, near which only a relative gap means anything.
                if np.sqrt(np.mean((gaps / np.fmax(1, abs(values) / size)) ** 2)) <= tolerance:
                    return place
        return None

    def _ties(self, a: float, b: float) -> bool:
        return abs(a - b) <= TIE[self._settings.dtype] * abs(b)
