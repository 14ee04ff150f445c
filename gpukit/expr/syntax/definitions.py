"""Functions that are defined by an expression, such as `inv(x) = 1 / x`. The parser writes each call out in full."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from gpukit.errors import ArgumentError, ParseError
from gpukit.expr.syntax import parser
from gpukit.expr.syntax.dialects import DEFINED, NAME, Definition, Numbered, Syntax
from gpukit.expr.syntax.postfix import Postfix

MAX_DEFINITIONS, MAX_ARGUMENTS = 1000, 16

_HEAD = re.compile(rf"\s*({NAME})\s*\(([^()]*)\)\s*=(?!=)")
_JULIA_FLOAT32 = re.compile(r"(?<![\w.])([0-9]+\.?[0-9]*|\.[0-9]+)f([-+]?[0-9]+)")


def parse(
    expressions: Iterable[str],
    variables: Sequence[str] | None = None,
    dialect: str = "gpukit",
    *,
    define: Iterable[str] = (),
) -> Postfix:
    """Parse a batch on the host. The arguments are those of `Batch`."""
    syntax = syntax_of(dialect, variables, define)
    return parser.parse_each(parser.as_list(expressions), syntax)


def syntax_of(dialect: str, variables: Iterable[str] | None = None, define: Iterable[str] = ()) -> Syntax:
    """Return a dialect with its own definitions, and then the user's. Each may use the earlier, or replace one."""
    syntax = Syntax.of(dialect, variables)
    if isinstance(define, str) or not isinstance(define, Iterable):
        raise ArgumentError('define must be a list of strings, such as ["inv(x) = 1 / x"]')
    if len(texts := list(define)) > MAX_DEFINITIONS:
        raise ArgumentError(f"define has {len(texts):,} definitions, and the limit is {MAX_DEFINITIONS:,}")
    return _define(replace(syntax, definitions=_of_dialect(dialect)), texts)


@functools.cache
def _of_dialect(dialect: str) -> Mapping[str, Definition]:
    return _define(Syntax.of(dialect), map("".join, DEFINED.get(dialect, {}).items())).definitions


def _define(syntax: Syntax, texts: Iterable[str]) -> Syntax:
    for text in texts:
        name, definition = _read(text, syntax)
        functions = {other: op for other, op in syntax.functions.items() if other != name}
        syntax = replace(
            syntax,
            functions=functions,
            definitions={**syntax.definitions, name: definition},
            absolute=syntax.absolute - {name},
        )
    return syntax


def _read(text: object, syntax: Syntax) -> tuple[str, Definition]:
    if not isinstance(text, str) or not (head := _HEAD.match(text)):
        raise ArgumentError(f"a definition looks like 'inv(x) = 1 / x', not {str(text)[:100]!r}")
    name, arguments = head[1], [argument.strip() for argument in head[2].split(",")]
    if not all(re.fullmatch(NAME, each) for each in arguments) or len({*arguments}) < len(arguments):
        raise ArgumentError(f"the definition of {name} must name one or more arguments, each once, not {head[2]!r}")
    if len(arguments) > MAX_ARGUMENTS:
        raise ArgumentError(f"the definition of {name} has {len(arguments)} arguments; the limit is {MAX_ARGUMENTS}")
    # The arguments stand as the only variables. What PySR is given is Julia, whose signs bind as gpukit's do.
    columns = {argument: place for place, argument in enumerate(arguments)}
    inside = replace(syntax, variables=None, parameters=Numbered("p", 1, 0), columns=columns, tight_signs=False)
    body = " " * head.end() + _JULIA_FLOAT32.sub(r"\1e\2", text[head.end() :])
    try:
        postfix = parser.parse_each([body], inside)
    except ParseError as error:
        raise ArgumentError(f"the definition of {name}, column {error.column}: {error.reason}") from None
    nodes = zip(postfix.ops.tolist(), postfix.args.tolist(), strict=True)
    return name, Definition(len(arguments), tuple(nodes), tuple(postfix.constants.tolist()))
