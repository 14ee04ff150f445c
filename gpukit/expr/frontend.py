"""Text to postfix, and postfix to bytecode, on the GPU. Both give exactly what their Python counterparts do."""

import functools
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.expr import bytecode, lowering, parser
from gpukit.expr import postfix as nodes
from gpukit.expr.bytecode import Bytecode
from gpukit.expr.dialects import Numbered, Syntax
from gpukit.expr.mode import KERNELS
from gpukit.expr.parser import Errors
from gpukit.expr.postfix import Op, Postfix, offsets
from gpukit.runtime import DeviceArray, Kernel, empty, to_device

MIN_EXPRESSIONS = 500
"""Fewer are done sooner on the host than by two launches and their copies."""

MAX_BYTES, MAX_WAITING = 20_000, 128
"""Longer or deeper lines are left to the host, where they hold up no others."""

_BLOCK = 128
_NODE_BYTES = 12
_NAME = np.dtype([("text", "i8"), ("length", "i4"), ("op", "i4"), ("value", "f8")])


@functools.cache
def parse_kernel() -> Kernel:
    constants = nodes.kernel_constants() | {"MAX_BYTES": MAX_BYTES, "MAX_WAITING": MAX_WAITING}
    # Reading a number relies on each product being rounded by itself.
    return Kernel.from_file(KERNELS / "parse.cu", "parse", constants=constants, options=["--fmad=false"])


@functools.cache
def lower_kernel() -> Kernel:
    constants = nodes.kernel_constants() | bytecode.kernel_constants() | lowering.kernel_constants()
    return Kernel.from_file(KERNELS / "lower.cu", "lower", constants=constants | {"NODE_BYTES": _NODE_BYTES})


def parse(texts: Sequence[str], syntax: Syntax, errors: Errors | None = None) -> Postfix:
    """As `parser.parse_each`."""
    if len(texts) < MIN_EXPRESSIONS or not (joined := _join(texts)):
        return parser.parse_each(texts, syntax, errors)
    spelling, names, sizes = _vocabulary(syntax)
    tables = to_device(spelling), to_device(names)
    words = struct.pack("QQ", *(table.pointer for table in tables)) + sizes
    counts = empty((2, len(texts)), np.int32)
    inputs = to_device(joined[0]), to_device(joined[1]), len(texts), words
    starts = _count(parse_kernel(), inputs, counts, outputs=3)
    ops, args, constants = empty(starts[0, -1], np.uint8), empty(starts[0, -1], np.int64), empty(starts[1, -1], "f8")
    _launch(parse_kernel(), inputs, counts, to_device(starts), ops, args, constants)
    postfix = Postfix(ops.numpy(), args.numpy(), starts[0], constants.numpy())
    if len(left := np.flatnonzero(starts[0, 1:] == starts[0, :-1])):
        return postfix.replacing(left, parser.parse_each(texts, syntax, errors, left.tolist()))
    return postfix


def lower(postfix: Postfix) -> Bytecode:
    """As `lowering.lower`."""
    if len(postfix) < MIN_EXPRESSIONS:
        return lowering.lower(postfix)
    columns, shared = lowering.shared_columns(postfix)
    trees, counts = empty((len(postfix.ops), _NODE_BYTES), np.uint8), empty((2, len(postfix)), np.int32)
    inputs = *upload(postfix), to_device(postfix.constants), len(postfix), to_device(shared), to_device(lowering.CODES)
    starts = _count(lower_kernel(), (*inputs, trees), counts, outputs=2)
    words, constants = empty(starts[0, -1], np.uint32), empty(starts[1, -1], np.float64)
    _launch(lower_kernel(), (*inputs, trees), counts, to_device(starts), words, constants)
    return Bytecode(words.numpy(), starts[0], constants.numpy(), starts[1], columns)


def upload(postfix: Postfix) -> tuple[DeviceArray, ...]:
    return to_device(postfix.ops), to_device(postfix.args), to_device(postfix.starts)


def _launch(kernel: Kernel, inputs: tuple[Any, ...], counts: DeviceArray, *outputs: DeviceArray | None) -> None:
    kernel(*inputs, counts, *outputs, grid=-(-counts.shape[1] // _BLOCK), block=_BLOCK)


def _count(kernel: Kernel, inputs: tuple[Any, ...], counts: DeviceArray, outputs: int) -> NDArray[np.int64]:
    """The first run of a kernel, which finds where the second is to write."""
    _launch(kernel, inputs, counts, None, *[None] * outputs)
    return np.array([offsets(row) for row in counts.numpy()])


def _join(texts: Sequence[str]) -> tuple[NDArray[np.uint8], NDArray[np.int64]] | None:
    """The texts with a zero byte after each, and where those are. None if one of them is not a string."""
    try:
        joined = "\0".join([*texts, ""])
    except TypeError:
        return None
    text = np.frombuffer(joined.encode(errors="replace"), np.uint8)
    ends = np.flatnonzero(text == 0)
    return (text, ends) if len(ends) == len(texts) else _join([line.replace("\0", "?") for line in texts])


def _vocabulary(syntax: Syntax) -> tuple[NDArray[np.uint8], NDArray[np.void], bytes]:
    """The kernel's Vocabulary: what its two pointers point to, and the rest of it."""
    operands: dict[str, tuple[int, float]] = {name: (Op.CONSTANT, value) for name, value in syntax.constants.items()}
    operands |= {name: (Op.VARIABLE, column) for name, column in syntax.columns.items()}
    entries = sorted((name.encode(), int(op), float(name in syntax.absolute)) for name, op in syntax.functions.items())
    entries += sorted((name.encode(), *meaning) for name, meaning in operands.items())
    names, (spellings, ops, values) = np.empty(len(entries), _NAME), zip(*entries, strict=True)
    names["length"], names["op"], names["value"] = list(map(len, spellings)), ops, values
    names["text"] = offsets(names["length"])[:-1]
    runs = {Op.VARIABLE: syntax.variables or Numbered("x", 0, 0), Op.PARAMETER: syntax.parameters}
    sizes = struct.pack("2i", len(syntax.functions), len(operands))
    sizes += b"".join(struct.pack("4i", ord(run.letter), run.first, run.count, op) for op, run in runs.items())
    return np.frombuffer(b"".join(spellings), np.uint8), names, sizes + struct.pack("q", syntax.tight_signs)
