"""From an operation and the types of its operands to a program, for a parameter set's noise."""

import functools
import math
import operator
from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gpukit.errors import ArgumentError
from gpukit.tfhe import noise, tuning
from gpukit.tfhe.integers import circuits
from gpukit.tfhe.integers.blocks import BASE, PRECISION, Format
from gpukit.tfhe.integers.builder import Budget, Builder, Value
from gpukit.tfhe.integers.circuits import BOOL, Blocks
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.program import Program, Sums, dither

FAILURE = 2.0**-128
"""A program keeps each lookup within this chance of failure, unless its parameters cannot and allow more."""

LEAST_NORM, MOST_NORM = 3.0, 8.25
"""Every operation can be done within the first, and none has a use for more than the second."""

MAX_LOOKUPS = 4096
"""More than any program has."""

COMPARISONS: dict[object, Callable[[int, int], bool]] = {
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
}

CIRCUITS: dict[object, Callable[..., Blocks]] = {
    np.add: circuits.add,
    np.subtract: circuits.subtract,
    np.multiply: circuits.multiply,
    np.negative: circuits.negative,
    np.absolute: circuits.absolute,
    **{function: partial(circuits.compare, relation) for function, relation in COMPARISONS.items()},
    np.minimum: partial(circuits.extreme, operator.lt),
    np.maximum: partial(circuits.extreme, operator.gt),
    np.where: circuits.where,
    np.bitwise_and: partial(circuits.bitwise, operator.and_),
    np.bitwise_or: partial(circuits.bitwise, operator.or_),
    np.bitwise_xor: partial(circuits.bitwise, operator.xor),
    np.invert: circuits.invert,
    np.left_shift: partial(circuits.shift, 1),
    np.right_shift: partial(circuits.shift, -1),
}


class Variable(NamedTuple):
    """An operand whose value the program does not depend on."""

    form: Format
    is_plain: bool = False


@functools.lru_cache(256)
def elementwise(function: object, operands: tuple[Variable | int, ...], form: Format, budget: Budget) -> Program:
    """Return the program of one of CIRCUITS, or for None of a cast. Its sources are the operands that are Variables."""
    variables = [operand for operand in operands if isinstance(operand, Variable)]
    builder = Builder(budget, frozenset(i for i, variable in enumerate(variables) if variable.is_plain))
    sources, arguments = iter(range(len(variables))), list[Blocks]()
    for operand in operands:
        target = BOOL if function is np.where and not arguments else form
        if isinstance(operand, Variable):
            arguments.append(circuits.cast(builder, _blocks(next(sources), operand.form), operand.form, target))
        else:
            arguments.append(circuits.constant(bool(operand) if target == BOOL else operand, target))
    return builder.program(CIRCUITS[function](builder, form, *arguments) if function else arguments[0])


@functools.lru_cache(256)
def total(terms: int, form: Format, target: Format, budget: Budget) -> Program:
    builder = Builder(budget)
    return builder.program(circuits.total(builder, form, target, *(_blocks(i, form) for i in range(terms))))


@functools.cache
def copy(blocks: int) -> Program:
    return Program((), Sums.of([({(0, i): 1}, 0) for i in range(blocks)]))


def budget(p: Parameters, count: int) -> Budget:
    """Return what a program may spend, for a batch of so many elements."""
    for failure in min(FAILURE, p.failure), p.failure:
        if (found := _norm_within(p, failure)) >= LEAST_NORM:
            return Budget(min(found, MOST_NORM), tuning.RIPPLE if count >= tuning.RIPPLE_FROM else 1)
    raise ArgumentError(
        f"these parameters are too noisy for integers, which look up {PRECISION} bits in sums of norm {LEAST_NORM:g}; "
        f"take '4bit-multibit', or tfhe.optimize({PRECISION}, norm=9)"
    )


def input_variance(p: Parameters, norm: float) -> float:
    """Bound the variance that a lookup of a program must tolerate."""
    dithering = math.ldexp(dither(p) * (1 + MAX_LOOKUPS // p.large_dimension), -64) ** 2
    block = max(noise.bootstrap_variance(p), p.glwe_noise.variance)
    return norm**2 * block + noise.keyswitch_variance(p) + noise.modulus_switch_variance(p) + dithering


@functools.lru_cache(256)
def _norm_within(p: Parameters, failure: float) -> float:
    if failure == 1:
        return math.inf
    allowed, fixed = (noise.margin(PRECISION) / NormalDist().inv_cdf(failure / 2)) ** 2, input_variance(p, 0)
    return math.sqrt(max(allowed - fixed, 0) / (input_variance(p, 1) - fixed))


def _blocks(source: int, form: Format) -> Blocks:
    return [Value({(source, i): 1}, 0, 0, 1 if form == BOOL else BASE - 1) for i in range(form.blocks)]
