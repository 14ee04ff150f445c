"""Each operation on integers, as lookups. Operands are lists of blocks, and all have the Format that is given."""

import operator
from collections.abc import Callable, Sequence
from functools import partial

from gpukit.tfhe.integers.blocks import BASE, BITS, Format
from gpukit.tfhe.integers.builder import Builder, Value
from gpukit.tfhe.integers.carries import ZERO, add_up, sign

Blocks = list[Value]

BOOL = Format(1)
TOP_BIT = BASE // 2


def constant(number: int, form: Format) -> Blocks:
    return [Value.of((number >> BITS * i) % BASE) for i in range(form.blocks)]


def cast(builder: Builder, x: Blocks, form: Format, target: Format) -> Blocks:
    if target == BOOL and form != BOOL:
        return [builder.lookup(sign(builder, x), bool)]
    return (x + [_fill(builder, form, x)] * target.blocks)[: target.blocks]


def add(builder: Builder, form: Format, a: Blocks, b: Blocks) -> Blocks:
    if form == BOOL:
        return bitwise(operator.or_, builder, form, a, b)
    return add_up(builder, list(zip(a, b, strict=True)))


def subtract(builder: Builder, form: Format, a: Blocks, b: Blocks) -> Blocks:
    return add_up(builder, list(zip(a, invert(builder, form, b), strict=True)), Value.of(1))


def negative(builder: Builder, form: Format, x: Blocks) -> Blocks:
    return subtract(builder, form, constant(0, form), x)


def absolute(builder: Builder, form: Format, x: Blocks) -> Blocks:
    fill = _fill(builder, form, x)
    flipped = bitwise(operator.xor, builder, form, [fill] * len(x), x)
    return add_up(builder, [[block] for block in flipped], builder.lookup(fill, bool))


def multiply(builder: Builder, form: Format, a: Blocks, b: Blocks) -> Blocks:
    """Multiply as by hand. A product with a known digit needs no lookup."""
    columns: list[Blocks] = [[] for _ in range(len(a) + 1)]
    for i, x in enumerate(a):
        for j, y in enumerate(b[: len(a) - i]):
            if x.weights and y.weights:
                columns[i + j].append(builder.bivariate(x, y, lambda u, v: u * v % BASE))
                columns[i + j + 1].append(builder.bivariate(x, y, lambda u, v: u * v // BASE))
            else:
                columns[i + j].append(x * y.constant if x.weights else y * x.constant)
    return add_up(builder, columns[:-1])


def total(builder: Builder, form: Format, target: Format, *terms: Blocks) -> Blocks:
    """Add terms in the `target` format. A signed term is not extended, but moved up to be unsigned."""
    columns: list[Blocks] = [[] for _ in range(target.blocks)]
    if form.signed and target.bits > form.bits:
        terms = (*(_unsigned(builder, form, term) for term in terms), constant(len(terms) * form.low, target))
    for term in terms:
        for column, block in zip(columns, term, strict=False):
            column.append(block)
    return add_up(builder, columns)


def invert(builder: Builder, form: Format, x: Blocks) -> Blocks:
    return [(1 if form == BOOL else BASE - 1) - block for block in x]


def bitwise(function: Callable[[int, int], int], builder: Builder, form: Format, a: Blocks, b: Blocks) -> Blocks:
    return [builder.bivariate(x, y, function) for x, y in zip(a, b, strict=True)]


def compare(relation: Callable[[int, int], bool], builder: Builder, form: Format, a: Blocks, b: Blocks) -> Blocks:
    digits = [x - y for x, y in zip(_unsigned(builder, form, a), _unsigned(builder, form, b), strict=True)]
    return [builder.lookup(sign(builder, digits), lambda v: relation(v, 0))]


def extreme(relation: Callable[[int, int], bool], builder: Builder, form: Format, a: Blocks, b: Blocks) -> Blocks:
    return where(builder, form, compare(relation, builder, form, a, b), a, b)


def where(builder: Builder, form: Format, condition: Blocks, a: Blocks, b: Blocks) -> Blocks:
    return [_select(builder, condition[0], x, y) for x, y in zip(a, b, strict=True)]


def shift(direction: int, builder: Builder, form: Format, x: Blocks, amount: Blocks) -> Blocks:
    """Shift left if `direction` is 1, and right if it is -1, by each bit of the amount in turn.

    As in NumPy, an amount that is negative, or not below the width, shifts everything out.
    """
    fill = _fill(builder, form, x) if direction < 0 else ZERO
    if not any(block.weights for block in amount):
        known = sum(block.constant * BASE**i for i, block in enumerate(amount))
        return _shifted(builder, x, direction * min(known, form.bits), fill)
    stages = form.bits.bit_length() - 1
    for stage in range(stages):
        bit = builder.lookup(amount[stage // BITS], partial(_bit, stage % BITS))
        x = where(builder, form, [bit], _shifted(builder, x, direction * 2**stage, fill), x)
    too_far = cast(builder, _shifted(builder, amount, -stages, ZERO), form, BOOL)
    return where(builder, form, too_far, [fill] * len(x), x)


def _shifted(builder: Builder, x: Sequence[Value], left: int, fill: Value) -> Blocks:
    def at(place: int) -> Value:
        return ZERO if place < 0 else x[place] if place < len(x) else fill

    whole, odd = divmod(left, BITS)
    if not odd:
        return [at(i - whole) for i in range(len(x))]
    pairs = ((at(i - whole), at(i - whole - 1)) for i in range(len(x)))
    return [builder.bivariate(*pair, lambda upper, lower: upper % 2 * 2 + lower // 2) for pair in pairs]


def _select(builder: Builder, condition: Value, x: Value, y: Value) -> Value:
    """Return x or y, as y + condition * (x - y)."""
    if not condition.weights or x == y:
        return x if condition.constant else y
    if not y.weights:
        return builder.bivariate(condition, x, lambda c, v: v if c else y.constant)
    if not x.weights:
        return builder.bivariate(condition, y, lambda c, v: x.constant if c else v)
    if builder.tolerates(both := 2 * (x - y) + condition):
        change = builder.lookup(both, lambda v: v % 2 * (v // 2))
    else:
        both = x - y + builder.lookup(condition, lambda c: 2 * BASE * c)
        change = builder.lookup(both, lambda v: (v >= BASE) * (v - 2 * BASE))
    return builder.lookup((y + change).within(min(x.low, y.low), max(x.high, y.high)), lambda v: v)


def _fill(builder: Builder, form: Format, x: Blocks) -> Value:
    """Return the block that continues x upwards."""
    return builder.lookup(x[-1], lambda v: (BASE - 1) * (v >= TOP_BIT)) if form.signed else ZERO


def _unsigned(builder: Builder, form: Format, x: Blocks) -> Blocks:
    """Return x less the least number of its format, which keeps the order."""
    return [*x[:-1], builder.lookup(x[-1], lambda v: v ^ TOP_BIT)] if form.signed else x


def _bit(place: int, block: int) -> int:
    return block >> place & 1
