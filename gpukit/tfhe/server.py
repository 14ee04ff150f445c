"""The key that computes on ciphertexts."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpukit.files import PathLike
from gpukit.primitives.job import Job
from gpukit.runtime import DeviceArray
from gpukit.runtime.arguments import Array
from gpukit.tfhe import checks, file, reference
from gpukit.tfhe.checks import WORD, Keyed
from gpukit.tfhe.ciphertexts import Ciphertexts, admit
from gpukit.tfhe.cuda_bootstrap import Rotator
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import transform
from gpukit.tfhe.switching import KeyswitchKey

Table = Callable[[int], int] | Sequence[Callable[[int], int]] | ArrayLike | DeviceArray


class ServerKey(Keyed):
    """The keyswitch and bootstrap keys, prepared for a device. It holds no secret.

    A `table` is a function of one message, or its values for all the messages; or it is one of those for each
    ciphertext. With a `precision`, it is indexed by only so many top bits of a message, whose other bits must be 0.
    `out` is an earlier result of the same kind and shape, or an array for its words.
    """

    def __init__(
        self, parameters: Parameters, key_id: str, keyswitch_key: object, bootstrap_key: object, device: str = "cuda"
    ) -> None:
        super().__init__(parameters, key_id)
        checks.require_device(device)
        p, self.device = parameters, device
        self.keyswitch_key = np.asarray(checks.words(keyswitch_key, "keyswitch_key", *p.keyswitch_key_shape))
        self.bootstrap_key = np.asarray(checks.words(bootstrap_key, "bootstrap_key", *p.bootstrap_key_shape))
        self._switch = KeyswitchKey(self.keyswitch_key, p.keyswitch_base_log, p.keyswitch_levels, device)
        self._rotator = Rotator(self.bootstrap_key, p) if device == "cuda" else None
        self._spectra = None if self._rotator else transform(self.bootstrap_key)

    @property
    def device_bytes(self) -> int:
        return self._switch.device_bytes + (self._rotator.nbytes if self._rotator else 0)

    def to(self, device: str) -> Self:
        """The same keys, prepared for that device."""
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
        """A keyswitch, and then a bootstrap. `out` may be `ciphertexts` itself."""
        admit(self, ciphertexts)
        return self._look_up(ciphertexts, table, precision, out, stream)

    def keyswitch(self, ciphertexts: Ciphertexts, *, out: object = None, stream: object = None) -> Ciphertexts:
        """The same messages, under the small key."""
        admit(self, ciphertexts)
        words = self._switch(ciphertexts.words, out=self._words_of(out, small=True), stream=stream)
        return Ciphertexts(self.parameters, self.key_id, words, small=True)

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
        checks.require_device(device)
        p, key_id, _, keys = file.read(path, "server key", lambda p, _: [p.keyswitch_key_shape, p.bootstrap_key_shape])
        return cls(p, key_id, keys[0], keys[1], device)

    def _look_up(
        self, ciphertexts: Ciphertexts, table: Table, precision: int | None, out: object, stream: object
    ) -> Ciphertexts:
        p, job, shape = self.parameters, Job(self.device, stream), ciphertexts.shape
        source: Array = job.any_input(ciphertexts.words, "ciphertexts")
        lookups = checks.table(table, p, shape, precision, job)
        room = self._words_of(out, small=False)
        over = "" if ciphertexts.small else "ciphertexts"
        result = job.output(room, "out", (*shape, p.large_dimension + 1), WORD, over=over)
        if self._rotator:
            with job.call() as call:
                small = call.input(source) if ciphertexts.small else call.scratch((*shape, p.lwe_dimension + 1), WORD)
                if not ciphertexts.small:
                    self._switch.launch(call, source, small)
                self._rotator.bootstrap(call, small, call.input(lookups), call.output(result))
        else:
            assert isinstance(result, np.ndarray)
            assert self._spectra is not None
            rows = np.reshape(source if ciphertexts.small else self._switch(source), (-1, p.lwe_dimension + 1))
            entries = np.reshape(lookups, (-1, lookups.shape[-1])).view(WORD)
            result[...] = reference.bootstrap(rows, entries, self._spectra, p).reshape(result.shape)
        return Ciphertexts(p, self.key_id, result)

    def _words_of(self, out: Any, *, small: bool) -> object:
        if not isinstance(out, Ciphertexts):
            return out
        admit(self, out, "out", small=small)
        return out.words

    def _facts(self) -> list[str]:
        return [f"on {self.device}"]
