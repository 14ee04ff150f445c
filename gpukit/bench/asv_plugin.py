"""An asv plugin that stores each case's record with its result, and leaves out the optional cases.

It also names the machine after its GPU, so that asv asks nothing and stores no host name; `--machine` still overrides
that. Turn it on in asv.conf.json with `"plugins": [".gpukit.bench.asv_plugin"]`.
"""

from typing import Any

from asv.benchmarks import Benchmarks
from asv.console import log
from asv.machine import Machine

from . import optional, recording
from .machine import describe, find_gpu

_load_named, _discover_all = Machine.load, Benchmarks.discover


def setup() -> None:
    # asv has no hook for this. Its own way goes through ~/.asv-machine.json, which nodes with different GPUs
    # and one home folder would overwrite for each other.
    Machine.load = staticmethod(_load)
    Benchmarks.discover = staticmethod(_discover)
    recording.install()


def _discover(conf: Any, *args: Any, **kwargs: Any) -> Any:
    return optional.leave_out(_discover_all(conf, *args, **kwargs), conf)


def _load(*args: Any, machine_name: str | None = None, **kwargs: Any) -> Any:
    record = describe()
    if kwargs.get("force_interactive") or kwargs.get("machine") or machine_name not in (None, record["machine"]):
        return _load_named(*args, machine_name=machine_name, **kwargs)
    try:
        find_gpu()
    except LookupError as reason:
        log.warning(f"GPU benchmarks are skipped on this machine: {reason}")
    machine = Machine()
    vars(machine).update(record)
    return machine
