"""Forward-mode differentiation in NumPy. kernels/derivatives.cuh has the same rules."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpukit.expr.reference import ARITIES, FUNCTIONS, Array, leaf, operands, special
from gpukit.expr.syntax.postfix import Op

Tangents = dict[int, Array]
"""A value's derivative on every row, for each parameter that it depends on."""


def _by_base(v: Array, a: Array, b: Array) -> Array:
    return np.where(b == 1, 1, b * (v / a))


def _by_exponent(v: Array, a: Array, b: Array) -> Array:
    """A negative base allows only whole exponents, so this one cannot move: its derivative counts as infinite."""
    return np.where(a < 0, np.inf, v * np.log(a))


# For each operand, the derivative from the operator's value v and its operands a and b.
_PARTIALS: dict[int, tuple[Callable[..., Any], ...]] = {
    Op.ADD: (lambda v, a, b: 1, lambda v, a, b: 1),
    Op.SUB: (lambda v, a, b: 1, lambda v, a, b: -1),
    Op.MUL: (lambda v, a, b: b, lambda v, a, b: a),
    Op.DIV: (lambda v, a, b: 1 / b, lambda v, a, b: -v / b),
    Op.POW: (_by_base, _by_exponent),
    Op.MIN: (lambda v, a, b: a <= b, lambda v, a, b: a > b),
    Op.MAX: (lambda v, a, b: a >= b, lambda v, a, b: a < b),
    Op.NEG: (lambda v, a: -1,),
    Op.ABS: (lambda v, a: np.copysign(1, a),),
    Op.LOG: (lambda v, a: 1 / a,),
    Op.EXP: (lambda v, a: v,),
    Op.SQRT: (lambda v, a: 0.5 / v,),
    Op.SIN: (lambda v, a: np.cos(a),),
    Op.COS: (lambda v, a: -np.sin(a),),
    Op.TAN: (lambda v, a: 1 + v * v,),
    Op.ATAN: (lambda v, a: 1 / (1 + a * a),),
    Op.TANH: (lambda v, a: np.cosh(a) ** -2,),
    Op.SINH: (lambda v, a: np.cosh(a),),
    Op.COSH: (lambda v, a: np.sinh(a),),
    Op.LOG10: (lambda v, a: math.log10(math.e) / a,),
    Op.LOG1P: (lambda v, a: 1 / (1 + a),),
    Op.SQUARE: (lambda v, a: 2 * a,),
    Op.CUBE: (lambda v, a: 3 * a * a,),
    Op.INV: (lambda v, a: -v * v,),
    Op.MOD: (lambda v, a, b: 1, lambda v, a, b: np.rint((v - a) / b)),
    Op.ATAN2: (lambda v, a, b: b / (a * a + b * b), lambda v, a, b: -a / (a * a + b * b)),
    Op.COND: (lambda v, a, b: 0, lambda v, a, b: a > 0),
    Op.ASIN: (lambda v, a: 1 / np.sqrt((1 - a) * (1 + a)),),
    Op.ACOS: (lambda v, a: -1 / np.sqrt((1 - a) * (1 + a)),),
    Op.ASINH: (lambda v, a: 1 / np.cosh(v),),
    Op.ACOSH: (lambda v, a: 1 / np.sinh(v),),
    Op.ATANH: (lambda v, a: 1 / ((1 - a) * (1 + a)),),
    Op.LOG2: (lambda v, a: math.log2(math.e) / a,),
    Op.CBRT: (lambda v, a: 1 / (3 * v * v),),
    Op.ERF: (lambda v, a: 2 / math.sqrt(math.pi) * np.exp(-a * a),),
    Op.ERFC: (lambda v, a: -2 / math.sqrt(math.pi) * np.exp(-a * a),),
    Op.GAMMA: (lambda v, a: v * special("digamma", a),),
    Op.RELU: (lambda v, a: a > 0,),
}
_PARTIALS |= {op: _PARTIALS[op.plain] for op in Op if op != op.plain}
_STEPS = Op.GREATER, Op.GREATER_EQUAL, Op.LESS, Op.LESS_EQUAL, Op.LOGICAL_OR, Op.LOGICAL_AND, Op.SIGN, Op.FLOOR, Op.CEIL
_PARTIALS |= {op: (lambda *_: 0,) * op.arity for op in (*_STEPS, Op.ROUND)}


def differentiate(
    nodes: list[tuple[int, int]], columns: Array, params: Array, constants: Array
) -> tuple[Array, Tangents]:
    """An expression's values and their derivatives."""
    values: list[Array] = []
    tangents: list[Tangents] = []
    ones = np.ones(columns.shape[1], columns.dtype)
    for op, arg in nodes:
        if not (arity := ARITIES[op]):
            values.append(leaf(op, arg, columns, params, constants))
            tangents.append({arg: ones} if op == Op.PARAMETER else {})
            continue
        given = operands(values, arity, arg)
        value = FUNCTIONS[op](*given)
        combined: Tangents = {}
        for partial, own in zip(_PARTIALS[op], operands(tangents, arity, arg), strict=True):
            factor = partial(value, *given) if own else None
            for j, tangent in own.items():
                term = tangent * factor
                combined[j] = _defined(combined[j]) + _defined(term) if j in combined else term
        values[-arity:], tangents[-arity:] = [value], [combined]
    return values[0], {j: _defined(tangent) for j, tangent in tangents[0].items()}


def _defined(tangent: Array) -> Array:
    """Zero times infinity counts as zero, as it should in sqrt(p1 * x1) at 0, or in 1 / exp(p1 * x1) far out."""
    return np.where(np.isnan(tangent), 0, tangent)
