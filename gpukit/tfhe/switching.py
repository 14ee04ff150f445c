"""Keyswitches of raw words."""

import math
from typing import Any

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.runtime import Array, Call, Operands
from gpukit.tfhe import checks, reference
from gpukit.tfhe.checks import WORD
from gpukit.tfhe.cuda_keyswitch import PreparedKeyswitchKey
from gpukit.tfhe.parameters import check_key_size, decomposition

MAX_ROWS = 2**23
"""The most that a key's dimension times its levels may be. The kernels count its pieces with 32 bits."""

MAX_COLUMNS = 2**30


class KeyswitchKey:
    """A key that is prepared once, for many calls. On the GPU it holds a copy of `key`; on the CPU, `key` itself.

    A key of shape (d, levels, n + 1) switches LWE ciphertexts, as `keyswitch` does. One of shape (d, levels, k + 1, N)
    packs them, as `packing_keyswitch` does.
    """

    def __init__(self, key: object, base_log: int, levels: int, device: str = "cuda") -> None:
        operands, self.device = Operands(device), device
        self._key, self._base_log = _checked_key(operands, key, base_log, levels, 3, 4)
        self.shape = self._key.shape
        self._prepared, self.gpu = None, None
        if not operands.on_cpu:
            with operands.call() as call:
                self._prepared, self.gpu = PreparedKeyswitchKey(call, self._key, self._base_log, kept=True), call.gpu
            del self._key

    @property
    def device_bytes(self) -> int:
        return self._prepared.array.nbytes if self._prepared else 0

    def __call__(self, ciphertexts: object, *, out: object = None, stream: object = None) -> Any:
        operands = Operands(self.gpu or "cpu", stream)
        source, result = _checked_batch(operands, ciphertexts, self.shape, out)
        if self._prepared:
            with operands.call() as call:
                self.launch(call, source, result)
        else:
            _on_cpu(source, self._key, self._base_log, result)
        return operands.result("out")

    def launch(self, call: Call, source: Array, result: Array) -> None:
        """Switch as part of a larger call on the GPU, which has checked the arrays."""
        assert self._prepared
        self._prepared.switch(call, call.input(source), call.output(result))


def keyswitch(
    ciphertexts: object,
    key: object,
    base_log: int,
    levels: int,
    *,
    device: str = "cuda",
    out: object = None,
    stream: object = None,
) -> Any:
    """Switch uint64 ciphertexts of shape (..., d + 1) with a key of shape (d, levels, n + 1), to give (..., n + 1).

    key[i, j] encrypts bit i of the old secret times 2^(64 - base_log * (levels - j)). It is prepared anew in each
    call, which `KeyswitchKey` spares.
    """
    return _once(Operands(device, stream), ciphertexts, key, base_log, levels, 3, out)


def packing_keyswitch(
    ciphertexts: object,
    key: object,
    base_log: int,
    levels: int,
    *,
    device: str = "cuda",
    out: object = None,
    stream: object = None,
) -> Any:
    """Turn up to N ciphertexts of shape (..., d + 1) into the first coefficients of one GLWE of shape (k + 1, N).

    The key is as for `keyswitch`, but of constant polynomials in GLWE ciphertexts: (d, levels, k + 1, N).
    """
    return _once(Operands(device, stream), ciphertexts, key, base_log, levels, 4, out)


def _once(
    operands: Operands, ciphertexts: object, key: object, base_log: int, levels: int, axes: int, out: object
) -> Any:
    raw, base_log = _checked_key(operands, key, base_log, levels, axes)
    source, result = _checked_batch(operands, ciphertexts, raw.shape, out)
    if operands.on_cpu:
        _on_cpu(source, raw, base_log, result)
    else:
        with operands.call() as call:
            PreparedKeyswitchKey(call, raw, base_log, kept=False).switch(call, call.input(source), call.output(result))
    return operands.result("out")


def _checked_key(operands: Operands, key: object, base_log: int, levels: int, *axes: int) -> tuple[Array, int]:
    base_log, levels = decomposition(base_log, levels)
    raw = checks.words(key, "key", None, operands=operands)
    if raw.ndim not in axes or raw.shape[1] != levels or not raw.size:
        forms = " or ".join(f"(d, {levels}, {'n + 1' if count == 3 else 'k + 1, N'})" for count in axes)
        raise ArgumentError(f"key must have the shape {forms}, with no axis empty; not {raw.shape}")
    if raw.shape[0] * levels > MAX_ROWS or math.prod(raw.shape[2:]) > MAX_COLUMNS:
        raise ArgumentError(f"key has the shape {raw.shape}, but may have {MAX_ROWS:,} rows of {MAX_COLUMNS:,} words")
    check_key_size("key", raw.shape)
    return raw, base_log


def _checked_batch(
    operands: Operands, ciphertexts: object, key_shape: tuple[int, ...], out: object
) -> tuple[Array, Array]:
    source, tail = checks.words(ciphertexts, "ciphertexts", None, key_shape[0] + 1, operands=operands), key_shape[2:]
    if len(tail) == 2 and (count := math.prod(source.shape[:-1])) > tail[1]:
        raise ArgumentError(f"ciphertexts has {count:,}, but a polynomial holds only {tail[1]:,}")
    return source, operands.output(out, "out", tail if len(tail) == 2 else (*source.shape[:-1], *tail), WORD)


def _on_cpu(source: Array, key: Array, base_log: int, result: Array) -> None:
    assert isinstance(result, np.ndarray)
    rows = np.asarray(source).reshape(-1, source.shape[-1])
    result[...] = reference.keyswitch(rows, np.asarray(key), base_log).reshape(result.shape)
