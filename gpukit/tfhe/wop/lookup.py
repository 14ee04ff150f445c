"""A whole WoP-PBS: bit extraction, a circuit bootstrap of each bit, and a vertical packing for each residue."""

import functools
import math
from dataclasses import replace

import numpy as np

from gpukit import runtime
from gpukit.runtime import Call, ContextGuard, DeviceArray, ceil_div
from gpukit.tfhe import cuda_bootstrap, cuda_spectra, tuning
from gpukit.tfhe.checks import WORD
from gpukit.tfhe.cuda_keyswitch import PreparedKeyswitchKey
from gpukit.tfhe.evaluator import Evaluator
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Words
from gpukit.tfhe.wop import reference, residues


class WopLookup:
    """The circuit bootstrap key, prepared beside a server's others. No message may be below a method's `low`."""

    def __init__(self, evaluator: Evaluator, key: Words) -> None:
        self._evaluator, self._key, self._p, self.device_bytes = evaluator, key, evaluator.parameters, 0
        if evaluator.gpu:
            assert self._p.packing_base_log
            with ContextGuard(evaluator.gpu), Call(None, ()) as call:
                self._prepared = PreparedKeyswitchKey(call, key, self._p.packing_base_log, kept=True)
                self._classes = runtime.to_device(residues.classes(self._p), np.int32)
                self._moduli = runtime.to_device(self._p.moduli, np.int32)
            self.device_bytes = self._prepared.array.nbytes + self._classes.nbytes

    def on_cpu(self, words: Words, tables: Words, low: int) -> Words:
        """Look up messages, which are by message, residue and word, in one table or one each."""
        p, result = self._p, np.empty_like(words)
        levels = self._evaluator.run_on_cpu(residues.bit_extraction(p), np.arange(len(words))[:, None], [words])
        indexed = residues.messages(p, residues.classes(p), low)
        for i, own in enumerate(levels):
            spread = residues.encode(p, tables[i % len(tables), indexed].view(np.int64)).T
            result[i] = reference.vertical_packing(reference.selectors(own, self._key, p), spread, p)
        return result

    def on_gpu(self, call: Call, words: DeviceArray, tables: DeviceArray, low: int, out: DeviceArray) -> None:
        """Do as `on_cpu`, in rounds that fit in scratch. `out` may be `words`."""
        p, entries = self._p, tables.shape[-1]
        assert p.circuit_levels
        levels, glwe = sum(p.residue_bits) * p.circuit_levels, (p.glwe_dimension + 1, p.polynomial_size)
        leaves, count = len(p.moduli) * ceil_div(self._classes.size, p.polynomial_size), math.prod(words.shape[:-2])
        shared = tables.size == entries
        each = 8 * math.prod(glwe) * (levels * glwe[0] + leaves * (1 if shared else 2))
        batch = tuning.round_size(count, each)
        for first in range(0, count, batch):
            n = min(batch, count - first)
            with call.reusing_scratch():
                bits = call.scratch((n, levels, p.large_dimension + 1), WORD)
                elements = np.arange(first, first + n)[:, None]
                self._evaluator.run_on_gpu(call, residues.bit_extraction(p), elements, [words], bits)
                selectors = call.scratch((n, sum(p.residue_bits), p.circuit_levels, glwe[0], *glwe), WORD)
                self._prepared.switch(call, bits, selectors)
                cuda_spectra.transform(call, selecting(p), selectors)
                spread = call.scratch((1 if shared else n, leaves, *glwe), tuning.word_type(selecting(p)))
                self._spread(call, tables.pointer + 8 * entries * first * (not shared), low, spread)
                chosen, target = self._choose(call, selectors, spread), out.pointer + first * (out.nbytes // count)
                cuda_bootstrap.extract(call, selecting(p), chosen.pointer, n * len(p.moduli), target)

    def _spread(self, call: Call, tables: int, low: int, out: DeviceArray) -> None:
        p, product, entries = self._p, math.prod(self._p.moduli), 2**self._p.message_bits
        launch = cuda_spectra.plan_blocks(call.gpu, "spread_table", selecting(p), math.prod(out.shape[:2]))
        classes = self._classes, self._classes.size, product, low % product, low % entries
        launch(call, (tables, entries, *classes, self._moduli, len(p.moduli), out))

    def _choose(self, call: Call, selectors: DeviceArray, glwes: DeviceArray) -> DeviceArray:
        """Launch `cmux` for each bit: the high ones halve the tree, and the low ones rotate."""
        p, (count, bits), size = self._p, selectors.shape[:2], self._p.polynomial_size
        low_bits, tables = min(bits, size.bit_length() - 1), cuda_spectra.tables(call.gpu, size)
        largest = max(glwes.shape[1] // 2, len(p.moduli))
        buffers = [
            call.scratch((count, n, *glwes.shape[2:]), glwes.dtype) for n in (largest, max(largest // 2, len(p.moduli)))
        ]
        for turn, bit in enumerate([*range(low_bits, bits), *range(low_bits)]):
            degree = 2**bit if bit < low_bits else 0
            each = glwes.shape[1] // (1 if degree else 2)
            out = replace(buffers[turn % 2], shape=(count, each, *glwes.shape[2:]), strides=())
            launch, spare = cuda_spectra.plan_strided(call.gpu, "cmux", selecting(p), count * each)
            keys = selectors[0][bit].pointer, selectors.strides[0] // 16
            inputs = glwes, math.prod(glwes.shape[1:]) * (glwes.shape[0] == count)
            with call.reusing_scratch():
                launch(call, (*keys, *inputs, degree, each, count, tables.pointer, out, call.reserve(spare)))
            glwes = out
        return glwes


@functools.lru_cache(16)
def selecting(p: Parameters) -> Parameters:
    """Return the set whose bootstrap key has the decomposition of the selectors, to compile their kernels for."""
    assert p.circuit_base_log
    assert p.circuit_levels
    return replace(p, lwe_dimension=1, bootstrap_base_log=p.circuit_base_log, bootstrap_levels=p.circuit_levels)
