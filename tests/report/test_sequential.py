"""The test of a paired run, against numerical integration and simulation."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from gpukit.report.measures import Measure
from gpukit.report.model import Result
from gpukit.report.records import Kernel, Record
from gpukit.report.sequential import PRECISION, Summary, discoveries
from gpukit.report.verdicts import Change, Rules, Verdict, judge


def test_e_value_is_the_likelihood_ratio_of_t_under_a_normal_mixture():
    x = [0.3, 1.1, -0.2, 0.9, 0.5]
    n, t = len(x), stats.ttest_1samp(x, 0).statistic

    def density(effect):
        return stats.nct.pdf(t, n - 1, effect * math.sqrt(n)) * stats.norm.pdf(effect, scale=PRECISION**-0.5)

    expected = integrate.quad(density, -2, 6)[0] / stats.t.pdf(t, n - 1)
    assert math.exp(Summary.of(x, 0).log_e_value) == pytest.approx(expected, rel=1e-4)


@given(st.lists(st.floats(-1, 1), min_size=3, max_size=30))
def test_interval_ends_where_the_e_value_reaches_its_bound(x):
    summary = Summary.of(x, 0.01)
    assert Summary(summary.n, summary.half_width(0.1), summary.squares).log_e_value == pytest.approx(math.log(10))


def test_more_cases_need_more_evidence_and_other_discoveries_help():
    logs = np.log
    assert discoveries({"a": logs(150)}, 0.01) == {"a"}
    assert discoveries({"a": logs(150), "b": 0}, 0.01) == set()
    assert discoveries({"a": logs(150), "b": logs(110)}, 0.01) == {"a", "b"}


def paired(logs, same_code):
    def side(pairs, code):
        record = Record("now", kernels=(Kernel("k", 1, 1.0, code),), pairs=tuple(pairs))
        return Result("K.time_device", (), pairs[0], "1", "", 0, 0, "", None, record=record)

    sides = side([1.0] * len(logs), "old"), side(list(map(math.exp, logs)), "old" if same_code else "new")
    return judge([Change("K", Measure("seconds"), *sides, Verdict.SAME)], Rules())[0]


def runs(draw, same_code, count=300):
    """The last verdict and the number of pairs of each run, which stops as soon as it is decided."""
    rng = random.Random(0)
    for _ in range(count):
        logs = [draw(rng)]
        while (verdict := paired(logs, same_code).verdict).is_undecided and len(logs) < 20:
            logs.append(draw(rng))
        yield verdict, len(logs)


@pytest.mark.parametrize("same_code", [False, True])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.gauss(0, 0.007),
        lambda rng: rng.gauss(0, 0.05),
        lambda rng: 0.012 * (rng.randrange(2) - rng.randrange(2)),
    ],
    ids=["normal", "wide", "two clusters"],
)
def test_looking_after_every_pair_raises_few_false_alarms(draw, same_code):
    assert sum(verdict.is_change for verdict, _ in runs(draw, same_code)) <= 3


@pytest.mark.parametrize("same_code", [False, True])
def test_two_percent_is_found_among_the_usual_noise(same_code):
    assert sum(verdict == "slower" for verdict, _ in runs(lambda rng: rng.gauss(0.02, 0.007), same_code)) >= 285


def test_only_the_same_code_can_stop_at_its_first_quiet_pair():
    assert [paired([0.001], same).verdict for same in (True, False)] == ["no change", "inconclusive"]
    assert paired([0.5], same_code=True).verdict == "unconfirmed"
