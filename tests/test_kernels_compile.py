"""Every kernel, through nvcc for each supported generation. No GPU is needed."""

import functools
import itertools
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from benchmarks import embeddings, jobs
from benchmarks.peers import cub, launch_each
from gpukit.bench import ceiling
from gpukit.runtime import strided
from gpukit.runtime.diagnose import architectures, find_nvcc
from gpukit.runtime.jit.compiler import INCLUDE
from tests.expr import kernels as expr
from tests.primitives import kernels as primitives
from tests.support import ARCHITECTURES, ROOT, nvcc_directly
from tests.table import kernels as table
from tests.tfhe import kernels as tfhe

PTX = {path.name: path.read_text() for path in (ROOT / "gpukit/bench").glob("*.ptx")}
PTX["fma in float64"] = ceiling.chains_source("float64")


def kernels():
    """A name, the kernel, and the architectures: all for each kind of code, and one for its other tile sizes."""
    yield "launch_each", launch_each.kernel(), ARCHITECTURES
    yield "survey", jobs.kernel(np.dtype("float32")), ["sm_90"]
    yield "embeddings", embeddings.kernel(), ["sm_90"]
    yield "copy_strided", strided.KERNELS("copy_strided", Word=np.uint16), ARCHITECTURES[::3]
    yield "copy_transposed", strided.KERNELS("copy_transposed", Word=np.uint16), ARCHITECTURES[::3]
    yield from primitives.variants()
    yield from expr.variants()
    yield from table.variants()
    yield from tfhe.variants()


def skip_unless_known(arch):
    if arch not in architectures(find_nvcc()):
        pytest.skip(f"this nvcc is too old for {arch}")


@functools.cache
def thresholds(folder):
    """The values of __CUDA_ARCH__ from which the kernels of a folder, or the headers that all share, differ."""
    text = "".join(path.read_text() for place in (folder, INCLUDE) for path in place.glob("*.cu*"))
    found = re.findall(r"__CUDA_ARCH__ >= (\d+)$", text, re.MULTILINE)
    assert len(found) == text.count("__CUDA_ARCH__")
    return [int(value) for value in found]


def compilations():
    """Architectures that see the same source share its PTX, whose making is most of nvcc's time."""
    for name, kernel, archs in kernels():
        files = re.findall(r'#line 1 "(.*\.cu)"', kernel.unit.text)
        edges = thresholds(Path(files[0]).parent if files else INCLUDE)
        for _, group in itertools.groupby(archs, lambda arch, edges=edges: [10 * int(arch[3:]) >= e for e in edges]):
            yield pytest.param(kernel, alike := list(group), id=f"{name}-{'-'.join(alike)}")


@pytest.mark.nvcc
@pytest.mark.parametrize(("kernel", "archs"), list(compilations()))
def test_kernel_compiles_without_a_warning(kernel, archs):
    skip_unless_known(archs[0])
    known = [arch for arch in archs if arch in architectures(find_nvcc())]
    targets = f"-gencode=arch=compute_{archs[0][3:]},code=[{','.join(known)}]"
    options = [*kernel.unit.options, targets, "--no-compress", "--Werror=all-warnings"]
    machine_code = nvcc_directly(find_nvcc(), kernel.unit.text, options, "fatbin")
    assert machine_code.count(f"\0.text.{kernel.name}\0".encode()) >= len(known) == machine_code.count(b"\x7fELF")
    skip_unless_known(archs[-1])


@pytest.mark.nvcc
@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("name", PTX)
def test_timers_ptx_assembles(name, arch, tmp_path):
    skip_unless_known(arch)
    (tmp_path / "a.ptx").write_text(PTX[name])
    subprocess.run([find_nvcc(), "--cubin", f"-arch={arch}", "a.ptx"], cwd=tmp_path, check=True)
    assert b".text." in (tmp_path / "a.cubin").read_bytes()


@pytest.mark.nvcc
def test_prefix_sum_example_compiles():
    source = (ROOT / "examples/benchmarks/prefix_sum.cu").read_text()
    assert b"DeviceScanKernel" in nvcc_directly(find_nvcc(), source, ["-arch=sm_75"])


@pytest.mark.nvcc
def test_cub_peer_compiles():
    options = [*cub.options("pairs", "uint64"), "-arch=sm_75"]
    assert b"Onesweep" in nvcc_directly(find_nvcc(), cub.SOURCE.read_text(), options)


def test_no_kernel_file_is_left_out():
    compiled = {Path(name) for _, k, _ in kernels() for name in re.findall(r'#line 1 "(.*\.cu)"', k.unit.text)}
    library = ROOT / "gpukit/expr/kernels/library.cu"  # tests/expr/test_ptx.py assembles it
    assert compiled | {cub.SOURCE, library} == {
        path for folder in ("gpukit", "benchmarks", "tools") for path in (ROOT / folder).rglob("*.cu")
    }
