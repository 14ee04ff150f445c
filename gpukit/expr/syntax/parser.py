"""Text to postfix, by the shunting-yard method. It does not recurse, so nesting costs no stack.

This parser is the specification, and the source of every error message. kernels/parse.cu is the fast one.
"""

import array
import difflib
import functools
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpukit.errors import ArgumentError, ParseError
from gpukit.expr.syntax.dialects import NAME, NAMED_CONSTANTS, Numbered, Syntax, dialect_with
from gpukit.expr.syntax.postfix import FIXED, MAX_NODES, Op, Postfix

MAX_CHARACTERS = 4_000_000
"""The longest text of one expression."""

MAX_COPIED = 50 * MAX_NODES
"""The most nodes that writing out the calls of one expression may copy, which bounds its time."""

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
TOKEN = re.compile(rf"[-+/^()]|{NAME}|\*\*?|[<>]=?|{NUMBER}|\S")
_IS_NUMBER = re.compile(NUMBER).fullmatch

Errors = dict[int, ParseError]
"""By the expression's place in its batch, counting from 0."""

# A node is `arg << _ARG_SHIFT | op`. A waiting operator is (binding, op). An arriving one first outputs those
# that bind at least as tightly as its threshold, which for power is above its own binding: it groups to the right.
_ARG_SHIFT, _VARIABLE, _CONSTANT = 8, int(Op.VARIABLE), int(Op.CONSTANT)
_FLOOR, _OPEN, _OPEN_BEFORE_COMMA, _NEGATE = (-1, 0), (0, 0), (0, 1), (4, int(Op.NEG))
_OF_ARGUMENT, _TIGHT_SIGN, _CALL = (1, int(Op.ABS)), (6, int(Op.NEG)), 7
_COMPARISON = 1.5
_COMPARISONS = {">": Op.GREATER, ">=": Op.GREATER_EQUAL, "<": Op.LESS, "<=": Op.LESS_EQUAL}
_INFIXES: dict[str, tuple[float, Any]] = {
    **{symbol: (2, (_COMPARISON, int(op))) for symbol, op in _COMPARISONS.items()},
    "+": (2, (2, int(Op.ADD))),
    "-": (2, (2, int(Op.SUB))),
    "*": (3, (3, int(Op.MUL))),
    "/": (3, (3, int(Op.DIV))),
    "**": (7, (5, int(Op.POW))),
}
_TAKE_TWO = {(_CALL, int(op)) for op in Op if op.arity == 2}
_TAKE_MORE = {(_CALL, int(Op.MIN)), (_CALL, int(Op.MAX))}


def as_list(expressions: Iterable[str]) -> list[str]:
    if isinstance(expressions, (str, bytes)) or not isinstance(expressions, Iterable):
        raise ArgumentError("expressions must be a list of strings, even of one")
    return expressions if isinstance(expressions, list) else list(expressions)


def parse_each(
    texts: Sequence[str], syntax: Syntax, errors: Errors | None = None, places: Iterable[int] | None = None
) -> Postfix:
    """Parse `texts`, or those at `places`. With `errors`, a malformed one is noted there and stands as NaN."""
    leaves, nodes, starts = _Leaves(syntax), array.array("q"), array.array("q", [0])
    for place in range(len(texts)) if places is None else places:
        text = texts[place]
        if not isinstance(text, str):
            raise ArgumentError(f"expression {place + 1} must be a string, not a {type(text).__name__}")
        try:
            nodes.extend(_parse_one(text, place + 1, leaves))
        except ParseError as error:
            if errors is None:
                raise
            errors[place] = ParseError(*error.args)  # without the traceback, which holds every token
            nodes.append(leaves.nan)
        starts.append(len(nodes))
    packed = np.array(nodes, np.int64)
    ops, args = packed.astype(np.uint8), packed >> _ARG_SHIFT
    origins = np.array(leaves.origins) if any(leaves.origins) else None
    return Postfix.numbering_constants(ops, args, np.array(starts, np.int64), np.array(leaves.constants), origins)


def is_free(token: str) -> bool:
    """Return whether a token is a written number that a fit may change."""
    return bool(_IS_NUMBER(token)) and float(token) not in (*NAMED_CONSTANTS, math.inf)


class _Call(NamedTuple):
    """The open parenthesis of a call of a definition, and where each of its arguments so far begins."""

    binding: int
    name: str
    starts: list[int]


class _Refusal(Exception):
    """A ParseError whose place is not yet known."""


