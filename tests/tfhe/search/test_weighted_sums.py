from collections import Counter
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpukit import tfhe
from gpukit.tfhe.search import weighted_sums

FACTORS = st.integers(-2, 2) | st.integers(-(2**63), 2**63 - 1)


@given(st.lists(st.lists(st.tuples(st.integers(0, 99), FACTORS), min_size=1, max_size=3), max_size=20))
def test_sums_of_earlier_sums_have_the_weights_of_a_counter(steps):
    made = [(weighted_sums.single(source), {source: 1}) for source in range(-4, 4)]
    with mock.patch.object(weighted_sums, "SHORT", 0):
        for step in steps:
            parts, weights = [(made[-1 - back % len(made)], factor) for back, factor in step], Counter()
            for (_, known), factor in parts:
                weights.update({source: weight * factor for source, weight in known.items()})
            made.append((weighted_sums.add((each, factor) for (each, _), factor in parts), weights))
    unread, expected = set(range(-4, 4)), set(range(-4, 4))
    for each, weights in made[::-1]:
        run = weighted_sums.merged(each)
        assert run.sources.tolist() == sorted(weights)
        assert run.weights.view("u8").tolist() == [weights[source] % 2**64 for source in sorted(weights)]
        signed = dict(zip(run.sources.tolist(), run.weights.tolist(), strict=True))
        inputs = sum(weight**2 for source, weight in signed.items() if source < 0)
        assert weighted_sums.read(each, unread) == (inputs, sum(weight**2 for weight in signed.values()) - inputs)
        expected -= {source for source, weight in weights.items() if weight % 2**64}
        assert unread == expected


def test_running_sum_does_not_merge_all_its_terms_at_each_step(monkeypatch):
    merged, moved = weighted_sums.merged, []
    monkeypatch.setattr(weighted_sums, "SHORT", 4)
    monkeypatch.setattr(
        weighted_sums, "merged", lambda runs: moved.extend(len(r.sources) for r in runs) or merged(runs)
    )
    circuit, n = tfhe.Circuit(), 2048
    total = circuit.input()
    for _ in range(n - 1):
        total = circuit.input() - total
    circuit.output(total)
    assert circuit._readings == [(n, 0, 0)]
    assert n < sum(moved) < 20 * n


@pytest.mark.parametrize("sign", [1, -1])
def test_running_sum_that_is_looked_up_at_each_step_does_not_read_all_its_terms(sign, monkeypatch):
    square, seen = weighted_sums._square, []
    monkeypatch.setattr(weighted_sums, "SHORT", 4)
    monkeypatch.setattr(weighted_sums, "_square", lambda weights: seen.append(len(weights)) or square(weights))
    circuit, n = tfhe.Circuit(), 1024
    total = circuit.input()
    for _ in range(n):
        total = circuit.lookup(total, 1) + sign * total
    assert circuit._readings == [(1, step, 1) for step in range(n)]
    assert len(circuit._unread) == 1
    assert n < sum(seen) < 40 * n
