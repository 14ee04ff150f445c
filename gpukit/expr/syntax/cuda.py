"""Parses on the GPU, to exactly the nodes that parser.py gives, and leaves them there."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.expr.mode import FOLDER
from gpukit.expr.syntax import parser
from gpukit.expr.syntax.dialects import Numbered, Syntax
from gpukit.expr.syntax.parser import Errors
from gpukit.expr.syntax.postfix import MAX_INDEX, Op, Postfix, kernel_constants, offsets
from gpukit.runtime import Call, DeviceArray, Kernel, KernelFamily, Struct, ceil_div, empty, to_device
from gpukit.runtime.array import upload

MIN_EXPRESSIONS = 500
"""Fewer are parsed and lowered sooner on the host than by the launches and their copies."""

MAX_BYTES, MAX_WAITING = 20_000, 128
"""Longer or deeper lines are left to the host, where they hold up no others."""

PIECE_LINES = 2**13
"""Lines are joined so many at a time, so that the copies on the way stay in the cache and touch no new memory."""

BLOCK, PIECE_THREADS = 128, 1024

NAME = Struct("Name", text="i8", length="i4", op="i4", value="f8")
NUMBERED = Struct("Numbered", letter="i4", first="i4", count="i4", op="i4")
_RUNS = {"variables": NUMBERED, "parameters": NUMBERED}
WORDS = Struct(
    "Vocabulary", text="pointer", names="pointer", functions="i4", operands="i4", **_RUNS, caret="i4", tight_signs="?"
)

KERNELS = KernelFamily(
    FOLDER,
    structs=[NAME, NUMBERED, WORDS],
    options={"parse": ["--fmad=false"]},  # reading a number relies on each product being rounded by itself
    MAX_BYTES=MAX_BYTES,
    MAX_WAITING=MAX_WAITING,
    **kernel_constants(),
)


def parse(texts: list[str], syntax: Syntax, errors: Errors | None = None) -> Postfix:
    """Parse as `parser.parse_each` does, on the current GPU."""
    if len(texts) < MIN_EXPRESSIONS or not (pieces := _join(texts)):
        return parser.parse_each(texts, syntax, errors)
    postfix = DevicePostfix(pieces, len(texts), syntax)
    if len(left := np.flatnonzero(postfix.starts[1:] == postfix.starts[:-1])):
        return postfix.replacing(left, parser.parse_each(texts, syntax, errors, left.tolist()))
    return postfix


class DevicePostfix(Postfix):
    """Expressions whose nodes are on the GPU. The host has only their sizes, until the nodes are asked for.

    Whoever takes the nodes has them alone, so that they are freed once they are lowered. They are parsed anew for any
    later use, which takes less time than the copy to the host would.
    """

    def __init__(self, pieces: list[NDArray[np.uint8]], lines: int, syntax: Syntax) -> None:
        self._source = pieces, lines, syntax
        self._nodes: tuple[DeviceArray, ...] = self._parse()

    def _parse(self) -> tuple[DeviceArray, ...]:
        pieces, lines, syntax = self._source
        words, *_tables = _vocabulary(syntax)
        inputs = *_upload(pieces, lines), lines, words, empty((2, lines), np.int32)
        starts = count_pass(KERNELS("parse"), inputs, outputs=5)
        ops, args, constants = empty(starts[0, -1], "u1"), empty(starts[0, -1], "i8"), empty(starts[1, -1], "f8")
        on_device = to_device(starts)
        totals = to_device(np.zeros(lines, np.int32)), to_device(np.zeros(3 + MAX_INDEX, np.uint32))
        launch(KERNELS("parse"), inputs, on_device, ops, args, constants, *totals)
        param_counts, summary = (array.numpy() for array in totals)
        vars(self).update(
            starts=starts[0],
            param_counts=param_counts.astype(np.int64),
            kinds=frozenset(op for op in Op if int(summary[op // 32]) >> op % 32 & 1),
            may_fold=bool(summary[2]),
            column_uses=summary[3 : 4 + np.flatnonzero(summary[3:]).max(initial=-1)].astype(np.int64),
        )
        return ops, args, on_device[0], constants

    def take_nodes(self) -> tuple[DeviceArray, ...]:
        nodes, self._nodes = self._nodes or self._parse(), ()
        return nodes

    @functools.cached_property
    def _on_host(self) -> Postfix:
        ops, args, _, constants = self._nodes or self._parse()
        return Postfix(ops.numpy(), args.numpy(), self.starts, constants.numpy())

    ops, args, constants = (property(operator.attrgetter(f"_on_host.{name}")) for name in ("ops", "args", "constants"))


def device_nodes(postfix: Postfix) -> tuple[DeviceArray, ...]:
    """Return the `ops`, `args`, `starts` and `constants` on the GPU."""
    if isinstance(postfix, DevicePostfix):
        return postfix.take_nodes()
    return to_device(postfix.ops), to_device(postfix.args), to_device(postfix.starts), to_device(postfix.constants)


def launch(kernel: Kernel, inputs: tuple[Any, ...], *outputs: object) -> None:
    """Launch a thread for each expression. The last input is the counts, with two for each expression."""
    kernel(*inputs, *outputs, grid=ceil_div(inputs[-1].shape[1], BLOCK), block=BLOCK)


def count_pass(kernel: Kernel, inputs: tuple[Any, ...], outputs: int) -> NDArray[np.int64]:
    """Run a kernel without its outputs, and return where its second run is to write."""
    launch(kernel, inputs, None, *[None] * outputs)
    return offsets(inputs[-1].numpy())


def line_ends_kernel() -> Kernel:
    return KERNELS("line_ends", THREADS=PIECE_THREADS, PIECE_LINES=PIECE_LINES)


def _join(texts: list[str]) -> list[NDArray[np.uint8]] | None:
    """Return the texts in pieces, with a zero byte after each; or None if one is not a string."""
    pieces = []
    for first in range(0, len(texts), PIECE_LINES):
        lines = texts[first : first + PIECE_LINES]
        lines.append("")
        try:
            joined = "\0".join(lines)
        except TypeError:
            return None
        piece = np.frombuffer(joined.encode(errors="replace"), np.uint8)
        if len(piece) - np.count_nonzero(piece) >= len(lines):
            return _join([line.replace("\0", "?") if isinstance(line, str) else line for line in texts])
        pieces.append(piece)
    return pieces


def _upload(pieces: list[NDArray[np.uint8]], lines: int) -> tuple[DeviceArray, DeviceArray]:
    """Return the whole text on the GPU, and where each of its lines ends."""
    starts = offsets(np.array([len(piece) for piece in pieces]))
    text, ends = empty(starts[-1], np.uint8), empty(lines, np.int64)
    with Call(None, ()) as call:
        for piece, start in zip(pieces, starts.tolist(), strict=False):
            upload(piece, text.pointer + start, call.stream)
        call.stream.synchronize()
    line_ends_kernel()(text, to_device(starts), ends, grid=len(pieces), block=PIECE_THREADS)
    return text, ends


def _vocabulary(syntax: Syntax) -> tuple[bytes, DeviceArray, DeviceArray]:
    """Return the kernel's Vocabulary, and the arrays that it points to."""
    operands: dict[str, tuple[int, float]] = {name: (Op.CONSTANT, value) for name, value in syntax.constants.items()}
    operands |= {name: (Op.VARIABLE, column) for name, column in syntax.columns.items()}
    entries = sorted((name.encode(), int(op), float(name in syntax.absolute)) for name, op in syntax.functions.items())
    entries += sorted((name.encode(), *meaning) for name, meaning in operands.items())
    names, (spellings, ops, values) = np.empty(len(entries), NAME.dtype), zip(*entries, strict=True)
    names["length"], names["op"], names["value"] = list(map(len, spellings)), ops, values
    names["text"] = offsets(names["length"])[:-1]
    text, table = to_device(np.frombuffer(b"".join(spellings), np.uint8)), to_device(names)
    runs = {Op.VARIABLE: syntax.variables or Numbered("x", 0, 0), Op.PARAMETER: syntax.parameters}
    numbered = [field for op, run in runs.items() for field in (ord(run.letter), run.first, run.count, op)]
    sizes = len(syntax.functions), len(operands)
    return WORDS.pack(text.pointer, table.pointer, *sizes, *numbered, syntax.caret, syntax.tight_signs), text, table
