"""The keyswitch and bootstrap keys of a server, prepared for one device, and programs that run with them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpukit.runtime import Array, Call, ContextGuard, DeviceArray, Operands
from gpukit.runtime.checks import find_gpu
from gpukit.tfhe import cuda_program, program, reference
from gpukit.tfhe.checks import WORD
from gpukit.tfhe.cuda_bootstrap import PreparedBootstrapKey
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.polynomials import Words, transform
from gpukit.tfhe.program import Indices, Program
from gpukit.tfhe.switching import KeyswitchKey

Stage = tuple[Program, Indices]
"""A program, and for each element of its batch the element that each of its operands takes."""


class Evaluator:
    """`prepared` is the bootstrap key on the GPU, and None on the CPU."""

    def __init__(self, p: Parameters, keyswitch_key: Words, bootstrap_key: Words, device: str) -> None:
        self.parameters, self.gpu = p, find_gpu(device)
        self.switch = KeyswitchKey(keyswitch_key, p.keyswitch_base_log, p.keyswitch_levels, device)
        self.prepared = None
        if self.gpu:
            with ContextGuard(self.gpu):
                self.prepared = PreparedBootstrapKey(bootstrap_key, p)
        else:
            self._spectra = transform(bootstrap_key)

    @property
    def device_bytes(self) -> int:
        return self.switch.device_bytes + (self.prepared.nbytes if self.prepared else 0)

    def run(
        self, stages: Sequence[Stage], arrays: Sequence[object], shape: tuple[int, ...], out: object, stream: object
    ) -> Any:
        """Return the words of the last stage, in that `shape`. Each stage but the first reads the one before.

        `arrays` has the words of each operand of the first stage, or one array for all of them.
        """
        operands = Operands(self.gpu or "cpu", stream)
        sources: list[Array] = [operands.input(array, f"operand {i}") for i, array in enumerate(arrays, 1)]
        result = operands.output(out, "out", shape, WORD)
        if isinstance(result, np.ndarray) and not self.gpu:
            for stage in stages:
                sources = [self.run_on_cpu(*stage, [np.asarray(source) for source in sources])]
            result[...] = np.reshape(sources[0], shape)
            return result
        with operands.call() as call:
            words = [call.input(source) for source in sources]
            for stage in stages[:-1]:
                target = call.scratch((len(stage[1]), *shape[-2:]), WORD)
                self.run_on_gpu(call, *stage, words, target)
                words = [target]
            self.run_on_gpu(call, *stages[-1], words, call.output(result))
        return operands.result("out")

    def run_on_gpu(
        self, call: Call, steps: Program, elements: Indices, arrays: Sequence[DeviceArray], out: DeviceArray
    ) -> None:
        assert self.prepared
        operands = [cuda_program.DeviceOperand(arrays[i % len(arrays)], each) for i, each in enumerate(elements.T)]
        with call.reusing_scratch():
            cuda_program.run(call, steps, self.parameters, cuda_program.Keys(self.switch, self.prepared), operands, out)

    def run_on_cpu(self, steps: Program, elements: Indices, arrays: Sequence[Words]) -> Words:
        flat = [words.reshape(-1, *words.shape[-2:]) for words in arrays]
        operands = [program.Operand(flat[i % len(flat)], each) for i, each in enumerate(elements.T)]

        def look_up(rows: Words, tables: Words) -> Words:
            return self.bootstrap_on_cpu(self.switch(rows), tables, (0, self.parameters.polynomial_size // 2))

        return program.run(steps, self.parameters, operands, len(elements), look_up)

    def bootstrap_on_cpu(self, rows: Words, tables: Words, coefficients: Sequence[int] = (0,)) -> Words:
        return reference.bootstrap(rows, tables, self._spectra, self.parameters, coefficients)
