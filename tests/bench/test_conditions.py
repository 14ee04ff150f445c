"""The monitor, on an NVML that knows one card with one MIG instance."""

import sys
from types import SimpleNamespace

import pytest

from gpukit.bench import conditions


class NVMLError(Exception):
    pass


@pytest.fixture
def monitor(monkeypatch):
    def monitor(uuid, reasons):
        def handle(name):
            if name not in ("GPU-card", "MIG-slice"):
                raise NVMLError("Not Found")
            return name

        functions = {
            "HandleByUUID": handle,
            "DeviceHandleFromMigDeviceHandle": {"MIG-slice": "GPU-card"}.__getitem__,
            "ClockInfo": lambda device, _: {"GPU-card": 1000}[device],
            "MaxClockInfo": lambda device, _: 2000,
            f"CurrentClocks{reasons}Reasons": lambda device: 0x04,
            "ComputeRunningProcesses": lambda device: [0] * {"GPU-card": 5, "MIG-slice": 2}[device],
            "TotalEnergyConsumption": lambda device: 1,
        }
        named = {f"nvmlDeviceGet{name}": function for name, function in functions.items()}
        monkeypatch.setitem(sys.modules, "pynvml", SimpleNamespace(nvmlInit=list, NVMLError=NVMLError, **named))
        monkeypatch.setattr(conditions, "_uuid", lambda: uuid)
        (watching := conditions.Monitor()).look()
        return watching

    return monitor


@pytest.mark.parametrize("reasons", ["Event", "Throttle"])
def test_throttling_is_read_under_either_name(monitor, reasons):
    assert monitor("card", reasons).series() == {"clock_period": 1000, "throttling": 1, "other_processes": 4}


def test_mig_instance_has_its_cards_clock_its_own_processes_and_no_energy(monitor):
    watching = monitor("slice", "Event")
    assert watching.series() == {"clock_period": 1000, "throttling": 1, "other_processes": 1}
    assert watching.energy(pytest.fail, pytest.fail) is None


def test_gpu_that_nvml_does_not_know_is_reported(monitor, capsys):
    assert monitor("unknown", "Event").series() == {}
    assert "NVML cannot watch this GPU (Not Found)" in capsys.readouterr().err
