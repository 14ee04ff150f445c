import importlib
import re
import sys
from types import SimpleNamespace

import pytest

from tests.support import python

diagnose = importlib.import_module("gpukit.runtime.diagnose")


def fake_driver(monkeypatch, init_status):
    library = SimpleNamespace(cuInit=lambda _: init_status, cuDriverGetVersion=lambda _: 0)
    monkeypatch.setattr(diagnose, "_driver_library", lambda: library)


def test_missing_driver_is_told_from_missing_gpu(monkeypatch):
    monkeypatch.setattr(diagnose, "_driver_library", lambda: None)
    assert "libcuda.so.1 was not found" in str(diagnose.driver())
    fake_driver(monkeypatch, init_status=100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert diagnose.driver().ok
    assert str(diagnose.gpu()) == "GPU: the driver sees none; check CUDA_VISIBLE_DEVICES=''"


def test_gpu_before_turing_is_refused():
    assert diagnose.supported("T4", (7, 5)).ok
    assert "needs 7.5 or later" in str(diagnose.supported("V100", (7, 0)))


def test_missing_toolkit_host_compiler_and_pycuda_each_have_their_remedy(monkeypatch):
    monkeypatch.setattr(diagnose, "find_nvcc", lambda: None)
    monkeypatch.setenv("NVCC_CCBIN", "no-such-compiler")
    monkeypatch.setitem(sys.modules, "pycuda", None)
    assert "CUDA_HOME" in diagnose.toolkit().remedy
    assert "no-such-compiler was not found; install g++" in str(diagnose.host_compiler())
    assert "[cuda]" in diagnose.pycuda().remedy


@pytest.mark.parametrize(("version", "ok"), [("12.3.107", False), ("12.4.99", True), ("13.0.88", True)])
def test_toolkit_that_is_too_old_is_told_from_a_missing_one(monkeypatch, tmp_path, version, ok):
    (tmp_path / "nvcc").write_text(f"#!/bin/sh\necho Cuda compilation tools, V{version}")
    (tmp_path / "nvcc").chmod(0o755)
    monkeypatch.setattr(diagnose, "find_nvcc", lambda: str(tmp_path / "nvcc"))
    assert diagnose.toolkit().remedy == ("" if ok else "gpukit's kernels need 12.4 or later")


@pytest.mark.parametrize(
    ("nvcc", "supports", "capability", "remedy"),
    [
        ("12.4.99", "12.2", (9, 0), "$"),
        ("12.4.99", "13.0", (9, 0), "$"),
        ("12.4.99", "13.0", (12, 0), r"it cannot compile for this GPU \(sm_120\)"),
        ("13.0.88", "12.4", (9, 0), "a driver that supports CUDA 12.4 cannot load its code; update the driver"),
    ],
)
def test_toolkit_must_suit_the_gpu_and_the_driver(monkeypatch, tmp_path, nvcc, supports, capability, remedy):
    (tmp_path / "nvcc").write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo V{nvcc} || echo sm_75 sm_90')
    (tmp_path / "nvcc").chmod(0o755)
    monkeypatch.setattr(diagnose, "find_nvcc", lambda: str(tmp_path / "nvcc"))
    found = diagnose.Finding("driver", f"supports CUDA {supports}", version=tuple(map(int, supports.split("."))))
    monkeypatch.setattr(diagnose, "driver", lambda: found)
    monkeypatch.setattr(diagnose, "gpu", lambda: diagnose.supported("Card", capability))
    [toolkit] = [finding for finding in diagnose.diagnose() if finding.name == "toolkit"]
    assert re.match(remedy, toolkit.remedy)


def test_nvcc_that_does_not_run_is_not_counted(monkeypatch):
    monkeypatch.setattr(diagnose, "find_nvcc", lambda: "/bin/false")
    assert "does not run" in diagnose.toolkit().detail


@pytest.mark.parametrize("use", ["empty(1)", "Stream()", "Kernel('', 'k').load()"])
def test_without_a_gpu_the_error_says_what_is_missing(use):
    last_lines = python("-c", f"import gpukit; gpukit.{use}", CUDA_VISIBLE_DEVICES="").stderr
    assert "gpukit.errors.NoDeviceError: the GPU cannot be used" in last_lines
    assert "\n  GPU: " in last_lines
