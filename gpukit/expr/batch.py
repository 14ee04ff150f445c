"""The public face of expression evaluation: checks arguments and chooses the device."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukit import runtime
from gpukit.errors import ArgumentError
from gpukit.expr import arguments, reference
from gpukit.expr.cuda import Interpreter
from gpukit.expr.parser import parse
from gpukit.runtime import DeviceArray
from gpukit.runtime.arguments import Array, choose


class Batch:
    """Expressions that are parsed and uploaded once, then evaluated as often as their parameters change.

    Args:
        expressions: Formulas such as `"p1 * x1 + exp(x2)"`.
        variables: Names for the columns of X, in place of `x1`, `x2` and so on.
        dialect: The syntax; `"gpukit"`.
        dtype: `"float32"` or `"float64"`, for both arithmetic and results.
        engine: `"interpreter"`, or `"auto"` to leave the choice to gpukit.
        fastmath: Use the GPU's approximate float32 division, powers, logarithms, exponentials and roots.
        device: `"cuda"`, or `"cpu"` for the NumPy reference.
    """

    def __init__(
        self,
        expressions: Iterable[str],
        variables: Sequence[str] | None = None,
        dialect: str = "gpukit",
        dtype: DTypeLike = "float32",
        engine: str = "auto",
        fastmath: bool = False,
        device: str = "cuda",
    ) -> None:
        choose("dialect", dialect, "gpukit")
        choose("engine", engine, "auto", "interpreter")
        choose("device", device, "cuda", "cpu")
        self.dtype, self.fastmath, self.device = _float_type(dtype), bool(fastmath), device
        if device == "cuda":
            runtime.device()  # a missing GPU is reported before a long parse, not after
        self.postfix = parse(expressions, variables)
        self._gpu = Interpreter(self.postfix, self.dtype, self.fastmath) if device == "cuda" else None

    def __len__(self) -> int:
        return len(self.postfix)

    def __repr__(self) -> str:
        return f"<Batch of {len(self):,} expressions, {self.dtype} on {self.device}>"

    @property
    def param_counts(self) -> NDArray[np.int64]:
        """How many parameters each expression takes: the highest that it names."""
        return self.postfix.param_counts.copy()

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
        X = arguments.data(X, self.postfix, self.dtype)
        inputs = {"X": X, "params": arguments.parameters(params, self.postfix, self.dtype)}
        return self._run(inputs, (len(self), X.shape[0]), out, stream)

    def loss(
        self, X: Any, y: Any, params: Any = None, kind: str = "mse", *, out: Any = None, stream: object = None
    ) -> Any:
        """Each expression's mean squared error against `y`. The matrix of values is never stored.

        `y` has a value for each row of X. The other arguments are those of `evaluate`.
        """
        choose("kind", kind, "mse")
        self._check_placement(stream, X=X, y=y, params=params, out=out)
        X = arguments.data(X, self.postfix, self.dtype)
        inputs = {
            "X": X,
            "y": arguments.target(y, X.shape[0], self.dtype),
            "params": arguments.parameters(params, self.postfix, self.dtype),
        }
        return self._run(inputs, (len(self),), out, stream)

    def _run(self, inputs: dict[str, Any], shape: tuple[int, ...], out: Any, stream: object) -> Any:
        result: Array
        if out is not None:
            result = arguments.output(out, shape, self.dtype, inputs)
        elif any(isinstance(array, DeviceArray) for array in inputs.values()):
            result = runtime.empty(shape, self.dtype)
        else:
            result = np.empty(shape, self.dtype)
        if self._gpu is not None:
            self._gpu.run(inputs["X"], inputs.get("y"), inputs["params"], result, stream)
        else:
            assert isinstance(result, np.ndarray)
            (reference.loss if "y" in inputs else reference.evaluate)(self.postfix, **inputs, out=result)
        return result if out is None else out

    def _check_placement(self, stream: object, **arrays: object) -> None:
        if self._gpu is not None:
            return
        if stream is not None:
            raise ArgumentError('stream has no meaning for a batch with device="cpu"')
        for name, array in arrays.items():
            if runtime.is_device_array(array):
                raise ArgumentError(f'{name} is on the GPU, but the batch has device="cpu"')


def _float_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        if dtype is not None and np.dtype(dtype) in (np.float32, np.float64):
            return np.dtype(dtype)
    except TypeError:
        pass
    raise ArgumentError(f"dtype must be 'float32' or 'float64', not {dtype!r}")
