"""Postfix to the interpreter's bytecode, for a whole batch at once.

Of a binary node's children, the costlier is computed first, into the accumulator. The other becomes the
instruction's operand if it is a leaf or can be computed in the uniform.
If not, the first waits in SLOT while the second is computed.

Small batches are lowered here. kernels/lower.cu does the same for large ones.
"""

import numpy as np
from numpy.typing import NDArray

from gpukit.expr.interpreter.bytecode import (
    CODE_MASK,
    COLUMN_SHIFT,
    INDEX_SHIFT,
    MAX_COLUMNS,
    OPERAND_SHIFT,
    PRELUDE_SHIFT,
    SLOT,
    Bytecode,
    Code,
    Operand,
    Prelude,
)
from gpukit.expr.syntax.postfix import FIRST_EXTRA, PLAIN, Op, Postfix
from gpukit.expr.syntax.tree import Forest, Indices

Words = NDArray[np.uint32]

# Where a node's value is found, from the cheapest operand to the costliest.
_IMMEDIATE, _UNIFORM, _COLUMN, _ACCUMULATOR = range(4)

# Each node has four places for instructions: two before its own, its own, and one after it.
_BEFORE, _SELECT, _OWN, _AFTER = range(4)
_NONE = np.uint32(CODE_MASK)
_FROM_UNIFORM = np.uint32(Prelude.UNIFORM << PRELUDE_SHIFT)


def _operand(kind: Operand, index: NDArray[np.integer] | int) -> Words:
    return np.asarray(index << INDEX_SHIFT | kind << OPERAND_SHIFT).astype(np.uint32)


def _codes(pattern: str, arity: int, prelude: np.uint32 | int = 0) -> Words:
    """Return the code that `pattern` names for each Op. Operators that commute have no swapped form."""
    table = np.full(len(Op), _NONE)
    for op in Op:
        if op.arity == arity == 1 and op >= FIRST_EXTRA:
            table[op] = _operand(Operand.NUMBER, op) | np.uint32(Code[pattern.format(op="CALL")])
        elif op.arity == arity:
            swapped = "" if op in (Op.ADD, Op.MUL, Op.MIN, Op.MAX) else "R"
            table[op] = Code[pattern.format(op="PAIR" if op > Op.MAX else op.name, R=swapped)] | prelude
    return table


_UNARY, _UNIFORM_UNARY = _codes("{op}", 1), _codes("UNIFORM_{op}", 1, _FROM_UNIFORM)
_UNIFORM_BINARY = np.array([_codes("UNIFORM_{op}", 2), _codes("UNIFORM_{R}{op}", 2)])
# Indexed by where the second child is found, whether that is the left one, and the Op.
_BINARY = np.array(
    [
        [_codes("{op}_SCALAR", 2), _codes("{R}{op}_SCALAR", 2)],
        [_codes("{op}_SCALAR", 2, _FROM_UNIFORM), _codes("{R}{op}_SCALAR", 2, _FROM_UNIFORM)],
        [_codes("{op}_COLUMN", 2), _codes("{R}{op}_COLUMN", 2)],
        [_codes("{R}{op}_COLUMN", 2), _codes("{op}_COLUMN", 2)],  # the accumulator has moved on to the second
    ]
)
_AS_PLAIN = np.array([PLAIN.get(op, op) for op in Op], np.uint8)
CODES = np.vstack([_UNARY, _UNIFORM_UNARY, _UNIFORM_BINARY, *_BINARY])


def kernel_constants() -> dict[str, int]:
    """The shape of CODES."""
    return {"OPS": len(Op), "FORM_UNARY": 0, "FORM_UNIFORM_BINARY": 2, "FORM_BINARY": 4}


def lower(postfix: Postfix) -> Bytecode:
    ops, forest = _AS_PLAIN[postfix.ops] if postfix.is_safe else postfix.ops, Forest.of(postfix)
    columns, shared = shared_columns(postfix)
    place, operand = _leaves(postfix, shared)

    binary = np.flatnonzero(forest.arity == 2)
    left, right = forest.operands(binary)
    # There is one uniform, so a node whose children both need computing takes the accumulator.
    needs_rows = ops == Op.VARIABLE
    needs_rows[binary] = (forest.arity[left] > 0) & (forest.arity[right] > 0)
    place[~forest.contains(needs_rows) & (forest.arity > 0)] = _UNIFORM

    left_size, right_size = forest.size(left), forest.size(right)
    swap = (place[right] > place[left]) | ((place[right] == place[left]) & (right_size > left_size))
    first, second = np.where(swap, right, left), np.where(swap, left, right)
    waits = place[second] == _ACCUMULATOR

    words = np.full((len(ops), 4), _NONE)
    loads = np.array([Code.UNIFORM_LOAD, _NONE, Code.LOAD_COLUMN, Code.LOAD_GLOBAL], np.uint32)
    unary = np.where(place == _UNIFORM, _UNIFORM_UNARY[ops], _UNARY[ops])
    words[:, _OWN] = np.where(forest.arity == 0, loads[place] | operand, unary)
    form = swap.astype(np.intp), ops[binary]
    codes = np.where(place[binary] == _UNIFORM, _UNIFORM_BINARY[form], _BINARY[place[second], *form])
    words[binary, _OWN] = codes | np.where(waits, _operand(Operand.COLUMN, SLOT), operand[second])
    pairs = binary[ops[binary] > Op.MAX]
    words[pairs, _SELECT] = _operand(Operand.NUMBER, ops[pairs].astype(np.uint32)) | np.uint32(Code.SELECT)
    words[second[~waits & (forest.arity[second] == 0)], _OWN] = _NONE
    _place_waits(words, forest, binary[waits], first[waits], second[waits])

    roots = postfix.starts[1:] - 1
    words[roots, _AFTER] = np.where(place[roots] <= _UNIFORM, _FROM_UNIFORM | np.uint32(Code.END), Code.END)
    spread = first[(place[first] == _UNIFORM) & (place[binary] == _ACCUMULATOR)]
    words[spread, _AFTER] = Code.SPREAD

    constant = postfix.args.copy()
    constant[binary] = constant[second]

    # Exchanging two subtrees moves all the nodes of each by the size of the other.
    moved = np.concatenate([left[swap], right[swap]])
    shift = forest.inherit(moved, np.concatenate([right_size[swap], -left_size[swap]]))
    order = np.empty(len(ops), np.int64)
    order[np.arange(len(ops)) + shift] = np.arange(len(ops))
    words = words[order]
    constants = postfix.constants[constant[order[_reads_constant(words[:, _OWN])]]]
    return _assemble(_fuse(words[words != _NONE]), constants, columns)


