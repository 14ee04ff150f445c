"""Adds columns of blocks, and compares, in a number of layers that is logarithmic in the width.

Both rest on signs. If each digit lies from -(base - 1) to base - 1, a number has the sign of its highest digit that is
not 0. So a group of digits can be replaced by its sign, which is a digit of base 2. A group of two blocks or four
signs lies from -15 to 15, and one lookup covers that range, because the sign function is its own negation.

For a sum, the digits are those of a + b - 3. A run of them passes on a carry if it is positive with its own carry in.
"""

from collections.abc import Sequence
from functools import partial

from gpukit.tfhe.integers.blocks import BASE, ENTRIES
from gpukit.tfhe.integers.builder import Builder, Value

ZERO = Value.of(0)

SIGNS_AT_ONCE = 4

MAX_COLUMN_NORM = 5
"""A column takes at most this much noise at a time. A long sum has very many such lookups, so each must be safer."""


def sign(builder: Builder, digits: Sequence[Value]) -> Value:
    """Return -1, 0 or 1 for the number whose digits of base 4 lie from -3 to 3."""
    weighted, size = _weigh(builder, digits)
    weighted = _signs(builder, weighted, size)
    while len(weighted) > 1:
        weighted = _signs(builder, weighted, SIGNS_AT_ONCE)
    return weighted[0]


def add_up(builder: Builder, columns: Sequence[Sequence[Value]], carry: Value = ZERO) -> list[Value]:
    """Return the blocks of the sum of all the values, none of them negative. Column i counts 4^i times."""
    columns = [[value for value in column if value.high] for column in columns]
    while not all(_is_short(builder, column) for column in columns):
        columns = _compress(builder, columns)
    totals = [sum(column, ZERO) for column in columns]
    carries = _carries(builder, *_weigh(builder, [total - (BASE - 1) for total in totals]), carry)
    for i in range(len(totals)):
        if i % builder.budget.ripple:  # this carry shares the blind rotation of the block below
            carries[i] = builder.lookup(totals[i - 1] + carries[i - 1], _carry)
    return [builder.lookup(total + carry, _message) for total, carry in zip(totals, carries, strict=True)]


def _weigh(builder: Builder, digits: Sequence[Value]) -> tuple[list[Value], int]:
    """Return the digits, each times its weight in its group, and the size of a group: two if the noise allows."""
    pairs = [digit * BASE ** (i % 2) for i, digit in enumerate(digits)]
    if all(builder.tolerates(sum(group, ZERO)) for group in _groups(pairs, 2)):
        return pairs, 2
    return list(digits), 1


def _signs(builder: Builder, weighted: Sequence[Value], size: int) -> list[Value]:
    """Return each group's sign. The table gives it its weight in the next group, which adds no noise."""
    totals = (sum(group, ZERO) for group in _groups(weighted, size))
    return [builder.lookup(total, partial(_sign, 2 ** (i % SIGNS_AT_ONCE))) for i, total in enumerate(totals)]


def _carries(builder: Builder, weighted: Sequence[Value], size: int, carry: Value) -> list[Value]:
    """Return the carry into each digit: first into each group, from the groups' signs, and then within it."""
    outer = [carry]
    if len(weighted) > size:
        outer = _carries(builder, _signs(builder, weighted, size), SIGNS_AT_ONCE, carry)
    return [
        builder.lookup(sum(group[:i], into), lambda v: v > 0) if i else into
        for group, into in zip(_groups(weighted, size), outer, strict=True)
        for i in range(len(group))
    ]


def _is_short(builder: Builder, column: Sequence[Value]) -> bool:
    """Return whether a column with its carry in passes on a carry of at most 1."""
    return sum(value.high for value in column) <= 2 * (BASE - 1) and builder.tolerates(sum(column, ZERO), more=1)


def _compress(builder: Builder, columns: Sequence[Sequence[Value]]) -> list[list[Value]]:
    """Do one layer of a Wallace tree: replace as many values as a lookup can read by a block and a carry.

    A group that is far from full waits, except in the last layer, where a column that waited might get too long.
    """
    grouped = [_pack(builder, column) for column in columns]
    is_last = all(len(groups) <= 1 for groups in grouped)
    first = next(i for i, column in enumerate(columns) if not _is_short(builder, column))
    result: list[list[Value]] = [[] for _ in range(len(columns) + 1)]
    for i, groups in enumerate(grouped):
        for group in groups:
            total = sum(group, ZERO)
            if i >= first and (is_last or group is not groups[-1] or total.high >= ENTRIES - BASE):
                result[i].append(builder.lookup(total, _message))
                result[i + 1].append(builder.lookup(total, _carry))
            else:
                result[i] += group
    return [[value for value in column if value.high] for column in result[:-1]]


def _pack(builder: Builder, column: Sequence[Value]) -> list[list[Value]]:
    """Put each value, largest first, in the first group that has room for its range and its noise."""
    groups: list[list[Value]] = []
    totals: list[Value] = []
    limit = min(builder.budget.max_norm, MAX_COLUMN_NORM)
    for value in sorted(column, key=lambda value: -value.high):
        for i, total in enumerate(totals):
            if total.high + value.high < ENTRIES and builder.norm(larger := total + value) <= limit:
                groups[i].append(value)
                totals[i] = larger
                break
        else:
            groups.append([value])
            totals.append(value)
    return groups


def _groups(values: Sequence[Value], size: int) -> list[Sequence[Value]]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def _sign(weight: int, value: int) -> int:
    return weight * ((value > 0) - (value < 0))


def _message(value: int) -> int:
    return value % BASE


def _carry(value: int) -> int:
    return value // BASE
