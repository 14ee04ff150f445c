import concurrent.futures
import os
import shutil

import numpy as np
import pytest

import gpukit
from gpukit import Kernel
from gpukit.runtime.diagnose import find_nvcc
from gpukit.runtime.jit import cache, compiler
from tests.support import nvcc_directly, python

SOURCE = '#include "outer.cuh"\nextern "C" __global__ void put(int* out) { *out = INNER + N; }'


@pytest.fixture
def headers(tmp_path):
    folder = tmp_path / "my headers"
    folder.mkdir()
    (folder / "outer.cuh").write_text('#include "inner.cuh"\n')
    (folder / "inner.cuh").write_text("#define INNER 1\n")
    return folder


@pytest.fixture
def compilations(monkeypatch, empty_cache):
    calls = []
    monkeypatch.setattr(compiler, "run_nvcc", lambda *call: calls.append(call) or nvcc_directly(*call))
    return calls


def build(headers, source=SOURCE, n=1, options=(), arch="sm_80"):
    kernel = Kernel(source, "put", constants={"N": n}, options=options, include_dirs=[headers])
    return compiler.build(kernel.unit, arch)


@pytest.mark.nvcc
def test_cache_hits_until_source_constant_option_architecture_or_header_changes(headers, compilations):
    first = build(headers)
    assert build(headers) == first
    assert len(compilations) == 1
    for change in [{"source": SOURCE + " "}, {"n": 2}, {"options": ["-lineinfo"]}, {"arch": "sm_90"}]:
        build(headers, **change)
    assert len(compilations) == 5
    (headers / "inner.cuh").write_text("#define INNER 2\n")
    assert build(headers) != first
    assert len(compilations) == 6


@pytest.mark.nvcc
def test_another_compiler_or_its_environment_flags_miss_the_cache(headers, compilations, tmp_path, monkeypatch):
    build(headers)
    wrapper = tmp_path / "bin" / "nvcc"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec "{find_nvcc()}" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    build(headers)
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-lineinfo")
    build(headers)
    assert len(compilations) == 3


@pytest.mark.nvcc
def test_header_saved_during_a_compilation_is_not_cached_as_compiled(headers, empty_cache, monkeypatch):
    def compile_then_edit(*call):
        cubin = nvcc_directly(*call)
        (headers / "inner.cuh").write_text("#define INNER 2\n")
        return cubin

    monkeypatch.setattr(compiler, "run_nvcc", compile_then_edit)
    stale = build(headers)
    monkeypatch.setattr(compiler, "run_nvcc", nvcc_directly)
    assert build(headers) != stale


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?", lambda b: os.urandom(99), lambda b: b"x" + b],
)
def test_damaged_entry_is_a_miss_and_is_replaced(empty_cache, damage):
    cache.store("key", b"cubin\n\0", [])
    (empty_cache / "key").write_bytes(damage((empty_cache / "key").read_bytes()))
    assert cache.load("key") is None
    cache.store("key", b"cubin\n\0", [])
    assert cache.load("key") == b"cubin\n\0"


def test_readers_see_whole_entries_while_writers_race(empty_cache):
    def write_and_read(byte):
        cache.store("key", bytes([byte]) * 1_000_000, [])
        return cache.load("key")

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        for cubin in threads.map(write_and_read, range(64)):
            assert cubin == cubin[:1] * 1_000_000
    assert [path.name for path in empty_cache.iterdir()] == ["key"]


def test_unwritable_cache_is_a_warning(empty_cache):
    empty_cache.parent.write_text("a file is in the way")
    with pytest.warns(UserWarning, match="GPUKIT_CACHE_DIR"):
        cache.store("key", b"cubin", [])
    assert cache.load("key") is None


@pytest.mark.nvcc
def test_constants_arrive_exactly():
    constants = {
        "T": np.uint16,
        "A": -3,
        "B": 2**64 - 1,
        "C": 0.1,
        "D": np.float32(0.1),
        "E": True,
        "F": "1 +\n2",
    }
    checks = "sizeof(T) == 2 && 1-A == 4 && B + 1 == 0 && C == 0.1 && D == 0.1f && sizeof(D) == 4 && E && F == 3"
    kernel = Kernel(f'static_assert({checks});\nextern "C" __global__ void k() {{}}', "k", constants=constants)
    assert nvcc_directly(find_nvcc(), kernel.unit.text, []).startswith(b"\x7fELF")


@pytest.mark.nvcc
def test_macros_may_have_any_name():
    constants = dict.fromkeys(["T", "SIZE", "KIND", "END", "VALUE", "Table", "size"], 1)
    kernel = Kernel('#define kind 2\nextern "C" __global__ void k(int n) {}', "k", constants=constants)
    assert nvcc_directly(find_nvcc(), kernel.unit.text, []).startswith(b"\x7fELF")


@pytest.mark.parametrize("constants", [{"a b": 1}, {"A": [1]}, {"A": float("nan")}, {"A": 2**64}, {"A": np.str_}])
def test_constant_with_no_meaning_in_cpp_is_refused(constants):
    with pytest.raises(gpukit.ArgumentError, match="constant"):
        Kernel("", "k", constants=constants)


def test_missing_source_file_is_named(tmp_path):
    with pytest.raises(gpukit.ArgumentError, match=r"gone\.cu"):
        Kernel.from_file(tmp_path / "gone.cu", "k")


@pytest.mark.gpu
def test_compile_error_gives_the_file_and_line(tmp_path):
    path = tmp_path / "broken.cu"
    path.write_text('extern "C" __global__ void k() {\n\n    undefined_thing = N;\n}\n')
    with pytest.raises(gpukit.CompileError, match=r"broken\.cu\(3\): error: .*undefined_thing"):
        Kernel.from_file(path, "k", constants={"N": 1}).load()


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("source", "message"),
    [("__global__ void k() {}", 'extern "C"'), ('extern "C" __global__ void other() {}', "kernel name 'k'")],
)
def test_kernel_that_cannot_be_found_says_why(source, message):
    with pytest.raises(gpukit.CompileError, match=message):
        Kernel(source, "k").load()


@pytest.mark.gpu
def test_warm_start_runs_no_program_and_a_damaged_cache_heals(headers, empty_cache):
    script = f"""
import sys, numpy, gpukit
sys.addaudithook(lambda event, args: event == "subprocess.Popen" and "nvcc" in str(args[:2]) and print("nvcc"))
out = numpy.zeros(1, "i4")
gpukit.Kernel({SOURCE!r}, "put", constants={{"N": 2}}, include_dirs=[{str(headers)!r}])(out, grid=1, block=1)
print(out[0])
"""
    assert python("-c", script).stdout.split() == ["nvcc", "3"]
    assert python("-c", script).stdout.split() == ["3"]
    (entry,) = empty_cache.iterdir()
    shutil.copy(headers / "inner.cuh", entry)
    assert python("-c", script).stdout.split() == ["nvcc", "3"]
