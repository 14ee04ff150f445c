import platform

import pytest

from gpukit.bench import machine


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("NVIDIA H100 80GB HBM3", "nvidia-h100-80gb-hbm3"),
        ("Intel(R) Core(TM) i7 @ 2.60GHz", "intel-core-i7-2-60ghz"),
        ("A100-SXM4-40GB MIG 1g.5gb/../x", "a100-sxm4-40gb-mig-1g-5gb-x"),
    ],
)
def test_model_becomes_a_safe_folder_name(model, name):
    assert machine.slug(model) == name


def test_machine_is_named_after_its_gpu_and_holds_no_host_name(monkeypatch):
    monkeypatch.setattr(machine, "find_gpu", lambda: "NVIDIA L4")
    record = machine.describe()
    assert (record["machine"], record["gpu"]) == ("nvidia-l4", "NVIDIA L4")
    assert platform.node() not in record.values()


def test_machine_without_a_gpu_is_named_after_its_cpu(monkeypatch):
    def find_none():
        raise LookupError

    monkeypatch.setattr(machine, "find_gpu", find_none)
    record = machine.describe()
    assert record["machine"] == "cpu-" + machine.slug(record["cpu"])
    assert "gpu" not in record
