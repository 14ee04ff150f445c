"""The pytest fixture `gpu_benchmark`. pytest loads this in every run, so all else is imported only once it is used."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from gpukit.pytest_plugin.fixture import GpuBenchmarkFixture

FIXTURE, _SESSION = "gpu_benchmark", "gpukit-session"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpukit")
    group.addoption("--gpu-save", action="store_true", help="store the times of gpu_benchmark as asv results for HEAD")
    group.addoption("--gpu-json", metavar="FILE", help="write them to a file that `gpukit import` reads")


def pytest_configure(config: pytest.Config) -> None:
    from gpukit.pytest_plugin.session import Session

    config.pluginmanager.register(Session(config), _SESSION)


@pytest.fixture(name=FIXTURE)
def gpu_benchmark() -> "GpuBenchmarkFixture":
    """Call it as `gpu_benchmark(function, *args, **kwargs)` to time that on the GPU. Without one, it skips."""
    from gpukit import bench
    from gpukit.pytest_plugin.fixture import GpuBenchmarkFixture

    if reason := bench.missing_gpu():
        pytest.skip(f"needs a GPU: {reason}")
    return GpuBenchmarkFixture()
