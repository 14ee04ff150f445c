"""From CUDA source to a cubin, through PyCUDA and the disk cache."""

import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeGuard

import numpy as np

from gpukit.errors import ArgumentError, CompileError
from gpukit.runtime.diagnose import find_nvcc, host_compiler, pycuda, toolkit
from gpukit.runtime.driver import require
from gpukit.runtime.jit import cache

Constant = bool | int | float | str | np.generic | np.dtype[np.generic] | type[np.generic]

INCLUDE = Path(__file__).parents[1] / "include"
"""The headers that several families use."""

_C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
}
_HEADERS = {"float16": "#include <cuda_fp16.h>\n", "bfloat16": "#include <cuda_bf16.h>\n"}
# nvcc takes options from these as well as from its command line.
_NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")


@dataclass(frozen=True)
class Unit:
    """All that nvcc is given, apart from the architecture."""

    text: str
    options: tuple[str, ...]


def declare(constants: Mapping[str, Constant]) -> str:
    """C++ that defines each constant: a NumPy type as a type alias, anything else as a macro."""
    types = {np.dtype(value).name for value in constants.values() if _is_type(value)}
    headers = "".join(header for name, header in _HEADERS.items() if name in types)  # before a macro can disturb them
    return headers + "".join(f"{_declaration(name, value)}\n" for name, value in constants.items())


def _is_type(value: Constant) -> TypeGuard[np.dtype[np.generic] | type[np.generic]]:
    return isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic))


def _declaration(name: str, value: Constant) -> str:
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise ArgumentError(f"constant {name!r} needs a C identifier as its name")
    if _is_type(value):
        if np.dtype(value).name not in _C_TYPES:
            raise ArgumentError(f"constant {name}: {np.dtype(value)} is none of {', '.join(_C_TYPES)}")
        return f"using {name} = {_C_TYPES[np.dtype(value).name]};"
    if isinstance(value, (int, np.integer, np.bool_)) and -(2**63) < int(value) < 2**64:
        return f"#define {name} ({int(value)}{'ull' if int(value) >= 2**63 else ''})"
    if isinstance(value, (float, np.float32)) and np.isfinite(value):
        return f"#define {name} ({float(value).hex()}{'f' if isinstance(value, np.float32) else ''})"
    if isinstance(value, str):
        return f"#define {name} " + " \\\n".join(value.splitlines())
    raise ArgumentError(
        f"constant {name} must be a 64-bit integer, a finite float, C++ text or a NumPy type, not {value!r}"
    )


def located(text: str, filename: str) -> str:
    """Tell nvcc to report the lines of `text` as those of `filename`."""
    quoted = re.sub(r'[\\"]', r"\\\g<0>", " ".join(filename.splitlines()))
    return f'#line 1 "{quoted}"\n{text}\n'


def identity(program: str) -> tuple[str, int, int]:
    """Identify a compiler by its file, since asking for its version would run it."""
    binary = Path(program).resolve()
    return str(binary), binary.stat().st_size, binary.stat().st_mtime_ns


def build(unit: Unit, arch: str, capability: tuple[int, int] | None = None) -> bytes:
    """Return the cubin for `arch`, from the source as it is for `capability`. When it is cached, no program is run."""
    virtual = "compute_{}{}".format(*capability) if capability else arch.replace("sm", "compute")
    target = f"-gencode=arch={virtual},code={arch}"
    nvcc = find_nvcc()
    if nvcc is None:
        require(toolkit())
    assert nvcc is not None
    # A toolkit that changes behind a wrapper script is still noticed, because its headers are among the entry's.
    key = cache.key(unit.text, unit.options, target, identity(nvcc), [os.environ.get(v) for v in _NVCC_VARIABLES])
    cubin = cache.load(key)
    if cubin is not None:
        return cubin
    with tempfile.TemporaryDirectory() as folder:
        rule, started = Path(folder, "headers.d"), time.time()
        cubin = run_nvcc(nvcc, unit.text, [*unit.options, target, "-MMD", "-MF", str(rule)])
        headers = _prerequisites(rule.read_text())
    # A header saved during the compilation may not be the one that was compiled.
    if not any(started <= header.stat().st_mtime <= time.time() for header in headers):
        cache.store(key, cubin, headers)
    return cubin


def run_nvcc(nvcc: str, text: str, options: Sequence[str]) -> bytes:
    """Compile with PyCUDA's own cache off: that one runs nvcc even on a hit, and is not written atomically."""
    require(pycuda(), host_compiler())
    from pycuda.compiler import compile_plain
    from pycuda.driver import CompileError as Refused

    try:
        return bytes(compile_plain(text, list(options), keep=False, nvcc=nvcc, cache_dir=False))
    except Refused as error:
        raise CompileError(f"nvcc failed:\n{error.stdout or ''}{error.stderr or ''}".rstrip()) from None


def _prerequisites(rule: str) -> list[Path]:
    """The headers in a make rule. It also lists the source and the names that #line gave, which are not."""
    names = (name.replace("\\ ", " ") for name in re.findall(r"(?:\\ |\S)+", rule))
    return [path for path in map(Path, names) if path.is_absolute() and path.is_file()]
