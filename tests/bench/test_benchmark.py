import numpy as np
import pytest

import gpukit
from gpukit import bench, runtime
from gpukit.bench import GpuBenchmark, Timer
from tests.support import fill_late

SPIN = 0.002


class Spin(GpuBenchmark):
    def prepare(self, value):
        self.calls = ["prepare"]
        self.out = gpukit.to_device(np.zeros(1, "f4"))

    def run(self, value):
        self.calls.append("run")
        fill_late(self.out, value, self.stream, seconds=SPIN)

    def check(self, value):
        self.calls.append("check")
        assert self.out.numpy()[0] == 1, "wrong answer"


def test_without_a_gpu_a_case_is_skipped_with_the_reason(monkeypatch):
    monkeypatch.setattr(bench.benchmark, "missing_gpu", lambda: "there is no NVIDIA driver")
    with pytest.raises(NotImplementedError, match="needs a GPU: there is no NVIDIA driver"):
        Spin().setup(1)


@pytest.mark.gpu
def test_a_case_is_prepared_and_checked_once_before_any_timing():
    case = Spin()
    for _ in range(2):
        case.setup(1)
        case.time_device(1)
    assert case.calls == ["prepare", "run", "check", "run", "run"]


@pytest.mark.gpu
def test_wrong_answer_fails_every_setup():
    case = Spin()
    for _ in range(2):
        with pytest.raises(AssertionError, match="wrong answer"):
            case.setup(2)


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["time_device", "time_call"])
@pytest.mark.parametrize("own_stream", [False, True])
def test_asvs_clock_advances_by_at_least_the_kernels_duration(method, own_stream):
    case, stream = Spin(), gpukit.Stream()
    case.stream = stream.handle if own_stream else 0
    case.setup(1)
    before = case.timer()
    getattr(case, method)(1)
    assert case.timer() - before > 0.95 * SPIN


@pytest.mark.gpu
def test_gate_holds_the_work_until_all_of_it_is_enqueued():
    cu, out, seen = bench.driver.api(), gpukit.empty(1), []
    fill_late(out, 0, None, seconds=0)

    def work():
        fill_late(out, 1, None, seconds=0)
        seen.extend(cu.cuStreamQuery(0)[0].name for _ in range(5000))

    assert Timer(work).device_time().gated
    assert set(seen) == {"CUDA_ERROR_NOT_READY"}


@pytest.mark.gpu
def test_work_that_synchronises_is_timed_without_the_gate_and_marked(capsys):
    class Synchronising(Spin):
        def run(self, value):
            super().run(value)
            runtime.synchronize()

    case = Synchronising()
    case.setup(1)
    case.time_device(1)
    assert case.timer() > 0.95 * SPIN
    assert "ungated" in capsys.readouterr().err


@pytest.mark.gpu
def test_error_in_the_work_opens_the_gate():
    timer = Timer(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        timer.device_time()
    timer.synchronize()
    assert list(timer._kit.flags) == [1, 0]
