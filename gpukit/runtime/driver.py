"""The CUDA driver: one check for every call, and the primary context of each GPU.

PyCUDA compiles the kernels, but the driver is reached through cuda-bindings. PyCUDA launches only on
streams that it made and ties its objects to the thread that made them, while gpukit must run on
PyTorch's and CuPy's streams, from any thread.
"""

import importlib
import os
import threading
from dataclasses import dataclass, field
from typing import Any

from gpukit.errors import ArgumentError, DeviceError, NoDeviceError, OutOfMemoryError, SetupError
from gpukit.runtime.diagnose import Finding, bindings, diagnose, driver, gpu, supported

WARP = 32

PDL_CAPABILITY = (9, 0)
"""From here on, a launch can begin while the one before it drains."""

OLDER_GPUS = {"compute_75": ((7, 5), 64 * 1024), "compute_80": ((8, 0), 163 * 1024), "compute_86": ((8, 6), 99 * 1024)}
"""The values of GPUKIT_ARCH, each with its compute capability and the most shared memory that a block can have."""


class _Api:
    """cuda.bindings.driver, imported when the first name is asked for."""

    def __getattr__(self, name: str) -> Any:
        value = getattr(importlib.import_module("cuda.bindings.driver"), name)
        setattr(self, name, value)
        return value


cu = _Api()


def check(reply: tuple[Any, ...]) -> Any:
    """Unpack a driver call's reply into its value or values, or raise its error."""
    if status := reply[0]:
        if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise OutOfMemoryError(0, cu.cuMemGetInfo()[1] or 0)
        text = cu.cuGetErrorString(status)[1] or b"unknown error"
        raise DeviceError(f"{status.name}: {text.decode()}")
    return reply[1] if len(reply) == 2 else reply[1:]


def require(*findings: Finding) -> None:
    """Raise NoDeviceError, listing everything that is missing, unless all of `findings` are met."""
    if all(finding.ok for finding in findings):
        return
    missing = {finding.name: finding for finding in (*diagnose(), *findings) if not finding.ok}
    lines = "".join(f"\n  {finding}" for finding in missing.values())
    raise NoDeviceError(f'the GPU cannot be used (device="cpu", or --device cpu, needs none of this):{lines}')


@dataclass(frozen=True, eq=False)
class Device:
    """A GPU. `arch` names its machine code. GPUKIT_ARCH lowers its `capability` and `max_shared_bytes`."""

    ordinal: int
    name: str
    capability: tuple[int, int]
    multiprocessors: int
    max_shared_bytes: int
    context: int = field(repr=False)
    arch: str


_opened: dict[int, Device] = {}
_opening = threading.Lock()
os.register_at_fork(after_in_child=_opened.clear)  # a child cannot use its parent's contexts, and is told so


def device(ordinal: int | None = None) -> Device:
    """Return that GPU. By default it is the one whose context is current, or else the first that was used."""
    if not _opened:
        require(driver(), gpu(), bindings())
    if ordinal is None:
        current = int(check(cu.cuCtxGetCurrent()))
        for known in tuple(_opened.values()):
            if known.context == current or not current:
                return known
        ordinal = int(check(cu.cuCtxGetDevice())) if current else 0
    if ordinal not in _opened:
        with _opening:
            _opened[ordinal] = _opened.get(ordinal) or _open(ordinal)
    return _opened[ordinal]


def _open(ordinal: int) -> Device:
    if not 0 <= ordinal < (count := check(cu.cuDeviceGetCount())):
        raise ArgumentError(f"there is no GPU {ordinal}: this process sees {count}, numbered from 0")
    handle = check(cu.cuDeviceGet(ordinal))
    keys = "COMPUTE_CAPABILITY_MAJOR COMPUTE_CAPABILITY_MINOR MULTIPROCESSOR_COUNT MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"
    major, minor, multiprocessors, shared = (
        check(cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{key}"), handle))
        for key in keys.split()
    )
    name, capability = check(cu.cuDeviceGetName(256, handle)).split(b"\0")[0].decode(), (major, minor)
    require(supported(name, capability))
    if older := os.environ.get("GPUKIT_ARCH"):
        if older not in OLDER_GPUS or OLDER_GPUS[older][0] > capability:
            raise SetupError(f"GPUKIT_ARCH is {older!r}, but must be {' or '.join(OLDER_GPUS)}, no later than {name}")
        capability, shared = OLDER_GPUS[older][0], min(OLDER_GPUS[older][1], shared)
    context = int(check(cu.cuDevicePrimaryCtxRetain(handle)))
    return Device(ordinal, name, capability, multiprocessors, shared, context, f"sm_{major}{minor}")


class ContextGuard:
    """Makes a GPU's primary context current in this thread, and afterwards puts back any other that was.

    It also lets the thread allocate, free and load while a graph is being captured, which would else spoil the capture.
    """

    def __init__(self, gpu: Device | None = None) -> None:
        self._gpu = gpu or device()

    def __enter__(self) -> Device:
        self._previous = int(check(cu.cuCtxGetCurrent()))
        check(cu.cuCtxSetCurrent(self._gpu.context))
        self._mode = check(cu.cuThreadExchangeStreamCaptureMode(cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
        return self._gpu

    def __exit__(self, *_: object) -> None:
        cu.cuThreadExchangeStreamCaptureMode(self._mode)
        # A thread without a context keeps that of the default GPU, which spares its later calls a guard.
        if self._previous or self._gpu is not next(iter(_opened.values())):
            cu.cuCtxSetCurrent(self._previous)


def synchronize() -> None:
    """Wait for all work on the current GPU."""
    with ContextGuard():
        check(cu.cuCtxSynchronize())


def memory_info() -> tuple[int, int]:
    """Return the current GPU's free and total bytes."""
    with ContextGuard():
        free, total = check(cu.cuMemGetInfo())
    return free, total
