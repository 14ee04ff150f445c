"""Continuous GPU benchmarking on asv, and the CUDA kernels that it times."""

import importlib
from typing import TYPE_CHECKING, Any

from gpukit.errors import (
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    FileError,
    NoDeviceError,
    OutOfMemoryError,
    ParseError,
    SetupError,
)

if TYPE_CHECKING:
    from gpukit.runtime import DeviceArray, Kernel, Stream, empty, to_device

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "CompileError",
    "DeviceArray",
    "DeviceError",
    "Error",
    "FileError",
    "Kernel",
    "NoDeviceError",
    "OutOfMemoryError",
    "ParseError",
    "SetupError",
    "Stream",
    "empty",
    "to_device",
]


def __getattr__(name: str) -> Any:
    # The rest loads on first use, so that `import gpukit` does not even pay for NumPy.
    if name in ("bench", "expr", "primitives", "report", "runtime", "table", "tfhe"):
        return importlib.import_module(f"gpukit.{name}")
    if name in __all__:
        return getattr(importlib.import_module("gpukit.runtime"), name)
    raise AttributeError(f"module 'gpukit' has no attribute {name!r}")
