"""The CUDA driver: one check for every call, and the primary context of one GPU.

PyCUDA compiles the kernels, but the driver is reached through cuda-bindings. PyCUDA launches only on
streams that it made and ties its objects to the thread that made them, while gpukit must run on
PyTorch's and CuPy's streams, from any thread.
"""

import functools
import importlib
import os
import threading
from dataclasses import dataclass, field
from typing import Any

from gpukit.errors import DeviceError, NoDeviceError, OutOfMemoryError
from gpukit.runtime.diagnose import Finding, bindings, diagnose, driver, gpu, supported

WARP = 32


class _Api:
    """cuda.bindings.driver, imported when the first name is asked for."""

    def __getattr__(self, name: str) -> Any:
        value = getattr(importlib.import_module("cuda.bindings.driver"), name)
        setattr(self, name, value)
        return value


cu = _Api()


def check(reply: tuple[Any, ...]) -> Any:
    """Unpack a driver call's reply into its value or values, or raise its error."""
    status = reply[0]
    if status:
        if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise OutOfMemoryError(0, cu.cuMemGetInfo()[1] or 0)
        text = cu.cuGetErrorString(status)[1] or b"unknown error"
        raise DeviceError(f"{status.name}: {text.decode()}")
    return reply[1] if len(reply) == 2 else reply[1:]


def require(*findings: Finding) -> None:
    """Unless all of `findings` are met, raise NoDeviceError listing everything that is missing."""
    if all(finding.ok for finding in findings):
        return
    missing = {finding.name: finding for finding in (*diagnose(), *findings) if not finding.ok}
    lines = "".join(f"\n  {finding}" for finding in missing.values())
    raise NoDeviceError(f'the GPU cannot be used (device="cpu", or --device cpu, needs none of this):{lines}')


@dataclass(frozen=True)
class Device:
    """The GPU of this process."""

    ordinal: int
    name: str
    capability: tuple[int, int]
    multiprocessors: int
    max_shared_bytes: int
    context: Any = field(repr=False)

    @property
    def arch(self) -> str:
        return "sm_{}{}".format(*self.capability)


_opening = threading.Lock()


@functools.cache
def device() -> Device:
    """The GPU whose context is current at first use, or else the first visible one."""
    with _opening:
        require(driver(), gpu(), bindings())
        check(cu.cuInit(0))
        has_context = int(check(cu.cuCtxGetCurrent()))
        handle = check(cu.cuCtxGetDevice() if has_context else cu.cuDeviceGet(0))

        def attribute(name: str) -> int:
            key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(check(cu.cuDeviceGetAttribute(key, handle)))

        name = check(cu.cuDeviceGetName(256, handle)).split(b"\0")[0].decode()
        capability = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        require(supported(name, capability))
        return Device(
            ordinal=int(handle),
            name=name,
            capability=capability,
            multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
            max_shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            context=check(cu.cuDevicePrimaryCtxRetain(handle)),
        )


# A forked child cannot use its parent's context; asking again tells it so.
os.register_at_fork(after_in_child=device.cache_clear)


class Active:
    """Makes the primary context current in this thread, then puts back any other that was."""

    __slots__ = ("_other",)

    def __enter__(self) -> None:
        context = device().context
        current = int(check(cu.cuCtxGetCurrent()))
        self._other = 0
        if current != int(context):
            check(cu.cuCtxSetCurrent(context))
            self._other = current

    def __exit__(self, *_: object) -> None:
        if self._other:
            check(cu.cuCtxSetCurrent(self._other))


def synchronize() -> None:
    """Wait for all work on the GPU."""
    with Active():
        check(cu.cuCtxSynchronize())


def memory_info() -> tuple[int, int]:
    """The GPU's free and total bytes."""
    with Active():
        free, total = check(cu.cuMemGetInfo())
    return free, total
