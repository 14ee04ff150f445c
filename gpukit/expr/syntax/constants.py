"""What becomes of the numbers written in expressions: they are folded together, or freed to be fitted."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.expr.reference import FUNCTIONS
from gpukit.expr.syntax.dialects import NAMED_CONSTANTS
from gpukit.expr.syntax.parser import TOKEN, is_free
from gpukit.expr.syntax.postfix import ARITY, FIXED, Op, Postfix

MAX_ROUNDS = 32
"""A round folds one level. What is nested deeper is left to the engines, which compute it once, not once a row."""


def fold(postfix: Postfix, dtype: np.dtype[Any]) -> Postfix:
    """Replace each operator whose operands are constants by its value, computed in `dtype`."""
    for _ in range(MAX_ROUNDS if postfix.may_fold else 0):
        ops, args = postfix.ops, postfix.args
        # An expression opens with a leaf, so an operator's neighbours are its own expression's.
        nodes = np.flatnonzero((ops[:-1] == Op.CONSTANT.value) & (ops[1:] > Op.CONSTANT.value)) + 1
        nodes = nodes[ops[nodes - ARITY[ops[nodes]]] == Op.CONSTANT.value]
        if not len(nodes):
            break
        firsts, values = nodes - ARITY[ops[nodes]], postfix.constants.copy()
        for op in map(Op, np.unique(ops[nodes]).tolist()):
            places = args[firsts[ops[nodes] == op]]
            with np.errstate(all="ignore"):
                values[places] = FUNCTIONS[op](*(values[places + i].astype(dtype) for i in range(op.arity)))
        keep = np.ones(len(ops), np.bool_)
        keep[nodes] = keep[firsts + 1] = False
        starts = postfix.starts - np.searchsorted(np.flatnonzero(~keep), postfix.starts)
        postfix = Postfix.numbering_constants(ops[keep], args[keep], starts, values)
    return postfix


def free(postfix: Postfix) -> tuple[Postfix, NDArray[np.float64]]:
    """Make each written number a parameter, after its expression's own. Those in definitions stay as they are.

    Also gives all the parameters end to end: the written values, and 1 for the others.
    """
    written = np.isfinite(postfix.constants) & ~np.isin(postfix.constants, NAMED_CONSTANTS)
    if postfix.origins is not None:
        written &= postfix.origins != FIXED
    nodes = np.flatnonzero(postfix.ops == Op.CONSTANT.value)[written]
    before = np.searchsorted(nodes, postfix.starts)
    owners = np.repeat(np.arange(len(postfix)), np.diff(before))
    places = np.arange(len(nodes)) - before[owners]
    if postfix.origins is not None:
        places = np.where(postfix.origins[written], postfix.origins[written] - 1, places)
    ops, args = postfix.ops.copy(), postfix.args.copy()
    ops[nodes], args[nodes] = Op.PARAMETER, postfix.param_counts[owners] + places
    freed = Postfix.numbering_constants(ops, args, postfix.starts, postfix.constants)
    values = np.ones(freed.param_starts[-1])
    values[freed.param_starts[owners] + args[nodes]] = postfix.constants[written]
    return freed, values


def rewrite(text: str, numbers: Iterable[str]) -> str:
    """Put `numbers` into `text`, in place of those that `free` makes parameters of."""
    remaining = iter(numbers)

    def replace(token: re.Match[str]) -> str:
        if not is_free(token[0]):
            return token[0]
        number = next(remaining, token[0])  # a definition may have dropped the last ones
        return f"({number})" if number.startswith("-") else number

    return TOKEN.sub(replace, text)
