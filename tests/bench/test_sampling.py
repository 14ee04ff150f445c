import itertools
import random
import sys

import pytest

from gpukit.bench import conditions, sampling
from gpukit.bench.sampling import Budget, collect
from gpukit.bench.series import Throttling


def noisy(spread):
    rng = random.Random(0)
    return lambda: rng.gauss(1, spread)


@pytest.mark.parametrize(("spread", "count"), [(0.001, 200), (0.1, 1000)])
def test_sampling_ends_when_the_median_settles_or_at_the_most(spread, count):
    assert len(collect(noisy(spread), Budget(5, 1000, 60), tolerance=0.001)) == count


def test_sampling_ends_with_its_time_but_not_before_the_least(monkeypatch):
    for seconds, count in [(20.5, 25), (0, 5)]:
        monkeypatch.setattr(sampling.time, "perf_counter", itertools.count().__next__)
        assert len(collect(noisy(0.1), Budget(5, 1000, seconds), tolerance=0.001)) == count


class FakeNvml:
    """A card that draws 300 W, and whose energy counter moves every 100 ms."""

    class NVMLError(Exception):
        pass

    now, reasons = 0.0, iter([0x01, 0x04, 0x20, 0x01])

    def nvmlDeviceGetTotalEnergyConsumption(self, _):
        return int(self.now * 10) * 30_000

    def nvmlDeviceGetCurrentClocksThrottleReasons(self, _):
        return next(self.reasons)

    def nvmlDeviceGetClockInfo(self, *_):
        raise self.NVMLError

    def nvmlDeviceGetComputeRunningProcesses(self, _):
        return []


@pytest.fixture
def monitor(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", None)
    made = conditions.Monitor()
    made._nvml, made._card, made._instance = FakeNvml(), None, None
    monkeypatch.setattr(conditions.time, "perf_counter", lambda: made._nvml.now)
    return made


@pytest.mark.parametrize("seconds", [1e-5, 1e-3])
def test_energy_is_taken_between_moves_of_the_counter(monitor, seconds):
    def wait():
        monitor._nvml.now += 0.007

    assert monitor.energy(lambda: round(0.007 / seconds), wait) == pytest.approx(300 * seconds, rel=0.03)


def test_any_throttling_is_kept_and_what_nvml_cannot_tell_is_absent(monitor):
    for _ in range(4):
        monitor.look()
    assert monitor.series() == {"throttling": Throttling.POWER | Throttling.HEAT}


@pytest.mark.parametrize("unit", [1e-6, 1e3])
def test_median_is_settled_by_its_own_interval_in_any_unit(unit):
    """Of 100 samples, the 99% interval runs from the 38th to the 63rd."""
    samples = [unit * (1 + (i - 50) / 1000) for i in range(100)]
    assert [sampling.settled(samples, tolerance) for tolerance in (0.0124, 0.0126)] == [False, True]
