"""Formulas for the tests: random ones, and extreme shapes."""

import random

import numpy as np
from hypothesis import strategies as st

from gpukit.expr import Op

BASIC = ["abs", "log", "exp", "sqrt"]
EXTRA = ["sin", "cos", "tan", "atan", "tanh", "sinh", "cosh", "log10", "log1p", "square", "cube", "inv"]
RARE = [op.name.lower() for op in Op if op > Op.MAX and op.arity == 1]
PAIRS = [op.name.lower() for op in Op if op > Op.MAX and op.arity == 2]


def formulas(variables=3, extras=False, rare=False):
    """Any text of the grammar, with parentheses only here and there, so that precedence matters."""
    wrappers = ["({})", "-{}", *(f"{name}({{}})" for name in BASIC + EXTRA * extras + RARE * rare)]
    joiners = ["({0}){1}({2})", *["min({0}, {2})", "max({0},{2})", "pow({0}, {2})"] * extras]
    joiners += [*(f"{name}({{0}}, {{2}})" for name in PAIRS), "({0} > {2})", "({0}<={2})"] * rare
    leaves = st.sampled_from(["p1", "p2", "p4", "2", "3", "0.5", "1.25e1", ".1"]) | st.integers(1, variables).map(
        "x{}".format
    )
    operators = st.sampled_from([" + ", "-", " * ", "/", "^", " ** "])

    def grow(parts):
        return (
            st.builds(str.format, st.sampled_from(wrappers), parts)
            | st.tuples(parts, operators, parts).map("".join)
            | st.builds(str.format, st.sampled_from(joiners), parts, operators, parts)
        )

    return st.recursive(leaves, grow, max_leaves=12)


def many(count, seed=0, variables=3):
    """Seeded formulas with every operator and many spellings of numbers, for batches too large for hypothesis."""
    rng = random.Random(seed)
    joiners = ["{} + {}", "{}-{}", "{} * {}", "{}/{}", "({})*({})", "({}) - ({})", "({})^({})", "{} ** {}"]
    joiners += ["min({}, {})", "max( {},{} )", "pow ({}, {})"]

    def leaf():
        size = rng.random() * 10.0 ** rng.randint(-30, 30)
        numbers = [repr(size), f"{size:.4E}", repr(rng.random()), f"{3 * rng.random():.3f}", "2", ".5", "3.", "pi"]
        return rng.choice([f"x{rng.randint(1, variables)}", f"p{rng.randint(1, 4)}"] * 2 + [rng.choice(numbers)])

    def grow(size):
        if size == 1:
            return leaf()
        if size == 2 or rng.random() < 0.2:
            return f"{rng.choice(['-', '+', '', *BASIC, *BASIC, *EXTRA])}({grow(size - 1)})"
        left = rng.randint(1, size - 2)
        return rng.choice(joiners).format(grow(left), grow(size - 1 - left))

    return [grow(rng.choice([1, 2, 3, 5, 8, 12, 20, 40])) for _ in range(count)]


def rare_calls():
    """Each of the rare operators, on variables and on parameters."""
    return [f"{name}({a})" for name in RARE for a in ("x1", "p1")] + [
        f"{name}({a}, {b})" for name in PAIRS for a, b in (("x1", "x2"), ("p1", "2"))
    ]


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
