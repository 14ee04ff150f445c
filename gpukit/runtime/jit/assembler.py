"""From PTX to a cubin, through ptxas and the disk cache. It needs neither a GPU nor PyCUDA."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from gpukit.errors import CompileError, SetupError
from gpukit.runtime.diagnose import find_nvcc, toolkit
from gpukit.runtime.jit import cache, compiler

CACHE_BYTES = 2**30
"""Generated code is seldom the same twice, so its part of the cache is kept to this size."""

_SUBFOLDER = "assembled"

_LARGE_HEAP = {"GLIBC_TUNABLES": f"glibc.malloc.hugetlb=1:glibc.malloc.top_pad={2**26}"}
"""A heap that grows in huge pages spares a short run of ptxas most of its page faults, and a twentieth of its time."""


def assemble(ptx: str, arch: str) -> bytes:
    """Return the cubin of a module. ptxas is a subprocess, so several threads can assemble at once."""
    ptxas = shutil.which("ptxas", path=os.pathsep.join([str(Path(_nvcc()).resolve().parent), *os.get_exec_path()]))
    if ptxas is None:
        raise SetupError("ptxas was not found beside nvcc or on PATH; it comes with the CUDA toolkit")
    key = f"{_SUBFOLDER}/{cache.key(ptx, arch, compiler.identity(ptxas))}"
    cubin = cache.load(key)
    if cubin is None:
        cubin = _run([ptxas, f"-arch={arch}"], "module.ptx", ptx)
        cache.store(key, cubin, [])
    return cubin


def trim_cache() -> None:
    cache.trim(_SUBFOLDER, CACHE_BYTES)


def device_functions(path: Path, constants: Mapping[str, compiler.Constant]) -> str:
    """The PTX of a `.cu` file that has device functions and no kernel. Its headers must lie beside it."""
    nvcc, text = _nvcc(), compiler.declare(constants) + compiler.located(path.read_text(), str(path))
    key = cache.key(text, "ptx", compiler.identity(nvcc))
    ptx = cache.load(key)
    if ptx is None:
        folders = path.parent, compiler.INCLUDE
        ptx = _run(
            [nvcc, "--ptx", "-rdc=true", "-arch=compute_75", *(f"-I{folder}" for folder in folders)],
            "functions.cu",
            text,
        )
        cache.store(key, ptx, [header for folder in folders for header in folder.glob("*.cuh")])
    return ptx.decode()


def _nvcc() -> str:
    nvcc = find_nvcc()
    if nvcc is None:
        raise SetupError(str(toolkit()))
    return nvcc


def _run(command: list[str], name: str, text: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(text)
        command, environment = [*command, name, "-o", "out"], _LARGE_HEAP | os.environ
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise CompileError(f"{Path(command[0]).name} failed:\n{done.stdout}{done.stderr}".rstrip())
        return Path(folder, "out").read_bytes()
