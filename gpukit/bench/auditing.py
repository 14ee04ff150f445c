"""Counts what a piece of code asks of the CUDA driver."""

import contextlib
import ctypes
import re
from collections.abc import Iterator
from ctypes import c_uint32, c_uint64
from dataclasses import dataclass

from . import cupti
from .driver import api, missing_gpu

# A driver function's arguments reach a callback as a C struct of them, in order.
_DEVICE_ALLOCATIONS = {"cuMemAlloc", "cuMemAllocManaged", "cuMemAllocAsync", "cuMemAllocFromPoolAsync", "cuMemCreate"}
_OTHER_ALLOCATIONS = {"cuMemAllocHost", "cuMemHostAlloc", "cuArrayCreate", "cuArray3DCreate", "cuMipmappedArrayCreate"}
_FREES = {"cuMemFree", "cuMemFreeAsync", "cuMemFreeHost", "cuMemRelease", "cuArrayDestroy", "cuMipmappedArrayDestroy"}
_SYNCS = {"cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize"}
_SHARED_BYTES_IN_LAUNCH, _SHARED_BYTES_IN_CONFIG = 32, 24
_HOST, _UNIFIED = 1, 4


@dataclass
class Audit:
    """What was asked of the driver, from any thread and any library.

    Attributes:
        allocations: Of device memory or pinned host memory. A library's own pool hides those that it serves.
        frees: Likewise.
        syncs: Waits of the host for the GPU. A blocking copy to or from the host is one too.
        copies: Between the host and the device.
        launches: Of kernels. A CUDA graph counts as one, and its kernels are not seen.
        peak_bytes: The most device memory held at once by these allocations.
        registers: A thread's, in the kernel that has the most. None if no kernel was seen.
        spills: A thread's bytes of local memory, likewise: spilled registers, and arrays on its stack.
        shared_memory: A block's bytes, static and dynamic together, likewise.
    """

    allocations: int = 0
    frees: int = 0
    syncs: int = 0
    copies: int = 0
    launches: int = 0
    peak_bytes: int = 0
    registers: int | None = None
    spills: int | None = None
    shared_memory: int | None = None


@contextlib.contextmanager
def audit() -> Iterator[Audit]:
    """Count the driver calls made within a `with` block. Raises AuditUnavailableError if that cannot be done."""
    if reason := missing_gpu():
        raise cupti.AuditUnavailableError(reason)
    counter = Counter()
    with cupti.watch(counter.observe):
        yield counter.audit


class Counter:
    """Fills in an Audit, a driver call at a time."""

    def __init__(self) -> None:
        self.audit = Audit()
        self.modules: set[int] = set()  # the CUmodules of the kernels that were launched as CUfunctions
        self._live: dict[int, int] = {}
        self._live_bytes = 0
        self._resources: dict[int, list[int] | None] = {}

    def observe(self, name: str, arguments: int) -> None:
        if name in ("cuLaunchKernel", "cuLaunchCooperativeKernel"):
            self._launch(_word(arguments), c_uint32.from_address(arguments + _SHARED_BYTES_IN_LAUNCH).value)
        elif name == "cuLaunchKernelEx":
            self._launch(_word(arguments, 1), c_uint32.from_address(_word(arguments) + _SHARED_BYTES_IN_CONFIG).value)
        elif name == "cuGraphLaunch":
            self.audit.launches += 1
        elif name in _SYNCS:
            self.audit.syncs += 1
        elif name in _DEVICE_ALLOCATIONS:
            self._allocate(_word(_word(arguments)), _word(arguments, 1))
        elif name == "cuMemAllocPitch":
            self._allocate(_word(_word(arguments)), _word(_word(arguments, 1)) * _word(arguments, 3))
        elif name in _OTHER_ALLOCATIONS:
            self.audit.allocations += 1
        elif name in _FREES and _word(arguments):  # freeing null is only a way of starting the runtime
            self.audit.frees += 1
            self._live_bytes -= self._live.pop(_word(arguments), 0)
        elif name.startswith("cuMemcpy") and (copies := _host_copies(name, arguments)):
            self.audit.copies += copies
            self.audit.syncs += "Async" not in name

    def _allocate(self, handle: int, size: int) -> None:
        self.audit.allocations += 1
        self._live[handle] = size
        self._live_bytes += size
        self.audit.peak_bytes = max(self.audit.peak_bytes, self._live_bytes)

    def _launch(self, function: int, dynamic_shared: int) -> None:
        audit = self.audit
        audit.launches += 1
        if function not in self._resources:
            self._resources[function] = _resources(function)
            status, module = api().cuFuncGetModule(function)
            self.modules |= set() if status else {int(module)}
        if found := self._resources[function]:
            registers, local, shared = found
            audit.registers = max(audit.registers or 0, registers)
            audit.spills = max(audit.spills or 0, local)
            audit.shared_memory = max(audit.shared_memory or 0, shared + dynamic_shared)


def _word(address: int, index: int = 0) -> int:
    return c_uint64.from_address(address + index * ctypes.sizeof(c_uint64)).value


def _resources(handle: int) -> list[int] | None:
    """Registers, local bytes and static shared bytes. The runtime launches CUkernels in place of CUfunctions."""
    cu = api()
    names = ("NUM_REGS", "LOCAL_SIZE_BYTES", "SHARED_SIZE_BYTES")
    keys = [getattr(cu.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}") for name in names]
    replies = [cu.cuFuncGetAttribute(key, handle) for key in keys]
    if replies[0][0]:
        replies = [cu.cuKernelGetAttribute(key, handle, cu.cuCtxGetDevice()[1]) for key in keys]
    return None if any(status for status, _ in replies) else [value for _, value in replies]


def _host_copies(name: str, arguments: int) -> int:
    """How many of a call's copies go between the host and the device."""
    if re.match(r"cuMemcpy(Hto|.toH)", name):
        return 1
    if name in ("cuMemcpy", "cuMemcpyAsync"):
        return _on_host(_word(arguments)) != _on_host(_word(arguments, 1))
    if name == "cuMemcpyBatchAsync":
        targets, sources, count = (_word(arguments, i) for i in (0, 1, 3))
        return sum(_on_host(_word(targets, i)) != _on_host(_word(sources, i)) for i in range(count))
    if shape := re.fullmatch(r"cuMemcpy([23]D)(Async|Unaligned)?", name):
        copy = getattr(api(), f"CUDA_MEMCPY{shape[1]}")(_word(arguments))
        ends = (copy.srcMemoryType, copy.srcDevice), (copy.dstMemoryType, copy.dstDevice)
        source, target = (kind == _HOST or (kind == _UNIFIED and _on_host(int(pointer))) for kind, pointer in ends)
        return int(source != target)
    return 0


def _on_host(pointer: int) -> bool:
    cu = api()
    _, [kind] = cu.cuPointerGetAttributes(1, [cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE], pointer)
    return int(kind) in (0, _HOST)  # the driver does not know pageable memory
