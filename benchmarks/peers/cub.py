"""CUB, from the toolkit's headers, with its scratch allocated beforehand."""

import ctypes
import dataclasses
import functools
import os
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ..harness import PEER_SERIES, needs, needs_compiler, needs_jit, only_series
from ..jobs import BINS, TARGETS, Arrays, Job, Runner, Timed

SOURCE = Path(__file__).with_suffix(".cu")


class Arguments(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_void_p) for name in ("x", "extra", "out", "extra_out", "scratch")),
        ("bytes", ctypes.c_size_t),
        ("n", ctypes.c_int),
        ("bins", ctypes.c_int),
    ]


def options(operation: str, dtype: str) -> list[str]:
    return ["-O3", "--std=c++17", f"-DOPERATION={operation}", f"-DTYPE={dtype}_t"]


@functools.cache
def _library(operation: str, dtype: str) -> Path:
    """Each takes some ten seconds to build, so it is kept beside gpukit's own kernels."""
    cache, diagnose = needs_jit("cache"), needs("gpukit.runtime.diagnose")
    flags = [
        *options(operation, dtype),
        f"-arch={needs('gpukit.runtime').device().arch}",
        "-shared",
        "-Xcompiler=-fPIC",
    ]
    path = cache.directory().with_name("peers") / f"{cache.key(SOURCE.read_text(), flags, str(diagnose.toolkit()))}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            subprocess.run([diagnose.find_nvcc(), *flags, SOURCE, "-o", Path(folder, path.name)], check=True)
            Path(folder, path.name).replace(path)
    return path


def build(wanted: Iterable[tuple[str, str]]) -> None:
    """Build the libraries for these operations and types side by side."""
    needs_compiler()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda pair: _library(*pair), set(wanted)))


def with_cub(job: Job) -> Runner:
    a, runtime = Arrays(job), needs("gpukit.runtime")
    function = ctypes.CDLL(str(_library(job.operation, job.dtype))).run
    out = runtime.empty(BINS, np.int32) if job.operation == "histogram" else a.out
    second = a.extra_out or runtime.empty(1, np.int32)
    arguments = Arguments(a.x.pointer, a.extra and a.extra.pointer, out.pointer, second.pointer, None, 0, job.n, BINS)

    def call() -> None:
        if error := function(ctypes.byref(arguments)):
            raise RuntimeError(f"CUB reports CUDA error {error}")

    def check(_: None) -> None:
        shape = (second.numpy().item(),) if job.operation == "select" else out.shape
        a.check(dataclasses.replace(out, shape=shape), a.extra_out)

    call()
    arguments.owner = runtime.empty(arguments.bytes, np.uint8)
    arguments.scratch = arguments.owner.pointer
    return call, check


@only_series(*PEER_SERIES)
class Cub(Timed):
    """The jobs of the scoreboard's primitives."""

    params, param_names = [list(TARGETS)], ["job"]
    one_process, repeat, timeout = True, (5, 200, 0.25), 900.0

    def choose(self, name: str) -> tuple:
        build((job.operation, job.dtype) for job in TARGETS.values())
        return with_cub, TARGETS[name]
