"""The public face of expression evaluation: checks arguments and chooses the device."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit import runtime
from gpukit.errors import ArgumentError
from gpukit.expr import arguments, constants, frontend, losses, parser, reference
from gpukit.expr.cuda import Engines
from gpukit.expr.dialects import Syntax
from gpukit.expr.fitting import method
from gpukit.expr.fitting import reference as fitting
from gpukit.expr.fitting.cuda import Fitter
from gpukit.expr.mode import Data, Mode
from gpukit.expr.postfix import Postfix
from gpukit.expr.ptx import transpiler
from gpukit.runtime import Call
from gpukit.runtime.arguments import Array, choose, integer

ENGINES = ("auto", "interpreter", "ptx")


@dataclass(frozen=True, eq=False)
class Fit:
    """For each expression: its best parameters, padded with zeros; their loss; and whether the search converged."""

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
    ) -> None:
        syntax = Syntax.of(dialect, variables)
        choose("engine", engine, *ENGINES)
        choose("device", device, "cuda", "cpu")
        self.dtype, self.fastmath, self.device = arguments.float_type(dtype), bool(fastmath), device
        self._fast = self.fastmath and self.dtype == np.float32
        if device == "cuda":
            runtime.device()  # a missing GPU is reported before a long parse, not after
        if not isinstance(expressions, Postfix):
            parse = frontend.parse if device == "cuda" else parser.parse_each
            expressions = parse(parser.as_list(expressions), syntax)
        self._written: NDArray[np.float64] | None = None
        if free_constants:
            self._has_named_params = bool(expressions.max_params)
            expressions, self._written = constants.free(expressions)
        self.postfix = constants.fold(expressions, self.dtype)
        self._gpu = Engines(self.postfix, self.dtype, self._fast, engine) if device == "cuda" else None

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
        """Where `fit` starts by default, end to end: freed constants as they were written, and 1 for the others."""
        with np.errstate(over="ignore"):
            given = np.ones(self.postfix.param_starts[-1]) if self._written is None else self._written
            return given.astype(self.dtype)

    @property
    def last_engine(self) -> str | None:
        """The engine that gave the latest values or losses. None before any, and on the CPU."""
        return self._gpu.last if self._gpu else None

    def evaluate(self, X: Any, params: Any = None, *, out: Any = None, stream: object = None) -> Any:
        """The value of every expression on every row, with the shape (expressions, rows).

        Args:
            X: The data, with the shape (rows, variables).
            params: A list of values for each expression; or a 2-D array with a row for each, whose padding is
                ignored; or a 1-D array of all their values, end to end.
            out: The array to fill and return. Without it, the result is a device array if any input is one,
                and a NumPy array otherwise.
            stream: The stream to run on. Without it, that of the device arrays.
        """
        self._check_placement(stream, X=X, params=params, out=out)
        inputs = {"X": arguments.data(X, self.postfix, self.dtype), "params": self._parameters(params)}
        result = arguments.result(out, (len(self), inputs["X"].shape[0]), self.dtype, inputs)
        if gpu := self._gpu:
            _on_gpu(gpu.evaluate, inputs, [result], stream)
        else:
            _on_cpu(reference.evaluate, self.postfix, **inputs, out=result)
        return result if out is None else out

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
        """Each expression's loss against `y`. The matrix of values is never stored.

        `kind` is `"mse"`, `"mae"`, `"r2"` or `"gaussian"`. `y` and `weights` have a value for each row of X. The
        other arguments are those of `evaluate`.
        """
        self._check_placement(stream, X=X, y=y, params=params, weights=weights, out=out)
        inputs = self._targets(X, y, weights, kind) | {"params": self._parameters(params)}
        result = arguments.result(out, (len(self),), self.dtype, inputs)
        if gpu := self._gpu:
            _on_gpu(functools.partial(gpu.loss, kind), inputs, [result], stream)
        else:
            _on_cpu(reference.loss, self.postfix, **inputs, kind=kind, out=result)
        return result if out is None else out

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
        self._check_placement(stream, X=X, y=y, params=params, weights=weights, out=out)
        arguments.check_fittable(self.postfix)
        inputs = self._targets(X, y, weights, kind) | {"params": self._parameters(params)}
        shape = (len(self), self.postfix.max_params) if arguments.is_ragged(params) else inputs["params"].shape
        result = arguments.result(out, shape, self.dtype, inputs)
        if self._gpu:
            _on_gpu(lambda *rest: self._fitter.gradient(kind, *rest), inputs, [result], stream)
        else:
            _on_cpu(fitting.gradient, self.postfix, **inputs, kind=kind, out=result)
        return result if out is None else out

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
        given = arguments.fields(out, Fit)
        self._check_placement(stream, X=X, y=y, params=params, weights=weights, **given)
        arguments.check_fittable(self.postfix)
        steps = integer(iterations, "iterations", 0, method.MAX_ITERATIONS)
        factors = method.restart_factors(
            integer(restarts, "restarts", 1, method.MAX_RESTARTS), integer(seed, "seed", 0, 2**64 - 1)
        )
        start = self._parameters(self.starting_params if params is None else params)
        inputs, results = self._targets(X, y, weights, kind) | {"params": start}, dict[str, Array]()
        layouts = [((len(self), self.postfix.max_params), self.dtype), *(((len(self),), t) for t in (self.dtype, "?"))]
        for (name, array), (shape, dtype) in zip(given.items(), layouts, strict=True):
            results[name] = arguments.result(array, shape, np.dtype(dtype), inputs | results, name)
        if self._gpu:
            _on_gpu(lambda *rest: self._fitter.fit(kind, steps, factors, *rest), inputs, [*results.values()], stream)
        else:
            _on_cpu(fitting.fit, self.postfix, **inputs, kind=kind, steps=steps, factors=factors, out=results.values())
        return out or Fit(*results.values())

    def compile(self, kind: str | None = None, *, weighted: bool = False) -> None:
        """Make the PTX engine's code now, for one kind of loss or else for `evaluate`, and not in a later call."""
        mode = self._mode(kind, weighted)
        if self._gpu:
            self._gpu.compile(mode)

    def ptx(self, index: int, kind: str | None = None, *, weighted: bool = False) -> str:
        """A whole PTX module for one expression, counting from 0. It needs no GPU."""
        index = integer(index, "index", -len(self), len(self) - 1) % len(self)
        capability = runtime.device().capability if self._gpu else (7, 5)
        return transpiler.transpile(self.postfix.part(index, index + 1), self._mode(kind, weighted), capability)

    @functools.cached_property
    def _fitter(self) -> Fitter:
        assert self._gpu is not None
        return Fitter(self._gpu)

    def _mode(self, kind: str | None, weighted: bool) -> Mode:
        if kind is not None:
            choose("kind", kind, *losses.KINDS)
        return Mode(self.dtype, self._fast).giving(kind, bool(weighted))

    def _parameters(self, params: Any) -> Array:
        if params is None and self._written is not None and not self._has_named_params:
            params = self.starting_params
        return arguments.parameters(params, self.postfix, self.dtype)

    def _targets(self, X: Any, y: Any, weights: Any, kind: str) -> dict[str, Any]:
        choose("kind", kind, *losses.KINDS)
        if kind == "gaussian" and weights is None:
            raise ArgumentError('kind="gaussian" needs the errors of y, as weights=1 / sigma**2; or else use "mse"')
        X = arguments.data(X, self.postfix, self.dtype)
        y = arguments.column(y, "y", X.shape[0], self.dtype)
        return {
            "X": X,
            "y": y,
            "weights": None if weights is None else arguments.weights(weights, X.shape[0], self.dtype),
        }

    def _check_placement(self, stream: object, **arrays: object) -> None:
        if self._gpu is not None:
            return
        if stream is not None:
            raise ArgumentError('stream has no meaning for a batch with device="cpu"')
        for name, array in arrays.items():
            if runtime.is_device_array(array):
                raise ArgumentError(f'{name} is on the GPU, but the batch has device="cpu"')


def _on_gpu(work: Callable[..., None], inputs: dict[str, Any], outputs: list[Array], stream: object) -> None:
    """Call `work` with the open call, the data, the parameters and the outputs, all on the device."""
    with Call(stream, [*inputs.values(), *outputs]) as call:
        if any(array.size for array in outputs):
            *data, params = [None if array is None else call.input(array) for array in inputs.values()]
            work(call, Data(*data), params, *map(call.output, outputs))  # type: ignore[arg-type]


def _on_cpu(work: Callable[..., None], postfix: Postfix, **named: Any) -> None:
    with np.errstate(all="ignore"):
        work(postfix, **named)
