"""How WoP-PBS holds a message: each residue r of a modulus q is a ciphertext of r / q, with no padding bit."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from gpukit.errors import ArgumentError
from gpukit.tfhe.bounds import Bounds
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Words
from gpukit.tfhe.program import LOOKUPS, Indices, Layer, Program, Sums, Wire


def encode(p: Parameters, messages: NDArray[np.int64]) -> Words:
    """Return the word of each residue, along a new last axis."""
    steps = np.array([2**64 // q for q in p.moduli], np.uint64)
    return (np.asarray(messages)[..., None] % p.moduli).astype(np.uint64) * steps


def nearest(p: Parameters, phases: Words) -> Indices:
    """Return the number, modulo the product of the moduli, whose residues are nearest to those along the last axis."""
    product = math.prod(p.moduli)
    basis = [product // q * pow(product // q, -1, q) for q in p.moduli]
    return np.rint(np.ldexp(phases.astype(np.float64), -64) * p.moduli).astype(np.int64) @ basis % product


def messages(p: Parameters, classes: Indices, low: int) -> Indices:
    """Return the messages, from their values modulo the product of the moduli, given that none is below `low`."""
    product, entries = math.prod(p.moduli), 2**p.message_bits
    return ((classes - low % product) % product + low % entries) % entries  # type: ignore[no-any-return]


def require_distinct(p: Parameters, bounds: Bounds, refusal: str) -> None:
    """Refuse bounds within which two different messages have the same residues."""
    if bounds.high - bounds.low >= (product := math.prod(p.moduli)) != 2**p.message_bits:
        raise ArgumentError(
            f"{refusal}: their values may be from {bounds.low:,} to {bounds.high:,}, and the residues tell only "
            f"{product:,} values apart; declare smaller bounds with encrypt(..., max=)"
        )


@functools.lru_cache(16)
def classes(p: Parameters) -> Indices:
    """Return what `nearest` gives for each index, which is the extracted bits of all the residues, the first lowest."""
    indices, phases = np.arange(2 ** sum(p.residue_bits), dtype=np.uint64), []
    for q, bits in zip(p.moduli, p.residue_bits, strict=True):
        phases.append((indices << np.uint64(64 - bits)) + np.uint64(_rounds_down(q) << 63 - bits))
        indices >>= np.uint64(bits)
    return nearest(p, np.stack(phases, axis=-1))


@functools.lru_cache(16)
def bit_extraction(p: Parameters) -> Program:
    """Return the program that gives, for each bit of the index, that bit times the weight of each circuit level.

    A residue's lowest bit is multiplied up to the top of the word, where a table of one entry reads it. It is then
    subtracted, which leaves the next bit lowest. The program is not dithered: a residue may lie on the edge between
    two indices, and then all the lookups of its first bit must fall on the same side.
    """
    assert p.circuit_base_log
    assert p.circuit_levels
    halves = [2 ** (63 - p.circuit_base_log * level) for level in range(p.circuit_levels, 0, -1)]
    rests = [
        ({(0, i): 1}, -_rounds_down(q) << 63 - bits)
        for i, (q, bits) in enumerate(zip(p.moduli, p.residue_bits, strict=True))
    ]
    readings: list[list[tuple[dict[Wire, int], int]]] = [[] for _ in rests]
    layers, done = [], 0
    for place in range(max(p.residue_bits)):
        sums, entries = [], []
        for i, bits in enumerate(p.residue_bits):
            (weights, constant), up = rests[i], bits - 1 - place
            if up >= 0:
                readings[i].append(({wire: weight << up for wire, weight in weights.items()}, constant << up))
            if up > 0:
                sums.append(readings[i][-1])
                entries.append(half := 2 ** (62 - up))
                rests[i], done = (weights | {(LOOKUPS, done): -1}, constant - half), done + 1
        if sums:
            layers.append(_layer(sums, entries))
    levels = [(reading, half) for residue in readings for reading in residue for half in halves]
    layers.append(_layer([reading for reading, _ in levels], [half for _, half in levels]))
    return Program(tuple(layers), Sums.of([({(LOOKUPS, done + i): 1}, half) for i, (_, half) in enumerate(levels)]))


def _layer(sums: list[tuple[dict[Wire, int], int]], halves: list[int]) -> Layer:
    """Return lookups that give -half where the top bit is clear, and half where it is set."""
    return Layer(Sums.of(sums), -np.array(halves, np.uint64)[:, None])


def _rounds_down(modulus: int) -> bool:
    """Return whether a residue's index is rounded down, which leaves a wider margin unless it is a whole number."""
    return modulus.bit_count() > 1
