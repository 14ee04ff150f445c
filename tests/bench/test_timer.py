"""The timer and the ceilings, in trouble and beside each other."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpukit
from gpukit.bench import ceiling, driver
from gpukit.bench.timer import Timer
from tests.support import ROOT, fill_late, python

pytestmark = pytest.mark.gpu

WITHOUT_MEMORY = """
import gpukit
from gpukit.bench.timer import Timer
held, size = [gpukit.empty(1)], 2**37
while size >= 512:
    try:
        held.append(gpukit.empty(size, "u1"))
    except gpukit.OutOfMemoryError:
        size //= 2
for make in (lambda: [gpukit.Stream() for _ in range(5000)]), (lambda: Timer(list)):
    try:
        make()
    except MemoryError as error:
        print(error)
held.clear()
print(Timer(list).device_time().seconds < 1e-3)
"""


def waiting(seconds):
    array, stream = gpukit.empty(1), gpukit.Stream()
    fill_late(array, 0, stream, seconds)
    return Timer(lambda: fill_late(array, 0, stream, seconds), stream.handle)


def test_timers_in_two_threads_each_get_their_own_time():
    timers = [waiting(0.002), waiting(0.008)]
    alone = [timer.device_time().seconds for timer in timers]
    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(lambda timer: [timer.device_time().seconds for _ in range(20)], timers))
    assert 3 < alone[1] / alone[0] < 5
    assert together == [pytest.approx([seconds] * 20, rel=0.4) for seconds in alone]


def test_timer_does_without_the_call_that_older_drivers_lack(monkeypatch):
    monkeypatch.delattr(driver.api(), "cuEventElapsedTime")
    assert 0.001 < waiting(0.002).device_time().seconds < 0.1


def test_stream_and_timer_without_free_memory_say_so_and_work_later():
    *errors, recovered = python("-c", WITHOUT_MEMORY).stdout.splitlines()
    assert ([error.partition(":")[0] for error in errors], recovered) == (["out of GPU memory"] * 2, "True")


def test_ceilings_kernel_reads_every_word():
    """A thread whose words come to the mark copies it to its first word. Each block has it in another place."""
    words, mark = np.zeros((4096, 4096), np.uint32), 0x9E3779B9
    np.fill_diagonal(words, mark)
    memory, source = gpukit.to_device(words), (ROOT / "gpukit/bench/read.ptx").read_text()
    driver.use_context()
    ceiling._run(source, "read_all", len(words), (memory.pointer,), (ctypes.c_uint64,))
    words[np.arange(4096), np.arange(4096) % 1024 // 4 * 4] = mark
    np.testing.assert_array_equal(memory.numpy(), words)
