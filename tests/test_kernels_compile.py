"""Every kernel, through nvcc for each supported generation. No GPU is needed."""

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


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("kernel", "arch"), [pytest.param(k, arch, id=f"{name}-{arch}") for name, k, archs in kernels() for arch in archs]
)
def test_kernel_compiles_without_a_warning(kernel, arch):
    skip_unless_known(arch)
    options = [*kernel.unit.options, f"-arch={arch}", "--Werror=all-warnings"]
    assert f".text.{kernel.name}".encode() in nvcc_directly(find_nvcc(), kernel.unit.text, options)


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
