"""The key that computes on ciphertexts."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpukit import runtime
from gpukit.errors import ArgumentError
from gpukit.files import PathLike
from gpukit.runtime import Array, Call, ContextGuard, DeviceArray, Operands
from gpukit.runtime.checks import find_gpu
from gpukit.tfhe import checks, cuda, file, noise
from gpukit.tfhe.bounds import Bounds, Tracker, require_reliable
from gpukit.tfhe.checks import WORD, Keyed
from gpukit.tfhe.ciphertexts import LESS_NOISE, Ciphertexts, admit
from gpukit.tfhe.evaluator import Evaluator
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Words
from gpukit.tfhe.wop import residues
from gpukit.tfhe.wop.lookup import WopLookup

Table = Callable[[int], int] | Sequence[Callable[[int], int]] | ArrayLike | DeviceArray

_MINUS_A_QUARTER = np.uint64(3 * 2**62)

_entered: ContextVar[tuple["ServerKey", ...]] = ContextVar("servers", default=())


class ServerKey(Keyed):
    """The keyswitch and bootstrap keys, prepared for a device. It holds no secret.

    Within `with server:`, it is the key that operations on `Integers` use.

    A `table` is a function of one message, or its values for all the messages; or it is one of those for each
    ciphertext. With a `precision`, it is indexed by only so many top bits of a message, whose other bits must be 0.
    `out` is an earlier result of the same kind and shape, or an array for its words.

    A lookup gives the entry of the message modulo 2^message_bits. If the ciphertexts' bounds let a value reach the
    padding bit, that takes one more bootstrap. Its table has a quarter of the modulus in every entry, which comes out
    negated where the bit is set. Adding that result, less a quarter, clears the bit.
    """

    def __init__(
        self,
        parameters: Parameters,
        key_id: str,
        keyswitch_key: object,
        bootstrap_key: object,
        device: str = "cuda",
        *,
        circuit_key: object = None,
    ) -> None:
        super().__init__(parameters, key_id)
        p, self.device, self._gpu = parameters, device, find_gpu(device)
        if p.is_wop == (circuit_key is None):
            raise ArgumentError("circuit_key must be given for WoP-PBS, and for no other parameters")
        given = zip((keyswitch_key, bootstrap_key, circuit_key), _key_shapes(p).items(), strict=False)
        self._keys = [np.asarray(checks.words(key, name, *shape)) for key, (name, shape) in given]
        self.keyswitch_key, self.bootstrap_key = self._keys[:2]
        self.circuit_key = self._keys[2] if p.is_wop else None
        self._evaluator = Evaluator(p, self.keyswitch_key, self.bootstrap_key, device)
        self._switch, self._prepared = self._evaluator.switch, self._evaluator.prepared
        self._wop = None if self.circuit_key is None else WopLookup(self._evaluator, self.circuit_key)
        self._quarters: Array = np.full(0 if p.is_wop else 2**p.message_bits, 2 ** (p.message_bits - 1), WORD)
        if self._gpu:
            with ContextGuard(self._gpu):
                self._quarters = runtime.to_device(self._quarters)
        self._from_lookup, self._from_keyswitch = noise.lookup_variance(p), noise.keyswitch_variance(p)

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _entered.set(_entered.get()[:-1])

    @property
    def device_bytes(self) -> int:
        return self._evaluator.device_bytes + (self._wop.device_bytes if self._wop else 0)

    def to(self, device: str) -> Self:
        """Return the same keys, prepared for that device."""
        if device == self.device:
            return self
        keys = self.keyswitch_key, self.bootstrap_key
        return type(self)(self.parameters, self.key_id, *keys, device, circuit_key=self.circuit_key)

    def apply(
        self,
        ciphertexts: Ciphertexts,
        table: Table,
        *,
        precision: int | None = None,
        out: object = None,
        stream: object = None,
    ) -> Ciphertexts:
        """Look up the messages, by a keyswitch and then a bootstrap. `out` may be `ciphertexts` itself."""
        admit(self, ciphertexts)
        if precision is not None:
            checks.refuse_wop(self.parameters, "precision=")
        return self._look_up(ciphertexts, table, precision, out, stream)

    def keyswitch(self, ciphertexts: Ciphertexts, *, out: object = None, stream: object = None) -> Ciphertexts:
        """Return the same messages, under the small key."""
        checks.refuse_wop(self.parameters, "separate keyswitch")
        admit(self, ciphertexts)
        tracker = ciphertexts._tracker.with_noise(self._from_keyswitch)
        refusal = "after a keyswitch, the ciphertexts could be neither decrypted nor looked up"
        require_reliable(self.parameters, tracker.bounds.std**2, 1, refusal, LESS_NOISE)
        words = self._switch(ciphertexts.words, out=self._words_of(out, small=True), stream=stream)
        return self._result(words, tracker, out, small=True)

    def bootstrap(
        self,
        ciphertexts: Ciphertexts,
        table: Table,
        *,
        precision: int | None = None,
        out: object = None,
        stream: object = None,
    ) -> Ciphertexts:
        """Look up messages that are under the small key. The results are under the large one, with fresh noise."""
        checks.refuse_wop(self.parameters, "separate bootstrap")
        admit(self, ciphertexts, small=True)
        return self._look_up(ciphertexts, table, precision, out, stream)

    def save(self, path: PathLike) -> None:
        file.write(path, "server key", self, {}, *self._keys)

    @classmethod
    def load(cls, path: PathLike, device: str = "cuda") -> Self:
        find_gpu(device)
        p, key_id, _, keys = file.read(path, "server key", lambda p, _: list(_key_shapes(p).values()))
        return cls(p, key_id, keys[0], keys[1], device, circuit_key=keys[2] if p.is_wop else None)

    def _look_up(
        self, ciphertexts: Ciphertexts, table: Table, precision: int | None, out: object, stream: object
    ) -> Ciphertexts:
        p, operands, shape = self.parameters, Operands(self._gpu or "cpu", stream), ciphertexts.shape
        source: Array = operands.input(ciphertexts.words, "ciphertexts")
        lookups = checks.table(table, p, shape, precision, operands)
        bounds, room = ciphertexts.bounds, self._words_of(out, small=False)
        self._check_noise(bounds, lookups.shape[-1].bit_length() - 1, small=ciphertexts.small)
        over = "" if ciphertexts.small else "ciphertexts"
        result = operands.output(room, "out", (*source.shape[:-1], p.large_dimension + 1), WORD, over=over)
        if self._gpu:
            with operands.call() as call:
                listed = isinstance(lookups, np.ndarray) and not isinstance(table, np.ndarray)
                entries = call.constant(np.asarray(lookups)) if listed else call.input(lookups)
                self._on_gpu(call, call.input(source), entries, bounds, call.output(result), small=ciphertexts.small)
        else:
            assert isinstance(result, np.ndarray)
            rows = np.reshape(source, (-1, *source.shape[len(shape) :]))
            result[...] = self._on_cpu(rows, lookups, bounds, small=ciphertexts.small).reshape(result.shape)
        low, high = 0, 2**p.message_bits - 1
        if isinstance(lookups, np.ndarray):
            low, high = lookups.min(axis=-1), lookups.max(axis=-1)
        filled = ciphertexts if out is ciphertexts.words else out
        return self._result(result, Tracker.fresh(shape, low, high, self._from_lookup), filled, small=False)

    def _check_noise(self, bounds: Bounds, precision: int, *, small: bool) -> None:
        p, refusal, remedy = self.parameters, "ciphertexts cannot be looked up", LESS_NOISE
        if p.is_wop:
            residues.require_distinct(p, bounds, refusal)
            require_reliable(p, *noise.reading(p, bounds.std**2), refusal, remedy)
            return
        switches = self._from_keyswitch + noise.modulus_switch_variance(p)
        variance = bounds.std**2 + switches - small * self._from_keyswitch
        if not bounds.fit(p):
            variance += self._from_lookup + small * self._from_keyswitch
            refusal += (
                f" after a bootstrap to clear the padding bit, which values from {bounds.low} to {bounds.high} need"
            )
            remedy = f"declare smaller bounds with encrypt(..., max=), or {'use apply' if small else LESS_NOISE}"
        inherent = "these parameters are too noisy for any such lookup, so take others, or raise their `failure`"
        require_reliable(p, switches, precision, "ciphertexts cannot be looked up", inherent)
        require_reliable(p, variance, precision, refusal, remedy)

    def _on_gpu(
        self, call: Call, words: DeviceArray, tables: DeviceArray, bounds: Bounds, out: DeviceArray, *, small: bool
    ) -> None:
        assert self._prepared
        if self._wop:
            self._wop.on_gpu(call, words, tables, bounds.low, out)
            return
        if not bounds.fit(self.parameters):
            words = self._cleared_on_gpu(call, words, tables.shape[-1], small=small)
        self._prepared.bootstrap(call, words if small else self._switched_on_gpu(call, words), tables, out)

    def _on_cpu(self, rows: Words, tables: Array, bounds: Bounds, *, small: bool) -> Words:
        if self._wop:
            return self._wop.on_cpu(rows, np.reshape(tables, (-1, tables.shape[-1])).view(WORD), bounds.low)
        if not bounds.fit(self.parameters):
            rows = self._cleared_on_cpu(rows, tables.shape[-1], small=small)
        return self._bootstrap_on_cpu(rows if small else self._switch(rows), tables)

    def _cleared_on_gpu(self, call: Call, words: DeviceArray, entries: int, *, small: bool) -> DeviceArray:
        assert self._prepared
        assert isinstance(self._quarters, DeviceArray)
        signs = call.scratch((*words.shape[:-1], self.parameters.large_dimension + 1), WORD)
        source = words if small else self._switched_on_gpu(call, words)
        with call.reusing_scratch():
            self._prepared.bootstrap(call, source, self._quarters[:entries], signs)
        signs, cleared = self._switched_on_gpu(call, signs) if small else signs, call.scratch(words.shape, WORD)
        cuda.combine(call, words, np.array(1, WORD), signs, 1, np.array(_MINUS_A_QUARTER), cleared)
        return cleared

    def _switched_on_gpu(self, call: Call, words: DeviceArray) -> DeviceArray:
        small = call.scratch((*words.shape[:-1], self.parameters.lwe_dimension + 1), WORD)
        self._switch.launch(call, words, small)
        return small

    def _cleared_on_cpu(self, rows: Words, entries: int, *, small: bool) -> Words:
        signs = self._bootstrap_on_cpu(rows if small else self._switch(rows), np.asarray(self._quarters)[:entries])
        cleared: Words = rows + (self._switch(signs) if small else signs)
        cleared[:, -1] += _MINUS_A_QUARTER
        return cleared

    def _bootstrap_on_cpu(self, rows: Words, lookups: Array) -> Words:
        entries = np.reshape(lookups, (-1, lookups.shape[-1])).view(WORD) << np.uint64(self.parameters.message_shift)
        return self._evaluator.bootstrap_on_cpu(rows, entries)[0]  # type: ignore[no-any-return]

    def _result(self, words: object, tracker: Tracker, out: object, *, small: bool) -> Ciphertexts:
        """Wrap the words. Ciphertexts given as `out` get the new bounds, as do the batches that they are views of."""
        if isinstance(out, Ciphertexts):
            out._tracker.overwrite(tracker)
            tracker = out._tracker
        return Ciphertexts(self.parameters, self.key_id, words, small=small, bounds=tracker)

    def _words_of(self, out: Any, *, small: bool) -> object:
        if not isinstance(out, Ciphertexts):
            return out
        admit(self, out, "out", small=small)
        return out.words

    def _facts(self) -> list[str]:
        return [f"on {self.device}"]


def current_server() -> ServerKey:
    """Return the key of the innermost `with server:` of this thread."""
    if not (entered := _entered.get()):
        raise ArgumentError(
            "computing on encrypted integers needs a server key: put it in `with server:`, in this thread"
        )
    return entered[-1]


def _key_shapes(p: Parameters) -> dict[str, tuple[int, ...]]:
    shapes = {"keyswitch_key": p.keyswitch_key_shape, "bootstrap_key": p.bootstrap_key_shape}
    return shapes | ({"circuit_key": p.circuit_key_shape} if p.is_wop else {})
