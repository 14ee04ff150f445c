"""Postfix to the text of a PTX module. kernels/groups.ptx.in has the frame, and says how work maps to threads."""

import functools
import itertools
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukit.expr.mode import FOLDER, Mode
from gpukit.expr.ptx.operators import COLUMN, UNIFORM, VARYING, Emitter
from gpukit.expr.ptx.tuning import BLOCK, GROUP_INSTRUCTIONS, GROUP_LIMITS
from gpukit.expr.reference import ARITIES
from gpukit.expr.syntax.postfix import FIRST_EXTRA, Op, Postfix
from gpukit.runtime.driver import PDL_CAPABILITY
from gpukit.runtime.jit import assembler

_VARIABLE, _PARAMETER = int(Op.VARIABLE), int(Op.PARAMETER)


@dataclass(frozen=True)
class Source:
    """A module, whose entry `evaluate` handles the expressions from `first` on."""

    text: str
    first: int
    groups: int


def write(postfix: Postfix, mode: Mode, capability: tuple[int, int], module_groups: int) -> Iterator[Source | None]:
    """Modules of so many groups. It stops after every expression, with None if no module is complete."""
    with np.errstate(over="ignore"):
        constants = postfix.constants.astype(mode.dtype)
    groups, first = [_Group(mode)], 0
    for i in range(len(postfix)):
        if groups[-1].is_full():
            if len(groups) == module_groups:
                yield _module(groups, first, mode, capability)
                groups, first = [], i
            groups.append(_Group(mode))
        nodes = slice(postfix.starts[i], postfix.starts[i + 1])
        groups[-1].add(postfix.ops[nodes].tolist(), postfix.args[nodes].tolist(), constants)
        yield None
    yield _module(groups, first, mode, capability)


def transpile(postfix: Postfix, mode: Mode, capability: tuple[int, int]) -> str:
    """Return one module for all of `postfix`."""
    [source] = filter(None, write(postfix, mode, capability, len(postfix)))
    return source.text


def _module(groups: list["_Group"], first: int, mode: Mode, capability: tuple[int, int]) -> Source:
    size, overlaps = mode.dtype.itemsize, capability >= PDL_CAPABILITY
    most = max(group.count for group in groups)
    entry = _template("groups.ptx.in").substitute(
        real=f"f{8 * size}",
        size=size,
        block=BLOCK,
        resident=GROUP_LIMITS[mode.fastmath].resident,
        loss=int(mode.loss),
        expressions=most,
        sum_pitch=_sum_pitch(size),
        sum_bytes=most * _sum_pitch(size) if mode.loss else 16,
        bounds=", ".join(map(str, itertools.accumulate((group.count for group in groups), initial=0))),
        labels=", ".join(f"GROUP{number}" for number in range(len(groups))),
        groups="\n".join(group.text(number) for number, group in enumerate(groups)),
        release="griddepcontrol.launch_dependents;" if overlaps else "",
        hold="@%test griddepcontrol.wait;" if overlaps else "",
    )
    calls = set[int]().union(*(group.code.calls for group in groups))
    version, functions = _library(mode.dtype, max(calls) >= FIRST_EXTRA) if calls else (_VERSION, "")
    return Source(_header(version, overlaps) + functions + entry, first, len(groups))


def means(dtype: np.dtype[Any]) -> str:
    """A module whose entry `means` finishes the losses."""
    single = dtype == np.float32
    return _header(_VERSION, False) + _template("means.ptx.in").substitute(
        real=f"f{8 * dtype.itemsize}",
        size=dtype.itemsize,
        block=BLOCK,
        widen="cvt.f64.f32" if single else "mov.f64",
        narrow="cvt.rn.f32.f64" if single else "mov.f64",
    )


