"""What tests of several folders share."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from gpukit import Kernel, runtime
from gpukit.runtime.array import upload
from gpukit.runtime.driver import check, cu
from gpukit.runtime.stream import DEFAULT

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
ARCHITECTURES = ["sm_75", "sm_80", "sm_90", "sm_120"]

# Keeps a stream busy for a while, then writes: whatever is not ordered after it sees the old values.
late_fill = Kernel(
    """
    __device__ long long now() { long long t; asm volatile("mov.u64 %0, %globaltimer;" : "=l"(t)); return t; }
    extern "C" __global__ void late_fill(float* out, int n, float value, long long nanoseconds) {
        for (const long long start = now(); now() - start < nanoseconds;) {}
        for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = value;
    }
    """,
    "late_fill",
)


def fill_late(array, value, stream, seconds=0.05):
    late_fill(array, array.size, value, int(seconds * 1e9), grid=1, block=128, stream=stream)


class Graph:
    """Captures a stream's work in the strictest mode, which is also PyTorch's."""

    def __init__(self, stream):
        self.stream = stream

    def __enter__(self):
        runtime.synchronize()
        check(cu.cuStreamBeginCapture(self.stream.handle, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
        return self

    def __exit__(self, kind, *_):
        reply = cu.cuStreamEndCapture(self.stream.handle)
        if kind is None:
            self.executable = check(cu.cuGraphInstantiate(check(reply), 0))

    def replay(self, stream=None):
        check(cu.cuGraphLaunch(self.executable, (stream or self.stream).handle))


def overwrite(arrays, contents):
    runtime.synchronize()
    for array, host in zip(arrays, contents, strict=True):
        upload(np.ascontiguousarray(host, array.dtype), array.pointer, DEFAULT)
    runtime.synchronize()


def nvcc_directly(nvcc, text, options, kind="cubin"):
    """Stands in for PyCUDA's call of nvcc, since PyCUDA cannot be imported without a driver."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(text)
        done = subprocess.run([nvcc, f"--{kind}", *options, "kernel.cu"], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return Path(folder, f"kernel.{kind}").read_bytes()


def copy_sources(target):
    """What it takes to build and benchmark the package."""
    for folder in ("gpukit", "benchmarks", "tools"):
        shutil.copytree(ROOT / folder, target / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "asv.conf.json", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, target)


def python(*arguments, cwd=ROOT, under=(), **environment):
    """Run a fresh interpreter that imports this checkout."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [*under, sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": path} | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )


def assert_sanitized(tool, code):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    sanitizer = ["compute-sanitizer", "--tool", tool, "--report-api-errors", "no", "--error-exitcode", "1"]
    done = python("-c", code, under=sanitizer)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert " 0 errors" in done.stdout or "(0 errors, 0 warnings)" in done.stdout
