import signal
import threading

import numpy as np
import pytest

import gpukit
from gpukit import bench
from gpukit.bench import Audit, AuditUnavailableError, audit
from gpukit.bench.driver import api, check
from tests.support import python

STACK = """
extern "C" __global__ void stack(float* out, int i) {
    __shared__ float fixed[64];
    extern __shared__ float dynamic[];
    float own[48];
    for (int k = 0; k < 48 + i; ++k) own[k] = out[k];
    own[i] = fixed[i] = dynamic[i] = 1;
    __syncthreads();
    for (int k = 0; k < i; ++k) own[(int)out[k]] += own[k];
    *out = own[i + 1] + fixed[i * 2] + dynamic[i * 3];
}
"""


def test_without_a_gpu_an_audit_refuses_rather_than_count_nothing():
    done = python("-c", "from gpukit.bench import audit\nwith audit(): pass", CUDA_VISIBLE_DEVICES="")
    assert "AuditUnavailableError" in done.stderr


@pytest.mark.gpu
def test_kernels_resources_are_those_of_its_launch():
    kernel, out = gpukit.Kernel(STACK, "stack").load(), gpukit.empty(48)
    with audit() as counts:
        for shared in (1024, 512):
            kernel(out, 0, grid=1, block=1, shared=shared)
    assert counts == Audit(launches=2, registers=kernel.resources.registers, spills=192, shared_memory=256 + 1024)


@pytest.mark.gpu
def test_allocations_frees_and_their_peak_are_counted_from_any_thread():
    def churn():
        for size in (1000, 3000):
            kept = [gpukit.empty(size, "u1") for _ in range(2)]
            kept.clear()

    gpukit.empty(1)
    with audit() as counts:
        thread = threading.Thread(target=churn)
        thread.start()
        thread.join()
    assert counts == Audit(allocations=4, frees=4, peak_bytes=6000)


@pytest.mark.gpu
def test_only_copies_to_or_from_the_host_count_and_blocking_ones_are_syncs():
    cu, a, b, host = api(), gpukit.empty(8), gpukit.empty(8), np.zeros(8, "f4")
    flat = cu.CUDA_MEMCPY2D()
    flat.srcMemoryType = flat.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_UNIFIED
    flat.srcDevice, flat.dstDevice, flat.WidthInBytes, flat.Height = host.ctypes.data, a.pointer, 32, 1
    calls = [
        (lambda: cu.cuMemcpyDtoDAsync(a.pointer, b.pointer, 32, 0), 0, 0),
        (lambda: cu.cuMemcpy(a.pointer, b.pointer, 32), 0, 0),
        (lambda: cu.cuMemcpyHtoDAsync(a.pointer, host, 32, 0), 1, 0),
        (lambda: cu.cuMemcpyAsync(a.pointer, host.ctypes.data, 32, 0), 1, 0),
        (lambda: cu.cuMemcpyDtoH(host, a.pointer, 32), 1, 1),
        (lambda: cu.cuMemcpy2DAsync(flat, 0), 1, 0),
    ]
    for call, copies, syncs in calls:
        with audit() as counts:
            check(call())
        assert counts == Audit(copies=copies, syncs=syncs)


@pytest.mark.gpu
def test_calls_inside_pytorch_are_seen():
    torch = pytest.importorskip("torch")
    x = torch.ones(1000, device="cuda")
    (x + 1).sum().item()
    with audit() as counts:
        (x + 1).sum().item()
    assert (counts.allocations, counts.launches, counts.copies, counts.syncs) == (0, 2, 1, 1)
    assert counts.registers > 0


@pytest.mark.gpu
def test_second_audit_is_refused_and_the_first_goes_on():
    gpukit.empty(1)
    with audit() as counts:
        with pytest.raises(AuditUnavailableError, match="in use"), audit():
            pass
        gpukit.runtime.synchronize()
    assert counts.syncs == 1


@pytest.mark.gpu
def test_ctrl_c_inside_a_callback_is_not_lost(monkeypatch):
    gpukit.empty(1)
    monkeypatch.setattr(bench.auditing.Counter, "observe", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt), audit():
        gpukit.runtime.synchronize()
