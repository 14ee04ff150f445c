"""Evaluates or fits a chunk of expressions. A line that cannot run gets an error, and holds up no other."""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ParseError
from gpukit.expr.batch import Batch
from gpukit.expr.files.candidates import Chunk
from gpukit.expr.files.measurements import Measurements
from gpukit.expr.fitting.method import MAX_PARAMS
from gpukit.expr.syntax import constants, definitions, parser
from gpukit.expr.syntax import cuda as parsing
from gpukit.expr.syntax.parser import Errors
from gpukit.expr.syntax.postfix import Postfix

MAX_EVALUATED_PARAMS = 1000
"""Every parameter's value is written out, so a few stray characters must not ask for megabytes."""


@dataclass(frozen=True)
class Settings:
    """How to score. If `iterations` is None, nothing is fitted. `params` is for expressions that bring none."""

    kind: str = "mse"
    dtype: str = "float64"
    device: str = "cuda"
    engine: str = "auto"
    fastmath: bool = False
    params: Sequence[float] = ()
    iterations: int | None = None
    restarts: int = 1
    seed: int = 0
    refit_constants: bool = False


class Row(NamedTuple):
    """An expression's result. `size` counts its nodes, once constants are folded."""

    line: int
    expression: str
    loss: float
    params: list[float]
    error: ParseError | None
    size: int
    converged: bool


@dataclass(frozen=True, eq=False)
class Scores:
    """A chunk's results. `values` has the parameters end to end: for each expression `named` ones, then refitted."""

    chunk: Chunk
    losses: NDArray[Any]
    sizes: NDArray[np.int64]
    values: NDArray[Any]
    starts: NDArray[np.int64]
    named: NDArray[np.int64]
    errors: Errors
    converged: NDArray[np.bool_]

    @functools.cached_property
    def bad(self) -> NDArray[np.int64]:
        """The places of the errors, in order."""
        return np.array(sorted(self.errors), np.int64)

    def rows(self, places: NDArray[np.int64]) -> Iterator[Row]:
        counts = np.diff(self.starts)[places]
        ends = np.cumsum(counts)
        values = _decimals(
            self.values[np.repeat(self.starts[places] - ends + counts, counts) + np.arange(counts.sum())]
        )
        columns = (places, ends - counts, self.named[places], ends, self.sizes[places], self.converged[places])
        for i, first, named, end, size, converged, loss in zip(
            *(column.tolist() for column in columns), _decimals(self.losses[places]), strict=True
        ):
            text = self.chunk.texts[i].strip()
            if first + named < end:
                text = constants.rewrite(text, map(repr, values[first + named : end]))
            params = values[first : first + named]
            yield Row(self.chunk.lines[i], text, loss, params, self.errors.get(i), size, converged)


def _decimals(values: NDArray[Any]) -> list[float]:
    """Floats that print with the fewest digits that read back as these."""
    return (values if values.dtype == np.float64 else values.astype(str).astype(np.float64)).tolist()  # type: ignore[no-any-return]


def read_values(text: str) -> list[float]:
    """Numbers apart by commas, semicolons or spaces, perhaps in brackets. ValueError unless all are finite."""
    values = [float(part) for part in re.split(r"[,;\s]+", text.strip("[]() \t")) if part]
    if not np.isfinite(values).all():
        raise ValueError(text)
    return values


def score(chunk: Chunk, data: Measurements, settings: Settings, test: Measurements | None = None) -> Scores:
    """Score a chunk on `data`. The columns that it uses must be whole in any `test` too."""
    fitting, errors = settings.iterations is not None, Errors()
    limit = MAX_PARAMS if fitting else MAX_EVALUATED_PARAMS
    syntax = replace(data.syntax, parameters=replace(data.syntax.parameters, count=limit))
    postfix = (parsing.parse if settings.device == "cuda" else parser.parse_each)(chunk.texts, syntax, errors)
    given, refused = _given_values(chunk, postfix)
    if settings.refit_constants:
        counts = constants.free(postfix)[0].param_counts
        for i in np.flatnonzero(counts > limit).tolist():
            refused[i] = f"it has {counts[i]:,} parameters and constants to fit, and the limit is {limit}"
    if refused := {i: reason for i, reason in sorted(refused.items()) if i not in errors}:
        postfix = postfix.replacing(np.array(list(refused)), definitions.parse(["pi"] * len(refused)))
        errors |= {i: ParseError(reason, i + 1, 1) for i, reason in refused.items()}
    for measurements in filter(None, (data, test)):
        measurements.check_used(postfix)

    options = settings.dtype, settings.engine, settings.fastmath, settings.device
    batch = Batch(postfix, None, "gpukit", *options, free_constants=settings.refit_constants)
    values, starts, named = batch.starting_params, batch.postfix.param_starts, postfix.param_counts
    with np.errstate(over="ignore"):
        for j, value in enumerate(settings.params):
            values[starts[:-1][named > j] + j] = value
        for i, own in given.items():
            values[starts[i] : starts[i] + named[i]] = own[: named[i]]
    X, converged = data.X[:, : postfix.columns], np.ones(len(batch), np.bool_)
    kind = "mse" if settings.kind == "gaussian" and data.weights is None else settings.kind
    if settings.iterations is None:
        losses = batch.loss(X, data.y, values, kind, weights=data.weights)
    else:
        searching = settings.iterations, settings.restarts, settings.seed
        fit = batch.fit(X, data.y, values, *searching, kind=kind, weights=data.weights)
        losses, values = fit.loss, fit.params[np.arange(batch.postfix.max_params) < batch.param_counts[:, None]]
        converged = fit.converged
    if kind != settings.kind:  # the likelihood is greatest where the variance is the mean squared error
        losses = len(data.y) / 2 * (np.log(np.maximum(losses, np.finfo(batch.dtype).tiny)) + math.log(2 * math.pi) + 1)
    losses[list(errors)] = np.nan
    folded = constants.fold(postfix, batch.dtype) if settings.refit_constants else batch.postfix
    return Scores(chunk, losses, np.diff(folded.starts), values, starts, named, errors, converged)


def _given_values(chunk: Chunk, postfix: Postfix) -> tuple[dict[int, list[float]], dict[int, str]]:
    """What the column `params` holds for each expression, or why that cannot be used."""
    given, refused = {}, {}
    for i, (cell, count) in enumerate(zip(chunk.params or (), postfix.param_counts.tolist(), strict=False)):
        try:
            values = read_values(cell) if count else []
        except ValueError:
            refused[i] = f"its params, {cell[:40]!r}, are not a list of finite numbers"
            continue
        if 0 < len(values) < count:
            refused[i] = f"it takes {count} parameters, but its params has {len(values)}"
        elif values:
            given[i] = values
    return given, refused
