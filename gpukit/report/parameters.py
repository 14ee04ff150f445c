"""A case's parameters, read back from the text that asv stores for them. Nothing is evaluated."""

import ast
import collections
import functools
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gpukit.errors import ArgumentError

MAX_CHARACTERS = 100_000
"""Longer text is kept as it is."""

Case = tuple[str, tuple[str, ...]]
"""A benchmark's name, and one case's parameters."""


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
def short_names(axis: tuple[str, ...]) -> tuple[str, ...]:
    """A different name for each value of a parameter.

    A parameter set is known by its `name`, with the fields that tell it from any other set of that name.
    """
    if not any("=" in text or "{" in text for text in axis):  # none is a set
        return tuple(numbered(axis))
    values = [value if isinstance(value := read(text), dict) else {} for text in axis]
    names = [repr(v["name"]) if isinstance(v.get("name"), str) else text for v, text in zip(values, axis, strict=True)]
    namesakes = collections.defaultdict(list)
    for name, value in zip(names, values, strict=True):
        namesakes[name].append(value)
    for i, value in enumerate(values):
        others = namesakes[names[i]]
        if fields := [f"{key}={own!r}" for key, own in value.items() if any(other.get(key) != own for other in others)]:
            names[i] += f" {{{', '.join(fields)}}}"
    return tuple(numbered(names))


def numbered(names: Iterable[str]) -> Iterator[str]:
    """A name that has been given already gets a number."""
    names, counts = list(names), collections.Counter[str]()
    if len(set(names)) == len(names):
        yield from names
        return
    for name in names:
        given = name
        while counts[given]:
            counts[name] += 1
            given = f"{name} #{counts[name]}"
        counts[given] += 1
        yield given


def labels(cases: Iterable[Case]) -> dict[Case, str]:
    """A name of its own for each, such as `tfhe.Keyswitch.time_device('4bit', 128)`."""
    cases, axes = list(cases), collections.defaultdict[tuple[str, int], dict[str, None]](dict)
    for benchmark, params in cases:
        for place, text in enumerate(params):
            axes[benchmark, place][text] = None
    names = {key: dict(zip(axis, short_names(tuple(axis)), strict=True)) for key, axis in axes.items()}
    found = (spelled(name, [names[name, place][text] for place, text in enumerate(params)]) for name, params in cases)
    return dict(zip(cases, numbered(found), strict=True))


def spelled(benchmark: str, params: Sequence[str]) -> str:
    """Spell a case as asv prints it."""
    return f"{benchmark}({', '.join(params)})" if params else benchmark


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


def compiled(patterns: Sequence[str]) -> list[re.Pattern[str]]:
    """Compile the patterns of `--bench`. With none, every case is wanted."""
    try:
        return [re.compile(pattern) for pattern in patterns or [""]]
    except re.error as error:
        raise ArgumentError(f"--bench {error.pattern!s} is no regular expression: {error}") from None
