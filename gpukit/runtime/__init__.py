"""The door to CUDA: context, compiling and caching, launching, device arrays and scratch memory."""

from gpukit.runtime.array import DeviceArray, as_device_array, empty, is_device_array, to_device
from gpukit.runtime.call import Call
from gpukit.runtime.compiler import Constant
from gpukit.runtime.diagnose import Finding, diagnose
from gpukit.runtime.driver import Device, device, memory_info, synchronize
from gpukit.runtime.function import Function, Launch
from gpukit.runtime.kernel import Kernel
from gpukit.runtime.memory import release_scratch
from gpukit.runtime.stream import Stream

__all__ = [
    "Call",
    "Constant",
    "Device",
    "DeviceArray",
    "Finding",
    "Function",
    "Kernel",
    "Launch",
    "Stream",
    "as_device_array",
    "device",
    "diagnose",
    "empty",
    "is_device_array",
    "memory_info",
    "release_scratch",
    "synchronize",
    "to_device",
]
