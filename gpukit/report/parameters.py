"""A case's parameters, read back from the text that asv stores for them. Nothing is evaluated."""

import ast
import functools
import math
import warnings
from typing import Any

MAX_CHARACTERS = 100_000
"""Longer text is kept as it is."""


def read(text: str) -> Any:
    """A literal as its value, and a dict or dataclass as a dict of its fields. Anything else stays text."""
    if len(text) > MAX_CHARACTERS:
        return text
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _value(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text


@functools.lru_cache(maxsize=4096)
def shorten(text: str) -> str:
    """A parameter set's `name`, if it has one."""
    value = read(text)
    return repr(value["name"]) if isinstance(value, dict) and isinstance(value.get("name"), str) else text


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(str() | int() | None as value):
            return value
        case ast.Constant(float() as number) if math.isfinite(number):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)) if abs(number) < math.inf:
            return -number
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.Dict(keys, values) if all(keys):
            return {str(_value(key)): _value(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.Call(args=[], keywords=[_, *_] as fields):
            return {str(field.arg): _value(field.value) for field in fields}
        case ast.Call(ast.Attribute(ast.Name("np")), [ast.Constant() as only], []):  # as in np.int64(3)
            return _value(only)
    return ast.unparse(node)
