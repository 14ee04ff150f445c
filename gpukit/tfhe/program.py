"""A program: layers of weighted sums and lookups, which run in the same way on each element of a batch.

Operations on integers are programs, and so is the part of WoP-PBS that takes residues apart into bits. An element of
an operand is some ciphertexts under the large key, its blocks. All the numbers here are words, modulo 2^64.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Words

LOOKUPS = -1
"""The source whose blocks are the results of the program's lookups so far, in order."""

Wire = tuple[int, int]
"""A source, which is an operand's number or LOOKUPS, and one of its blocks."""

Indices = NDArray[np.int64]


class Sums(NamedTuple):
    """Weighted sums. `terms` is by sum and term, and holds a source, a block and a weight, which is 0 in padding."""

    terms: Indices
    constants: Words

    @classmethod
    def of(cls, sums: Sequence[tuple[Mapping[Wire, int], int]]) -> Self:
        terms = np.zeros((len(sums), max(1, *(len(weights) for weights, _ in sums)), 3), np.int64)
        for row, (weights, _) in zip(terms, sums, strict=True):
            row[: len(weights)] = np.reshape([(*wire, weight) for wire, weight in weights.items()], (-1, 3))
        return cls(terms, np.array([constant % 2**64 for _, constant in sums], np.uint64))


class Layer(NamedTuple):
    """Lookups that depend only on earlier layers: of each sum in its own row of `tables`.

    The first `opposites` of them also give the entry that lies half of the table further on, at no more cost. Those
    results follow the others.
    """

    sums: Sums
    tables: Words
    opposites: int = 0


@dataclass(frozen=True, eq=False)
class Program:
    """Layers, and the sums that are the result's blocks.

    The same lookup of the same ciphertext would give the same noise twice. So in a `dithered` program, each lookup
    adds `dither` to a word of its input's mask that is its own. The keyswitch then gives quite different words.
    """

    layers: tuple[Layer, ...]
    outputs: Sums
    dithered: bool = False

    @property
    def results(self) -> int:
        """The results of all the lookups, for one element."""
        return sum(len(layer.tables) + layer.opposites for layer in self.layers)


class Operand(NamedTuple):
    """Words by element, block and word; and the element that each of the batch takes, or -1 for zeros.

    A plain operand has one word in a block, which is the body of a ciphertext with no mask.
    """

    words: Words
    elements: Indices


def dither(p: Parameters) -> int:
    """Return the least change of a word that a keyswitch is sure to see. It adds about as much error as it rounds."""
    return 1 << (64 - p.keyswitch_base_log * p.keyswitch_levels)


def run(
    program: Program, p: Parameters, operands: Sequence[Operand], count: int, look_up: Callable[[Words, Words], Words]
) -> Words:
    """Run a program in NumPy. `look_up` gives each ciphertext's entry of its table, and the opposite entry."""
    length, done = p.large_dimension + 1, 0
    results = np.empty((program.results, count, length), np.uint64)

    def add_up(sums: Sums) -> Words:
        rows = np.zeros((len(sums.constants), count, length), np.uint64)
        rows[..., -1] = sums.constants[:, None]
        for row, terms in zip(rows, sums.terms.tolist(), strict=True):
            for source, block, weight in (term for term in terms if term[2]):
                words = results[block] if source == LOOKUPS else _blocks(operands[source], block)
                row[:, length - words.shape[1] :] += words * np.uint64(weight % 2**64)
        return rows

    for sums, tables, opposites in program.layers:
        rows, numbers = add_up(sums), np.arange(len(tables))
        laps, places = np.divmod(done + numbers, p.large_dimension)
        rows[numbers, :, places] += (laps[:, None].astype(np.uint64) + 1) * (dither(p) * program.dithered)
        first, second = look_up(rows.reshape(-1, length), tables.repeat(count, axis=0)).reshape(2, *rows.shape)
        results[done : (done := done + len(tables) + opposites)] = np.concatenate([first, second[:opposites]])
    return add_up(program.outputs).swapaxes(0, 1)


def _blocks(operand: Operand, block: int) -> Words:
    return np.where(operand.elements[:, None] >= 0, operand.words[operand.elements, block], 0)
