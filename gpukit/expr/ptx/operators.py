"""The instructions for each operator, which are those of kernels/arithmetic.cuh.

Each is rounded by itself, so precise values have the interpreter's bits. With fast math ptxas simplifies some
approximations, such as the reciprocal of an exponential, and may fuse a quotient or logarithm into a loss's error.
"""

import math
import struct
from typing import Any

import numpy as np

from gpukit.expr.syntax.postfix import Op

VARYING, COLUMN, UNIFORM, TEST = "%row", "%row_x", "%once", "_is"
"""A register's name tells whether it changes from row to row, is a variable, or is a predicate."""

_MINUS_INFINITY, _NAN, _SIGN, _ALL_ONES = "0fFF800000", "0f7FFFFFFF", "0x80000000", "0xFFFFFFFF"
_A_OR_B_AND_C = "0xF8"


class Emitter:
    """Writes each distinct instruction once: into `loop` if it depends on the row, and else into `before`."""

    def __init__(self, dtype: np.dtype[Any], fastmath: bool) -> None:
        self.real, self._bits = f"f{8 * dtype.itemsize}", f"b{8 * dtype.itemsize}"
        self.before: list[str] = []
        self.loop: list[str] = []
        self.calls: set[int] = set()
        self.kept: set[str] = set()  # uniform values that the loop reads, each of which takes a register
        self._fast = fastmath
        self._known: dict[tuple[str, ...], str] = {}
        self._unsigned: set[str] = set()
        self._signed: dict[str, str] = {}  # for an absolute value, what it was taken of
        self._simple: dict[int, str] = {
            Op.ADD: f"add.rn.{self.real}",
            Op.SUB: f"sub.rn.{self.real}",
            Op.NEG: f"neg.{self.real}",
            Op.FLOOR: f"cvt.rmi.{self.real}.{self.real}",
            Op.CEIL: f"cvt.rpi.{self.real}.{self.real}",
            Op.ROUND: f"cvt.rni.{self.real}.{self.real}",
            Op.SQRT: "sqrt.approx.ftz.f32" if fastmath else f"sqrt.rn.{self.real}",
        }
        self.zero, self.one = self.literal(0), self.literal(1)

    def declarations(self) -> list[str]:
        count = len(self._known)
        return [
            f".reg .{self._bits} {VARYING}<{count}>, {UNIFORM}<{count}>;",
            f".reg .pred {VARYING}{TEST}<{count}>, {UNIFORM}{TEST}<{count}>;",
        ]

    def literal(self, value: float) -> str:
        """Spell a number in PTX. The type must be able to hold it."""
        return f"0f{struct.pack('>f', value).hex()}" if self.real == "f32" else f"0d{struct.pack('>d', value).hex()}"

    def emit(self, instruction: str, *operands: str) -> str:
        """The register that holds the result."""
        key = instruction, *operands
        name = self._known.get(key)
        if name is None:
            listed = ", ".join(operands)
            varies = VARYING in listed
            kind = TEST if instruction.startswith("setp") else ""
            self._known[key] = name = f"{VARYING if varies else UNIFORM}{kind}{len(self._known)}"
            if instruction.startswith("gpukit_"):
                line = self._calling(name, instruction, operands)
            else:
                line = f"{instruction} {name}, {listed};"
            (self.loop if varies else self.before).append(line)
            if varies and UNIFORM in listed:
                self.kept.update(operand for operand in operands if operand.startswith(UNIFORM))
        return name

    def apply(self, op: int, *operands: str) -> str:
        if instruction := self._simple.get(op):
            return self.emit(instruction, *operands)
        rule = _RULES.get(op)
        result: str = rule(self, *operands) if rule else self._call(op, *operands)
        if op in _NEVER_NEGATIVE:
            self._unsigned.add(result)
        return result

    def error(self, value: str, target: str) -> str:
        """Subtract. Without a rounding mode, this may fuse with a product that has none either."""
        return self.emit("sub.f32", value, target) if self._fast else self.apply(Op.SUB, value, target)

    def _call(self, op: int, *operands: str) -> str:
        self.calls.add(op)
        return self.emit(f"gpukit_{Op(op).name}", *operands)

    def _calling(self, result: str, function: str, operands: tuple[str, ...]) -> str:
        names, real = "ab"[: len(operands)], self.real
        passing = "".join(
            f".param .{real} {n}; st.param.{real} [{n}], {o}; " for n, o in zip(names, operands, strict=True)
        )
        call = f"call (v), {function}, ({', '.join(names)})"
        return f"{{ {passing}.param .{real} v; {call}; ld.param.{real} {result}, [v]; }}"

    def _product(self, a: str, b: str) -> str:
        return self.emit(f"mul.rn.{self.real}", a, b)

    def _abs(self, a: str) -> str:
        if a in self._unsigned:
            return a
        result = self.emit(f"abs.{self.real}", a)
        self._signed[result] = a
        return result

    def _quotient(self, a: str, b: str) -> str:
        if not self._fast:
            return self.emit(f"div.rn.{self.real}", a, b)
        inverse = self.emit("rcp.approx.ftz.f32", self._signed.get(b, b))
        return self.emit("mul.f32", a, self._abs(inverse) if b in self._signed else inverse)

    def _log(self, a: str) -> str:
        if not self._fast:
            return self._call(Op.LOG, a)
        if a.startswith(COLUMN):  # its powers need the logarithm of its size anyway
            return self._unless(self._test("lt.ftz", a, self.zero), self._log(self._abs(a)))
        return self.emit("mul.f32", self.emit("lg2.approx.ftz.f32", a), _LN_2)

    def _exp(self, a: str) -> str:
        if not self._fast:
            return self._call(Op.EXP, a)
        return self.emit("ex2.approx.ftz.f32", self._product(a, _LOG2_E))

    def _extreme(self, instruction: str, a: str, b: str) -> str:
        return self._unless(self._test("nan", a, b), self.emit(f"{instruction}.{self.real}", a, b))

    def _test(self, relation: str, a: str, b: str, *other: str) -> str:
        return self.emit(f"setp.{relation}.{self.real}", a, b, *other)

    def _choice(self, test: str, if_true: str | None = None, if_false: str | None = None) -> str:
        return self.emit(f"selp.{self.real}", if_true or self.one, if_false or self.zero, test)

    def _unless(self, test: str, value: str) -> str:
        return self._choice(test, self.literal(math.nan), value)

    def _sign(self, a: str) -> str:
        negative = self._choice(self._test("lt", a, self.zero), self.literal(-1))
        return self._unless(self._test("nan", a, a), self._choice(self._test("gt", a, self.zero), self.one, negative))

    def _above(self, pole: int, op: int, a: str) -> str:
        return self._unless(self._test("leu", a, self.literal(pole)), self.apply(op, a))

    def _safe_gamma(self, a: str) -> str:
        value = self._call(Op.GAMMA, a)
        return self._unless(self._test("eq", self._abs(value), self.literal(math.inf)), value)

    def _safe_power(self, x: str, y: str) -> str:
        zero = self.zero
        value = self._unless(self._test("eq.and", x, zero, self._test("lt", y, zero)), self._power(x, y))
        if x in self._unsigned:
            return value
        fraction = self.apply(Op.SUB, y, self.apply(Op.FLOOR, y))
        return self._unless(self._test("lt.and", x, zero, self._test("neu", fraction, zero)), value)

    def _power(self, x: str, y: str) -> str:
        if not self._fast:
            return self._call(Op.POW, x, y)
        emit, test, choice, zero = self.emit, self._test, self._choice, self.zero
        log = emit("lg2.approx.ftz.f32", self._abs(x))
        is_one = test("eq.or", y, zero, test("eq", log, zero))
        size = emit("ex2.approx.ftz.f32", choice(is_one, zero, self._product(y, log)))
        if x in self._unsigned or (x.startswith("0f") and x[2] < "8"):  # a literal without its sign bit
            self._unsigned.add(size)
            return size
        return self._signed_power(size, x if x.startswith("%") else emit("mov.b32", x), y)

    def _signed_power(self, size: str, x: str, y: str) -> str:
        """x^y from |x|^y. As much as can be is done on an operand that is the same in every row."""
        emit, test, choice, zero = self.emit, self._test, self._choice, self.zero
        # The parity is 0 for an even y and 1 for an odd one. From 2^24 up, all are even. Adding 2^23 rounds to a
        # whole number, and spares the special function unit a conversion.
        bounded = self._abs(choice(test("gt", self._abs(y), _TWO_TO_24), zero, y))
        halves = emit("sub.rn.f32", emit("fma.rn.f32", bounded, _HALF, _TWO_TO_23), _TWO_TO_23)
        parity = emit("abs.f32", emit("fma.rn.f32", halves, _MINUS_TWO, bounded))
        odd = test("eq", parity, self.one)
        if VARYING not in x:  # y asks for the bits of a sign or of a NaN, and x lets them through or not
            negative = test("gt.and", x, _MINUS_INFINITY, test("lt", x, zero))
            allowed = emit("selp.b32", _ALL_ONES, emit("and.b32", x, _SIGN), negative)
            asked = emit("selp.b32", _SIGN, choice(test("eq", parity, zero), zero, _NAN), odd)
            return emit("lop3.b32", size, allowed, asked, _A_OR_B_AND_C)
        fraction = test("neu.and", parity, zero, f"!{odd}")
        if VARYING in y:
            undefined = test("lt.and", x, zero, fraction)
        else:  # a register is cheaper to keep than a predicate
            undefined = test("lt", x, choice(fraction, zero, _MINUS_INFINITY))
        size = choice(test("gt.and", x, _MINUS_INFINITY, undefined), _NAN, size)
        return emit("lop3.b32", size, x, emit("selp.b32", _SIGN, "0", odd), _A_OR_B_AND_C)


