import functools
import gc
import os
import signal
import sys
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from gpukit.runtime.diagnose import diagnose, host_compiler, toolkit
from gpukit.runtime.driver import OLDER_GPUS
from gpukit.runtime.launch import clear_plans

settings.register_profile(
    "gpukit", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("gpukit")

# The environments that tests build are used once, so compiling all their modules would be most of their cost.
os.environ.setdefault("PIP_COMPILE", "0")
# Each of the many processes that they start would otherwise spin up threads on every core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

NEEDS = {"gpu": diagnose, "nvcc": lambda: [toolkit(), host_compiler()]}


def pytest_addoption(parser):
    parser.addoption("--arch", choices=OLDER_GPUS, help="run the kernels as that older GPU would, by GPUKIT_ARCH")
    parser.addoption(
        "--require-gpu", action="store_true", help="fail the tests that would be skipped for want of a GPU"
    )


def pytest_configure(config):
    if config.getoption("--arch"):
        os.environ["GPUKIT_ARCH"] = config.getoption("--arch")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collection makes, PyTorch's modules above all, lives to the end, so the garbage collector can skip it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@functools.cache
def missing(marker):
    return "; ".join(f"{finding.name}: {finding.detail}" for finding in NEEDS[marker]() if not finding.ok)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Some tests need all of a GPU's memory, so where there is one, `-n auto` runs one test at a time."""
    return None if missing("gpu") else 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("slurm") and not os.environ.get("GPUKIT_TEST_SLURM"):
        pytest.skip("needs the Slurm that `make test-slurm` starts")
    for marker in NEEDS:
        if item.get_closest_marker(marker) and missing(marker):
            if item.config.getoption("--require-gpu"):
                pytest.fail(f"--require-gpu was given, but {missing(marker)}", pytrace=False)
            pytest.skip(f"needs {'a GPU' if marker == 'gpu' else marker} ({missing(marker)})")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def _fresh_plans():
    """Some tests change tuned numbers, which plans remember."""
    clear_plans()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUKIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kernels"


@pytest.fixture
def run_gpukit(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, with tmp_path as its folder."""
    from gpukit.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpukit", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    return run