def _parse_one(text: str, line: int, leaves: "_Leaves") -> list[int]:
    if len(text) > MAX_CHARACTERS:
        raise ParseError(f"the text is longer than the limit of {MAX_CHARACTERS:,} characters", line, 1)
    tokens, functions, absolute = TOKEN.findall(text), leaves.syntax.functions, leaves.syntax.absolute
    nodes: list[int] = []
    leaves.copied = 0
    waiting: list[Any] = [_FLOOR]
    defined, infixes, wants_operand, at = leaves.syntax.definitions, leaves.infixes, True, 0
    written = itertools.count(1) if defined and not defined.keys().isdisjoint(tokens) else None
    try:
        for at, token in enumerate(tokens):
            if wants_operand:
                if token == "(" and written and at and tokens[at - 1] in defined:
                    waiting.append(_Call(0, tokens[at - 1], [len(nodes)]))
                elif token == "(":
                    waiting.append(_OPEN_BEFORE_COMMA if waiting[-1][:2] in _TAKE_TWO else _OPEN)
                    if absolute and at and tokens[at - 1] in absolute:
                        waiting.append(_OF_ARGUMENT)
                elif token == "-":
                    tight = leaves.syntax.tight_signs and "".join(tokens[at + 1 : at + 2])[:1] in "0123456789.("
                    waiting.append(_TIGHT_SIGN if tight else _NEGATE)
                elif token in functions and tokens[at + 1 : at + 2] == ["("]:
                    waiting.append((_CALL, int(functions[token])))
                elif token != "+" and not (written and token in defined and tokens[at + 1 : at + 2] == ["("]):
                    nodes.append(
                        leaves.constant(float(token), next(written)) if written and is_free(token) else leaves[token]
                    )
                    wants_operand = False
                continue
            threshold, operator = infixes.get(token, (1, None))
            while waiting[-1][0] >= threshold:
                nodes.append(waiting.pop()[1])
            if operator:
                if operator[0] == _COMPARISON == waiting[-1][0]:
                    raise _Refusal("comparisons do not chain; use parentheses, or logical_and")
                waiting.append(operator)
                wants_operand = True
            elif token == ")" and waiting[-1] is _OPEN:
                waiting.pop()
            elif token == "," and waiting[-1] is _OPEN_BEFORE_COMMA:
                waiting[-1], wants_operand = _OPEN, True
            elif token == "," and waiting[-1] is _OPEN and waiting[-2][:2] in _TAKE_MORE:
                nodes.append(waiting[-2][1])
                wants_operand = True
            elif token == "," and type(waiting[-1]) is _Call:
                waiting[-1].starts.append(len(nodes))
                wants_operand = True
            elif token == ")" and type(waiting[-1]) is _Call:
                _write_out(waiting.pop(), nodes, leaves)
            elif token != ")":
                raise _Refusal(f"expected an operator or ')', found {_quoted(token)}")
            elif waiting[-1] is _FLOOR:
                raise _Refusal("this ')' closes nothing")
            else:
                raise _Refusal(f"{_quoted(tokens[_unclosed(tokens[:at]) - 1])} takes two arguments")
        at = len(tokens)
        if wants_operand:
            raise _Refusal("the expression ends where an operand should be" if tokens else "it is empty")
        while waiting[-1][0] > 0:
            nodes.append(waiting.pop()[1])
        if waiting[-1] is not _FLOOR:
            at = _unclosed(tokens)
            raise _Refusal("this '(' is never closed")
    except _Refusal as refusal:
        reason = str(refusal)
        if wants_operand and tokens[at + 1 : at + 2] == ["("] and re.fullmatch(NAME, tokens[at]):
            reason = _unknown("function", tokens[at], (*functions, *defined), tokens[at] in leaves)
        match = next(itertools.islice(TOKEN.finditer(text), at, None), None)
        raise ParseError(reason, line, (match.start() if match else len(text.rstrip())) + 1) from None
    if len(nodes) > MAX_NODES:
        raise ParseError(f"it has {len(nodes):,} nodes, and the limit is {MAX_NODES:,}", line, 1)
    return nodes


