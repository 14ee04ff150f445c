"""Describes this machine by its hardware, with no host name or path. Needs only the standard library."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path


def find_gpu(ordinal: int = 0) -> str:
    """The model of a visible GPU. LookupError says why there is none."""
    name = ctypes.create_string_buffer(256)
    _ask_driver("cuDeviceGetName", name, len(name), ordinal)
    return name.value.decode()


def visible_gpus() -> list[str]:
    """List the values of CUDA_VISIBLE_DEVICES that each show one GPU of the same model as the first."""
    count = ctypes.c_int()
    try:
        _ask_driver("cuDeviceGetCount", ctypes.byref(count))
    except LookupError:
        return []
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = listed.split(",")[: count.value] if listed else map(str, range(count.value))
    return [name.strip() for ordinal, name in enumerate(names) if find_gpu(ordinal) == find_gpu()]


def _ask_driver(function: str, *arguments: object) -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise LookupError("there is no NVIDIA driver") from None
    if status := driver.cuInit(0) or getattr(driver, function)(*arguments):
        raise LookupError(f"the NVIDIA driver finds no usable GPU (error {status})")


def slug(model: str) -> str:
    """Turn a name such as `NVIDIA H100 80GB HBM3` into `nvidia-h100-80gb-hbm3`."""
    return "-".join(re.findall(r"[a-z0-9]+", re.sub(r"\((r|tm)\)", "", model.lower())))


def describe() -> dict[str, str]:
    """Return asv's machine record. asv starts a new line in a graph whenever one of these values changes."""
    cpu = _search(r"model name\s*:\s*(.+)", _read("/proc/cpuinfo")) or platform.machine()
    host = {"os": platform.system(), "arch": platform.machine(), "cpu": cpu, "num_cpu": str(os.cpu_count())}
    try:
        gpu = find_gpu()
    except LookupError:
        return {"machine": f"cpu-{slug(cpu)}", **host}
    driver = _search(r"\s(\d+\.\d+(?:\.\d+)?)\s", _read("/proc/driver/nvidia/version"))
    return {"machine": slug(gpu), **host, "gpu": gpu, "driver": driver, "toolkit": _toolkit()}


def find_nvcc() -> str | None:
    """Look for nvcc where the runtime does, which this package cannot import."""
    homes = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    candidates = [*(f"{home}/bin/nvcc" for home in homes), "nvcc", "/usr/local/cuda/bin/nvcc"]
    return next(filter(None, map(shutil.which, candidates)), None)


def _toolkit() -> str:
    nvcc = find_nvcc()
    if nvcc is None:
        return ""
    return _search(r"V(\d[\d.]+)", subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout)


def _read(path: str) -> str:
    return Path(path).read_text() if Path(path).exists() else ""


def _search(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1].strip() if match else ""