_LN_2, _LOG2_E, _HALF, _MINUS_TWO, _TWO_TO_23, _TWO_TO_24 = (
    f"0f{struct.pack('>f', value).hex()}" for value in (math.log(2), math.log2(math.e), 0.5, -2, 2**23, 2**24)
)
_NEVER_NEGATIVE = {Op.ABS, Op.EXP, Op.SQUARE, Op.COSH}
_RULES: dict[int, Any] = {
    Op.ABS: Emitter._abs,
    Op.MUL: Emitter._product,
    Op.DIV: Emitter._quotient,
    Op.POW: Emitter._power,
    Op.LOG: Emitter._log,
    Op.EXP: Emitter._exp,
    Op.SQUARE: lambda e, a: e._product(a, a),
    Op.CUBE: lambda e, a: e._product(e._product(a, a), a),
    Op.INV: lambda e, a: e._quotient(e.one, a),
    Op.MIN: lambda e, a, b: e._extreme("min", a, b),
    Op.MAX: lambda e, a, b: e._extreme("max", a, b),
    Op.GREATER: lambda e, a, b: e._choice(e._test("gt", a, b)),
    Op.GREATER_EQUAL: lambda e, a, b: e._choice(e._test("ge", a, b)),
    Op.LESS: lambda e, a, b: e._choice(e._test("lt", a, b)),
    Op.LESS_EQUAL: lambda e, a, b: e._choice(e._test("le", a, b)),
    Op.COND: lambda e, a, b: e._choice(e._test("gt", a, e.zero), b),
    Op.LOGICAL_OR: lambda e, a, b: e._choice(e._test("gt.or", a, e.zero, e._test("gt", b, e.zero))),
    Op.LOGICAL_AND: lambda e, a, b: e._choice(e._test("gt.and", a, e.zero, e._test("gt", b, e.zero))),
    Op.SIGN: Emitter._sign,
    Op.RELU: lambda e, a: e._choice(e._test("le", a, e.zero), e.zero, a),
    Op.SAFE_POW: Emitter._safe_power,
    Op.SAFE_LOG: lambda e, a: e._above(0, Op.LOG, a),
    Op.SAFE_LOG2: lambda e, a: e._above(0, Op.LOG2, a),
    Op.SAFE_LOG10: lambda e, a: e._above(0, Op.LOG10, a),
    Op.SAFE_LOG1P: lambda e, a: e._above(-1, Op.LOG1P, a),
    Op.SAFE_GAMMA: Emitter._safe_gamma,
}
