"""Many messages in one GLWE ciphertext, which is far smaller to store or to send back."""

import dataclasses
import math
from typing import Self

import numpy as np

from gpukit.files import PathLike
from gpukit.runtime import Array, DeviceArray, Operands, ceil_div
from gpukit.runtime.checks import find_gpu
from gpukit.tfhe import checks, file, noise, reference
from gpukit.tfhe.bounds import Bounds, require_reliable
from gpukit.tfhe.checks import WORD, Keyed
from gpukit.tfhe.ciphertexts import Ciphertexts, admit
from gpukit.tfhe.parameters import Parameters, check_key_size, decomposition
from gpukit.tfhe.switching import KeyswitchKey


class Packed(Keyed):
    """A batch of this `shape`, in the coefficients of GLWE ciphertexts. `words` is by ciphertext and polynomial."""

    def __init__(
        self, parameters: Parameters, key_id: str, words: object, shape: tuple[int, ...], bounds: Bounds | None = None
    ) -> None:
        super().__init__(parameters, key_id)
        self.bounds = bounds or Bounds.assumed(parameters)
        checks.expect(self.bounds, "bounds", Bounds)
        self.shape = file.batch_shape({"shape": list(shape)})
        self.words = checks.words(words, "words", *_packed_shape(parameters, self.shape))

    def unpack(self) -> Ciphertexts:
        """Return the ciphertexts, on the host. It needs no key, and adds no noise."""
        p, glwes, count = self.parameters, np.asarray(self.words), math.prod(self.shape)
        rows = np.empty((count, p.large_dimension + 1), WORD)
        for start in range(0, count, reference.BATCH):
            places = np.arange(start, min(start + reference.BATCH, count))
            rows[places] = reference.extract(glwes[places // p.polynomial_size], places % p.polynomial_size)
        return Ciphertexts(p, self.key_id, rows.reshape(*self.shape, rows.shape[1]), bounds=self.bounds)

    def save(self, path: PathLike) -> None:
        details = {"shape": self.shape, "bounds": dataclasses.asdict(self.bounds)}
        file.write(path, "packed ciphertexts", self, details, self.words)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file onto the host."""

        def shapes(p: Parameters, details: file.Details) -> file.Shapes:
            details["bounds"] = Bounds(**details["bounds"])
            return [_packed_shape(p, file.batch_shape(details))]

        parameters, key_id, details, [words] = file.read(path, "packed ciphertexts", shapes)
        return cls(parameters, key_id, words, details["shape"], details["bounds"])

    def _facts(self) -> list[str]:
        return [f"shape {self.shape}"]


class PackingKey(Keyed):
    """The key of a packing keyswitch, prepared for a device. It holds no secret."""

    def __init__(
        self, parameters: Parameters, key_id: str, key: object, base_log: int, levels: int, device: str = "cuda"
    ) -> None:
        super().__init__(parameters, key_id)
        self.base_log, self.levels = decomposition(base_log, levels)
        self.key = np.asarray(checks.words(key, "key", *key_shape(parameters, self.levels)))
        self.device, self._switch = device, KeyswitchKey(self.key, base_log, levels, device)

    def pack(self, ciphertexts: Ciphertexts, *, out: object = None, stream: object = None) -> Packed:
        """Pack the ciphertexts. `out` is an earlier result of the same shape, or an array for its words."""
        admit(self, ciphertexts)
        if isinstance(out, Packed):
            self._admit(out, "out")
        p, operands, before = self.parameters, Operands(self._switch.gpu or "cpu", stream), ciphertexts.bounds
        variance = before.std**2 + noise.packing_variance(p, self.base_log, self.levels, ciphertexts.size)
        remedy = "look them up first, or make the packing key with more levels"
        require_reliable(p, variance, p.message_bits, "packed, the ciphertexts could not be decrypted", remedy)
        source = operands.input(ciphertexts.words, "ciphertexts")
        result = operands.output(
            out.words if isinstance(out, Packed) else out, "out", _packed_shape(p, ciphertexts.shape), WORD
        )
        if isinstance(result, np.ndarray) and operands.on_cpu:
            for i, rows in enumerate(_runs(source, p.polynomial_size)):
                result[i] = self._switch(rows)
        else:
            with operands.call() as call:
                target = call.output(result)
                for i, rows in enumerate(_runs(call.input(source), p.polynomial_size)):
                    self._switch.launch(call, rows, target[i])
        bounds = dataclasses.replace(before, std=math.sqrt(variance))
        if isinstance(out, Packed):
            out.bounds = bounds
        return Packed(p, self.key_id, result, ciphertexts.shape, bounds)

    def save(self, path: PathLike) -> None:
        file.write(path, "packing key", self, {"base_log": self.base_log, "levels": self.levels}, self.key)

    @classmethod
    def load(cls, path: PathLike, device: str = "cuda") -> Self:
        find_gpu(device)
        parameters, key_id, details, [key] = file.read(
            path, "packing key", lambda p, given: [key_shape(p, decomposition(given["base_log"], given["levels"])[1])]
        )
        return cls(parameters, key_id, key, details["base_log"], details["levels"], device)

    def _facts(self) -> list[str]:
        return [f"on {self.device}"]


def key_shape(p: Parameters, levels: int) -> tuple[int, ...]:
    checks.refuse_wop(p, "packing")
    shape = p.large_dimension, levels, p.glwe_dimension + 1, p.polynomial_size
    check_key_size("packing key", shape)
    return shape


def _packed_shape(p: Parameters, shape: tuple[int, ...]) -> tuple[int, ...]:
    return ceil_div(math.prod(shape), p.polynomial_size), p.glwe_dimension + 1, p.polynomial_size


def _runs(words: Array, length: int) -> list[Array]:
    """Split contiguous ciphertexts into matrices of up to `length` rows."""
    shape = math.prod(words.shape[:-1]), words.shape[-1]
    rows = (
        dataclasses.replace(words, shape=shape, strides=()) if isinstance(words, DeviceArray) else words.reshape(shape)
    )
    return [rows[start : start + length] for start in range(0, shape[0], length)]
