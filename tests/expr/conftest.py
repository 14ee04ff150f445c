import collections

import pytest

from gpukit.runtime.driver import cu

ARITHMETIC = {"float32": ("float32", False), "fast": ("float32", True), "float64": ("float64", False)}


def options(*engines):
    """A batch's keywords: each type on the CPU, and each kind of arithmetic on these engines."""
    for dtype in ("float32", "float64"):
        yield pytest.param({"device": "cpu", "dtype": dtype}, id=f"cpu-{dtype}")
    for engine in engines:
        for name, (dtype, fast) in ARITHMETIC.items():
            given = {"dtype": dtype, "fastmath": fast, "engine": engine}
            yield pytest.param(given, id=f"{engine}-{name}", marks=pytest.mark.gpu)


@pytest.fixture(params=list(options("interpreter", "ptx")))
def mode(request):
    return request.param


@pytest.fixture(params=list(options("auto")))
def arithmetic(request):
    return request.param


@pytest.fixture
def driver_calls(monkeypatch):
    """The arguments of each driver function that gpukit calls from now on, by name."""
    calls = collections.defaultdict(list)

    def spy(name, function):
        return lambda *arguments: calls[name].append(arguments) or function(*arguments)

    watched = [
        "cuMemAlloc",
        "cuLaunchKernelEx",
        "cuModuleLoadData",
        "cuCtxSynchronize",
        "cuStreamSynchronize",
        "cuMemcpyHtoDAsync",
    ]
    for name in [*watched, "cuMemcpyDtoHAsync", "cuMemcpyDtoH"]:
        monkeypatch.setattr(cu, name, spy(name, getattr(cu, name)))
    return calls
