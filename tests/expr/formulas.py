"""Formulas for the tests: random ones, and extreme shapes."""

import numpy as np
from hypothesis import strategies as st


def formulas(variables=3):
    """Any text of the grammar, with parentheses only here and there, so that precedence matters."""
    leaves = st.sampled_from(["p1", "p2", "p4", "2", "3", "0.5", "1.25e1", ".1"]) | st.integers(1, variables).map(
        "x{}".format
    )
    operators = st.sampled_from([" + ", "-", " * ", "/", "^", " ** "])

    def grow(parts):
        wrapped = st.builds(
            str.format, st.sampled_from(["({})", "-{}", "abs({})", "log({})", "exp({})", "sqrt({})"]), parts
        )
        return (
            wrapped
            | st.tuples(parts, operators, parts).map("".join)
            | st.builds("({}){}({})".format, parts, operators, parts)
        )

    return st.recursive(leaves, grow, max_leaves=12)


def inputs(count, rows, variables=3, dtype="f4", seed=0):
    """X, y and padded parameters."""
    rng = np.random.default_rng(seed)
    return tuple(rng.uniform(-1, 3, shape).astype(dtype) for shape in [(rows, variables), rows, (count, 4)])


def balanced(levels, leaves=("-x1", "-x2", "-x3")):
    """A full tree of differences, which keeps the most results waiting, and the signs that its leaves get."""
    texts = [leaves[i % len(leaves)] for i in range(2**levels)]
    while len(texts) > 1:
        texts = [f"({left})-({right})" for left, right in zip(texts[::2], texts[1::2], strict=True)]
    signs = np.array([(-1) ** i.bit_count() for i in range(2**levels)])
    return texts[0], [signs[i :: len(leaves)].sum() for i in range(len(leaves))]
