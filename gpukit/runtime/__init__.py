"""The door to CUDA: contexts, device arrays and scratch memory, and compiling, checking and launching kernels."""

from gpukit.runtime.array import Array, DeviceArray, empty, to_device
from gpukit.runtime.call import Call
from gpukit.runtime.diagnose import Finding, diagnose
from gpukit.runtime.driver import ContextGuard, Device, device, memory_info, synchronize
from gpukit.runtime.function import Function, Launch
from gpukit.runtime.interop import as_device_array, is_device_array
from gpukit.runtime.jit.compiler import Constant
from gpukit.runtime.jit.signature import Struct
from gpukit.runtime.kernel import Kernel
from gpukit.runtime.launch import KernelFamily, cached_plan, ceil_div
from gpukit.runtime.memory import release_scratch
from gpukit.runtime.operands import Operands
from gpukit.runtime.stream import Stream

__all__ = [
    "Array",
    "Call",
    "Constant",
    "ContextGuard",
    "Device",
    "DeviceArray",
    "Finding",
    "Function",
    "Kernel",
    "KernelFamily",
    "Launch",
    "Operands",
    "Stream",
    "Struct",
    "as_device_array",
    "cached_plan",
    "ceil_div",
    "device",
    "diagnose",
    "empty",
    "is_device_array",
    "memory_info",
    "release_scratch",
    "synchronize",
    "to_device",
]
