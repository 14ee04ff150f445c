"""A kernel's machine code and resources, read from the ELF file that the driver loaded."""

import ctypes
import functools
import hashlib
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

MAX_NAME = 300

_TABLE = struct.Struct("<40xQ10xHHH")  # the sections' offset, size of entry and number, and that of their names
_SECTION = struct.Struct("<I20xQQ4xI")  # name, offset, size, info
_SIZED, _STACK_BYTES, _REGISTERS = 4, 0x12, 0x2F


@dataclass(frozen=True)
class Code:
    """A kernel's machine code. `spills` is a thread's local bytes: spilled registers, and stack arrays."""

    text: bytes
    registers: int | None
    spills: int | None

    @functools.cached_property
    def hash(self) -> str:
        return hashlib.sha256(self.text).hexdigest()[:16]


@functools.cache
def kernels_in(cubin: bytes) -> dict[str, Code]:
    """Return each kernel's code by its symbol. Anything but a 64-bit ELF file has none."""
    if not cubin.startswith(b"\x7fELF\x02"):
        return {}
    start, step, count, names_at = _TABLE.unpack_from(cubin)
    headers = [_SECTION.unpack_from(cubin, start + i * step) for i in range(count)]
    sections = {}
    for name, offset, size, info in headers:
        name += headers[names_at][1]
        title = cubin[name : cubin.index(0, name)].decode(errors="replace")
        if title == ".nv.info" or title.startswith(".text."):
            sections[title] = cubin[offset : offset + size], info & 0xFFFFFF  # the code's symbol, in the low bits
    facts = dict(_attributes(sections.pop(".nv.info", [b""])[0]))
    return {
        title.removeprefix(".text."): Code(text, facts.get((_REGISTERS, symbol)), facts.get((_STACK_BYTES, symbol)))
        for title, (text, symbol) in sections.items()
    }


def _attributes(info: bytes) -> Iterator[tuple[tuple[int, int], int]]:
    """Yield the attributes that give a number to a symbol. Each has a form, a kind, and a value or its size."""
    at = 0
    while at + 4 <= len(info):
        form, kind, size = struct.unpack_from("<BBH", info, at)
        if form == _SIZED and size == 8:
            symbol, value = struct.unpack_from("<II", info, at + 4)
            yield (kind, symbol), value
        at += 4 + (size if form == _SIZED else 0)


@functools.cache
def readable(symbol: str) -> str:
    """A kernel's name and template arguments, without namespaces or parameters. A lambda gets its function's name."""
    if not symbol.startswith("_Z"):
        return symbol[:MAX_NAME]
    demangle, free = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"], ctypes.CDLL(None).free
    demangle.restype = ctypes.c_void_p
    if not (address := demangle(symbol.encode(), None, None, None)):
        return symbol[:MAX_NAME]
    name = ctypes.string_at(address).decode(errors="replace")
    free(ctypes.c_void_p(address))
    while (shorter := re.sub(r"\([^()]*\)", "", name)) != name:
        name = shorter
    name = re.sub(r"::\{lambda#\d+\}|::operator\b| const\b|^void ", "", name)
    return re.sub(r"\w*::| (?=>)", "", name)[:MAX_NAME]