def shared_columns(postfix: Postfix) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The most used columns of X, and for each column its place among them, or -1."""
    ranked = np.argsort(-postfix.column_uses, kind="stable")[:MAX_COLUMNS]
    columns, places = np.sort(ranked[postfix.column_uses[ranked] > 0]), np.full(postfix.columns, -1, np.int32)
    places[columns] = np.arange(len(columns))
    return columns.astype(np.int32), places


def _leaves(postfix: Postfix, shared: NDArray[np.int32]) -> tuple[NDArray[np.int8], Words]:
    """Return where each node's value is found, and for a leaf the bits that name it in an instruction."""
    place = np.full(postfix.nodes, _ACCUMULATOR, np.int8)
    operand = np.zeros(postfix.nodes, np.uint32)

    parameters, constants = postfix.ops == Op.PARAMETER, postfix.ops == Op.CONSTANT
    place[parameters | constants] = _IMMEDIATE
    operand[parameters] = _operand(Operand.PARAMETER, postfix.args[parameters])
    operand[constants] = _operand(Operand.CONSTANT, 0)

    variables = np.flatnonzero(postfix.ops == Op.VARIABLE)
    column = postfix.args[variables]
    near = shared[column] >= 0
    place[variables[near]] = _COLUMN
    operand[variables] = np.where(near, _operand(Operand.COLUMN, shared[column]), _operand(Operand.NUMBER, column))
    return place, operand


def _place_waits(words: Words, forest: Forest, parents: Indices, first: Indices, second: Indices) -> None:
    """Keep each `first` in SLOT while `second` is computed, or in local memory if `second` needs SLOT."""
    is_parent = np.zeros(len(words), np.bool_)
    is_parent[parents] = True
    spills = forest.contains(is_parent)[second]
    words[first[~spills], _AFTER] = Code.PUSH
    if spills.any():
        level = _operand(Operand.NUMBER, forest.inherit(second[spills], 1)[parents[spills]])
        words[first[spills], _AFTER] = level | np.uint32(Code.SPILL)
        words[parents[spills], _BEFORE] = level | np.uint32(Code.RELOAD)


def _fuse(words: Words) -> Words:
    """Fold loads and pushes into the instructions after them, since a jump costs as much as an addition."""
    codes, keep = words & CODE_MASK, np.ones(len(words), np.bool_)

    # A function of a parameter or a constant takes it as its operand.
    loads = np.flatnonzero(codes == Code.UNIFORM_LOAD)
    loads = loads[(codes[loads + 1] >= Code.UNIFORM_NEG) & (codes[loads + 1] <= Code.UNIFORM_SQRT)]
    words[loads] = codes[loads + 1] | words[loads] & ~np.uint32(CODE_MASK)
    keep[loads + 1] = False

    # What follows a column's load has no prelude yet: it uses the column, or starts on the uniform.
    loads = np.flatnonzero(codes == Code.LOAD_COLUMN)
    pushed = codes[loads - 1] == Code.PUSH
    preludes = np.where(pushed, Prelude.PUSH_LOAD, Prelude.LOAD).astype(np.uint32)
    words[loads + 1] |= preludes << PRELUDE_SHIFT | words[loads] >> INDEX_SHIFT << COLUMN_SHIFT
    keep[loads] = keep[loads[pushed] - 1] = False
    return words[keep]


def _assemble(words: Words, constants: NDArray[np.float64], columns: NDArray[np.int32]) -> Bytecode:
    starts = np.concatenate([[0], np.flatnonzero(words & CODE_MASK == Code.END) + 1])
    constant_starts = np.searchsorted(np.flatnonzero(_reads_constant(words)), starts)
    return Bytecode(words, starts, constants, constant_starts, columns)


def _reads_constant(words: Words) -> NDArray[np.bool_]:
    return np.asarray(words >> OPERAND_SHIFT & 3 == int(Operand.CONSTANT))
