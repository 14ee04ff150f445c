"""The circuit bootstrap and the vertical packing, in plain NumPy."""

import numpy as np

from gpukit.tfhe import reference
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Spectra, Words, transform, turn


def selectors(levels: Words, key: Words, p: Parameters) -> Spectra:
    """Turn the ciphertexts that `bit_extraction` gives for one message into a GGSW ciphertext of each bit."""
    assert p.packing_base_log
    return transform(
        reference.keyswitch(levels, key, p.packing_base_log).reshape(sum(p.residue_bits), -1, *key.shape[2:])
    )


def vertical_packing(bits: Spectra, tables: Words, p: Parameters) -> Words:
    """Return the entry of each table at the index that has these bits, least significant first.

    A table is cut into polynomials. The high bits choose one of those, and the low bits rotate its entry to the front.
    """
    assert p.circuit_base_log
    size, base_log = p.polynomial_size, p.circuit_base_log

    def choose(bit: Spectra, if_clear: Words, if_set: Words) -> Words:
        return if_clear + reference.external_product(if_set - if_clear, bit, base_log)

    bodies = tables.reshape(-1, min(size, tables.shape[1]))
    glwes = np.zeros((len(bodies), p.glwe_dimension + 1, size), np.uint64)
    glwes[:, -1, : bodies.shape[1]] = bodies
    for bit in bits[size.bit_length() - 1 :]:
        glwes = choose(bit, glwes[::2], glwes[1::2])
    for place, bit in enumerate(bits[: size.bit_length() - 1]):
        glwes = choose(bit, glwes, turn(glwes, -(2**place)))
    return reference.extract(glwes)
