"""Ranks answers by their time on the GPU at hand. The keys are random words, which a real key looks like."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from gpukit import runtime
from gpukit.errors import ArgumentError
from gpukit.runtime.stream import DEFAULT
from gpukit.tfhe import checks
from gpukit.tfhe.bounds import Bounds
from gpukit.tfhe.ciphertexts import Ciphertexts
from gpukit.tfhe.parameters import Parameters
from gpukit.tfhe.search.solution import Solution
from gpukit.tfhe.server import ServerKey

SLACK = 3
"""How many times the fewest operations a candidate may take."""

PROBE_STEPS, FINALISTS, SAMPLES = 96, 4, 5

BYTES_AT_ONCE = 2**31
"""About the most that keys and ciphertexts take on the GPU, unless one candidate's take more."""

Trial = tuple[Parameters, str]
"""A set, and the method of ServerKey to time."""


def fastest(candidates: Iterable[Solution], batch: int) -> Solution | None:
    """The candidates come by rising cost. Short trials predict the time of each, and the best are timed in full."""
    sets = {}
    for candidate in candidates:
        with contextlib.suppress(ArgumentError):  # its keys are too large
            sets[candidate] = candidate.parameters()
    if not sets:
        return None
    cheapest, first = next(iter(sets.items()))
    probes = [_probe(sets[candidate]) for candidate in _first_of_each_rotation(sets)]
    switch, *rotations = seconds([(first, "keyswitch"), *((probe, "bootstrap") for probe in probes)], batch)
    step = {_rotation(probe): taken / PROBE_STEPS for probe, taken in zip(probes, rotations, strict=True)}

    def predicted(candidate: Solution) -> float:
        p = sets[candidate]
        return p.steps * step[_rotation(p)] + switch * p.keyswitch_key_bytes / first.keyswitch_key_bytes

    # Only the best of each rotation goes on, since the prediction errs most between rotations.
    leaders = _first_of_each_rotation(sorted(sets, key=predicted))
    finalists = list(dict.fromkeys([cheapest, *leaders[:FINALISTS]]))
    times = seconds([(sets[candidate], "apply") for candidate in finalists], batch)
    least = min(times)
    return replace(finalists[times.index(least)], seconds=least, speedup=times[0] / least)


def seconds(trials: list[Trial], batch: int) -> list[float]:
    """The least of a few calls, on the wall clock. Trials are prepared in threads, which wait mostly for nvcc."""
    largest = max(p.keyswitch_key_bytes + p.bootstrap_key_bytes + 16 * batch * p.large_dimension for p, _ in trials)
    width, times = max(min(BYTES_AT_ONCE // largest, os.cpu_count() or 1), 1), list[float]()
    with ThreadPoolExecutor(width) as threads:
        for start in range(0, len(trials), width):
            times += _least_times(list(threads.map(lambda trial: _warm(batch, *trial), trials[start : start + width])))
    return times


def _least_times(calls: list[Callable[[], object]]) -> list[float]:
    """The calls take turns, so that a drifting clock favours none."""
    times = [math.inf] * len(calls)
    for _ in range(SAMPLES):
        for place, call in enumerate(calls):
            DEFAULT.synchronize()
            start = time.perf_counter()
            call()
            DEFAULT.synchronize()
            times[place] = min(times[place], time.perf_counter() - start)
    return times


def _warm(batch: int, p: Parameters, method: str) -> Callable[[], object]:
    def words(*shape: int) -> object:
        return np.random.default_rng(0).integers(0, 2**64, shape, np.uint64)

    p = replace(p, failure=1)  # a probe cannot compute, and nothing is decrypted
    key_id, small = "00" * checks.ID_BYTES, method == "bootstrap"
    run = getattr(ServerKey(p, key_id, words(*p.keyswitch_key_shape), words(*p.bootstrap_key_shape)), method)
    rows = words(batch, (p.lwe_dimension if small else p.large_dimension) + 1)
    source = Ciphertexts(p, key_id, rows, small=small, bounds=Bounds(0, 0, 0.0))
    table = [] if method == "keyswitch" else [runtime.to_device(np.arange(2**p.message_bits))]
    arguments = source.to_device(), *table
    out = run(*arguments)
    return lambda: run(*arguments, out=out)


def _first_of_each_rotation(candidates: Iterable[Solution]) -> list[Solution]:
    firsts: dict[tuple[int, ...], Solution] = {}
    for candidate in candidates:
        firsts.setdefault(_rotation(candidate), candidate)
    return list(firsts.values())


def _rotation(p: Parameters | Solution) -> tuple[int, ...]:
    return p.glwe_dimension, p.polynomial_size, p.bootstrap_levels


def _probe(p: Parameters) -> Parameters:
    return replace(p, lwe_dimension=PROBE_STEPS, keyswitch_base_log=1, keyswitch_levels=1)
