"""The noise and the cost of each kind of work, for many cases and candidates at once."""

import abc
import enum
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpukit.tfhe import noise
from gpukit.tfhe.parameters import MODULI, widths
from gpukit.tfhe.search import fronts
from gpukit.tfhe.search.fronts import Floats, Front, Integers
from gpukit.tfhe.search.space import Setting

Candidates = NDArray[np.int64]
"""A row for each Field, and a column for each candidate."""

Line = tuple[Floats, Floats]
"""Something that is linear in n: its value at 0, and its slope."""

DOT_TERMS = 4096
"""The length of the weighted sum before each lookup of a table's case."""


class Field(enum.IntEnum):
    """The rows of a candidate. A KEYSWITCH is given by its levels, and other decompositions by their index."""

    CASE, RING, CIRCUIT, ROTATION, PACKING, KEYSWITCH, DIMENSION = range(7)


class Problem(abc.ABC):
    """Cases that are searched together."""

    fronts: dict[Field, Front]
    """The decompositions to choose before the keyswitch's, in order."""

    switches: Floats
    """The keyswitches of each case."""

    def __init__(self, setting: Setting) -> None:
        own = setting.model == "gpukit"
        self.rings = fronts.rings(setting.rings, setting.security)
        self.keyswitches = fronts.keyswitches(setting.dimensions, setting.security, own)
        self._step_cost = self.rings.product_cost(self.rings.rotation)
        body, first = (noise.modulus_switch(self.rings.size, n, centred=own) for n in (0, 1))
        self.modulus_switch: Line = body, first - body

    @abc.abstractmethod
    def result_variance(self, candidates: Candidates) -> Line: ...

    @abc.abstractmethod
    def other_cost(self, candidates: Candidates) -> Line:
        """That of all but the keyswitches."""

    def cost(self, candidates: Candidates) -> Line:
        """A keyswitch costs dl(2n + 3) - n."""
        (fixed, each), count = self.other_cost(candidates), self.switches.take(candidates[Field.CASE])
        rows = count * self.rings.d.take(candidates[Field.RING]) * np.maximum(candidates[Field.KEYSWITCH], 1)
        return fixed + 3 * rows, each + 2 * rows - count

    def variances(self, candidates: Candidates) -> Floats:
        """Return each candidate's variances: of a fresh ciphertext, of a lookup's result, and of the switches."""
        ring, levels, n = candidates[[Field.RING, Field.KEYSWITCH, Field.DIMENSION]]
        (fixed, each), (body, word) = self.result_variance(candidates), self.modulus_switch
        switched = self.rings.d[ring] * self.keyswitches.variance(levels, n) + body[ring] + word[ring] * n
        return np.array([self.rings.fresh[ring], fixed + each * n, switched])

    def place(self, field: Field, candidates: Candidates) -> Integers:
        """Return each candidate's index in the flattened tables of that front."""
        return candidates[Field.RING] * self.fronts[field].levels.shape[1] + candidates[field]  # type: ignore[no-any-return]


class Lookups(Problem):
    """The problem whose cases have so many `lookups`, and so many `terms` in all their weighted sums."""

    def __init__(self, setting: Setting, lookups: Sequence[int], terms: Sequence[int]) -> None:
        super().__init__(setting)
        self.fronts = {Field.ROTATION: self.rings.rotation}
        self.switches, self._terms = np.array(lookups, float), np.array(terms, float)

    def result_variance(self, candidates: Candidates) -> Line:
        each = self.rings.rotation.variance.take(self.place(Field.ROTATION, candidates))
        return np.zeros(len(each)), each

    def other_cost(self, candidates: Candidates) -> Line:
        case, step = candidates[Field.CASE], self._step_cost.take(self.place(Field.ROTATION, candidates))
        return self._terms.take(case) * self.rings.d.take(candidates[Field.RING]), self.switches.take(case) * step


class WithoutPadding(Problem):
    """WoP-PBS takes each residue apart into bits, bootstraps each bit to a GGSW ciphertext, and selects with those."""

    def __init__(self, setting: Setting, precisions: Sequence[int]) -> None:
        super().__init__(setting)
        rings = self.rings
        self.fronts = {Field.CIRCUIT: rings.circuit, Field.ROTATION: rings.rotation, Field.PACKING: rings.packing}
        self._bits, residues = np.array([(sum(widths(p)), len(MODULI[p])) for p in precisions], float).T
        self._extractions = self._bits - residues
        self.switches = self._extractions + self._bits

        k, d = rings.k[:, None], rings.d[:, None]
        self._level_cost = (k + 1) * (
            d * rings.packing.levels * (2 * d + 3) - d + (k + 1) * rings.transform_cost[:, None]
        )
        self._selection_cost = rings.product_cost(rings.circuit)
        rotations = np.minimum(self._bits[:, None], np.log2(rings.size))
        self._selections = 2 ** (self._bits[:, None] - rotations) - 1 + rotations

    def result_variance(self, candidates: Candidates) -> Line:
        rings, (circuit, rotation, packing) = self.rings, (self.place(field, candidates) for field in self.fronts)
        gain = rings.circuit.gain.take(circuit)
        fixed = rings.circuit.variance.take(circuit) + gain * rings.packing.variance.take(packing)
        return fixed, gain * rings.rotation.variance.take(rotation) / 2

    def other_cost(self, candidates: Candidates) -> Line:
        case, (circuit, rotation, packing) = candidates[Field.CASE], (self.place(f, candidates) for f in self.fronts)
        bootstraps = self._bits.take(case) * self.rings.circuit.levels.take(circuit)
        selections = self._selections.take(case * len(self.rings.d) + candidates[Field.RING])
        fixed = bootstraps * self._level_cost.take(packing) + selections * self._selection_cost.take(circuit)
        return fixed, (self._extractions.take(case) + bootstraps) * self._step_cost.take(rotation)
