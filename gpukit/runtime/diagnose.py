"""What is installed, what is missing, and how to get it. Works with none of it present."""

import ctypes
import functools
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from gpukit.extras import install_hint

MIN_CAPABILITY = (7, 5)
MIN_TOOLKIT = (12, 4)
_ERROR_NO_DEVICE = 100
_ATTRIBUTE_MAJOR, _ATTRIBUTE_MINOR = 75, 76


@dataclass(frozen=True)
class Finding:
    """One requirement. `remedy` is empty when it is met. `version` is major and minor, where they are known."""

    name: str
    detail: str
    remedy: str = ""
    version: tuple[int, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.remedy

    def __str__(self) -> str:
        return f"{self.name}: {self.detail}" + (f"; {self.remedy}" if self.remedy else "")


def diagnose() -> list[Finding]:
    """Everything that running a kernel needs."""
    found = driver(), gpu()
    return [*found, suited(toolkit(), *found), host_compiler(), pycuda(), bindings()]


def find_nvcc() -> str | None:
    """The nvcc under CUDA_HOME or CUDA_PATH, on PATH, or in /usr/local/cuda, in that order."""
    homes = [os.environ[name] for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    for candidate in (*(str(Path(home, "bin/nvcc")) for home in homes), "nvcc", "/usr/local/cuda/bin/nvcc"):
        if found := shutil.which(candidate):
            return str(Path(found).absolute())
    return None


def driver() -> Finding:
    library = _driver_library()
    if library is None:
        return Finding("driver", "libcuda.so.1 was not found", "install NVIDIA's display driver")
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    supports = version.value // 1000, version.value % 1000 // 10
    return Finding("driver", "supports CUDA {}.{}".format(*supports), version=supports)


def gpu() -> Finding:
    library = _driver_library()
    if library is None:
        return Finding("GPU", "none can be seen without the driver", "install the driver first")
    status = library.cuInit(0)
    if status == _ERROR_NO_DEVICE:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        remedy = "check `nvidia-smi`" if visible is None else f"check CUDA_VISIBLE_DEVICES={visible!r}"
        return Finding("GPU", "the driver sees none", remedy)
    if status:
        remedy = "check `nvidia-smi`; a process forked after CUDA started cannot use it, so spawn it instead"
        return Finding("GPU", f"the driver failed to start (error {status})", remedy)
    name, major, minor = ctypes.create_string_buffer(256), ctypes.c_int(), ctypes.c_int()
    library.cuDeviceGetName(name, len(name), 0)
    library.cuDeviceGetAttribute(ctypes.byref(major), _ATTRIBUTE_MAJOR, 0)
    library.cuDeviceGetAttribute(ctypes.byref(minor), _ATTRIBUTE_MINOR, 0)
    return supported(name.value.decode(), (major.value, minor.value))


def supported(name: str, capability: tuple[int, int]) -> Finding:
    remedy = "gpukit needs {}.{} or later".format(*MIN_CAPABILITY) if capability < MIN_CAPABILITY else ""
    return Finding("GPU", "{}, compute capability {}.{}".format(name, *capability), remedy, capability)


def toolkit() -> Finding:
    remedy = "install the CUDA toolkit, then put nvcc on PATH or set CUDA_HOME"
    found = _program("toolkit", "nvcc", find_nvcc(), remedy)
    if found.version and found.version < MIN_TOOLKIT:
        return replace(found, remedy="gpukit's kernels need {}.{} or later".format(*MIN_TOOLKIT))
    return found


def suited(toolkit: Finding, driver: Finding, gpu: Finding) -> Finding:
    """Check that the toolkit knows the GPU, and that the driver can load its code, as it can within a major version."""
    if not all(finding.ok and finding.version for finding in (toolkit, driver, gpu)):
        return toolkit
    if toolkit.version[0] > (major := driver.version[0]):
        remedy = f"a driver that {driver.detail} cannot load its code; update the driver, or use nvcc {major}"
        return replace(toolkit, remedy=remedy)
    if (arch := "sm_{}{}".format(*gpu.version)) not in architectures(find_nvcc()):
        return replace(toolkit, remedy=f"it cannot compile for this GPU ({arch}); install a later one")
    return toolkit


@functools.cache
def architectures(nvcc: str) -> list[str]:
    """List the architectures that this nvcc compiles for, such as sm_90."""
    return subprocess.run([nvcc, "--list-gpu-code"], capture_output=True, text=True, timeout=30).stdout.split()


def host_compiler() -> Finding:
    # nvcc preprocesses with the host's C++ compiler, even when it builds device code alone.
    wanted = os.environ.get("NVCC_CCBIN") or "g++"
    path = shutil.which("g++", path=wanted) if Path(wanted).is_dir() else shutil.which(wanted)
    return _program("host compiler", wanted, path, "install g++, or set NVCC_CCBIN to a C++ compiler")


def pycuda() -> Finding:
    return package("PyCUDA", "pycuda", f"{install_hint('cuda')}; building it needs the toolkit")


def bindings() -> Finding:
    return package("cuda-bindings", "cuda.bindings", install_hint("cuda"))


def package(name: str, module: str, remedy: str) -> Finding:
    """Look for a distribution without importing it."""
    try:
        if importlib.util.find_spec(module) is not None:
            return Finding(name, importlib.metadata.version(name))
    except ImportError:  # its parent package or its metadata is absent
        pass
    return Finding(name, "not installed", remedy)


def _program(name: str, command: str, path: str | None, remedy: str) -> Finding:
    if path is None:
        return Finding(name, f"{command} was not found", remedy)
    try:
        output = subprocess.run([path, "--version"], capture_output=True, text=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError) as error:
        return Finding(name, f"{path} does not run ({error})", remedy)
    version = re.search(r"(\d+)\.(\d+)\.\d+", output.stdout)
    return (
        Finding(name, f"{path} {version[0]}", "", (int(version[1]), int(version[2])))
        if version
        else Finding(name, path)
    )


def _driver_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
