"""Runs a program on the GPU. All the lookups of a layer share one keyswitch and one bootstrap."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpukit import runtime
from gpukit.runtime import Call, Device, DeviceArray, Launch, cached_plan
from gpukit.tfhe import tuning
from gpukit.tfhe.checks import WORD
from gpukit.tfhe.cuda import KERNELS
from gpukit.tfhe.cuda_bootstrap import PreparedBootstrapKey
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Words
from gpukit.tfhe.program import Indices, Program, Sums, dither
from gpukit.tfhe.switching import KeyswitchKey
from gpukit.tfhe.tuning import THREADS

MAX_OPERANDS = 64
"""The kernel has a bit for each."""


class DeviceOperand(NamedTuple):
    """As `program.Operand`, with contiguous words on the GPU."""

    words: DeviceArray
    elements: Indices


class Keys(NamedTuple):
    keyswitch: KeyswitchKey
    bootstrap: PreparedBootstrapKey


def run(
    call: Call, program: Program, p: Parameters, keys: Keys | None, operands: Sequence[DeviceOperand], out: DeviceArray
) -> None:
    """Fill `out`, whose last axes are block and word. A program with no layers needs no keys."""
    count, length = math.prod(out.shape[:-2]), p.large_dimension + 1
    if not count:
        return
    out = replace(out, shape=(count, *out.shape[-2:]), strides=())
    addresses = np.zeros((count, len(operands)), WORD)
    for column, (words, elements) in zip(addresses.T, operands, strict=True):
        column[:] = (words.pointer + elements * 8 * math.prod(words.shape[-2:])) * (elements >= 0)
    plains = sum((operand.words.shape[-1] == 1) << i for i, operand in enumerate(operands))
    sources = call.constant(addresses)
    packed = call.constant(_pack(program)) if call.capturing else _resident(call.gpu, program)
    batch = tuning.round_size(count, 8 * length * program.results)
    results = call.reserve(8 * length * batch * program.results)

    def add_up(sums: Sums, at: int, rows: DeviceArray, first: int | None, target: DeviceArray) -> int:
        """Launch the sums that are packed `at` that word, and return the word after them."""
        constants, is_output = at + sums.terms.size, first is None
        arguments = packed[at:].pointer, sums.terms.shape[1], packed[constants:], rows.pointer, len(operands), plains
        rest = results, p.large_dimension, dither(p) * (program.dithered and not is_output), first or 0, is_output
        _plan(call.gpu, rows.shape[0], len(sums.constants))(call, (*arguments, *rest, target))
        return constants + len(sums.constants)

    for start in range(0, count, batch):
        rows, at, done = sources[start : start + batch], 0, 0
        n = rows.shape[0]
        filled = DeviceArray(results, (program.results * n, length), WORD, (), None)
        for sums, tables, opposites in program.layers:
            assert keys
            with call.reusing_scratch():
                large, small = (call.scratch((len(tables) * n, size), WORD) for size in (length, p.lwe_dimension + 1))
                at = add_up(sums, at, rows, done, large)
                keys.keyswitch.launch(call, large, small)
                entries = DeviceArray(packed[at:].pointer, tables.shape, WORD, (), None)
                second = filled[(done + len(tables)) * n :][: opposites * n]
                keys.bootstrap.bootstrap(call, small, entries, filled[done * n :], encoded=True, opposites=second)
            at, done = at + tables.size, done + len(tables) + opposites
        add_up(program.outputs, at, rows, None, out[start : start + batch])


def _pack(program: Program) -> Words:
    arrays = [array for sums, tables, _ in program.layers for array in (*sums, tables)]
    return np.concatenate([array.ravel().view(WORD) for array in (*arrays, *program.outputs)])


@cached_plan
def _resident(gpu: Device, program: Program) -> DeviceArray:
    return runtime.to_device(_pack(program))


@cached_plan
def _plan(gpu: Device, elements: int, sums: int) -> Launch:
    return KERNELS("weighted_sums").prepare(grid=(elements, sums), block=THREADS)