def _write_out(call: _Call, nodes: list[int], leaves: "_Leaves") -> None:
    """Replace the arguments, which are the last nodes, by the definition's body with them in it."""
    definition, spans = leaves.syntax.definitions[call.name], [*itertools.pairwise([*call.starts, len(nodes)])]
    if len(spans) != definition.arity:
        raise _Refusal(
            f"'{call.name}' takes {definition.arity} argument{'s' * (definition.arity > 1)}, not {len(spans)}"
        )
    sizes = (spans[arg][1] - spans[arg][0] if op == _VARIABLE else 1 for op, arg in definition.nodes)
    leaves.copied += (size := sum(sizes))
    if call.starts[0] + size > MAX_NODES or leaves.copied > MAX_COPIED:
        raise _Refusal(f"written out, the calls so far pass the limit of {MAX_NODES:,} nodes, or nest too deeply")
    body: list[int] = []
    for op, arg in definition.nodes:
        if op == _VARIABLE:
            body += nodes[slice(*spans[arg])]
        else:
            body.append(leaves.fixed(definition.constants[arg]) if op == _CONSTANT else op)
    nodes[call.starts[0] :] = body


class _Leaves(dict[str, int]):
    """The node of each operand's token, worked out the first time that the token is met."""

    def __init__(self, syntax: Syntax) -> None:
        self.syntax = syntax
        self.constants: list[float] = []
        self.origins: list[int] = []
        self.copied = 0
        self.infixes = _INFIXES | {"^": (6, (5, int(syntax.caret)))}
        self.fixed = functools.cache(functools.partial(self.constant, origin=FIXED))
        self.nan = self.constant(np.nan)
        self.update({name: self.constant(value) for name, value in syntax.constants.items()})
        self.update({name: column << _ARG_SHIFT | Op.VARIABLE for name, column in syntax.columns.items()})

    def __missing__(self, token: str) -> int:
        self[token] = node = self.constant(float(token)) if _IS_NUMBER(token) else self._numbered(token)
        return node

    def constant(self, value: float, origin: int = 0) -> int:
        self.origins.append(origin)
        self.constants.append(value)
        return len(self.constants) - 1 << _ARG_SHIFT | Op.CONSTANT

    def _numbered(self, token: str) -> int:
        syntax = self.syntax
        if not re.fullmatch(NAME, token):
            raise _Refusal(f"expected a number, a name or '(', found {_quoted(token)}")
        if token in syntax.functions or token in syntax.definitions:
            raise _Refusal(f"'{token}' needs its argument in parentheses")
        known = [name for name in syntax.columns if name not in syntax.unlisted]
        for op, run in ((Op.VARIABLE, syntax.variables), (Op.PARAMETER, syntax.parameters)):
            if run and (place := run.place(token)) is not None:
                _check_place(token, place, run, op)
                return place << _ARG_SHIFT | op
            known += map(run.name, range(min(run.count, 2))) if run else ()
        raise _Refusal(_unknown("name", token, (*known, *syntax.constants), False))


def _check_place(token: str, place: int, run: Numbered, op: Op) -> None:
    if place < 0:
        raise _Refusal(f"there is no '{token}': counting starts at '{run.name(0)}'{_other_dialect(token)}")
    if place >= run.count:
        last = f"the limit, '{run.name(run.count - 1)}'" if run.count else "the limit: there are none"
        raise _Refusal(f"{op.name.lower()} {_quoted(token)} is past {last}")


def _unclosed(tokens: list[str]) -> int:
    opened = []
    for at, token in enumerate(tokens):
        if token == "(":
            opened.append(at)
        elif token == ")":
            opened.pop()
    return opened[-1]


@functools.lru_cache(256)  # a file in the wrong dialect asks for the same hint on every line
def _unknown(kind: str, token: str, known: tuple[str, ...], is_operand: bool) -> str:
    by_lower_case = {name.lower(): name for name in reversed(known)}
    close = difflib.get_close_matches(
        token[:100].lower(), by_lower_case, n=1, cutoff=0.8 if kind == "function" else 0.6
    )
    listed = ", ".join(known if len(known) <= 8 else [*known[:8], "..."])
    hint = f"did you mean '{by_lower_case[close[0]]}'?" if close else f"expected one like {listed}"
    elsewhere = "" if is_operand else _other_dialect(token)
    if kind == "function" and not is_operand:
        hint = hint if close and not elsewhere else "a function of your own needs --define, or define="
    return f"unknown {kind} {_quoted(token)}; {hint}{elsewhere}"


def _other_dialect(token: str) -> str:
    dialect = dialect_with(token)
    return f' (--dialect {dialect}, or dialect="{dialect}", has it)' if dialect not in (None, "gpukit") else ""


def _quoted(token: str) -> str:
    return repr(token if len(token) <= 40 else token[:40] + "...")
