"""Gradients and Levenberg-Marquardt in NumPy, one expression at a time. This is the specification of fit.cu."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gpukit.expr import losses, reference
from gpukit.expr.fitting.derivatives import differentiate
from gpukit.expr.fitting.method import Method
from gpukit.expr.reference import Array, nodes_of, params_of
from gpukit.expr.syntax.postfix import Postfix


@dataclass(frozen=True)
class _Linear:
    """The errors near a point. After a step h their sum is about `total + 2 slope·h + h·curvature·h`."""

    total: float
    slope: Array
    curvature: Array


class _Errors:
    """The weighted sum of an expression's squared or absolute errors."""

    def __init__(self, postfix: Postfix, X: Array, y: Array, weights: Array | None, kind: str) -> None:
        X, self.y, weights = reference.weighty_rows(X, y, weights)
        self.postfix, self.columns, self.absolute = postfix, np.ascontiguousarray(X.T), losses.is_absolute(kind)
        self.weights = np.ones_like(self.y) if weights is None else weights
        self.nodes = functools.lru_cache(1)(functools.partial(nodes_of, postfix))  # each step asks for the same

    def near(self, i: int, params: Array, smallest: float = 0) -> _Linear:
        """An absolute error is replaced by the parabola that touches it, unless it is below `smallest`."""
        values, tangents = differentiate(self.nodes(i), self.columns, params, self.postfix.constants)
        errors, jacobian = values - self.y, np.zeros((len(params), len(self.y)), params.dtype)
        for j, tangent in tangents.items():
            jacobian[j] = tangent
        if self.absolute:
            total = np.sum(self.weights * np.abs(errors), dtype=np.float64)
            weighted = jacobian * self.weights / (2 * np.maximum(np.abs(errors), smallest))
            weighted[np.isnan(weighted) | ((errors == 0) & (smallest == 0))] = 0
        else:
            total, weighted = np.sum(self.weights * errors * errors, dtype=np.float64), jacobian * self.weights
        return _Linear(total, (weighted @ errors).astype(np.float64), (weighted @ jacobian.T).astype(np.float64))


def gradient(postfix: Postfix, X: Array, y: Array, weights: Array | None, params: Array, kind: str, out: Array) -> None:
    errors, (scale, _) = _Errors(postfix, X, y, weights, kind), losses.line(kind, y, weights)
    out[...] = 0
    for i in range(len(postfix)):
        here = errors.near(i, params_of(postfix, params, i))
        params_of(postfix, out, i)[:] = 2 * scale * here.slope if np.isfinite(here.total) else np.nan


def fit(
    postfix: Postfix,
    X: Array,
    y: Array,
    weights: Array | None,
    params: Array,
    kind: str,
    steps: int,
    factors: Array,
    out: Iterable[Array],
) -> None:
    """Fill `out` with the best parameters, padded; their losses; and whether they converged."""
    errors, method, sign = _Errors(postfix, X, y, weights, kind), Method.of(X.dtype), losses.sign(kind)
    best, best_loss, converged = out
    best[...] = 0
    for i in range(len(postfix)):
        params_of(postfix, best, i)[:] = params_of(postfix, params, i)
    reference.loss(postfix, X, y, weights, best, kind, best_loss)
    found, loss, stopped = map(np.zeros_like, (best, best_loss, converged))
    for factor in [None, *factors]:
        for i in range(len(postfix)):
            start = params_of(postfix, params, i)
            if factor is not None:
                start = (np.where(start == 0, 1, start) * factor[: len(start)]).astype(X.dtype)
            found[i, : len(start)], stopped[i] = _levenberg_marquardt(errors, i, start, steps, method)
        reference.loss(postfix, X, y, weights, found, kind, loss)
        better = np.isfinite(loss) & ~(sign * loss >= sign * best_loss)
        best[better], best_loss[better] = found[better], loss[better]
        np.copyto(converged, stopped & np.isfinite(best_loss), where=better | (factor is None))


def _levenberg_marquardt(errors: _Errors, i: int, params: Array, steps: int, method: Method) -> tuple[Array, bool]:
    here = errors.near(i, params)
    for _ in range(method.retreats if steps and len(params) else 0):
        if here.total != np.inf:
            break
        params = params * params.dtype.type(method.retreat)
        here = errors.near(i, params)
    if not np.isfinite(here.total):
        return params, False
    smoothing = method.smoothing / errors.weights.sum(dtype=np.float64)
    if errors.absolute:
        here = errors.near(i, params, smoothing * here.total)
    radius, damping = float(np.linalg.norm(params.astype(np.float64))) or 1.0, 0.0
    for taken in itertools.count():
        step, promise, damping = _step(here, radius, damping, method)
        trial, length = (params + step).astype(params.dtype), float(np.linalg.norm(step))
        if not promise > method.tolerance * here.total or np.array_equal(trial, params):
            return params, bool(np.isfinite(promise))
        if taken == steps:
            break
        there = errors.near(i, trial, smoothing * here.total)
        gain = (here.total - there.total) / promise
        if not gain >= method.poor_gain:
            radius = method.shrink * length
        elif gain > method.good_gain:
            radius = max(radius, method.grow * length)
        if gain > 0:
            params, here = trial, there
    return params, False


def _step(here: _Linear, radius: float, damping: float, method: Method) -> tuple[Array, float, float]:
    """The best step within `radius`, the gain that it promises, and its damping, found by Newton's method."""
    diagonal, step = np.diag(here.curvature), np.zeros(len(here.slope))
    free = (diagonal > 0) & np.isfinite(diagonal) & np.isfinite(here.slope)
    curvature, slope, diagonal = here.curvature[np.ix_(free, free)], here.slope[free], diagonal[free]
    for trial in range(1, method.damping_trials + 1):
        added = method.ridge * diagonal + damping
        scale = (diagonal + added) ** -0.5
        try:
            inverse = scale * np.linalg.inv(scale * (curvature + np.diag(added)) * scale[:, None]) * scale[:, None]
        except np.linalg.LinAlgError:
            return step, np.nan, damping
        h = -inverse @ slope
        excess = np.linalg.norm(h) / radius - 1
        if not (excess > method.slack or (damping > 0 and excess < -method.slack)) or trial == method.damping_trials:
            break
        damping = max(damping + excess * (h @ h) / (h @ inverse @ h), 0)
    step[free] = h
    return step, h @ (added * h - slope), damping
