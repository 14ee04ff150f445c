"""The interpreter's instruction set, shared with the kernel through compile-time constants.

The machine has an accumulator that holds a value for every row. An instruction's other operand is either a
scalar or a column in shared memory: one of the most used variables, or SLOT, where a result waits while its
sibling is computed.

What depends on no variable is computed once instead of once a row, in a second register called the uniform.
"""

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_COLUMNS = 16
"""Variables kept in shared memory. Others are read from X each time: more would leave room for few blocks."""

SLOT = MAX_COLUMNS

MAX_SPILLS = 14
"""The larger operand is computed first, so each waiting result doubles the size of its expression. Within
MAX_NODES at most 15 wait at once, and the last of them is in SLOT."""


class Code(enum.IntEnum):
    """Operations. An R marks swapped operands: RSUB is `operand - accumulator`."""

    ADD_COLUMN = 0
    SUB_COLUMN = enum.auto()
    RSUB_COLUMN = enum.auto()
    MUL_COLUMN = enum.auto()
    DIV_COLUMN = enum.auto()
    RDIV_COLUMN = enum.auto()
    POW_COLUMN = enum.auto()
    RPOW_COLUMN = enum.auto()
    ADD_SCALAR = enum.auto()
    SUB_SCALAR = enum.auto()
    RSUB_SCALAR = enum.auto()
    MUL_SCALAR = enum.auto()
    DIV_SCALAR = enum.auto()
    RDIV_SCALAR = enum.auto()
    POW_SCALAR = enum.auto()
    RPOW_SCALAR = enum.auto()
    NEG = enum.auto()
    ABS = enum.auto()
    LOG = enum.auto()
    EXP = enum.auto()
    SQRT = enum.auto()
    END = enum.auto()  # the accumulator is the expression's value
    LOAD_COLUMN = enum.auto()  # never reaches the kernel: it becomes the next instruction's prelude
    SPREAD = enum.auto()  # the uniform to every row of the accumulator
    LOAD_GLOBAL = enum.auto()  # a variable that is not in shared memory
    PUSH = enum.auto()  # accumulator to SLOT
    SPILL = enum.auto()  # accumulator to local memory, when the sibling needs SLOT itself
    RELOAD = enum.auto()  # local memory to SLOT
    UNIFORM_LOAD = enum.auto()
    UNIFORM_ADD = enum.auto()
    UNIFORM_SUB = enum.auto()
    UNIFORM_RSUB = enum.auto()
    UNIFORM_MUL = enum.auto()
    UNIFORM_DIV = enum.auto()
    UNIFORM_RDIV = enum.auto()
    UNIFORM_POW = enum.auto()
    UNIFORM_RPOW = enum.auto()
    UNIFORM_NEG = enum.auto()
    UNIFORM_ABS = enum.auto()
    UNIFORM_LOG = enum.auto()
    UNIFORM_EXP = enum.auto()
    UNIFORM_SQRT = enum.auto()
    MIN_COLUMN = enum.auto()
    MAX_COLUMN = enum.auto()
    MIN_SCALAR = enum.auto()
    MAX_SCALAR = enum.auto()
    UNIFORM_MIN = enum.auto()
    UNIFORM_MAX = enum.auto()
    CALL = enum.auto()  # one of the extra functions, whose Op is the index
    UNIFORM_CALL = enum.auto()
    SELECT = enum.auto()  # the Op that the next PAIR is, as an instruction has no room for it beside an operand
    PAIR_COLUMN = enum.auto()  # one of the other extra operators of two operands
    RPAIR_COLUMN = enum.auto()
    PAIR_SCALAR = enum.auto()
    RPAIR_SCALAR = enum.auto()
    UNIFORM_PAIR = enum.auto()
    UNIFORM_RPAIR = enum.auto()
    STOP = enum.auto()  # written by the kernel, after the instructions that it has staged


class Prelude(enum.IntEnum):
    """A step that an instruction takes before its operation. Each is another way into the same handler."""

    NONE = 0
    UNIFORM = 1  # take the uniform as the scalar operand or, for END, as the value
    LOAD = 2  # load the instruction's second column into the accumulator
    PUSH_LOAD = 3  # the same, after a PUSH


class Operand(enum.IntEnum):
    """What an instruction's index means."""

    NUMBER = 0  # itself: a column of X, a place in local memory, or a function
    COLUMN = 1
    PARAMETER = 2
    CONSTANT = 3  # no index: constants are stored in the order of their instructions


# An instruction is 32 bits. From the lowest: code (6), prelude (2), second column (5), operand (2), index (17).
CODE_MASK = 0x3F
PRELUDE_SHIFT = 6
OPCODE_MASK = 0xFF  # the code with its prelude
COLUMN_SHIFT, COLUMN_MASK = 8, 0x1F
OPERAND_SHIFT = 13
INDEX_SHIFT = 15


@dataclass(frozen=True, eq=False)
class Bytecode:
    """A lowered batch. Expression i is `words[starts[i]:starts[i + 1]]`; `columns` are X's in shared memory.

    The uint32 `words` and the `constants` are arrays on the host or on the device.
    """

    words: Any
    starts: NDArray[np.int64]
    constants: Any
    constant_starts: NDArray[np.int64]
    columns: NDArray[np.int32]


def kernel_constants() -> dict[str, int]:
    return {
        **{f"OP_{code.name}": int(code) for code in Code},
        **{f"OPERAND_{operand.name}": int(operand) for operand in Operand},
        **{f"PRELUDE_{prelude.name}": prelude << PRELUDE_SHIFT for prelude in Prelude},
        "SLOT": SLOT,
        "MAX_SPILLS": MAX_SPILLS,
        "CODE_MASK": CODE_MASK,
        "OPCODE_MASK": OPCODE_MASK,
        "COLUMN_SHIFT": COLUMN_SHIFT,
        "COLUMN_MASK": COLUMN_MASK,
        "OPERAND_SHIFT": OPERAND_SHIFT,
        "INDEX_SHIFT": INDEX_SHIFT,
    }
