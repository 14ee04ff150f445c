"""When a case of a paired run has had enough pairs."""

from gpukit.report import drift
from gpukit.report.verdicts import PAIRED_LEAST, Change, Verdict

USUAL_PAIRS, MAX_PAIRS, MAX_SECONDS = 20, 60, 120.0
"""A case gets the first many pairs at most. One that by then still looks twice as far off as counts is just noisy,
and goes on to the other two limits."""

PATIENT_PAIRS, HASTY_PAIRS, PATIENT_SECONDS = 10, 3, 20.0
"""A case that shows no sign of a change is left inconclusive after the first many pairs, or after the second many if
they have taken this long."""


def needs_more(change: Change, pairs: int, seconds: float) -> bool:
    """Say whether a case needs another pair. A peer gets one, since the commit has not changed it."""
    if not change.verdict.is_undecided or change.peer or pairs >= MAX_PAIRS:
        return False
    if pairs >= USUAL_PAIRS:
        least = PAIRED_LEAST[change.measure.noise(*filter(None, (change.base, change.head)))]
        is_large = drift.distance(change.ratio or 1) > 2 * least
        return seconds < MAX_SECONDS and is_large and change.verdict is Verdict.UNCONFIRMED
    enough = PATIENT_PAIRS if seconds < PATIENT_SECONDS else HASTY_PAIRS
    return change.verdict is Verdict.UNCONFIRMED or pairs < enough
