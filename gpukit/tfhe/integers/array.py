"""An array of encrypted integers, with NumPy's operators."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from gpukit import runtime
from gpukit.errors import ArgumentError
from gpukit.files import PathLike
from gpukit.runtime import DeviceArray, Operands
from gpukit.tfhe import cuda_program, file
from gpukit.tfhe.batch import Batch
from gpukit.tfhe.checks import WORD
from gpukit.tfhe.integers import blocks, compiler
from gpukit.tfhe.integers.blocks import Format
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.program import Indices


def _operations() -> Any:
    from gpukit.tfhe.integers import operations  # they make arrays of this class

    return operations


def _operator(function: np.ufunc, *, reflected: bool = False) -> Callable[..., "Integers"]:
    def method(*operands: object) -> "Integers":
        return _operations().compute(function, *operands[:: -1 if reflected else 1])  # type: ignore[no-any-return]

    return method


class Integers(Batch):
    """Encrypted integers or bools of one `dtype`, in an array of any shape. `client.encrypt(..., dtype=)` makes them.

    Within `with server:`, they take `+ - *`, comparisons, `& | ^ ~` and `<< >>` as NumPy's arrays do, with each other
    or with plain integers. `words` adds an axis for the blocks of 2 bits, and one for each block's mask and body.
    """

    def __init__(self, parameters: Parameters, key_id: str, words: object, dtype: DTypeLike) -> None:
        self.dtype = blocks.integer_dtype(dtype)
        super().__init__(parameters, key_id, words, element_shape(parameters, self.dtype))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def to_device(self) -> Self:
        return self if self.on_device else self._with(runtime.to_device(self.words))

    def to_host(self) -> Self:
        return self._with(np.asarray(self.words))

    def save(self, path: PathLike) -> None:
        file.write(path, "integers", self, {"shape": self.shape, "dtype": self.dtype.name}, self.words)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file onto the host."""

        def shapes(p: Parameters, details: file.Details) -> file.Shapes:
            return [(*file.batch_shape(details), *element_shape(p, blocks.integer_dtype(details["dtype"])))]

        parameters, key_id, details, [words] = file.read(path, "integers", shapes)
        return cls(parameters, key_id, words, details["dtype"])

    def astype(self, dtype: DTypeLike) -> "Integers":
        """Convert as NumPy does: a narrower type wraps, and bool is whether a number is not 0."""
        return _operations().astype(self, dtype)  # type: ignore[no-any-return]

    def sum(
        self,
        axis: int | tuple[int, ...] | None = None,
        dtype: DTypeLike | None = None,
        out: "Integers | None" = None,
        keepdims: bool = False,
        *,
        stream: object = None,
    ) -> "Integers":
        """Add up as NumPy does, by default in 64 bits."""
        return _operations().total(self, axis, dtype, out, keepdims, stream)  # type: ignore[no-any-return]

    def reshape(self, *shape: Any) -> Self:
        try:
            elements = self._elements().reshape(*shape)
        except (ValueError, TypeError) as error:
            raise ArgumentError(str(error)) from None
        if isinstance(self.words, DeviceArray) and self.words.contiguous:
            return self._with(replace(self.words, shape=(*elements.shape, *self._element), strides=()))
        return self._take(elements)

    def __getitem__(self, index: Any) -> Self:
        """Index as NumPy would. On the GPU, an integer or a slice gives a view, and any other index a copy."""
        if isinstance(self.words, np.ndarray):
            return self._with(self.words[self._index_of_words(index)])
        if self.shape and (type(index) is int or isinstance(index, (np.integer, slice))):
            return self._with(self.words[index])
        return self._take(np.asarray(self._elements()[index]))

    def __bool__(self) -> NoReturn:
        raise ArgumentError("an encrypted integer has no truth value; decrypt it, or choose with tfhe.where")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise ArgumentError("encrypted integers cannot become a NumPy array; decrypt them")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: object, **options: Any) -> "Integers":
        if method != "__call__" or options.keys() - {"out"}:
            raise ArgumentError(f"on encrypted integers, np.{ufunc.__name__} takes only its operands and out=")
        return _operations().compute(ufunc, *operands, out=options.get("out", [None])[0])  # type: ignore[no-any-return]

    def __array_function__(self, function: Any, _: object, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if function.__name__ in ("sum", "reshape", "astype") and arguments[0] is self:
            return getattr(self, function.__name__)(*arguments[1:], **options)
        if function in (np.shape, np.ndim, np.size):
            return function(self._elements(), *arguments[1:], **options)
        return _operations().compute(function, *arguments)

    __add__, __radd__ = _operator(np.add), _operator(np.add, reflected=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, reflected=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, reflected=True)
    __and__, __rand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, reflected=True)
    __or__, __ror__ = _operator(np.bitwise_or), _operator(np.bitwise_or, reflected=True)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, reflected=True)
    __lshift__, __rlshift__ = _operator(np.left_shift), _operator(np.left_shift, reflected=True)
    __rshift__, __rrshift__ = _operator(np.right_shift), _operator(np.right_shift, reflected=True)
    __floordiv__, __mod__ = _operator(np.floor_divide), _operator(np.remainder)  # to be refused by name
    __neg__, __abs__, __invert__ = _operator(np.negative), _operator(np.absolute), _operator(np.invert)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]

    def _elements(self) -> Indices:
        return np.arange(self.size).reshape(self.shape)

    def _take(self, elements: Indices) -> Self:
        if isinstance(self.words, np.ndarray):
            return self._with(self.words.reshape(-1, *self._element)[elements, ...])
        copy, operands = compiler.copy(self._element[0]), Operands()
        source = operands.input(self.words, "words")
        result = operands.output(None, "out", (*elements.shape, *self._element), WORD)
        with operands.call() as call:
            operand = cuda_program.DeviceOperand(call.input(source), elements.ravel())
            cuda_program.run(call, copy, self.parameters, None, [operand], call.output(result))
        return self._with(result)

    def _with(self, words: object) -> Self:
        return type(self)(self.parameters, self.key_id, words, self.dtype)

    def _facts(self) -> list[str]:
        return [self.dtype.name, f"shape {self.shape}", *["on the GPU"] * self.on_device]


def element_shape(p: Parameters, dtype: np.dtype[Any]) -> tuple[int, int]:
    blocks.require_room(p)
    return Format.of(dtype).blocks, p.large_dimension + 1
