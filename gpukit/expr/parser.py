"""Text to postfix, by the shunting-yard method. It does not recurse, so nesting costs no stack."""

import array
import difflib
import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np

from gpukit.errors import ArgumentError, ParseError
from gpukit.expr.postfix import MAX_INDEX, MAX_NODES, Op, Postfix

MAX_CHARACTERS = 4_000_000
"""The longest text of one expression."""

_NAME = r"[^\W\d]\w*"
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_TOKEN = re.compile(rf"[-+/^()]|{_NAME}|\*\*?|{_NUMBER}|\S")
_NUMBERED = re.compile(r"([xp])(0|[1-9][0-9]*)")
_FUNCTIONS = {"abs": Op.ABS, "log": Op.LOG, "exp": Op.EXP, "sqrt": Op.SQRT}

# A node is `arg << _ARG_SHIFT | op`. A waiting operator is (binding, op). An arriving one first outputs those
# that bind at least as tightly as its threshold, which for power is above its own binding: it groups to the right.
_ARG_SHIFT = 8
_FLOOR, _OPEN, _NEGATE = (-1, 0), (0, 0), (3, int(Op.NEG))
_PREFIXES = {"(": _OPEN, "-": _NEGATE} | {name: (6, int(op)) for name, op in _FUNCTIONS.items()}
_INFIXES = {
    "+": (1, (1, int(Op.ADD))),
    "-": (1, (1, int(Op.SUB))),
    "*": (2, (2, int(Op.MUL))),
    "/": (2, (2, int(Op.DIV))),
    "^": (5, (4, int(Op.POW))),
    "**": (5, (4, int(Op.POW))),
}


def parse(expressions: Iterable[str], variables: Sequence[str] | None = None) -> Postfix:
    """Parse a batch. `variables` names the columns of X, which are otherwise x1, x2 and so on."""
    if isinstance(expressions, (str, bytes)) or not isinstance(expressions, Iterable):
        raise ArgumentError("expressions must be a list of strings, even of one")
    leaves, nodes, starts = _Leaves(variables), array.array("q"), array.array("q", [0])
    for line, text in enumerate(expressions, 1):
        if not isinstance(text, str):
            raise ArgumentError(f"expression {line} must be a string, not a {type(text).__name__}")
        nodes.extend(_parse_one(text, line, leaves))
        starts.append(len(nodes))
    packed = np.array(nodes, np.int64)
    return Postfix(
        packed.astype(np.uint8), packed >> _ARG_SHIFT, np.array(starts, np.int64), np.array(leaves.constants)
    )


class _Refusal(Exception):
    """A ParseError whose place is not yet known."""


def _parse_one(text: str, line: int, leaves: "_Leaves") -> list[int]:
    if len(text) > MAX_CHARACTERS:
        raise ParseError(f"the text is longer than the limit of {MAX_CHARACTERS:,} characters", line, 1)
    tokens = _TOKEN.findall(text)
    nodes: list[int] = []
    waiting, wants_operand, at = [_FLOOR], True, 0
    try:
        for at, token in enumerate(tokens):
            if wants_operand:
                if token in _PREFIXES:
                    if token in _FUNCTIONS and tokens[at + 1 : at + 2] != ["("]:
                        raise _Refusal(f"'{token}' needs its argument in parentheses")
                    waiting.append(_PREFIXES[token])
                elif token != "+":
                    nodes.append(leaves[token])
                    wants_operand = False
            elif token == ")":
                while waiting[-1][0] > 0:
                    nodes.append(waiting.pop()[1])
                if waiting.pop() is not _OPEN:
                    raise _Refusal("this ')' closes nothing")
            elif token in _INFIXES:
                threshold, operator = _INFIXES[token]
                while waiting[-1][0] >= threshold:
                    nodes.append(waiting.pop()[1])
                waiting.append(operator)
                wants_operand = True
            else:
                raise _Refusal(f"expected an operator or ')', found {_quoted(token)}")
        at = len(tokens)
        if wants_operand:
            raise _Refusal("the expression ends where an operand should be" if tokens else "it is empty")
        while waiting[-1][0] > 0:
            nodes.append(waiting.pop()[1])
        if waiting[-1] is _OPEN:
            at = _unclosed(tokens)
            raise _Refusal("this '(' is never closed")
    except _Refusal as refusal:
        reason = str(refusal)
        if wants_operand and tokens[at + 1 : at + 2] == ["("] and re.fullmatch(_NAME, tokens[at]):
            reason = _unknown("function", tokens[at], list(_FUNCTIONS))
        match = next(itertools.islice(_TOKEN.finditer(text), at, None), None)
        raise ParseError(reason, line, (match.start() if match else len(text.rstrip())) + 1) from None
    if len(nodes) > MAX_NODES:
        raise ParseError(f"it has {len(nodes):,} nodes, and the limit is {MAX_NODES:,}", line, 1)
    return nodes