class _Group:
    """Expressions that share a loop over the rows. A row is loaded a turn ahead, into the registers %next.

    ptxas would sink those loads to the end of the turn, where nothing hides their latency. It cannot move a relaxed
    load past a branch, so the loop's exit comes right after them."""

    def __init__(self, mode: Mode) -> None:
        self.mode, self.code, self.count = mode, Emitter(mode.dtype, mode.fastmath), 0
        self._columns: dict[int, str] = {}

    def is_full(self) -> bool:
        limits = GROUP_LIMITS[self.mode.fastmath]
        kept = len(self.code.kept) + self.count * self.mode.loss + 4 * len(self._columns)
        return (
            self.count == limits.expressions
            or kept * self.mode.dtype.itemsize >= limits.kept_bytes
            or len(self.code.loop) >= GROUP_INSTRUCTIONS
        )

    def add(self, ops: list[int], args: list[int], constants: NDArray[Any]) -> None:
        code, size, params = self.code, self.mode.dtype.itemsize, f"%params{self.count}"
        if _PARAMETER in ops:
            code.before.append(f"ld.shared.u64 {params}, [addresses + {8 * self.count}];")
        code.loop.append(f"// expression {self.count + 1} of the group")
        stack: list[str] = []
        for op, arg in zip(ops, args, strict=True):
            if arity := ARITIES[op]:
                stack[-arity:] = [code.apply(op, *stack[-arity:])]
            elif op == _VARIABLE:
                stack.append(self._columns.setdefault(arg, f"{COLUMN}{arg + 1}"))
            elif op == _PARAMETER:
                stack.append(code.emit(f"ld.global.nc.{code.real}", f"[{params} + {arg * size}]"))
            else:
                stack.append(code.literal(constants[arg]))
        self._add_result(stack[0])
        self.count += 1

    def _add_result(self, value: str) -> None:
        code, mode, real, total = self.code, self.mode, self.code.real, f"%sum{self.count}"
        if not mode.loss:
            code.kept.update([value] if value.startswith(UNIFORM) else [])
            code.loop += [f"st.global.{real} [%at], {value};", "add.s64 %at, %at, %pitch;"]
            return
        error, weight = code.error(value, f"{VARYING}_y"), f"{VARYING}_w" if mode.weighted else code.one
        if mode.absolute:
            factors = weight, code.apply(Op.ABS, error)
        else:
            factors = code.apply(Op.MUL, weight, error) if mode.weighted else error, error
        guard = f"@{code.emit(f'setp.neu.{real}', weight, code.zero)} " if mode.weighted else ""
        code.before.append(f"mov.{real} {total}, {code.zero};")
        code.loop.append(f"{guard}fma.rn.{real} {total}, {factors[0]}, {factors[1]}, {total};")

    def text(self, number: int) -> str:
        code, real, loss = self.code, self.code.real, self.mode.loss
        # For each value that is loaded from a row, its name and that of the array whose step it takes.
        loaded = dict.fromkeys((f"x{column + 1}" for column in self._columns), "x")
        loaded |= {name: name for name, wanted in (("y", loss), ("w", self.mode.weighted)) if wanted}
        fetch = [f"@%more ld.relaxed.cta.global.{real} %next_{name}, [%{name}];" for name in loaded]
        pitch = _sum_pitch(self.mode.dtype.itemsize)
        lines = [
            f"GROUP{number}: {{",
            *code.declarations(),
            f".reg .u64 %params<{self.count}>;",
            f".reg .{real} %sum<{self.count}>;",
            *(f".reg .b{real[1:]} {VARYING}_{name}, %next_{name};" for name in loaded),
            *(f".reg .s64 %x{c + 1}; mad.lo.s64 %x{c + 1}, %column_stride, {c}, %x;" for c in self._columns),
            *fetch,
            *code.before,
            'ROW: .pragma "nounroll";',
            *(f"mov.{real} {VARYING}_{name}, %next_{name};" for name in loaded),
            *([] if loss else ["mov.s64 %at, %out;", "add.s64 %out, %out, %out_step;"]),
            *(f"add.s64 %{name}, %{name}, %{array}_step;" for name, array in loaded.items()),
            "setp.eq.s32 %test, %turns, 0;",
            "sub.s32 %turns, %turns, 1;",
            "setp.gt.s32 %more, %turns, 0;",
            *fetch,
            "@%test bra END;",
            *code.loop,
            "bra ROW;",
            "END:",
            *(f"st.shared.{real} [%shared + {i * pitch}], %sum{i};" for i in range(self.count * loss)),
            "bra FINISH; }",
        ]
        return "\n    ".join(lines)


def _sum_pitch(size: int) -> int:
    """The padding puts the threads that add up different expressions into different banks."""
    return (BLOCK + 2) * size


_VERSION = "7.8"


def _header(version: str, overlaps: bool) -> str:
    return f".version {version}\n.target {'sm_90' if overlaps else 'sm_75'}\n.address_size 64\n\n"


@functools.cache
def _template(name: str) -> string.Template:
    return string.Template((FOLDER / name).read_text())


@functools.cache
def _library(dtype: np.dtype[Any], extras: bool) -> tuple[str, str]:
    """The version of PTX that nvcc writes, and the functions. They are made local, so that unused ones are dropped."""
    constants = Mode(dtype, fastmath=False, extras=extras).kernel_constants() | {"ROWS": 4}
    text = assembler.device_functions(FOLDER / "library.cu", constants)
    version = re.findall(r"^\.version (\S+)", text, re.MULTILINE)[0]
    return version, re.sub(r"^\.visible ", "", text.partition(".address_size 64")[2], flags=re.MULTILINE)
