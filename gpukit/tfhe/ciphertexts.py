"""A batch of LWE ciphertexts, and the arithmetic that needs no key."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpukit import runtime
from gpukit.errors import ArgumentError
from gpukit.files import PathLike
from gpukit.runtime import Operands
from gpukit.tfhe import checks, cuda, file
from gpukit.tfhe.batch import Batch
from gpukit.tfhe.bounds import Bounds, Tracker, require_reliable
from gpukit.tfhe.checks import WORD, Keyed
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Words
from gpukit.tfhe.wop import residues

LESS_NOISE = (
    "use smaller weights, or a lookup between the steps, or choose parameters for these weights with "
    "tfhe.optimize(precision, norm)"
)


class Ciphertexts(Batch):
    """Encrypted messages, in a batch of any shape. `words` adds an axis for the mask and then the body.

    In WoP-PBS, a message is a ciphertext for each residue, and `words` has an axis for those too.

    They are under the large key, or the `small` one after a keyswitch. `+`, `-` and `*` take plain integers or arrays
    of them, and `+` and `-` ciphertexts of the same shape too. They run where the words are.

    Words from elsewhere should come with their `bounds`. Without, they are taken as `Bounds.assumed` says.
    """

    __array_ufunc__ = None  # so that NumPy leaves `array * ciphertexts` to this class

    def __init__(
        self,
        parameters: Parameters,
        key_id: str,
        words: object,
        *,
        small: bool = False,
        bounds: Bounds | Tracker | None = None,
    ) -> None:
        checks.expect(parameters, "parameters", Parameters)
        self.small = bool(small)
        super().__init__(parameters, key_id, words, _element_shape(parameters, self.small))
        if not isinstance(bounds, Tracker):
            checks.expect(bounds := bounds or Bounds.assumed(parameters, small=self.small), "bounds", Bounds)
            bounds = Tracker.within(self.shape, bounds)
        self._tracker = bounds

    @property
    def bounds(self) -> Bounds:
        """The public bounds, which follow from the operations alone and so say nothing more of the messages."""
        return self._tracker.bounds

    def to_device(self) -> Self:
        return self if self.on_device else self._with(runtime.to_device(self.words), self._tracker.copy())

    def to_host(self) -> Self:
        return self._with(np.asarray(self.words), self._tracker.copy() if self.on_device else self._tracker)

    def save(self, path: PathLike) -> None:
        details = {"shape": self.shape, "small": self.small, "bounds": dataclasses.asdict(self.bounds)}
        file.write(path, "ciphertexts", self, details, self.words)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file onto the host."""

        def shapes(p: Parameters, details: file.Details) -> file.Shapes:
            checks.expect(details["small"], "small", bool)
            details["bounds"] = Bounds(**details["bounds"])
            return [(*file.batch_shape(details), *_element_shape(p, details["small"]))]

        parameters, key_id, details, [words] = file.read(path, "ciphertexts", shapes)
        return cls(parameters, key_id, words, small=details["small"], bounds=details["bounds"])

    def __bool__(self) -> bool:
        raise ArgumentError("a ciphertext has no truth value; decrypt it, or choose with a lookup table")

    def __eq__(self, other: object) -> bool:
        raise ArgumentError("ciphertexts cannot be compared with ==; decrypt them, or look up their difference")

    def __getitem__(self, index: Any) -> Self:
        """Index the batch as NumPy would. On the GPU, only an integer or a slice is taken, and gives a view."""
        if isinstance(self.words, np.ndarray):
            indices = self._index_of_words(index)
            return self._with(self.words[indices], self._tracker[indices[: -len(self._element)]])
        if not (self.shape and isinstance(index, (int, np.integer, slice))):
            raise ArgumentError("a batch of ciphertexts on the GPU takes only an integer or a slice; see to_host()")
        return self._with(self.words[index], self._tracker[index,])

    def __add__(self, other: object) -> Self:
        return self._combine(1, other, 1)

    def __sub__(self, other: object) -> Self:
        return self._combine(1, other, -1)

    def __rsub__(self, other: object) -> Self:
        return self._combine(-1, other, 1)

    def __neg__(self) -> Self:
        return self._combine(-1, 0, 1)

    def __mul__(self, factor: object) -> Self:
        if isinstance(factor, Ciphertexts):
            raise ArgumentError("ciphertexts can be multiplied only by plain integers; a product needs lookup tables")
        return self._combine(factor, 0, 1)

    __radd__, __rmul__ = __add__, __mul__

    def _combine(self, factor: object, other: object, sign: int) -> Self:
        """Return factor * self + sign * other."""
        p, operands = self.parameters, Operands()
        weights = self._for_each(checks.integers(factor, "the factor", -(2**63), 2**63 - 1), "the factor")
        factors = self._for_words(weights.view(WORD)[..., None] if p.is_wop and weights.ndim else weights.view(WORD))
        own, others, plains = operands.input(self.words, "words"), None, np.zeros((), WORD)
        if isinstance(other, Ciphertexts):
            self._admit(other, "the other operand")
            if other.small != self.small:
                raise ArgumentError("one operand is under the small key, and the other under the large one")
            if other.shape != self.shape:
                raise ArgumentError(f"the operands have the shapes {self.shape} and {other.shape}, which must be equal")
            others = operands.input(other.words, "other words")
            tracker = self._tracker.affine(weights).plus(other._tracker.affine(sign))
        else:
            terms = self._for_each(checks.messages(other, "the plain operand", p, signed=True), "the plain operand")
            plains = self._for_words(encode(p, sign * terms))
            tracker = self._tracker.affine(weights, sign * terms)
        # One bit has the widest margin. A decryption or a lookup checks its own.
        refusal = "the result could be neither decrypted nor looked up"
        require_reliable(p, tracker.bounds.std**2, 1, refusal, LESS_NOISE)
        if not operands.on_device:
            words = np.asarray(own) * factors[..., None]
            words[..., -1:] += plains[..., None]
            return self._with(
                words if others is None else (np.add if sign > 0 else np.subtract)(words, others), tracker
            )
        result = operands.output(None, "out", own.shape, WORD)
        with operands.call() as call:
            second = None if others is None else call.input(others)
            cuda.combine(call, call.input(own), factors, second, sign, plains, call.output(result))
        return self._with(result, tracker)

    def _for_each(self, numbers: NDArray[np.int64], name: str) -> NDArray[np.int64]:
        """Return one number for the whole batch, or one for each message."""
        try:
            return np.broadcast_to(numbers, self.shape) if numbers.ndim else numbers
        except ValueError:
            raise ArgumentError(f"{name} has the shape {numbers.shape}, but the ciphertexts {self.shape}") from None

    def _for_words(self, words: Words) -> Words:
        """Return one word for the whole batch, or one for each ciphertext."""
        return np.broadcast_to(words, self.words.shape[:-1]) if words.ndim else words

    def _with(self, words: object, tracker: Tracker) -> Self:
        return type(self)(self.parameters, self.key_id, words, small=self.small, bounds=tracker)

    def _facts(self) -> list[str]:
        bounds = self.bounds
        facts = [f"shape {self.shape}", f"from {bounds.low} to {bounds.high}"]
        return [*facts, *["under the small key"] * self.small, *["on the GPU"] * self.on_device]


def admit(key: Keyed, ciphertexts: Ciphertexts, name: str = "ciphertexts", *, small: bool = False) -> None:
    """Refuse all but ciphertexts that belong to `key`, under its large or its `small` secret."""
    checks.expect(ciphertexts, name, Ciphertexts)
    key._admit(ciphertexts, name)
    if ciphertexts.small != small:
        way = "small key, as `keyswitch` gives them" if small else "large key, as `encrypt` and `bootstrap` give them"
        raise ArgumentError(f"{name} must be under the {way}")


def encode(p: Parameters, messages: NDArray[np.int64]) -> Words:
    """Return the word that each ciphertext of a message adds to its body."""
    return residues.encode(p, messages) if p.is_wop else np.asarray(messages << p.message_shift).view(WORD)


def _element_shape(p: Parameters, small: bool) -> tuple[int, ...]:
    if p.is_wop and small:
        raise ArgumentError("the ciphertexts of WoP-PBS are always under the large key")
    return *[len(p.moduli)] * p.is_wop, (p.lwe_dimension if small else p.large_dimension) + 1
