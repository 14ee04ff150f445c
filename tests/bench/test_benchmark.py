import math
import shutil
import signal
import statistics
import sys

import numpy as np
import pytest

import gpukit
from gpukit import bench, runtime
from gpukit.bench import GpuBenchmark, Timer, Work
from gpukit.bench.series import UNITS, Mark
from tests.support import fill_late, python

pytestmark = pytest.mark.gpu

SPIN = 0.002
AUDITED = ["allocations", "frees", "syncs", "copies", "launches", "peak_memory", "registers", "spills", "shared_memory"]
FROM_NVML = ["energy", "clock_period", "throttling", "other_processes"]


class Spin(GpuBenchmark):
    repeat, track_energy = 5, None

    def prepare(self, value):
        self.calls = ["prepare"]
        self.out = gpukit.to_device(np.zeros(1, "f4"))

    def run(self, value):
        self.calls.append("run")
        fill_late(self.out, value, self.stream, seconds=SPIN)

    def check(self, value):
        self.calls.append("check")
        assert self.out.numpy()[0] == 1, "wrong answer"


def measured(case, method="time_device"):
    case.setup(1)
    before = case.timer()
    getattr(case, method)(1)
    return case.timer() - before


def test_a_case_is_prepared_once_and_checked_before_and_after_its_timing():
    case = Spin()
    for _ in range(2):
        measured(case)
    assert case.calls[:3] == ["prepare", "run", "check"]
    assert case.calls[3:] == ["run"] * (len(case.calls) - 4) + ["check"]


def test_wrong_answer_fails_every_setup():
    case = Spin()
    for _ in range(2):
        with pytest.raises(AssertionError, match="wrong answer"):
            case.setup(2)


@pytest.mark.parametrize("method", ["time_device", "time_call"])
@pytest.mark.parametrize("own_stream", [False, True])
def test_asvs_clock_advances_by_at_least_the_kernels_duration(method, own_stream):
    case, stream = Spin(), gpukit.Stream()
    case.stream = stream.handle if own_stream else 0
    assert all(measured(case, method) > 0.95 * SPIN for _ in range(8))


@pytest.mark.parametrize("also_on_its_own", [False, True])
def test_work_on_a_stream_that_was_not_named_is_waited_for(also_on_its_own):
    class Elsewhere(Spin):
        def run(self, value):
            if also_on_its_own:
                fill_late(self.other, 0, None, seconds=0)
            fill_late(self.out, value, self.side, seconds=SPIN)

    case = Elsewhere()
    case.side, case.other = gpukit.Stream(), gpukit.empty(1)
    assert measured(case) > 0.95 * SPIN
    assert not case.track_marks(1) & Mark.UNGATED


def test_gate_holds_the_work_until_all_of_it_is_enqueued():
    cu, out, seen = bench.driver.api(), gpukit.empty(1), []
    fill_late(out, 0, None, seconds=0)

    def work():
        fill_late(out, 1, None, seconds=0)
        seen.extend(cu.cuStreamQuery(0)[0].name for _ in range(2000))

    assert Timer(work).device_time().gated
    assert set(seen) == {"CUDA_ERROR_NOT_READY"}


def test_work_that_synchronises_is_timed_without_the_gate_and_marked(capsys):
    class Synchronising(Spin):
        def run(self, value):
            super().run(value)
            runtime.synchronize()

    case = Synchronising()
    assert measured(case) > 0.95 * SPIN
    assert (case.track_marks(1), case.track_syncs(1)) == (Mark.UNGATED, 1)
    assert "ungated" in capsys.readouterr().err


def test_thousands_of_launches_are_all_counted_and_all_timed():
    class Many(Spin):
        repeat, time_call = 1, None

        def run(self, value):
            for _ in range(3000):
                fill_late(self.out, value, None, seconds=20e-6)

    case = Many()
    assert measured(case) > 3000 * 19e-6
    assert (case.track_launches(1), case.track_marks(1)) == (3000, Mark.UNGATED)


def test_what_the_first_call_compiles_and_loads_is_neither_timed_nor_counted():
    class Lazy(Spin):
        kernel = None

        def run(self, value):
            self.kernel = self.kernel or gpukit.Kernel('extern "C" __global__ void one(float* x) { *x = 1; }', "one")
            self.kernel(self.out, grid=1, block=1)

    case = Lazy()
    case.setup(1)
    assert not case.track_marks(1) & Mark.UNGATED
    assert [getattr(case, f"track_{name}")(1) for name in AUDITED[:5]] == [0, 0, 0, 0, 1]
    assert not math.isnan(case.track_control(1))


class Placed(GpuBenchmark):
    repeat, placements, track_energy, time_call = 6, 3, None, None

    def prepare(self, seconds):
        self.out, self.runs = gpukit.empty(1), 0
        self.instances.append(self)

    def run(self, seconds):
        self.runs += 1
        fill_late(self.out, 1, None, seconds=seconds)


@pytest.mark.parametrize(("seconds", "prepared"), [(0, 3), (SPIN, 1)])
def test_only_short_work_is_timed_on_several_placements(seconds, prepared, monkeypatch):
    monkeypatch.setattr(Placed, "instances", [], raising=False)
    case = Placed()
    case.setup(seconds)
    assert len({instance.out.pointer for instance in case.instances}) == prepared
    assert all(instance.runs > 2 * bench.case.GROUP for instance in case.instances)
    assert np.array_equal(case.track_placements(seconds), math.nan if seconds else 3, equal_nan=True)


