from collections import Counter
from unittest import mock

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
    for each, weights in made:
        run = weighted_sums.merged(each)
        assert run.sources.tolist() == sorted(weights)
        assert run.weights.view("u8").tolist() == [weights[source] % 2**64 for source in sorted(weights)]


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
