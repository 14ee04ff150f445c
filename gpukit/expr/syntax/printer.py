"""Postfix to text, in gpukit's notation, SymPy's or LaTeX. It simplifies nothing but the signs of terms and numbers."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpukit.expr.syntax.postfix import Op, Postfix

SUM, PRODUCT, SIGNED, POWER, ATOM = range(5)
"""How tightly a text holds together."""

LATEX_DIGITS = 4


class Text(NamedTuple):
    text: str
    binding: int = ATOM
    number: float | None = None


class Form(NamedTuple):
    """A template, how tightly its result holds together, and how tightly each operand must, or else get brackets."""

    template: str
    binding: int = ATOM
    operands: tuple[int, ...] = (SUM, SUM)


@dataclass(frozen=True)
class Notation:
    """`call` is the template of an operator that has no form, with its name in place of NAME."""

    forms: Mapping[Op, Form]
    call: str
    brackets: str
    name: Callable[[str], str]
    size: Callable[[float], Text]

    def write(self, postfix: Postfix, variables: Sequence[str], parameters: Sequence[str | float]) -> str:
        """Write a batch of one expression. Each parameter is written as a name or as a number."""
        stack: list[Text] = []
        for code, arg in zip(postfix.ops.tolist(), postfix.args.tolist(), strict=True):
            op = Op(code).plain
            if op.arity:
                stack[-op.arity :] = [self._apply(op, stack[-op.arity :])]
            else:
                leaves = {Op.VARIABLE: variables, Op.PARAMETER: parameters, Op.CONSTANT: postfix.constants}[op]
                stack.append(self._leaf(leaves[arg]))  # type: ignore[index]
        return stack[0].text

    def _leaf(self, leaf: str | float) -> Text:
        if isinstance(leaf, str):
            return Text(self.name(leaf))
        size = self.size(abs(float(leaf)))
        return (self._apply(Op.NEG, [size]) if leaf < 0 else size)._replace(number=leaf)

    def _apply(self, op: Op, operands: Sequence[Text]) -> Text:
        last = operands[-1]
        if op == Op.ABS and last.number is not None:
            return self._leaf(abs(last.number))
        if op in (Op.ADD, Op.SUB) and last.binding > SUM and last.text.startswith("-"):
            op, operands = Op.SUB if op == Op.ADD else Op.ADD, [operands[0], Text(last.text[1:], last.binding)]
        slots = ", ".join(["{}"] * op.arity)
        form = self.forms.get(op) or Form(self.call.replace("NAME", op.name.lower()).replace("{}", slots))
        texts = []
        for place, ((text, binding, _), least) in enumerate(zip(operands, form.operands, strict=False)):
            follows_a_sign = least > SUM and (place or op == Op.NEG) and text.startswith("-")
            texts.append(self.brackets.format(text) if binding < least or follows_a_sign else text)
        return Text(form.template.format(*texts), form.binding)


def _digits(size: float, **named: float) -> Text:
    name = next((name for name, value in named.items() if value == size), None)
    return Text(name or repr(size).removesuffix(".0").replace("inf", "1e999"))


def _sympy_name(name: str) -> str:
    """Spell out a symbol whose name SymPy or Python might know, such as E, gamma or lambda."""
    unknown = r"[a-zA-DF-HJ-MPRT-Z]|[a-zX][0-9]+|[A-Za-z]_\w|[a-z]+_[A-Z0-9]\w*"
    return name if re.fullmatch(unknown, name) else f"Symbol({name!r})"


def _latex_name(name: str) -> str:
    letter = re.fullmatch(r"([A-Za-z])(?:_?([0-9]+)|_([A-Za-z]))?", name)
    if not letter:
        return r"\mathrm{" + name.replace("_", r"\_") + "}"
    return f"{letter[1]}_{{{letter[2] or letter[3]}}}" if len(name) > 1 else name


def _latex_size(size: float) -> Text:
    if name := {math.pi: r"\pi", math.e: "e", math.inf: r"\infty"}.get(size):
        return Text(name)
    digits, _, exponent = f"{size:.{LATEX_DIGITS}g}".partition("e")
    return Text(rf"{digits} \times 10^{{{int(exponent)}}}", PRODUCT) if exponent else Text(digits)


_RELATIONS = {Op.GREATER: ">", Op.GREATER_EQUAL: ">=", Op.LESS: "<", Op.LESS_EQUAL: "<="}
_ARITHMETIC = {
    Op.ADD: Form("{} + {}", SUM, (SUM, PRODUCT)),
    Op.SUB: Form("{} - {}", SUM, (SUM, PRODUCT)),
    Op.MUL: Form("{}*{}", PRODUCT, (PRODUCT, SIGNED)),
    Op.DIV: Form("{}/{}", PRODUCT, (PRODUCT, SIGNED)),
    Op.NEG: Form("-{}", SIGNED, (POWER,)),
}

GPUKIT = Notation(
    _ARITHMETIC
    | {Op.POW: Form("{}^{}", POWER, (ATOM, ATOM))}
    | {op: Form(f"({{}} {symbol} {{}})") for op, symbol in _RELATIONS.items()},
    "NAME({})",
    "({})",
    str,
    lambda size: _digits(size, pi=math.pi),
)

SYMPY = Notation(
    _ARITHMETIC
    | {op: Form(f"Piecewise((1, {{}} {symbol} {{}}), (0, True))") for op, symbol in _RELATIONS.items()}
    | {
        Op.POW: Form("{}**{}", POWER, (ATOM, ATOM)),
        Op.SQUARE: Form("{}**2", POWER, (ATOM,)),
        Op.CUBE: Form("{}**3", POWER, (ATOM,)),
        Op.INV: Form("1/{}", PRODUCT, (SIGNED,)),
        Op.ABS: Form("Abs({})"),
        Op.LOG2: Form("log({}, 2)"),
        Op.LOG10: Form("log({}, 10)"),
        Op.LOG1P: Form("log({} + 1)"),
        Op.CBRT: Form("real_root({}, 3)"),
        Op.MIN: Form("Min({}, {})"),
        Op.MAX: Form("Max({}, {})"),
        Op.MOD: Form("Mod({}, {})"),
        Op.CEIL: Form("ceiling({})"),
        Op.ROUND: Form("floor({} + 1/2)"),
        Op.RELU: Form("Max({}, 0)"),
        Op.COND: Form("Piecewise(({1}, {0} > 0), (0, True))"),
        Op.LOGICAL_OR: Form("Piecewise((1, ({} > 0) | ({} > 0)), (0, True))"),
        Op.LOGICAL_AND: Form("Piecewise((1, ({} > 0) & ({} > 0)), (0, True))"),
    },
    "NAME({})",
    "({})",
    _sympy_name,
    lambda size: _digits(size, pi=math.pi, E=math.e, oo=math.inf),
)

_LATEX_CALLS = {
    **{op: f"\\{op.name.lower()}" for op in (Op.SIN, Op.COS, Op.TAN, Op.SINH, Op.COSH, Op.TANH, Op.EXP)},
    **{op: f"\\arc{op.name.lower()[1:]}" for op in (Op.ASIN, Op.ACOS, Op.ATAN)},
    Op.LOG: r"\ln",
    Op.LOG2: r"\log_{{2}}",
    Op.LOG10: r"\log_{{10}}",
    Op.GAMMA: r"\Gamma",
}

LATEX = Notation(
    _ARITHMETIC
    | {op: Form(name + r"\left({}\right)") for op, name in _LATEX_CALLS.items()}
    | {
        Op.MUL: Form(r"{} \cdot {}", PRODUCT, (PRODUCT, PRODUCT)),
        Op.DIV: Form(r"\frac{{{}}}{{{}}}", POWER),
        Op.INV: Form(r"\frac{{1}}{{{}}}", POWER),
        Op.POW: Form("{{{}}}^{{{}}}", POWER, (ATOM, SUM)),
        Op.SQUARE: Form("{{{}}}^{{2}}", POWER, (ATOM,)),
        Op.CUBE: Form("{{{}}}^{{3}}", POWER, (ATOM,)),
        Op.ABS: Form(r"\left|{}\right|"),
        Op.SQRT: Form(r"\sqrt{{{}}}", POWER),
        Op.CBRT: Form(r"\sqrt[3]{{{}}}", POWER),
        Op.LOG1P: Form(r"\ln\left({} + 1\right)"),
        Op.FLOOR: Form(r"\left\lfloor {}\right\rfloor"),
        Op.CEIL: Form(r"\left\lceil {}\right\rceil"),
        Op.MIN: Form(r"\min\left({}, {}\right)"),
        Op.MAX: Form(r"\max\left({}, {}\right)"),
        Op.GREATER: Form(r"\left[{} > {}\right]"),
        Op.GREATER_EQUAL: Form(r"\left[{} \geq {}\right]"),
        Op.LESS: Form(r"\left[{} < {}\right]"),
        Op.LESS_EQUAL: Form(r"\left[{} \leq {}\right]"),
        Op.LOGICAL_OR: Form(r"\left[{} > 0 \vee {} > 0\right]"),
        Op.LOGICAL_AND: Form(r"\left[{} > 0 \wedge {} > 0\right]"),
    },
    r"\operatorname{{NAME}}\left({}\right)",
    r"\left({}\right)",
    _latex_name,
    _latex_size,
)
