import functools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.population import generate
from gpukit.expr import parse
from gpukit.expr.interpreter import segments, tuning
from gpukit.expr.interpreter.lowering import lower
from gpukit.runtime.driver import WARP


@functools.cache
def program(count, leaves):
    postfix = parse((["x1", "2.5"] * count)[:count] if leaves else generate(count))
    return lower(postfix), len(postfix.ops)


@given(
    st.sampled_from([1, 300, 20_000]),
    st.booleans(),
    st.sampled_from([np.dtype("f4"), np.dtype("f8")]),
    st.booleans(),
    st.integers(0, 2000) | st.integers(0, 2**40),
    st.sampled_from([2, 40, 132]),
)
def test_every_slice_has_a_tile_and_the_scratch_is_within_its_limit(count, leaves, dtype, loss, rows, multiprocessors):
    code, nodes = program(count, leaves)
    variant = tuning.Variant(dtype, False, loss, tuning.rank_lane_rows(dtype, rows)[0])
    split = tuning.split(code, nodes, variant, rows, multiprocessors)
    table = segments.cut(code, split.words, tuning.MAX_EXPRESSIONS, split.tail)
    slices = split.slices(-(-len(table) // tuning.WARPS))
    assert 1 <= slices <= split.tiles
    assert split.tiles * variant.lane * WARP >= rows
    scratch = slices * count * dtype.itemsize + 4 * len(table) if loss and slices > 1 else 0
    used = code.words.nbytes + len(code.constants) * dtype.itemsize + table.nbytes + scratch
    assert used <= max(16 * nodes, 64 * 1024)
