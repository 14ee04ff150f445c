"""Lowers on the GPU, to exactly the bytecode that lowering.py gives, and leaves its words and constants there."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpukit.expr.interpreter import bytecode, lowering
from gpukit.expr.interpreter.bytecode import Bytecode
from gpukit.expr.syntax import cuda as parsing
from gpukit.expr.syntax.postfix import Postfix
from gpukit.runtime import Kernel, empty, to_device
from gpukit.runtime.stream import DEFAULT

_NODE_BYTES = 12


def kernel(dtype: np.dtype[Any]) -> Kernel:
    constants = bytecode.kernel_constants() | lowering.kernel_constants()
    return parsing.KERNELS("lower", Real=dtype, NODE_BYTES=_NODE_BYTES, **constants)


def lower(postfix: Postfix, dtype: np.dtype[Any]) -> Bytecode:
    """Return bytecode whose constants have this type."""
    if len(postfix) < parsing.MIN_EXPRESSIONS:
        code = lowering.lower(postfix)
        with np.errstate(over="ignore"):
            return replace(code, words=to_device(code.words), constants=to_device(code.constants, dtype))
    columns, shared = lowering.shared_columns(postfix)
    scratch = empty((postfix.nodes, _NODE_BYTES), np.uint8), empty((2, len(postfix)), np.int32)
    tables = to_device(shared), to_device(lowering.CODES)
    inputs = *parsing.device_nodes(postfix), len(postfix), *tables, postfix.is_safe, *scratch
    starts = parsing.count_pass(kernel(dtype), inputs, outputs=2)
    words, constants = empty(starts[0, -1], np.uint32), empty(starts[1, -1], dtype)
    parsing.launch(kernel(dtype), inputs, to_device(starts), words, constants)
    DEFAULT.synchronize()  # so that any stream may use them
    return Bytecode(words, starts[0], constants, starts[1], columns)
