"""CUB, from the toolkit's headers, with its scratch allocated beforehand."""

import ctypes
import dataclasses
import functools
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from .. import tensors
from ..harness import PEER_SERIES, needs, needs_compiler, needs_jit, only_series
from ..jobs import BINS, TARGETS, Arrays, Job, Runner, Timed

SOURCE = Path(__file__).with_suffix(".cu")


class Arguments(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_void_p) for name in ("x", "extra", "out", "extra_out", "scratch")),
        ("bytes", ctypes.c_size_t),
        ("n", ctypes.c_int),
        ("bins", ctypes.c_int),
        ("length", ctypes.c_int),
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


def _prepared(operation: str, dtype: str, arguments: Arguments) -> Callable[[], None]:
    """Return the call, once its scratch is allocated."""
    function = ctypes.CDLL(str(_library(operation, dtype))).run

    def call() -> None:
        if error := function(ctypes.byref(arguments)):
            raise RuntimeError(f"CUB reports CUDA error {error}")

    call()
    arguments.owner = needs("gpukit.runtime").empty(arguments.bytes, np.uint8)
    arguments.scratch = arguments.owner.pointer
    return call


def with_cub(job: Job) -> Runner:
    a, runtime = Arrays(job), needs("gpukit.runtime")
    out = runtime.empty(BINS, np.int32) if job.operation == "histogram" else a.out
    second = a.extra_out or runtime.empty(1, np.int32)
    arguments = Arguments(a.x.pointer, a.extra and a.extra.pointer, out.pointer, second.pointer, None, 0, job.n, BINS)

    def check(_: None) -> None:
        shape = (second.numpy().item(),) if job.operation == "select" else out.shape
        a.check(dataclasses.replace(out, shape=shape), a.extra_out)

    return _prepared(job.operation, job.dtype, arguments), check


def rows_with_cub(job: tensors.Job) -> Runner:
    """A sort's indices are made beforehand, too."""
    runtime, x, results = needs("gpukit.runtime"), job.on_device(), job.results()
    indices = runtime.to_device(np.broadcast_to(np.arange(job.shape[1]), job.shape)) if len(results) > 1 else x
    pointers = (array.pointer for array in (x, indices, results[0], results[-1]))
    arguments = Arguments(*pointers, None, 0, x.size, 0, job.shape[1])
    arguments.inputs = x, indices
    return _prepared(f"{job.operation}_rows", job.dtype, arguments), lambda _: job.check(results)


@only_series(*PEER_SERIES)
class Cub(Timed):
    """The jobs of the scoreboard's primitives."""

    params, param_names = [list(TARGETS)], ["job"]
    one_process, repeat, timeout = True, (5, 200, 0.25), 900.0

    def choose(self, name: str) -> tuple:
        build((job.operation, job.dtype) for job in TARGETS.values())
        return with_cub, TARGETS[name]


@only_series(*PEER_SERIES)
class CubRows(Timed):
    """The jobs on tensors that CUB has an algorithm for."""

    params, param_names = [["scan.rows", "sort.rows", "sort.logits"]], ["job"]
    one_process, repeat, timeout = True, (5, 100, 0.1), 900.0

    def choose(self, name: str) -> tuple:
        build((f"{job.operation}_rows", job.dtype) for job in map(tensors.TARGETS.get, self.params[0]))
        return rows_with_cub, tensors.TARGETS[name]
