"""What a paper reports of a least-squares fit: standard errors, information criteria and description length."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpukit.expr import losses, reference
from gpukit.expr.files.measurements import Measurements
from gpukit.expr.files.model import Floats, Model
from gpukit.expr.syntax.postfix import Op
from gpukit.expr.syntax.tree import Forest

SINGULAR = 1e-9
"""A combination of parameters that moves the values by less than this share of the most is not determined."""

RELATIVE_STEP = 1e-5

_OF_SIZES = Op.SQRT, Op.LOG, Op.LOG10


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Independent normal errors of variance σ² / weight. σ² is 1 if the errors are `known`, and is else estimated."""

    X: Floats
    y: Floats
    weights: Floats
    known: bool

    @classmethod
    def of(cls, data: Measurements, kind: str) -> Self:
        X, y, weights = reference.weighty_rows(data.X, data.y, data.weights)
        known = data.has_errors or (kind == "gaussian" and weights is not None)
        return cls(X, y, np.ones(len(y)) if weights is None else weights, known)

    def squares(self, model: Model, values: Floats | None = None) -> float:
        return float(self.weights @ (model.predict(self.X, values) - self.y) ** 2)

    def variance(self, squares: Any) -> Any:
        """Return the σ² of greatest likelihood."""
        return 1 if self.known else np.maximum(squares / len(self.y), np.finfo(float).tiny)

    def negative_log(self, squares: Any, variance: Any = None) -> Any:
        variance = self.variance(squares) if variance is None else variance
        constant = np.log(2 * np.pi / self.weights).sum()
        return (squares / variance + len(self.y) * np.log(variance) + constant) / 2

    def from_losses(self, kind: str, values: Floats) -> Floats:
        """Return the negative log-likelihoods that go with losses of a kind that is of squares."""
        if kind == "gaussian":
            return values
        slope, intercept = losses.line(kind, self.y, self.weights)
        return self.negative_log((values - intercept) / slope)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Criteria:
    """Lower is better. The description length is in nats."""

    aic: float
    bic: float
    description_length: float

    @classmethod
    def of(cls, model: Model, likelihood: Likelihood) -> Self:
        squares = likelihood.squares(model)
        deviance = 2 * float(likelihood.negative_log(squares))
        count, rows = int(model.estimated.sum()) + (not likelihood.known), len(likelihood.y)
        length = _function_length(model) + _data_and_parameters_length(model, likelihood, squares)
        return cls(deviance + 2 * count, deviance + count * math.log(rows), length)


def standard_errors(model: Model, likelihood: Likelihood) -> Floats:
    """Return those of the fitted parameters, from the Jacobian. They are NaN where the data do not determine one."""
    jacobian = model.jacobian(likelihood.X)[model.fitted] * np.sqrt(likelihood.weights)
    lengths, errors = np.linalg.norm(jacobian, axis=1), np.full(len(jacobian), np.nan)
    if not (moves := np.isfinite(lengths) & (lengths > 0)).any():
        return errors
    directions, singular, _ = np.linalg.svd(jacobian[moves] / lengths[moves, None], full_matrices=False)
    kept = singular > SINGULAR * singular[0]
    freedom = len(likelihood.y) - kept.sum()
    variance = 1 if likelihood.known else likelihood.squares(model) / freedom if freedom else np.nan
    found = np.sqrt(variance * ((directions[:, kept] / singular[kept]) ** 2).sum(axis=1)) / lengths[moves]
    errors[moves] = np.where((directions[:, kept] ** 2).sum(axis=1) > 1 - SINGULAR, found, np.nan)
    return errors


def _function_length(model: Model) -> float:
    """Return k log n for k nodes of n kinds, where all numbers are one kind, plus the log of each whole number."""
    postfix = model.postfix
    ops, args, forest = postfix.ops, postfix.args, Forest.of(postfix)
    counted = np.ones(len(ops), bool)  # ESR's pow, sqrt and log take the absolute value as part of the operator
    firsts = np.append(forest.operands(np.flatnonzero(ops == Op.POW))[0], np.flatnonzero(np.isin(ops, _OF_SIZES)) - 1)
    counted[firsts] = ops[firsts] != Op.ABS
    numbers = np.append(model.values[args[ops == Op.PARAMETER]], postfix.constants)
    is_exact = np.append(~model.estimated[args[ops == Op.PARAMETER]], np.ones(len(postfix.constants), bool))
    kinds = len({*ops[counted & (ops > Op.CONSTANT)]}) + len({*args[ops == Op.VARIABLE]}) + bool(len(numbers))
    wholes = numbers[is_exact & (numbers == np.rint(numbers))]
    return float(counted.sum() * math.log(kinds) + np.log(np.maximum(abs(wholes), 1)).sum())


def _data_and_parameters_length(model: Model, likelihood: Likelihood, squares: float) -> float:
    """Return the negative log-likelihood, plus log(2 |θ| / Δ) for each parameter, whose precision Δ is √(12 / I).

    One that is smaller than its precision is set to 0 and costs nothing, or if the model cannot bear that, log 2.
    """
    places = np.flatnonzero(model.estimated)
    information = _curvatures(model, likelihood, places) / likelihood.variance(squares)
    steps = np.nan_to_num(abs(model.values[places]) * np.sqrt(information / 12), nan=1, posinf=1)
    if (steps < 1).any():
        snapped = model.values.copy()
        snapped[places[steps < 1]] = 0
        if math.isfinite(without := likelihood.squares(model, snapped)):
            squares, steps = without, steps[steps >= 1]
    return float(likelihood.negative_log(squares) + np.log(2 * np.maximum(steps, 1)).sum())


def _curvatures(model: Model, likelihood: Likelihood, places: Any) -> Floats:
    """Return the diagonal of the Hessian of half the sum of squares, or Gauss and Newton's where it is not positive."""
    X, weights = likelihood.X, likelihood.weights
    errors, first = model.predict(X) - likelihood.y, model.jacobian(X)[places] ** 2 @ weights
    whole = first.copy()
    for i, place in enumerate(places):
        shift = RELATIVE_STEP * model.values[place] * (np.arange(len(model.values)) == place)
        bend = model.jacobian(X, model.values + shift)[place] - model.jacobian(X, model.values - shift)[place]
        whole[i] += (weights * errors) @ bend / (2 * shift[place])
    return np.where(np.isfinite(whole) & (whole > 0), whole, first)  # type: ignore[no-any-return]
