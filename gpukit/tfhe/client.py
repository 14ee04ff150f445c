"""The secret key, and the keys that are made from it."""

import math
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpukit.errors import ArgumentError, FileError
from gpukit.files import PathLike
from gpukit.runtime.checks import find_gpu, integer
from gpukit.tfhe import checks, encryption, file, noise, packing
from gpukit.tfhe.bounds import Tracker, require_reliable
from gpukit.tfhe.checks import WORD, Keyed
from gpukit.tfhe.ciphertexts import LESS_NOISE, Ciphertexts, encode
from gpukit.tfhe.integers import blocks
from gpukit.tfhe.integers.array import Integers
from gpukit.tfhe.packing import Packed, PackingKey
from gpukit.tfhe.parameters import Parameters, decomposition
from gpukit.tfhe.polynomials import Words
from gpukit.tfhe.randomness import Randomness
from gpukit.tfhe.server import ServerKey
from gpukit.tfhe.wop import residues


class ClientKey(Keyed):
    """The two secrets, which never go to the GPU. `keygen` makes one."""

    def __init__(self, parameters: Parameters, key_id: str, small: object, large: object) -> None:
        super().__init__(parameters, key_id)
        shapes = _secret_shapes(parameters)
        self._small = np.array(checks.words(small, "the small secret", *shapes[0]))
        self._large = np.array(checks.words(large, "the large secret", *shapes[1]))
        if max(self._small.max(), self._large.max()) > 1:
            raise ArgumentError("a secret must hold only zeros and ones")
        self._random = Randomness()

    @overload
    def encrypt(self, messages: ArrayLike, *, max: int | None = None) -> Ciphertexts: ...

    @overload
    def encrypt(self, messages: ArrayLike, *, dtype: DTypeLike) -> Integers: ...

    def encrypt(
        self, messages: ArrayLike, *, max: int | None = None, dtype: DTypeLike | None = None
    ) -> Ciphertexts | Integers:
        """Encrypt an array of any shape, on the host.

        With a `dtype` such as "uint64", it gives `Integers` of that type. Otherwise it gives `Ciphertexts` of messages
        from 0 to 2^message_bits - 1. For those, `max` declares a smaller bound, which is public. Sums that stay within
        the bits are looked up twice as fast.
        """
        p = self.parameters
        if dtype is not None:
            if max is not None:
                raise ArgumentError("max is for single messages; the range of integers is that of their dtype")
            blocks.require_room(p)
            form = blocks.Format.of(kind := blocks.integer_dtype(dtype))
            numbers = checks.integers(messages, "messages", form.low, form.high, f" that {kind} has").astype(kind)
            return Integers(p, self.key_id, self._lwe(blocks.encode(numbers)), kind)
        most = 2**p.message_bits - 1 if max is None else integer(max, "max", 0, 2**p.message_bits - 1)
        checked = checks.integers(checks.messages(messages, "messages", p), "messages", 0, most, " that max allows")
        words = self._lwe(encode(p, checked))
        return Ciphertexts(p, self.key_id, words, bounds=Tracker.fresh(checked.shape, 0, most, p.glwe_noise.variance))

    def decrypt(self, ciphertexts: Ciphertexts | Packed | Integers) -> NDArray[Any]:
        """Return integers in their own type, or else messages modulo 2^message_bits, as int64."""
        p, phases, refusal = self.parameters, self._phases(ciphertexts), "ciphertexts cannot be decrypted"
        if isinstance(ciphertexts, Integers):
            return blocks.decode(phases, ciphertexts.dtype)
        bounds = ciphertexts.bounds
        require_reliable(
            p, bounds.std**2, math.log2(max(p.moduli) / 2) if p.is_wop else p.message_bits, refusal, LESS_NOISE
        )
        if p.is_wop:
            residues.require_distinct(p, bounds, refusal)
            return np.asarray(residues.messages(p, residues.nearest(p, phases), bounds.low))
        nearest = (phases.ravel() + np.uint64(2 ** (p.message_shift - 1))).view(np.int64) >> p.message_shift
        return np.asarray(nearest % 2**p.message_bits).reshape(ciphertexts.shape)

    def noise(self, ciphertexts: Ciphertexts | Packed | Integers) -> NDArray[np.float64]:
        """Return each one's distance from its nearest message, on the torus. It gives away the secret.

        Integers have a last axis for their blocks, and the messages of WoP-PBS one for their residues.
        """
        p, phases = self.parameters, self._phases(ciphertexts)
        steps = 2 * blocks.ENTRIES if isinstance(ciphertexts, Integers) else p.moduli or 2 ** (p.message_bits + 1)
        errors = np.multiply(phases, np.array(steps, WORD)).view(np.int64)
        return np.asarray(np.ldexp(errors.astype(np.float64), -64) / steps)

    def server_key(self, device: str = "cuda") -> ServerKey:
        """A new one each time. All of them work on this key's ciphertexts."""
        find_gpu(device)
        p = self.parameters
        makings = p, self._small, self._large, self._random
        keys = encryption.keyswitch_key(*makings), encryption.bootstrap_key(*makings)
        return ServerKey(p, self.key_id, *keys, device, circuit_key=encryption.circuit_key(p, *makings[2:]))

    def packing_key(
        self, device: str = "cuda", *, base_log: int | None = None, levels: int | None = None
    ) -> PackingKey:
        """Make a packing key, with the bootstrap's decomposition unless another is given."""
        p = self.parameters
        split = decomposition(
            p.bootstrap_base_log if base_log is None else base_log, p.bootstrap_levels if levels is None else levels
        )
        packing.key_shape(p, split[1])
        find_gpu(device)
        key = encryption.glwe(encryption.gadget(self._large.ravel(), *split), self._large, p.glwe_noise, self._random)
        return PackingKey(p, self.key_id, key, *split, device)

    def save(self, path: PathLike) -> None:
        """Write the secret key to a file, which has mode 0600 and is not encrypted."""
        file.write(path, "client key", self, {}, self._small, self._large)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a key. It encrypts with the operating system's randomness, even if it came from a seed."""
        parameters, key_id, _, (small, large) = file.read(path, "client key", lambda p, _: _secret_shapes(p))
        try:
            return cls(parameters, key_id, small, large)
        except ArgumentError as error:
            raise FileError(f"{path} is damaged: {error}") from None

    def _lwe(self, plains: Words) -> Words:
        return encryption.lwe(plains, self._large.ravel(), self.parameters.glwe_noise, self._random)

    def _phases(self, ciphertexts: Ciphertexts | Packed | Integers) -> Words:
        checks.expect(ciphertexts, "ciphertexts", Ciphertexts, Packed, Integers)
        self._admit(ciphertexts, "ciphertexts")
        words = np.asarray(ciphertexts.words)
        if isinstance(ciphertexts, Packed):
            phases = encryption.glwe_phases(words, self._large).ravel()
            return phases[: math.prod(ciphertexts.shape)].reshape(ciphertexts.shape)
        secret = self._small if isinstance(ciphertexts, Ciphertexts) and ciphertexts.small else self._large.ravel()
        return encryption.lwe_phases(words.reshape(-1, secret.size + 1), secret).reshape(words.shape[:-1])

    def _facts(self) -> list[str]:
        return ["from a seed, for tests only"] * self._random.seeded


def keygen(parameters: Parameters, seed: int | None = None, device: str = "cuda") -> tuple[ClientKey, ServerKey]:
    """New keys, from the operating system's randomness.

    A `seed` is for tests only, and warns. It fixes the keys and every encryption, so whoever has it has the secret.
    """
    checks.expect(parameters, "parameters", Parameters)
    if not parameters.insecure and (weakness := noise.weakness(parameters)):
        raise ArgumentError(
            f"these parameters have less than 128 bits of security: {weakness}; take a named set or one from "
            "tfhe.optimize, or for a test declare them with Parameters(..., insecure=True)"
        )
    find_gpu(device)
    random = Randomness(seed)
    small, large = (random.bits(*shape) for shape in _secret_shapes(parameters))
    client = ClientKey(parameters, random.bytes(checks.ID_BYTES).hex(), small, large)
    client._random = random
    return client, client.server_key(device)


def _secret_shapes(p: Parameters) -> file.Shapes:
    return [(p.lwe_dimension,), (p.glwe_dimension, p.polynomial_size)]
