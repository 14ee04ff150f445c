"""The public face of expression evaluation: checks arguments and chooses the device."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit.errors import ArgumentError
from gpukit.expr import checks, losses, reference
from gpukit.expr.cuda import Engines
from gpukit.expr.fitting import method
from gpukit.expr.fitting import reference as fitting
from gpukit.expr.fitting.cuda import Fitter
from gpukit.expr.mode import Data, Mode
from gpukit.expr.ptx import transpiler
from gpukit.expr.syntax import constants, parser
from gpukit.expr.syntax import cuda as parsing
from gpukit.expr.syntax.definitions import syntax_of
from gpukit.expr.syntax.postfix import Postfix
from gpukit.runtime import Array, ContextGuard, Operands, to_device
from gpukit.runtime.checks import choose, find_gpu, integer
from gpukit.runtime.replay import Recordings, replayed_method

ENGINES = ("auto", "interpreter", "ptx")


@dataclass(frozen=True, eq=False)
class Fit:
    """The best parameters of each expression, padded with zeros; their loss; and whether the search converged."""

    params: Any
    loss: Any
    converged: Any


class Batch:
    """Expressions that are parsed and uploaded once, then evaluated as often as their parameters change.

    Args:
        expressions: Formulas such as `"p1 * x1 + exp(x2)"`, or what `parse` made of some.
        variables: Names for the columns of X, in place of `x1`, `x2` and so on.
        dialect: The syntax: `"gpukit"`, `"pysr"`, `"operon"` or `"esr"`.
        dtype: `"float32"` or `"float64"`, for both arithmetic and results.
        engine: `"interpreter"`, `"ptx"` to compile the expressions, or `"auto"` to compile them once that pays.
        fastmath: Use the GPU's approximate float32 division, powers, logarithms, exponentials and roots.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
        free_constants: Make each written number a parameter, after the expression's own, so that `fit` refits it.
        define: Functions that the expressions may call, each written as `"inv(x) = 1 / x"`.
    """

    def __init__(
        self,
        expressions: Iterable[str] | Postfix,
        variables: Sequence[str] | None = None,
        dialect: str = "gpukit",
        dtype: DTypeLike = "float32",
        engine: str = "auto",
        fastmath: bool = False,
        device: str = "cuda",
        *,
        free_constants: bool = False,
        define: Iterable[str] = (),
    ) -> None:
        syntax = syntax_of(dialect, variables, define)
        choose("engine", engine, *ENGINES)
        self.dtype, self.fastmath, self.device = checks.float_type(dtype), bool(fastmath), device
        self._fast = self.fastmath and self.dtype == np.float32
        self._gpu = find_gpu(device)  # a missing GPU is reported before a long parse, not after
        self._lock, self._recordings = contextlib.nullcontext(), Recordings()  # its calls change nothing
        with self._context():
            if not isinstance(expressions, Postfix):
                expressions = (parsing.parse if self._gpu else parser.parse_each)(parser.as_list(expressions), syntax)
            self._written: NDArray[np.float64] | None = None
            self._needs_params = bool(expressions.max_params)
            if free_constants:
                expressions, self._written = constants.free(expressions)
            self.postfix = constants.fold(expressions, self.dtype)
            self._engines = Engines(self.postfix, self.dtype, self._fast, engine) if self._gpu else None

    def __len__(self) -> int:
        return len(self.postfix)

    def __repr__(self) -> str:
        return f"<Batch of {len(self):,} expressions, {self.dtype} on {self.device}>"

    @property
    def param_counts(self) -> NDArray[np.int64]:
        """How many parameters each expression takes: the highest that it names, and its freed constants."""
        return self.postfix.param_counts.copy()

    @property
    def starting_params(self) -> NDArray[Any]:
        """The default start of `fit`, end to end: freed constants as they were written, and 1 for the others."""
        with np.errstate(over="ignore"):
            given = np.ones(self.postfix.param_starts[-1]) if self._written is None else self._written
            return given.astype(self.dtype)

    @property
    def last_engine(self) -> str | None:
        """The engine that gave the latest values or losses. None before any, and on the CPU."""
        return self._engines.last if self._engines else None

    @replayed_method
    def evaluate(self, X: Any, params: Any = None, *, out: Any = None, stream: object = None) -> Any:
        """Return the value of every expression on every row, with the shape (expressions, rows).

        Args:
            X: The data, with the shape (rows, variables).
            params: A list of values for each expression; or a 2-D array with a row for each, whose padding is
                ignored; or a 1-D array of all their values, end to end.
            out: The array to fill and return. Without it, the result is a device array if any input is one,
                and a NumPy array otherwise.
            stream: The stream to run on. Without it, that of the device arrays.
        """
        operands = Operands(self._gpu or "cpu", stream)
        inputs = checks.data(operands, X, self.postfix, self.dtype), None, None, self._parameters(operands, params)
        result = operands.output(out, "out", (len(self), inputs[0].shape[0]), self.dtype)
        if self._engines:
            _on_gpu(self._engines.evaluate, operands, inputs, result)
        else:
            _on_cpu(reference.evaluate, self.postfix, inputs[0], inputs[3], out=result)
        return operands.result("out")

    @replayed_method
    def loss(
        self,
        X: Any,
        y: Any,
        params: Any = None,
        kind: str = "mse",
        *,
        weights: Any = None,
        out: Any = None,
        stream: object = None,
    ) -> Any:
        """Return each expression's loss against `y`. The matrix of values is never stored.

        `kind` is `"mse"`, `"mae"`, `"r2"` or `"gaussian"`. `y` and `weights` have a value for each row of X. The
        other arguments are those of `evaluate`.
        """
        operands = Operands(self._gpu or "cpu", stream)
        inputs = *self._data(operands, X, y, weights, kind), self._parameters(operands, params)
        result = operands.output(out, "out", (len(self),), self.dtype)
        if self._engines:
            _on_gpu(self._engines.loss, operands, inputs, result, kind=kind)
        else:
            _on_cpu(reference.loss, self.postfix, *inputs, kind=kind, out=result)
        return operands.result("out")

    @replayed_method
    def gradient(
        self,
        X: Any,
        y: Any,
        params: Any = None,
        kind: str = "mse",
        *,
        weights: Any = None,
        out: Any = None,
        stream: object = None,
    ) -> Any:
        """The derivative of each expression's loss by each of its parameters. The arguments are those of `loss`.

        It has the shape of `params`, with zeros for padding. For lists, it is padded to the longest.
        """
        operands = Operands(self._gpu or "cpu", stream)
        checks.check_fittable(self.postfix)
        inputs = *self._data(operands, X, y, weights, kind), self._parameters(operands, params)
        shape = (len(self), self.postfix.max_params) if checks.is_ragged(params) else inputs[3].shape
        result = operands.output(out, "out", shape, self.dtype)
        if self._engines:
            _on_gpu(lambda *arrays, **rest: self._fitter.gradient(*arrays, **rest), operands, inputs, result, kind=kind)
        else:
            _on_cpu(fitting.gradient, self.postfix, *inputs, kind=kind, out=result)
        return operands.result("out")

    def fit(
        self,
        X: Any,
        y: Any,
        params: Any = None,
        iterations: int = method.ITERATIONS,
        restarts: int = 1,
        seed: int = 0,
        *,
        kind: str = "mse",
        weights: Any = None,
        out: Fit | None = None,
        stream: object = None,
    ) -> Fit:
        """Fit every expression's parameters by Levenberg-Marquardt. No loss ends worse than it started.

        Args:
            X, y, kind, weights, stream: As for `loss`.
            params: Where to start. Without it, `starting_params`.
            iterations: The most steps from each start.
            restarts: How many starts to try. The first is `params`, and the others are random multiples of it.
            seed: Decides those multiples.
            out: An earlier result of the same shape, to fill and return.
        """
        operands, given = Operands(self._gpu or "cpu", stream), checks.fields(out, Fit)
        checks.check_fittable(self.postfix)
        steps = integer(iterations, "iterations", 0, method.MAX_ITERATIONS)
        factors = method.restart_factors(
            integer(restarts, "restarts", 1, method.MAX_RESTARTS), integer(seed, "seed", 0, 2**64 - 1)
        )
        inputs = *self._data(operands, X, y, weights, kind), self._parameters(operands, params, optional=True)
        layouts = [((len(self), self.postfix.max_params), self.dtype), *(((len(self),), t) for t in (self.dtype, "?"))]
        results = [
            operands.output(array, name, shape, np.dtype(dtype))
            for (name, array), (shape, dtype) in zip(given.items(), layouts, strict=True)
        ]
        search = {"kind": kind, "steps": steps, "factors": factors}
        if self._engines:
            _on_gpu(lambda *arrays, **rest: self._fitter.fit(*arrays, **rest), operands, inputs, *results, **search)
        else:
            _on_cpu(fitting.fit, self.postfix, *inputs, **search, out=results)
        return out or Fit(*map(operands.result, given))

    def compile(self, kind: str | None = None, *, weighted: bool = False) -> None:
        """Make the PTX engine's code now, for one kind of loss or else for `evaluate`, and not in a later call."""
        mode = self._mode(kind, weighted)
        if self._engines:
            with self._context():
                self._engines.compile(mode)

    def ptx(self, index: int, kind: str | None = None, *, weighted: bool = False) -> str:
        """Return a whole PTX module for one expression, counting from 0. It needs no GPU."""
        index = integer(index, "index", -len(self), len(self) - 1) % len(self)
        capability = self._gpu.capability if self._gpu else (7, 5)
        return transpiler.transpile(self.postfix.part(index, index + 1), self._mode(kind, weighted), capability)

    @functools.cached_property
    def _fitter(self) -> Fitter:
        assert self._engines is not None
        return Fitter(self._engines)

    def _mode(self, kind: str | None, weighted: bool) -> Mode:
        if kind is not None:
            choose("kind", kind, *losses.KINDS)
        return Mode(self.dtype, self._fast).giving(kind, bool(weighted))

    def _context(self) -> contextlib.AbstractContextManager[object]:
        return ContextGuard(self._gpu) if self._gpu else contextlib.nullcontext()

    @functools.cached_property
    def _default_params(self) -> Array:
        """Return `starting_params` where the batch runs, so that a call without `params` copies nothing."""
        params = self.starting_params if self.postfix.max_params else np.empty((len(self), 0), self.dtype)
        with self._context():
            return to_device(params) if self._gpu else params

    def _parameters(self, operands: Operands, params: Any, *, optional: bool = False) -> Array:
        if params is None and (optional or not self._needs_params):
            return self._default_params
        return checks.parameters(operands, params, self.postfix, self.dtype)

    def _data(self, operands: Operands, X: Any, y: Any, weights: Any, kind: str) -> tuple[Array, Array, Array | None]:
        choose("kind", kind, *losses.KINDS)
        if kind == "gaussian" and weights is None:
            raise ArgumentError('kind="gaussian" needs the errors of y, as weights=1 / sigma**2; or else use "mse"')
        X = checks.data(operands, X, self.postfix, self.dtype)
        y = checks.column(operands, y, "y", X.shape[0], self.dtype)
        return X, y, None if weights is None else checks.weights(operands, weights, X.shape[0], self.dtype)


def _on_gpu(work: Callable[..., None], operands: Operands, inputs: Any, *outputs: Array, **options: object) -> None:
    """Call `work` with the open call, the data, the parameters and the outputs, all on the device."""
    X, y, weights, params = inputs
    with operands.call() as call:
        if outputs[-1].size:
            columns = [column if column is None else call.input(column, any_strides=True) for column in (y, weights)]
            data = Data(call.input(X, any_strides=True), *columns)
            work(call, data, call.input(params), *map(call.output, outputs), **options)


def _on_cpu(work: Callable[..., None], *arguments: Any, **options: Any) -> None:
    with np.errstate(all="ignore"):
        work(*arguments, **options)
