"""Postfix to the text of a PTX module. kernels/groups.ptx.in has the frame, and says how work maps to threads."""

import functools
import re
import string
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukit.expr.mode import KERNELS, Mode
from gpukit.expr.postfix import Op, Postfix
from gpukit.expr.ptx.operators import UNIFORM, VARYING, Emitter
from gpukit.expr.reference import ARITIES
from gpukit.runtime import assembler

BLOCK = 128
RESIDENT_BLOCKS = 4
"""That leaves a thread 128 registers."""

MAX_EXPRESSIONS = 32
GROUP_BYTES = 320
"""A group is closed when what it keeps in registers from row to row is this large. More would spill."""

GROUP_INSTRUCTIONS = 600
"""Or when its loop is this long, since ptxas slows down on long ones."""

OVERLAP_CAPABILITY = (9, 0)
"""From here on, a launch can begin while the one before it drains."""

_VARIABLE, _PARAMETER = int(Op.VARIABLE), int(Op.PARAMETER)


@dataclass(frozen=True)
class Source:
    text: str
    groups: int


def transpile(postfix: Postfix, mode: Mode, capability: tuple[int, int]) -> Source:
    """A module whose entry `evaluate` handles all of `postfix`."""
    with np.errstate(over="ignore"):
        constants = postfix.constants.astype(mode.dtype).tolist()
    ops, args, starts = postfix.ops.tolist(), postfix.args.tolist(), postfix.starts.tolist()
    groups, bounds = [_Group(mode)], [0]
    for i in range(len(postfix)):
        if groups[-1].is_full():
            groups.append(_Group(mode))
            bounds.append(i)
            time.sleep(0)  # lets the threads that feed ptxas, and the caller's, have Python's lock
        groups[-1].add(ops[starts[i] : starts[i + 1]], args[starts[i] : starts[i + 1]], constants)
    size, overlaps = mode.dtype.itemsize, capability >= OVERLAP_CAPABILITY
    most = max(group.count for group in groups)
    entry = _template("groups.ptx.in").substitute(
        real=f"f{8 * size}",
        size=size,
        block=BLOCK,
        resident=RESIDENT_BLOCKS,
        loss=int(mode.loss),
        expressions=most,
        sum_pitch=_sum_pitch(size),
        sum_bytes=most * _sum_pitch(size) if mode.loss else 16,
        bounds=", ".join(map(str, [*bounds, len(postfix)])),
        labels=", ".join(f"GROUP{number}" for number in range(len(groups))),
        groups="\n".join(group.text(number) for number, group in enumerate(groups)),
        release="griddepcontrol.launch_dependents;" if overlaps else "",
        hold="@%test griddepcontrol.wait;" if overlaps else "",
    )
    version, functions = _library(mode.dtype) if any(group.code.calls for group in groups) else (_VERSION, "")
    return Source(_header(version, overlaps) + functions + entry, len(groups))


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
    """Expressions that share a loop over the rows. A row is loaded a turn ahead, into the registers %next."""

    def __init__(self, mode: Mode) -> None:
        self.mode, self.code, self.count = mode, Emitter(mode.dtype, mode.fastmath), 0
        self._addresses: dict[str, str] = {}  # of what is loaded from a row
        if mode.loss:
            self._addresses["y"] = "%y"
        if mode.weighted:
            self._addresses["w"] = "%w"
        self._columns: dict[int, str] = {}

    def is_full(self) -> bool:
        kept = len(self.code.kept) + self.count * self.mode.loss + 2 * len(self._columns)
        return (
            self.count == MAX_EXPRESSIONS
            or kept * self.mode.dtype.itemsize >= GROUP_BYTES
            or len(self.code.loop) >= GROUP_INSTRUCTIONS
        )

    def add(self, ops: list[int], args: list[int], constants: list[float]) -> None:
        code, size, params = self.code, self.mode.dtype.itemsize, f"%params{self.count}"
        if _PARAMETER in ops:
            code.before.append(f"ld.shared.u64 {params}, [addresses + {8 * self.count}];")
        code.loop.append(f"// expression {self.count + 1} of the group")
        stack: list[str] = []
        for op, arg in zip(ops, args, strict=True):
            if arity := ARITIES[op]:
                stack[-arity:] = [code.apply(op, *stack[-arity:])]
            elif op == _VARIABLE:
                stack.append(self._columns.setdefault(arg, f"{VARYING}_x{arg + 1}"))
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
        error, weight = code.apply(Op.SUB, value, f"{VARYING}_y"), f"{VARYING}_w" if mode.weighted else code.one
        if mode.absolute:
            factors = weight, code.apply(Op.ABS, error)
        else:
            factors = code.apply(Op.MUL, weight, error) if mode.weighted else error, error
        guard = f"@{code.emit(f'setp.neu.{real}', weight, code.zero)} " if mode.weighted else ""
        code.before.append(f"mov.{real} {total}, {code.zero};")
        code.loop.append(f"{guard}fma.rn.{real} {total}, {factors[0]}, {factors[1]}, {total};")

    def text(self, number: int) -> str:
        code, real, loss = self.code, self.code.real, self.mode.loss
        loaded = [*self._addresses, *(f"x{column + 1}" for column in self._columns)]
        fetch = [f"@%more ld.global.nc.{real} %next_{name}, [{at}];" for name, at in self._addresses.items()]
        for column in self._columns:
            fetch.append(f"mad.lo.s64 %wide, %column_stride, {column}, %x;")
            fetch.append(f"@%more ld.global.nc.{real} %next_x{column + 1}, [%wide];")
        moving = ["x", *self._addresses, *([] if loss else ["out"])]
        pitch = _sum_pitch(self.mode.dtype.itemsize)
        lines = [
            f"GROUP{number}: {{",
            *code.declarations(),
            f".reg .u64 %params<{self.count}>;",
            f".reg .{real} %sum<{self.count}>;",
            *(f".reg .b{real[1:]} {VARYING}_{name}, %next_{name};" for name in loaded),
            *fetch,
            *code.before,
            "@!%more bra END;",
            'ROW: .pragma "nounroll";',
            *(f"mov.{real} {VARYING}_{name}, %next_{name};" for name in loaded),
            *([] if loss else ["mov.s64 %at, %out;"]),
            *(f"add.s64 %{name}, %{name}, %{name}_step;" for name in moving),
            "sub.s64 %left, %left, %step;",
            "setp.gt.s64 %more, %left, 0;",
            *fetch,
            *code.loop,
            "@%more bra ROW;",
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
    return string.Template((KERNELS / name).read_text())


@functools.cache
def _library(dtype: np.dtype[Any]) -> tuple[str, str]:
    """The version of PTX that nvcc writes, and the functions. They are made local, so that unused ones are dropped."""
    constants = Mode(dtype, fastmath=False).kernel_constants() | {"ROWS": 4}
    text = assembler.device_functions(KERNELS / "library.cu", constants)
    version = re.findall(r"^\.version (\S+)", text, re.MULTILINE)[0]
    return version, re.sub(r"^\.visible ", "", text.partition(".address_size 64")[2], flags=re.MULTILINE)
