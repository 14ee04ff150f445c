"""The key that computes on ciphertexts."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpukit import runtime
from gpukit.files import PathLike
from gpukit.runtime import Array, Call, ContextGuard, DeviceArray, Operands
from gpukit.runtime.checks import find_gpu
from gpukit.tfhe import checks, cuda, file, noise, reference
from gpukit.tfhe.bounds import Bounds, Tracker, require_reliable
from gpukit.tfhe.checks import WORD, Keyed
from gpukit.tfhe.ciphertexts import LESS_NOISE, Ciphertexts, admit
from gpukit.tfhe.cuda_bootstrap import PreparedBootstrapKey
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Words, transform
from gpukit.tfhe.switching import KeyswitchKey

Table = Callable[[int], int] | Sequence[Callable[[int], int]] | ArrayLike | DeviceArray

_MINUS_A_QUARTER = np.uint64(3 * 2**62)


class ServerKey(Keyed):
    """The keyswitch and bootstrap keys, prepared for a device. It holds no secret.

    A `table` is a function of one message, or its values for all the messages; or it is one of those for each
    ciphertext. With a `precision`, it is indexed by only so many top bits of a message, whose other bits must be 0.
    `out` is an earlier result of the same kind and shape, or an array for its words.

    A lookup gives the entry of the message modulo 2^message_bits. If the ciphertexts' bounds let a value reach the
    padding bit, that takes one more bootstrap. Its table has a quarter of the modulus in every entry, which comes out
    negated where the bit is set. Adding that result, less a quarter, clears the bit.
    """

    def __init__(
        self, parameters: Parameters, key_id: str, keyswitch_key: object, bootstrap_key: object, device: str = "cuda"
    ) -> None:
        super().__init__(parameters, key_id)
        p, self.device, self._gpu = parameters, device, find_gpu(device)
        self.keyswitch_key = np.asarray(checks.words(keyswitch_key, "keyswitch_key", *p.keyswitch_key_shape))
        self.bootstrap_key = np.asarray(checks.words(bootstrap_key, "bootstrap_key", *p.bootstrap_key_shape))
        self._switch = KeyswitchKey(self.keyswitch_key, p.keyswitch_base_log, p.keyswitch_levels, device)
        self._quarters: Array = np.full(2**p.message_bits, 2 ** (p.message_bits - 1), WORD)
        self._prepared, self._spectra = None, None if self._gpu else transform(self.bootstrap_key)
        if self._gpu:
            with ContextGuard(self._gpu):
                self._prepared = PreparedBootstrapKey(self.bootstrap_key, p)
                self._quarters = runtime.to_device(self._quarters)
        self._from_bootstrap, self._from_keyswitch = noise.bootstrap_variance(p), noise.keyswitch_variance(p)

    @property
    def device_bytes(self) -> int:
        return self._switch.device_bytes + (self._prepared.nbytes if self._prepared else 0)

    def to(self, device: str) -> Self:
        """Return the same keys, prepared for that device."""
        if device == self.device:
            return self
        return type(self)(self.parameters, self.key_id, self.keyswitch_key, self.bootstrap_key, device)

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
        return self._look_up(ciphertexts, table, precision, out, stream)

    def keyswitch(self, ciphertexts: Ciphertexts, *, out: object = None, stream: object = None) -> Ciphertexts:
        """Return the same messages, under the small key."""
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
        admit(self, ciphertexts, small=True)
        return self._look_up(ciphertexts, table, precision, out, stream)

    def save(self, path: PathLike) -> None:
        file.write(path, "server key", self, {}, self.keyswitch_key, self.bootstrap_key)

    @classmethod
    def load(cls, path: PathLike, device: str = "cuda") -> Self:
        find_gpu(device)
        p, key_id, _, keys = file.read(path, "server key", lambda p, _: [p.keyswitch_key_shape, p.bootstrap_key_shape])
        return cls(p, key_id, keys[0], keys[1], device)

    def _look_up(
        self, ciphertexts: Ciphertexts, table: Table, precision: int | None, out: object, stream: object
    ) -> Ciphertexts:
        p, operands, shape = self.parameters, Operands(self._gpu or "cpu", stream), ciphertexts.shape
        source: Array = operands.input(ciphertexts.words, "ciphertexts")
        lookups = checks.table(table, p, shape, precision, operands)
        bounds, room = ciphertexts.bounds, self._words_of(out, small=False)
        self._check_noise(bounds, lookups.shape[-1].bit_length() - 1, small=ciphertexts.small)
        over = "" if ciphertexts.small else "ciphertexts"
        result = operands.output(room, "out", (*shape, p.large_dimension + 1), WORD, over=over)
        if self._prepared:
            with operands.call() as call:
                small = call.input(source)
                if not bounds.fit(p):
                    small = self._cleared_on_gpu(call, small, lookups.shape[-1], small=ciphertexts.small)
                if not ciphertexts.small:
                    small = self._switched_on_gpu(call, small)
                listed = isinstance(lookups, np.ndarray) and not isinstance(table, np.ndarray)
                entries = call.constant(np.asarray(lookups)) if listed else call.input(lookups)
                self._prepared.bootstrap(call, small, entries, call.output(result))
        else:
            assert isinstance(result, np.ndarray)
            rows = np.reshape(source, (-1, source.shape[-1]))
            if not bounds.fit(p):
                rows = self._cleared_on_cpu(rows, lookups.shape[-1], small=ciphertexts.small)
            rows = rows if ciphertexts.small else self._switch(rows)
            result[...] = self._bootstrap_on_cpu(rows, lookups).reshape(result.shape)
        low, high = 0, 2**p.message_bits - 1
        if isinstance(lookups, np.ndarray):
            low, high = lookups.min(axis=-1), lookups.max(axis=-1)
        filled = ciphertexts if out is ciphertexts.words else out
        return self._result(result, Tracker.fresh(shape, low, high, self._from_bootstrap), filled, small=False)

    def _check_noise(self, bounds: Bounds, precision: int, *, small: bool) -> None:
        p, refusal, remedy = self.parameters, "ciphertexts cannot be looked up", LESS_NOISE
        switches = self._from_keyswitch + noise.modulus_switch_variance(p)
        variance = bounds.std**2 + switches - small * self._from_keyswitch
        if not bounds.fit(p):
            variance += self._from_bootstrap + small * self._from_keyswitch
            refusal += (
                f" after a bootstrap to clear the padding bit, which values from {bounds.low} to {bounds.high} need"
            )
            remedy = f"declare smaller bounds with encrypt(..., max=), or {'use apply' if small else LESS_NOISE}"
        inherent = "these parameters are too noisy for any such lookup, so take others, or raise their `failure`"
        require_reliable(p, switches, precision, "ciphertexts cannot be looked up", inherent)
        require_reliable(p, variance, precision, refusal, remedy)

    def _cleared_on_gpu(self, call: Call, words: DeviceArray, entries: int, *, small: bool) -> DeviceArray:
        assert self._prepared
        assert isinstance(self._quarters, DeviceArray)
        signs = call.scratch((*words.shape[:-1], self.parameters.large_dimension + 1), WORD)
        source = words if small else self._switched_on_gpu(call, words)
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
        assert self._spectra is not None
        entries = np.reshape(lookups, (-1, lookups.shape[-1])).view(WORD)
        return reference.bootstrap(rows, entries, self._spectra, self.parameters)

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
