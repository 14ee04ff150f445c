"""Cuts bytecode into segments: runs of whole expressions, each of which one warp works through."""

import numpy as np
from numpy.typing import NDArray

from gpukit.expr.interpreter.bytecode import Bytecode
from gpukit.runtime import Struct, ceil_div

SEGMENT = Struct("Segment", expression="i8", word="i8", constant="i8", expressions="i4", words="i4")
"""Where a segment begins among the expressions, words and constants, and its lengths."""


def cut(code: Bytecode, words: int, expressions: int, tail: int = 0) -> NDArray[np.void]:
    """Return segments of about `words` words and at most `expressions` expressions, the longest first.

    That order gives a block's warps equal work between barriers, and starts very long expressions at once, so
    that they run beside the rest instead of after it. The last `tail` words get segments of half the length, and
    the last third of those a quarter.
    """
    weights = np.maximum(np.diff(code.starts), ceil_div(words, expressions))
    remaining = np.cumsum(weights[::-1])[::-1]
    weights <<= (remaining <= tail).astype(int) + (remaining <= tail // 3)
    cells = (np.cumsum(weights) - weights) // words
    bounds = np.append(np.flatnonzero(np.diff(cells, prepend=-1)), len(cells))
    table = np.empty(len(bounds) - 1, SEGMENT.dtype)
    table["expression"], table["expressions"] = bounds[:-1], np.diff(bounds)
    table["word"], table["words"] = code.starts[bounds[:-1]], np.diff(code.starts[bounds])
    table["constant"] = code.constant_starts[bounds[:-1]]
    # Lengths within a factor of two keep their order, which keeps neighbouring warps on neighbouring memory.
    return table[np.argsort(-(table["words"] // (2 * words)), kind="stable")]