def test_short_work_gets_several_placements_unasked(monkeypatch):
    monkeypatch.setattr(Placed, "instances", [], raising=False)
    case = Placed()
    case.placements, case.repeat = GpuBenchmark.placements, (16, 16, 100.0)
    case.setup(0)
    assert case.track_placements(0) == len(case.instances) == 16


def test_placements_stop_at_a_quarter_of_the_free_memory():
    tenth = runtime.memory_info()[0] // 10
    assert len(bench.placement.spread(lambda: gpukit.empty(tenth, "u1"), 16)) == 3


def test_control_is_dropped_once_samples_come_from_another_round(monkeypatch):
    monkeypatch.setattr(Placed, "instances", [], raising=False)
    case = Placed()
    case.setup(0)
    for _ in range(Placed.repeat + 1):
        assert case.track_control(0) > 0
        case.time_device(0)
    assert math.isnan(case.track_control(0))


class Accumulating(Spin):
    add = gpukit.Kernel('extern "C" __global__ void add(float* x) { *x += 1; }', "add")

    def run(self, value):
        self.add(self.out, grid=1, block=1)


def test_changing_the_input_is_caught():
    with pytest.raises(AssertionError, match="wrong answer") as caught:
        Accumulating().setup(1)
    assert "define `reset`" in caught.value.__notes__[0]


def test_reset_precedes_every_call_and_is_not_counted():
    class Restored(Accumulating):
        track_energy = GpuBenchmark.track_energy

        def reset(self, value):
            self.calls.append(float(self.out.numpy()[0]))
            fill_late(self.out, 0, gpukit.Stream(), seconds=0)

    case = Restored()
    case.setup(1)
    assert {call for call in case.calls if isinstance(call, float)} == {0, 1}
    assert (case.track_launches(1), case.track_copies(1)) == (1, 0)


class Copy(GpuBenchmark):
    SIZE = 2**28

    def prepare(self, _):
        self.source, self.target = gpukit.empty(self.SIZE, "u1"), gpukit.empty(self.SIZE, "u1")

    def run(self, _):
        fill_late(runtime.DeviceArray(self.source.pointer, (1,), np.dtype("f4"), (4,), None), 0, None, seconds=0)
        bench.driver.api().cuMemcpyDtoDAsync(self.target.pointer, self.source.pointer, self.SIZE, 0)

    def work(self, _):
        return Work(bytes=2 * self.SIZE, items=7, flops=1000, precision="float64")


def test_every_series_is_recorded_and_agrees_with_the_time():
    pytest.importorskip("pynvml")
    case = Copy()
    case.setup(1)
    series = {name: getattr(case, f"track_{name}")(1) for name in UNITS}
    assert [name for name, value in series.items() if math.isnan(value)] == ["control", "placements"]
    seconds = statistics.median(measured(case) for _ in range(GpuBenchmark.time_device.repeat))
    assert series["ps_per_item"] * 7 == pytest.approx(series["ps_per_byte"] * 2**29) == pytest.approx(seconds * 1e12)
    assert series["energy"] > 0
    assert 100 < 1e6 / series["clock_period"] < 5000


def test_without_cupti_or_nvml_their_series_are_absent(monkeypatch):
    monkeypatch.setattr(bench.cupti, "_candidates", list)
    monkeypatch.setattr(bench.cupti, "library", bench.cupti.library.__wrapped__)
    monkeypatch.setitem(sys.modules, "pynvml", None)
    case = Copy()
    case.setup(1)
    assert {name for name in UNITS if math.isnan(getattr(case, f"track_{name}")(1))} == {
        *AUDITED,
        *FROM_NVML,
        "control",
        "placements",
    }


def test_another_process_on_the_gpu_is_recorded():
    pytest.importorskip("pynvml")
    gpukit.empty(1)
    code = "from tests.bench.test_benchmark import Spin; c = Spin(); c.setup(1); print(c.track_other_processes(1))"
    assert int(python("-c", code).stdout) >= 1


def test_subclasses_own_benchmarks_have_their_inputs_and_a_running_clock():
    class More(Spin):
        def time_download(self, value):
            self.run(value)
            self.out.numpy()

    assert measured(More(), "time_download") > 0.95 * SPIN


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_error_or_ctrl_c_in_the_work_opens_the_gate(error):
    timer = Timer(lambda: signal.raise_signal(signal.SIGINT) if error is KeyboardInterrupt else 1 / 0)
    with pytest.raises(error):
        timer.device_time()
    timer.synchronize()
    assert list(timer._kit.flags) == [1, 0]


def test_kernel_that_faults_in_a_later_call_fails_with_the_drivers_reason():
    code = """
import gpukit
from gpukit.bench import GpuBenchmark
write = gpukit.Kernel('extern "C" __global__ void write(float* x) { *x = 1; }', "write")
class Faults(GpuBenchmark):
    def prepare(self): self.targets = iter([gpukit.empty(1)] * 3)
    def run(self): write(next(self.targets, None), grid=1, block=1)
Faults().setup()
"""
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in python("-c", code).stderr


@pytest.mark.parametrize(
    "tool", [["ncu", "--clock-control", "none", "--metrics", "launch__grid_size"], ["compute-sanitizer"]]
)
def test_attached_profiler_is_marked(tool):
    if not shutil.which(tool[0]):
        pytest.skip(f"needs {tool[0]}")
    code = "from tests.bench.test_benchmark import Spin; c = Spin(); c.setup(1); print('marks', c.track_marks(1))"
    done = python("-c", code, under=tool)
    assert f"marks {int(Mark.PROFILER | Mark.UNGATED)}" in done.stdout, done.stdout[-500:] + done.stderr[-500:]
