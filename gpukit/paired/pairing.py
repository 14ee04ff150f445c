"""Measures a case in one pair of processes, which take short turns in a random order.

Heat, clocks and neighbours then fall on both alike. What is left is the luck of each process, above all where its
arrays lie, and only fresh pairs even that out.
"""

import math
import random
import shutil
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from gpukit.bench.sampling import next_order
from gpukit.bench.series import Throttling
from gpukit.paired.cases import Case, Pair, Reading
from gpukit.paired.environments import Side
from gpukit.paired.processes import EndedError, Worker
from gpukit.report.drift import offset

TURN_SECONDS, PAIR_SECONDS = 0.015, 0.3
"""A turn has at least one sample. A method's turns go on for so long, on both sides together."""

LEAST_ROUNDS, SLOW_SECONDS = 3, 2.0
"""Each side has so many turns, unless they have taken this long."""


class Pairing:
    """Holds the current processes. As in asv, they serve the next case only if its class asks for `one_process`.

    Their successors start Python and asv's runner while they prepare their case, and then wait.
    """

    def __init__(self, sides: Sequence[Side], default_timeout: float) -> None:
        self._sides, self._default_timeout = sides, default_timeout
        self._workers: dict[int, Worker] = {}
        self._spares: dict[int, Worker] = {}
        self._shared_by: str | None = None
        self._caches: dict[tuple[int, str], tuple[str | None, str | None]] = {}

    def measure(self, case: Case, methods: Sequence[str], *, disassemble: bool) -> Pair:
        """Measure a case in one pair. If only one side succeeds, memory may have run out, so each then runs alone."""
        order = random.sample(range(2), 2)
        if not case.alone:
            readings, errors = self._visit(case, methods, order, disassemble)
            ended = [reading for reading in readings.values() if reading.output is not None]
            if not ended or (len(ended) == 2 and not any(reading.failed for reading in ended)):
                return Pair(_without_offset([readings[0], readings[1]]), errors)
        readings = {side: self._visit(case, methods, [side], disassemble)[0][side] for side in order}
        case.alone = True
        return Pair(_without_offset([readings[0], readings[1]]), dict.fromkeys(methods, 1.0))

    def close(self) -> None:
        self.renew()
        while self._spares:
            self._spares.popitem()[1].close()

    def renew(self) -> None:
        """The next pair shares nothing with the last: a `setup_cache` can hold a measurement, or luck of its own."""
        self._end_workers()
        while self._caches:
            if folder := self._caches.popitem()[1][0]:
                shutil.rmtree(folder, ignore_errors=True)

    def _visit(
        self, case: Case, methods: Sequence[str], sides: list[int], disassemble: bool
    ) -> tuple[dict[int, Reading], dict[str, float]]:
        if self._shared_by != case.owner or len(sides) == 1:
            self._end_workers()
            for side in sides:
                self._workers[side] = self._spares.pop(side) if side in self._spares else Worker(self._sides[side])
                self._spares[side] = Worker(self._sides[side])
        self._shared_by, self._timeout = None, case.first.get("timeout") or self._default_timeout
        self._readings, errors = {side: Reading() for side in sides}, {}
        opened = self._open(case, methods, sides)
        for spare in self._spares.values():
            spare.await_start(self._timeout)  # or it would take a core from the timing
        if len(self._going()) == len(sides):
            self._in_turn(sides, "warm_up")
            errors = {method: self._take_turns(case, method, sides) for method in methods}
            self._in_turn(sides, "observe")
            for side, found in self._together(lambda _: {"disassemble": disassemble}, "finish").items():
                self._readings[side].series = _disturbances_only(found["series"], partners=len(sides) - 1)
                self._readings[side].record = found["record"]
        skipped = all(answer.get("skipped") for answer in opened.values())
        if len(opened) == len(sides) and (skipped or len(self._going()) == len(sides)):
            closed = self._together(lambda _: {}, "close", sides)
            if len(closed) == 2 and all(answer["shares"] for answer in opened.values()):
                self._shared_by = case.owner
        return self._readings, errors

    def _open(self, case: Case, methods: Sequence[str], sides: list[int]) -> dict[int, Any]:
        """Prepare a case. Only the first pair checks its results, since that can take longer than the timing."""
        key, names = case.first.get("setup_cache_key"), {method: case.id_of(method) for method in methods}

        def request(side: int) -> dict[str, Any]:
            cache = self._caches.get((side, key), (None, None))[0]
            choices = {"checked": not case.pairs, "padded": len(sides) == 2}
            return {"suite": str(self._sides[side].suite), "names": names, "cache": cache, **choices}

        opened = self._together(request, "open")
        if waiting := [side for side in opened if opened[side].get("needs_cache")]:
            for side in waiting:
                del opened[side]
                if (side, key) not in self._caches:
                    timeout = case.first.get("setup_cache_timeout") or self._timeout
                    self._caches[side, key] = self._sides[side].setup_cache(case.first["name"], timeout)
                if not self._caches[side, key][0]:
                    self._readings[side] = Reading(output=self._caches[side, key][1] or "", failed=True)
            opened |= self._together(request, "open", [side for side in self._going() if side in waiting])
        for side, answer in opened.items():
            output = self._workers[side].take_output()
            self._readings[side].output = output if answer["skipped"] else None
        return opened

    def _take_turns(self, case: Case, method: str, sides: list[int]) -> float:
        """Fill in the method's values, and return the standard error of their log ratio."""
        rounds, start, timed = list[dict[int, list[Any]]](), time.monotonic(), case.benchmarks[method]["type"] == "time"
        while not rounds or (
            timed and time.monotonic() - start < (SLOW_SECONDS if len(rounds) < LEAST_ROUNDS else PAIR_SECONDS)
        ):
            sides = next_order(sides, len(rounds))
            rounds.append(self._in_turn(sides, "turn", method=method, seconds=TURN_SECONDS))
            if len(rounds[-1]) < len(sides):
                return 1.0
        for side in sides:
            samples = [sample for turns in rounds for sample in turns[side]]
            self._readings[side].values[method] = _midmean(samples) if len(samples) > 1 else samples[0]
        if len(sides) < 2 or len(rounds) < 2:
            return 1.0
        means = [(_midmean(turns[0]), _midmean(turns[1])) for turns in rounds]
        logs = [math.log(new / old) if min(old, new) > 0 else 0 for old, new in means]
        return statistics.stdev(logs) / math.sqrt(len(logs))

    def _going(self) -> list[int]:
        return [side for side, reading in self._readings.items() if reading.output is None]

    def _in_turn(self, sides: Sequence[int], step: str, **arguments: Any) -> dict[int, Any]:
        """The answers of one after the other, as long as all are going."""
        answers: dict[int, Any] = {}
        for side in sides:
            if len(self._going()) == len(sides):
                answers |= self._together(lambda _: arguments, step, [side])
        return answers

    def _together(
        self, arguments: Callable[[int], dict[str, Any]], step: str, sides: Sequence[int] | None = None
    ) -> dict[int, Any]:
        """The answers of those that get through the step. Any other's reading says how it ended."""
        answers, sides = {}, self._going() if sides is None else sides
        for side in sides:
            self._workers[side].send(step, **arguments(side))
        for side in sides:
            try:
                answers[side] = self._workers[side].receive(self._timeout)
            except EndedError as end:
                if self._readings[side].output is None:
                    self._readings[side] = Reading(output=end.output, failed=end.failed)
        return answers

    def _end_workers(self) -> None:
        self._shared_by = None
        for worker in self._workers.values():
            worker.kill()  # both at once, since the driver takes a while to end a process
        while self._workers:
            self._workers.popitem()[1].close()


def _midmean(samples: Sequence[float]) -> float:
    """The mean of the middle half. Unlike a median, it does not jump between clusters."""
    quarter = (len(samples) + 1) // 4
    return statistics.fmean(sorted(samples)[quarter : len(samples) - quarter])


def _disturbances_only(series: dict[str, float], partners: int) -> dict[str, float]:
    """Neither the partner disturbs a process, nor the power limit and the clocks, which both sides share."""
    series.pop("clock_period", None)
    if "throttling" in series:
        series["throttling"] = int(series["throttling"]) & ~Throttling.POWER.value
    if "other_processes" in series:
        series["other_processes"] = max(series["other_processes"] - partners, 0)
    return series


def _without_offset(readings: list[Reading]) -> list[Reading]:
    """Take out of the device times what the control shows to belong to the processes, half from each."""
    half = offset(*(reading.series.pop("control", math.nan) for reading in readings)) / 2
    for reading, sign in zip(readings, (1, -1), strict=True):
        if half and "time_device" in reading.values:
            reading.values["time_device"] += sign * half
    return readings
