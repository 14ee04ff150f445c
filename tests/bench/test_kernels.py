"""Kernel records. The parts that need no GPU are checked against the compiler and CUPTI's header."""

import ctypes
import hashlib
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import gpukit
from gpukit import runtime
from gpukit.bench import GpuBenchmark, activity, audit, cubin, instructions, kernels
from gpukit.bench.activity import Activity
from gpukit.bench.driver import api
from gpukit.bench.machine import find_nvcc
from gpukit.runtime.jit import compiler
from tests.bench.test_audit import STACK
from tests.support import fill_late

TEMPLATE = """
namespace outer { namespace { struct Twice { __device__ float operator()(float x) { return 2 * x; } }; }
template <class F, int N> __global__ void apply(float* x) { x[threadIdx.x] = F()(x[N]); }
void* instance = (void*)apply<Twice, 3>; }
"""


def compiled(folder, source):
    (folder / "k.cu").write_text(source)
    done = subprocess.run(
        [find_nvcc(), "-cubin", "-arch=sm_90", "-Xptxas=-v", "k.cu"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return cubin.kernels_in((folder / "k.cubin").read_bytes()), done.stderr


@pytest.mark.nvcc
def test_cubin_gives_the_resources_that_ptxas_reports_and_a_hash_of_each_kernel_alone(tmp_path):
    both, report = compiled(tmp_path, TEMPLATE + STACK)
    stated = re.findall(r"properties for (\S+)\s+(\d+) bytes stack frame.*?Used (\d+) registers", report, re.DOTALL)
    assert {name: (code.spills, code.registers) for name, code in both.items()} == {
        name: (int(stack), int(registers)) for name, stack, registers in stated
    }
    assert sorted(map(cubin.readable, both)) == ["apply<Twice, 3>", "stack"]
    edited, _ = compiled(tmp_path, "// A comment.\n" + TEMPLATE.replace("2 * x", "x * x") + STACK)
    hashes = [{cubin.readable(name): code.hash for name, code in found.items()} for found in (both, edited)]
    assert [name for name in hashes[0] if hashes[0][name] != hashes[1][name]] == ["apply<Twice, 3>"]


def test_pytorchs_lambdas_are_named_after_their_function():
    symbol = (
        "_ZN2at6native29vectorized_elementwise_kernelILi4EZZZNS0_17floor_kernel_cudaERNS_18TensorIteratorBaseEENKUlvE_"
        "clEvENKUlvE_clEvEUldE_St5arrayIPcLm2EEEEviT0_T1_"
    )
    assert cubin.readable(symbol) == "vectorized_elementwise_kernel<4, floor_kernel_cuda, array<char*, 2ul>>"


def test_instructions_are_counted_for_each_kernel_of_a_listing():
    lines = [
        "LDG.E.64 R4, desc[UR4][R2.64]",
        "@!P0 LDG.E R1, [R2]",
        "NOP",
        "@UP1 BRA 0xa0",
        "HGMMA.64x8x16 R1",
        "LDL R1",
    ]
    listing = "".join(f"    /*{16 * i:04x}*/    {line} ;\n" for i, line in enumerate(lines))
    assert instructions.count(listing, [48, 48]) == [
        {"instructions": 2, "global loads": 2},
        {"instructions": 3, "local loads": 1, "branches": 1, "tensor operations": 1},
    ]


@pytest.mark.nvcc
def test_activity_records_are_read_as_cuptis_header_lays_them_out(tmp_path):
    home = Path(find_nvcc()).resolve().parents[1]
    folders = [*home.glob("**/CUPTI/include"), home / "include", Path("/usr/local/cuda/include")]
    if not (header := next(filter(Path.exists, (folder / "cupti_activity.h" for folder in folders)), None)):
        pytest.skip("needs CUPTI's headers")
    kernel, copy, fill = (
        re.search(rf"}} (CUpti_Activity{kind}\d+);", header.read_text())[1] for kind in ("Kernel", "Memcpy", "Memset")
    )
    common = ".start = 10, .end = 25, .streamId = 7, .correlationId = 9"
    source = f"""#include <cupti_activity.h>
    {kernel} kernel = {{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, {common}, .registersPerThread = 40, .name = "k",
        .gridX = 1, .gridY = 2, .gridZ = 3, .blockX = 4, .blockY = 5, .blockZ = 6,
        .staticSharedMemory = 100, .dynamicSharedMemory = 28}};
    {copy} copy = {{.kind = CUPTI_ACTIVITY_KIND_MEMCPY, {common}, .bytes = 64,
        .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH}};
    {fill} fill = {{.kind = CUPTI_ACTIVITY_KIND_MEMSET, {common}, .value = 1, .bytes = 32}};"""
    command = ["gcc", "-shared", "-fPIC", *(f"-I{folder}" for folder in folders), "-xc", "-", "-o", tmp_path / "r.so"]
    subprocess.run(command, input=source.encode(), check=True)
    library = ctypes.CDLL(tmp_path / "r.so")
    assert [
        activity.parse(ctypes.addressof(ctypes.c_int.in_dll(library, name))) for name in ("kernel", "copy", "fill")
    ] == [
        Activity("k", 9, 7, 10, 25, 128, 40, (1, 2, 3), (4, 5, 6)),
        Activity("memcpy DtoH", 9, 7, 10, 25, 64),
        Activity("memset", 9, 7, 10, 25, 32),
    ]


def test_kernel_that_starts_early_is_not_charged_for_waiting_and_other_streams_overlap():
    spans = [("a", 1, 0, 100), ("side", 2, 10, 90), ("b", 1, 50, 130), ("a", 1, 150, 160)]
    call = [Activity(name, 0, stream, start, end, 0) for name, stream, start, end in spans]
    trace = kernels.summarise([call, call, [*call, Activity("rare", 0, 1, 900, 999, 0)]])
    found = {launch.symbol: (count, round(seconds * 1e9)) for launch, (count, seconds) in trace.launches.items()}
    assert (found, trace.gaps) == ({"a": (2, 110), "side": (1, 80), "b": (1, 30)}, 20e-9)


def test_work_is_what_follows_the_flush_without_the_gate():
    calls = [("reset", 0, 0), ("memset", 64, 1), (kernels.GATE, 0, 2), ("memset", 8, 4), ("other stream", 0, 3)]
    activities = [Activity(name, call, 1, start, 9, size) for call, (name, size, start) in enumerate(calls)]
    assert [each.name for each in kernels.of_the_work(activities, 64)] == ["other stream", "memset"]
    assert kernels.of_the_work(activities, 128) is None


def test_launches_past_the_limit_are_summed_into_one_entry():
    trace = kernels.summarise([[Activity("memset", 0, 1, 1000 * i, 1001 * i, i) for i in range(1, 101)]])
    *shown, rest = trace.record(disassemble=False)["kernels"]
    assert [kernel["bytes"] for kernel in shown] == list(range(37, 101))
    assert (rest["launches"], rest["seconds"]) == (36, pytest.approx(666e-9))


def recorded(prepare, reset=None):
    """The record of the call that `prepare` returns."""

    class Traced(GpuBenchmark):
        repeat, placements, track_energy = 3, 1, None

        def prepare(self):
            self.call = prepare()

        def reset(self):
            reset and reset()

        def run(self):
            self.call()

    (case := Traced()).setup()
    return case._record["time_device"]


@pytest.mark.gpu
def test_record_has_the_calls_own_kernels_and_copies_and_nothing_of_reset_or_the_timer():
    out, other = gpukit.empty(48), gpukit.empty(48)

    def prepare():
        stack = gpukit.Kernel(STACK, "stack")
        with audit():  # it shares CUPTI with the recording of modules
            stack.load()

        def call():
            stack(out, 0, grid=(2, 3), block=32, shared=512)
            for _ in range(2):
                fill_late(out, 0, None, seconds=0.001)
            api().cuMemcpyDtoDAsync(other.pointer, out.pointer, 64, 0)

        return call

    record = recorded(prepare, reset=lambda: api().cuMemsetD8Async(out.pointer, 0, 192, 0))
    stack, spin, copy = record["kernels"]
    assert [stack[key] for key in ("name", "grid", "block", "shared", "spills")] == [
        "stack",
        [2, 3, 1],
        [32, 1, 1],
        768,
        192,
    ]
    assert stack["registers"] == gpukit.Kernel(STACK, "stack").load().resources.registers
    assert (spin["name"], spin["launches"], copy["name"], copy["bytes"]) == ("late_fill", 2, "memcpy DtoD", 64)
    assert spin["seconds"] > 0.0019 > stack["seconds"]
    assert re.fullmatch("[0-9a-f]{12}", record["card"])
    if instructions.find_nvdisasm():
        assert stack["mix"]["barriers"] == 1 <= stack["mix"]["local loads"]


@pytest.mark.gpu
def test_variant_that_ran_is_told_from_its_namesakes():
    source = 'extern "C" __global__ void put(float* x) { *x = VALUE; }'
    variants, out = [gpukit.Kernel(source, "put", constants={"VALUE": value}) for value in (1, 2, 3)], gpukit.empty(1)

    def prepare():
        for variant in variants:
            variant(out, grid=1, block=1)
        return lambda: variants[1](out, grid=1, block=1)

    [kernel] = recorded(prepare)["kernels"]
    built = cubin.kernels_in(compiler.build(variants[1].unit, runtime.device().arch, runtime.device().capability))
    assert kernel["code"] == hashlib.sha256(built["put"].text).hexdigest()[:16]


@pytest.mark.gpu
def test_pytorchs_kernels_are_seen_inside_a_graph():
    torch = pytest.importorskip("torch")

    def prepare():
        x, graph = torch.ones(12345, device="cuda", dtype=torch.float64), torch.cuda.CUDAGraph()
        x.cosh().floor()
        with torch.cuda.graph(graph):
            y = x.cosh().floor()
        return lambda: (graph.replay(), x, y)

    (first, second), again = (recorded(prepare)["kernels"] for _ in range(2))  # CUPTI is detached in between
    assert [kernel["code"] for kernel in again] == [first["code"], second["code"]]
    assert ("cosh" in first["name"], "floor" in second["name"]) == (True, True)
    assert np.all([first["code"] != second["code"], first["seconds"] > 0, second["registers"] > 0])