class _Leaves(dict[str, int]):
    """The node of each operand's token, worked out the first time that the token is met."""

    def __init__(self, variables: Sequence[str] | None) -> None:
        self.constants: list[float] = []
        self._names = None if variables is None else _checked_names(variables)
        for column, name in enumerate(self._names or ()):
            self[name] = column << _ARG_SHIFT | Op.VARIABLE

    def __missing__(self, token: str) -> int:
        op, arg = self._read(token)
        self[token] = arg << _ARG_SHIFT | op
        return self[token]

    def _read(self, token: str) -> tuple[Op, int]:
        if re.fullmatch(_NUMBER, token):
            self.constants.append(float(token))
            return Op.CONSTANT, len(self.constants) - 1
        if not re.fullmatch(_NAME, token):
            raise _Refusal(f"expected a number, a name or '(', found {_quoted(token)}")
        numbered = _NUMBERED.fullmatch(token)
        if not numbered or (numbered[1] == "x" and self._names is not None):
            raise _Refusal(_unknown("name", token, [*(self._names or ["x1", "x2"]), "p1", "p2"]))
        letter, digits = numbered.groups()
        if digits == "0":
            raise _Refusal(f"there is no '{token}': counting starts at '{letter}1'")
        if len(digits) > len(str(MAX_INDEX)) or int(digits) > MAX_INDEX:
            raise _Refusal(f"{_quoted(token)} is past the limit, '{letter}{MAX_INDEX}'")
        return Op.VARIABLE if letter == "x" else Op.PARAMETER, int(digits) - 1


def _checked_names(variables: Sequence[str]) -> list[str]:
    if isinstance(variables, (str, set, frozenset)) or not isinstance(variables, Iterable):
        raise ArgumentError("variables must be a list of names, in the order of X's columns")
    names, seen = list(variables), set()
    if len(names) > MAX_INDEX:
        raise ArgumentError(f"variables has {len(names):,} names, and the limit is {MAX_INDEX:,}")
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(_NAME, name):
            raise ArgumentError(f"variables: {name!r} is not a name of letters, digits and underscores")
        if name in _FUNCTIONS or (name[0] == "p" and _NUMBERED.fullmatch(name)):
            raise ArgumentError(f"variables: {name!r} already names a function or a parameter")
        if name in seen:
            raise ArgumentError(f"variables: {name!r} is there twice")
        seen.add(name)
    return names


def _unclosed(tokens: list[str]) -> int:
    opened = []
    for at, token in enumerate(tokens):
        if token == "(":
            opened.append(at)
        elif token == ")":
            opened.pop()
    return opened[-1]


def _unknown(kind: str, token: str, known: list[str]) -> str:
    close = difflib.get_close_matches(token[:100].lower(), known, n=1)
    listed = ", ".join(known if len(known) <= 8 else [*known[:8], "..."])
    hint = f"did you mean '{close[0]}'?" if close else f"expected one like {listed}"
    return f"unknown {kind} {_quoted(token)}; {hint}"


def _quoted(token: str) -> str:
    return repr(token if len(token) <= 40 else token[:40] + "...")
