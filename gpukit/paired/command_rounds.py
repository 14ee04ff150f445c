"""The pairs of a project's own command. It runs whole on one side and then on the other, so a pair has every case."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

from gpukit import command
from gpukit.bench.sampling import next_order
from gpukit.errors import ArgumentError, SetupError
from gpukit.paired.environments import MAX_LOG, Side
from gpukit.paired.rounds import Judge, Occasion, Rounds
from gpukit.paired.stopping import needs_more
from gpukit.report.importers import Measurement, Run
from gpukit.report.importers.documents import Listing, distinct, packed
from gpukit.report.merging import Document
from gpukit.report.parameters import compiled, spelled
from gpukit.report.project import Project


class CommandRounds(Rounds):
    benchmarks: Listing

    def __init__(self, project: Project, sides: tuple[Side, Side], bench: Sequence[str]) -> None:
        self._command, self._timeout = str(project.command), project.command_timeout
        self.sides, self.benchmarks, self._wanted = sides, Listing(), compiled(bench)
        self._pairs: list[list[dict[tuple[str, str, str], Measurement]]] = []

    def measure(self, judge: Judge, report: Callable[[str], None]) -> None:
        order, seconds, undecided = [0, 1], 0.0, ""
        while True:
            order, outcomes = next_order(order, len(self._pairs)), {}
            for side in order:
                report(f"Pair {len(self._pairs) + 1}, the {('base', 'head')[side]}{undecided}")
                outcomes[side] = command.run(self._command, self.sides[side].environment, self._timeout)
                seconds += outcomes[side].seconds
            self._add(outcomes[0], outcomes[1])
            left = [change.label for change in judge().values() if needs_more(change, len(self._pairs), seconds)]
            if not left:
                return
            undecided = f"; undecided: {left[0]}{f' and {len(left) - 1:,} more' if left[1:] else ''}"

    def document(self, number: int, occasion: Occasion) -> Document:
        side, keys = self.sides[number], {key: None for pair in self._pairs for key in pair[number]}
        measurements = [self._over_pairs(number, key) for key in keys]
        stamped = [replace(each, record={**each.record, "occasion": occasion.name}) for each in measurements]
        run = Run("", stamped, occasion.machine, side.commit, side.date, occasion.started_at)
        return command.document_in(side.environment, run, self.benchmarks)

    def notes(self) -> list[str]:
        return []

    def _add(self, base: command.Outcome, head: command.Outcome) -> None:
        if not (self._pairs or base.found or head.found):
            reason = f"{head.failure}\n{head.log[-MAX_LOG:]}".strip()
            raise SetupError(f"the command gave no results on either side; on the head: {reason}")
        chosen = [list(filter(self._is_wanted, outcome.found)) for outcome in (base, head)]
        if not (self._pairs or any(chosen)):
            raise ArgumentError(f"no benchmark matches {' or '.join(pattern.pattern for pattern in self._wanted)}")
        whole = [outcome.measurements[:1] for outcome in (base, head)]
        self._pairs.append([distinct(first + rest) for first, rest in zip(whole, chosen, strict=True)])

    def _is_wanted(self, measurement: Measurement) -> bool:
        layouts = list(map(repr, measurement.params.values())), packed(measurement)
        return any(pattern.search(spelled(measurement.name, params)) for pattern in self._wanted for params in layouts)

    def _over_pairs(self, number: int, key: tuple[str, str, str]) -> Measurement:
        """Return a case's median, with its value in each pair that has both sides'. One failure is a failure."""
        own = [pair[number][key] for pair in self._pairs if key in pair[number]]
        if ended := [each for each in own if not each.has_value]:
            return ended[0]
        both = [pair for pair in self._pairs if all(key in side and side[key].has_value for side in pair)]
        values = [pair[number][key].value or 0 for pair in both]
        errors = [math.hypot(*(_standard_error(side[key]) for side in pair)) for pair in both]
        record = {**own[0].record, "pairs": values, "error": math.hypot(*errors) / max(len(errors), 1)}
        value = statistics.median(values) if len(set(values)) > 1 else own[0].value
        return replace(own[0], value=value, spread=None, samples=(), record=record)


def _standard_error(measurement: Measurement) -> float:
    """Return the standard error as a share of the value. A 99% interval is about five of those wide."""
    spread, value = measurement.spread, measurement.value
    return min(abs((spread.high - spread.low) / 5 / value), 1.0) if spread and value else 1.0
