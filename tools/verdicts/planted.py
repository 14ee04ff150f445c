"""Ten workloads of several kernels each, for causes.py. With SLOW, one kernel in each gets slower.

Each function makes its inputs and returns the call to be timed.
"""

import functools
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
import pycuda.autoprimaryctx  # noqa: F401
import torch
import triton
import triton.language as tl
from pycuda import gpuarray
from pycuda.compiler import SourceModule

SLOW = False
N = 2**24

Call = Callable[[], object]

CHAIN = """
#define AT const int i = blockIdx.x * blockDim.x + threadIdx.x
extern "C" __global__ void first(const float* x, float* y) {
    AT;
    float own[STACK];
#pragma unroll 1
    for (int k = 0; k < STACK; ++k) own[k] = x[i] + k;
    y[i] = own[int(x[i]) % STACK];
}
extern "C" __global__ void second(const float* x, float* y) {
    AT;
    float sum = 0;
    for (int k = 0; k < LOADS; ++k) sum += x[i ^ (k << 22)];
    y[i] = sum;
}
extern "C" __global__ void third(const float* x, float* y) { AT; y[i] = x[i] * x[i]; }
"""
NAMES = "first", "second", "third"


def _chain_source(stack: int = 1, loads: int = 1) -> str:
    return f"#define STACK {stack}\n#define LOADS {loads}\n{CHAIN}"


@functools.cache
def _module(source: str) -> Any:
    return SourceModule(source, no_extern_c=True)


def _pycuda(source: str, last_block: int = 256) -> Call:
    x, y = gpuarray.to_gpu(np.ones(N, "f4")), gpuarray.empty(N, "f4")
    launches = list(zip(map(_module(source).get_function, NAMES), (256, 256, last_block), strict=True))
    return lambda: [kernel(x, y, grid=(N // block, 1), block=(block, 1, 1)) for kernel, block in launches]


def pycuda_loads() -> Call:
    return _pycuda(_chain_source(loads=4 if SLOW else 1))


def pycuda_block() -> Call:
    return _pycuda(_chain_source(), 32 if SLOW else 256)


def pycuda_spills() -> Call:
    return _pycuda(_chain_source(stack=32 if SLOW else 1))


def pytorch_copy() -> Call:
    x = torch.randn(4096, 4096, device="cuda")
    return lambda: (x.t().contiguous() if SLOW else x).relu().softmax(dim=1)


def pytorch_precision() -> Call:
    torch.backends.cuda.matmul.allow_tf32 = not SLOW
    x = torch.randn(2048, 2048, device="cuda")
    return lambda: (x.relu() @ x).tanh()


def cupy_arithmetic() -> Call:
    x = cupy.ones(N, "f4")
    smooth = cupy.ElementwiseKernel(
        "float32 x", "float32 y", f"y = {'lgamma(double(x) + 2)' if SLOW else 'x + 2'}", "smooth"
    )
    return lambda: cupy.abs(smooth(x * 2))


def cupy_atomic() -> Call:
    x, write = cupy.ones(N, "f4"), "atomicAdd(y + i % 4096, x[i])" if SLOW else "y[i] = x[i]"
    body = f"const int i = blockIdx.x * blockDim.x + threadIdx.x; {write};"
    tally, y = cupy.RawKernel(f'extern "C" __global__ void tally(float* x, float* y) {{ {body} }}', "tally"), x.copy()
    return lambda: (tally((N // 256,), (256,), (x + 1, y)), y * 2)


@triton.jit
def scale_rows(source, target, COLUMNS: tl.constexpr, ROUNDS: tl.constexpr):
    at = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    row = tl.load(source + at)
    for _ in tl.static_range(ROUNDS):
        row = tl.sin(row) / tl.sum(row)
    tl.store(target + at, row)


def _triton(warps: int, rounds: int) -> Call:
    x, y = torch.rand(2, 256, 4096, device="cuda") + 1
    return lambda: (scale_rows[(256,)](x.sqrt(), y, 4096, rounds, num_warps=warps), y.neg())


def triton_warps() -> Call:
    return _triton(1 if SLOW else 8, 1)


def triton_arithmetic() -> Call:
    return _triton(8, 4 if SLOW else 1)


def graph_loads() -> Call:
    x, y, stream = cupy.ones(N, "f4"), cupy.ones(N, "f4"), cupy.cuda.Stream(non_blocking=True)
    module = cupy.RawModule(code=_chain_source(loads=3 if SLOW else 1).replace("void ", "void graph_"))
    kernels = [module.get_function(f"graph_{name}") for name in NAMES]
    with stream:
        stream.begin_capture()
        for kernel in kernels:
            kernel((N // 256,), (256,), (x, y))
        graph = stream.end_capture()
    return lambda: (graph.launch(), x, y, kernels)
