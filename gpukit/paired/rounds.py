"""What the two kinds of paired run have in common: that of asv's suite, and that of a project's own command."""

import abc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gpukit.paired.environments import Side
from gpukit.report.merging import Document
from gpukit.report.parameters import Case
from gpukit.report.verdicts import Change

Judge = Callable[[], Mapping[Case, Change]]
"""Gives the verdicts so far."""


@dataclass(frozen=True)
class Occasion:
    """A paired run's name, its machine, and when it started, in milliseconds since 1970."""

    name: str
    machine: Mapping[str, str]
    started_at: int


class Rounds(abc.ABC):
    """The pairs of one of asv's environments. `benchmarks` is asv's list of what they measure."""

    sides: tuple[Side, Side]
    benchmarks: Mapping[str, Any]

    @abc.abstractmethod
    def measure(self, judge: Judge, report: Callable[[str], None]) -> None:
        """Take pairs until every case is decided."""

    @abc.abstractmethod
    def document(self, number: int, occasion: Occasion) -> Document:
        """Return the result file of one side so far. `number` is 0 for the base, and 1 for the head."""

    @abc.abstractmethod
    def notes(self) -> list[str]:
        """Return a sentence for each thing that a reader of the verdicts should know."""
