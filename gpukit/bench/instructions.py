"""A kernel's instruction mix, from nvdisasm. It counts the instructions in the code, not how often they run."""

import bisect
import collections
import itertools
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from .cubin import Code
from .machine import find_nvcc
from .measurement_cache import MeasurementCache

MAX_BYTES = 2**20
"""The most code that is disassembled for one case, which takes a second."""

_CLASSES = {
    "global loads": "LDG|LD|LDGSTS|UTMALDG|UBLKCP|TEX|TLD",
    "global stores": "STG|ST|UTMASTG",
    "shared loads": "LDS|LDSM",
    "shared stores": "STS|STSM",
    "local loads": "LDL",
    "local stores": "STL",
    "atomics": "ATOM[GS]?|REDG?",
    "barriers": "BAR|MEMBAR|FENCE|UCGABAR_\\w+",
    "warp exchanges": "SHFL|VOTEU?|MATCH|REDUX",
    "branches": "BRA|BRX|JMP|CALL",
    "tensor operations": "\\w*MMA",
    "special functions": "MUFU",
    "float64 operations": "D(ADD|MUL|FMA|SETP|MNMX)",
    "float32 operations": "F(ADD|MUL|FMA|SETP|MNMX|SEL)",
    "float16 operations": "H(ADD|MUL|FMA|SETP|MNMX)2",
}
_INSTRUCTION = re.compile(r"/\*([0-9a-f]+)\*/\s+(?:@\S+\s+)?(\w+)(.*)")

_known: dict[str, dict[str, int]] = {}


def find_nvdisasm() -> str | None:
    nvcc = find_nvcc()
    return shutil.which("nvdisasm") or (nvcc and shutil.which(Path(nvcc).resolve().with_name("nvdisasm")))


def mixes(codes: Iterable[Code], capability: tuple[int, int]) -> dict[str, dict[str, int]]:
    """The counts by class for each hash, as far as nvdisasm is installed and MAX_BYTES reaches."""
    missing, room = {}, MAX_BYTES
    for code in codes:
        if noted := _known.get(code.hash) or MeasurementCache(f"mix of {code.hash}").read():
            _known[code.hash] = noted
        elif code.hash not in missing and len(code.text) <= room:
            missing[code.hash], room = code.text, room - len(code.text)
    for key, mix in zip(missing, _disassemble(list(missing.values()), capability), strict=False):
        _known[key] = mix
        MeasurementCache(f"mix of {key}").write(mix)
    return _known


def _disassemble(texts: list[bytes], capability: tuple[int, int]) -> list[dict[str, int]]:
    """Disassemble all the code in one run, since nvdisasm takes half a second to start."""
    if not texts or not (nvdisasm := find_nvdisasm()):
        return []
    architecture = "SM{}{}".format(*capability) + "a" * (capability >= (9, 0))
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(texts))
        file.flush()
        done = subprocess.run([nvdisasm, "--binary", architecture, file.name], capture_output=True, text=True)
    return [] if done.returncode else count(done.stdout, list(map(len, texts)))


def count(listing: str, sizes: list[int]) -> list[dict[str, int]]:
    """The mix of each of the kernels whose code, of these sizes, follows one another in `listing`."""
    ends, opcodes = list(itertools.accumulate(sizes)), [collections.Counter[str]() for _ in sizes]
    for address, opcode, operands in _INSTRUCTION.findall(listing):
        opcode = "MOV" if opcode == "HFMA2" and "-RZ, RZ" in operands else opcode  # how ptxas loads many a constant
        opcodes[bisect.bisect_right(ends, int(address, 16))][opcode] += opcode != "NOP"
    return list(map(_classified, opcodes))


def _classified(opcodes: collections.Counter[str]) -> dict[str, int]:
    mix = {name: sum(n for op, n in opcodes.items() if re.fullmatch(own, op)) for name, own in _CLASSES.items()}
    return {"instructions": opcodes.total()} | {name: n for name, n in mix.items() if n}
