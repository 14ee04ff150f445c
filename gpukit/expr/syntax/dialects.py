"""What the names in an expression mean, in gpukit's own syntax and in those of other programs."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gpukit.errors import ArgumentError
from gpukit.expr.syntax.postfix import MAX_INDEX, Op
from gpukit.runtime.checks import choose

NAME = r"[^\W\d]\w*"

FUNCTIONS = {op.name.lower(): op for op in Op if op >= Op.POW and op != Op.NEG}

NAMED_CONSTANTS = (math.pi, math.e)
"""The values that a dialect has a name for."""


@dataclass(frozen=True)
class Numbered:
    """A run of `count` names, such as x1, x2 and so on."""

    letter: str
    first: int
    count: int = MAX_INDEX

    def place(self, name: str) -> int | None:
        """Counting from 0, and possibly outside the run. None if the name is not of this form."""
        match = re.fullmatch(rf"{self.letter}(0|[1-9][0-9]*)", name)
        return int(match[1][:12]) - self.first if match else None

    def name(self, place: int) -> str:
        return f"{self.letter}{place + self.first}"


class Definition(NamedTuple):
    """A function's body, as the `ops` and `args` of postfix. Its variables are the function's arguments."""

    arity: int
    nodes: tuple[tuple[int, int], ...]
    constants: tuple[float, ...]


@dataclass(frozen=True)
class Syntax:
    """The meaning of names. One is looked up in `columns`, then in `constants`, then among the numbered ones.

    Before a parenthesis it is a function, so a column may be called `min`. Those that are `absolute` take the size of
    their first argument. With `tight_signs`, a minus before a number or a parenthesis binds more tightly than `^`,
    which stands for the operator `caret`.
    """

    variables: Numbered | None
    parameters: Numbered = Numbered("p", 1)
    columns: Mapping[str, int] = field(default_factory=dict)
    functions: Mapping[str, Op] = field(default_factory=lambda: FUNCTIONS)
    constants: Mapping[str, float] = field(default_factory=lambda: {"pi": math.pi})
    unlisted: frozenset[str] = frozenset()  # columns that no hint should offer
    absolute: frozenset[str] = frozenset()
    tight_signs: bool = False
    caret: Op = Op.POW
    definitions: Mapping[str, Definition] = field(default_factory=dict)

    @classmethod
    def of(cls, dialect: str, variables: Iterable[str] | None = None) -> "Syntax":
        """A dialect, with `variables` in place of its own names for the columns. See also `syntax_of`."""
        choose("dialect", dialect, *DIALECTS)
        syntax = DIALECTS[dialect]
        if variables is None:
            return syntax
        return dataclasses.replace(syntax, variables=None, columns=_checked_names(variables, syntax))

    def can_name_column(self, name: object) -> bool:
        return isinstance(name, str) and bool(re.fullmatch(NAME, name)) and self.parameters.place(name) is None


_OF_SIZES = {"pow": Op.POW, "sqrt": Op.SQRT, "log": Op.LOG}
_OF_SIZES |= {f"{name}_abs": op for name, op in (_OF_SIZES | {"log10": Op.LOG10}).items()}

_PYSR_SAFE = {name.removeprefix("safe_"): op for name, op in FUNCTIONS.items() if name.startswith("safe_")}
_PYSR_SAFE |= {f"safe_{name}": FUNCTIONS[name] for name in ("sqrt", "asin", "acos", "acosh", "atanh")}
_PYSR_OF_SIZES = {f"{name}_abs": FUNCTIONS[name] for name in ("pow", "sqrt", "log", "log2", "log10", "log1p")}
_PYSR_ARITHMETIC = {"neg": Op.NEG, "plus": Op.ADD, "sub": Op.SUB, "mult": Op.MUL, "div": Op.DIV}
_OPERON_OF_SIZES = {"powabs": Op.POW, "sqrtabs": Op.SQRT, "logabs": Op.LOG}
_SYMPY = {"Abs": Op.ABS, "Min": Op.MIN, "Max": Op.MAX, "Mod": Op.MOD, "ceiling": Op.CEIL}

DIALECTS = {
    "gpukit": Syntax(Numbered("x", 1)),
    "pysr": Syntax(
        Numbered("x", 0),
        functions=FUNCTIONS | _PYSR_SAFE | _PYSR_OF_SIZES | _PYSR_ARITHMETIC,
        absolute=frozenset(_PYSR_OF_SIZES),
        # DynamicExpressions.jl prints a negative constant bare, and a negation as -(x), even as the base of a power.
        tight_signs=True,
        caret=Op.SAFE_POW,
    ),
    "operon": Syntax(
        Numbered("X", 1),
        functions=FUNCTIONS | _OPERON_OF_SIZES | {"fmin": Op.MIN, "fmax": Op.MAX},
        absolute=frozenset(_OPERON_OF_SIZES),
    ),
    "esr": Syntax(
        None,
        Numbered("a", 0),
        columns={"x": 0},
        functions=FUNCTIONS | _OF_SIZES | _SYMPY,
        constants={"pi": math.pi, "E": math.e},
        absolute=frozenset(_OF_SIZES),  # as in ESR's sympy_symbols.py; it prints ** only for whole exponents
    ),
}

DEFINED = {
    "pysr": {
        "atanh_clip": "(x) = atanh(mod(x + 1, 2) - 1)",
        "acosh_abs": "(x) = acosh(abs(x) + 1)",
        "fma": "(x, y, z) = x * y + z",
        "muladd": "(x, y, z) = x * y + z",
        "clamp": "(x, low, high) = cond(x > high, high) + cond(1 - (x > high), max(x, low))",
    },
    "operon": {"aq": "(x, y) = x / sqrt(1 + square(y))"},
    "esr": {
        "tenexp": "(x) = 10 ** x",
        "re": "(x) = x",
        "im": "(x) = 0 * x",
        "conjugate": "(x) = x",
        "arg": "(x) = atan2(0, x)",
    },
}
"""The functions of each dialect that are no single operator."""


def dialect_with(name: str) -> str | None:
    """The first dialect in which `name` means something."""
    for dialect, syntax in DIALECTS.items():
        places = [run.place(name) for run in (syntax.variables, syntax.parameters) if run]
        named = {*syntax.columns, *syntax.functions, *DEFINED.get(dialect, ())}
        if name in named or any(p is not None and p >= 0 for p in places):
            return dialect
    return None


def _checked_names(variables: Iterable[str], syntax: Syntax) -> dict[str, int]:
    if isinstance(variables, (str, set, frozenset)) or not isinstance(variables, Iterable):
        raise ArgumentError("variables must be a list of names, in the order of X's columns")
    names = list(variables)
    if len(names) > MAX_INDEX:
        raise ArgumentError(f"variables has {len(names):,} names, and the limit is {MAX_INDEX:,}")
    columns: dict[str, int] = {}
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(NAME, name):
            raise ArgumentError(f"variables: {name!r} is not a name of letters, digits and underscores")
        if not syntax.can_name_column(name):
            raise ArgumentError(f"variables: {name!r} already names a parameter")
        if name in columns:
            raise ArgumentError(f"variables: {name!r} is there twice")
        columns[name] = len(columns)
    return columns
