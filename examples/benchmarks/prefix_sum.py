"""The classic hidden allocation, in a C++ library that Python only calls."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import gpukit
from gpukit.bench import GpuBenchmark, Work
from gpukit.runtime.diagnose import find_nvcc

N = 2**24


@functools.cache
def library() -> ctypes.CDLL:
    nvcc = find_nvcc()
    if nvcc is None:
        raise NotImplementedError("needs nvcc")
    with tempfile.TemporaryDirectory() as folder:
        built, source = Path(folder, "prefix_sum.so"), Path(__file__).with_suffix(".cu")
        subprocess.run([nvcc, "-O2", "-arch=native", "-shared", "-Xcompiler=-fPIC", source, "-o", built], check=True)
        return ctypes.CDLL(str(built))


class PrefixSum(GpuBenchmark):
    params, param_names = [["cub", "thrust"]], ["library"]

    def prepare(self, name: str) -> None:
        self.scan = getattr(library(), f"with_{name}")
        self.scan.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t]
        self.host = np.random.default_rng(0).integers(0, 100, N, np.int32)
        self.x, self.out, self.scratch = gpukit.to_device(self.host), gpukit.empty(N, "i4"), gpukit.empty(2**20, "u1")

    def run(self, name: str) -> None:
        if error := self.scan(self.x.pointer, self.out.pointer, N, self.scratch.pointer, self.scratch.nbytes):
            raise RuntimeError(f"CUDA error {error}")

    def check(self, name: str) -> None:
        assert (self.out.numpy() == np.cumsum(self.host) - self.host).all()

    def work(self, name: str) -> Work:
        return Work(bytes=8 * N, items=N)
