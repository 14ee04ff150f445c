from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import gpukit
from gpukit import tfhe
from gpukit.tfhe.search import circuit as module
from tests.tfhe.search import brute
from tests.tfhe.search.cases import around, failures


def after_one_lookup(build, precision=4):
    """The answer for a lookup in what `build` makes of two results, without its cost."""
    circuit = tfhe.Circuit()
    a, b = (circuit.lookup(circuit.input(), 1) for _ in range(2))
    circuit.lookup(build(a, b), precision)
    return replace(circuit.optimize(), cost=0)


def test_weights_of_one_source_are_added_before_they_are_squared():
    def diamond(a, b):
        return (3000 * a + b) + (1000 * a - b)

    assert after_one_lookup(diamond) == after_one_lookup(lambda a, b: 4000 * a + 0 * b)
    assert after_one_lookup(lambda a, b: 3000 * a + 4000 * b) == after_one_lookup(lambda a, b: 5000 * a + 0 * b)
    assert after_one_lookup(diamond).failure != after_one_lookup(lambda a, b: 3000 * a + 1000 * b).failure


def test_noise_that_cancels_is_free():
    assert after_one_lookup(lambda a, b: (2**40 * a + b) - a * 2**40) == after_one_lookup(lambda a, b: b)


def test_operators_take_plain_integers():
    assert after_one_lookup(lambda a, b: 7 - (np.int64(500) * -a + 1) + sum([b, b])) == after_one_lookup(
        lambda a, b: 500 * a + 2 * b
    )


@pytest.mark.parametrize("per", ["lookup", "circuit"])
def test_default_fails_once_in_2_to_the_128_on_gpukits_kernels(per):
    circuit = tfhe.Circuit()
    circuit.lookup(3 * circuit.lookup(circuit.input(), 4), 4)
    assert -130 < tfhe.noise.failure_log2(circuit.optimize(per=per).parameters(), 3) <= -128


def test_shared_input_is_noisier_than_two():
    def answer(a, b, shared):
        circuit = tfhe.Circuit()
        x = circuit.input()
        circuit.lookup(circuit.sum([x, x if shared else circuit.input()], [a << 41, b << 41]), 2)
        return circuit.optimize(failure=1e-4, space=tfhe.Space(log2_size=11, glwe_dimension=1))

    assert answer(3, 4, shared=True) == answer(7, 0, shared=False)
    assert answer(3, 4, shared=False) == answer(5, 0, shared=True)
    assert answer(3, 4, shared=True).cost > answer(3, 4, shared=False).cost


def test_each_lookup_has_its_own_precision():
    def cost(after_large_sum, last):
        circuit = tfhe.Circuit()
        first = circuit.lookup(circuit.input(), 6)
        circuit.lookup(circuit.lookup(2**14 * first, after_large_sum), last)
        solution = circuit.optimize()
        assert solution.precision == 6
        return solution.cost

    assert cost(1, 6) < cost(6, 1) == cost(6, 6)


def test_result_that_nothing_reads_can_still_be_decrypted():
    circuit = tfhe.Circuit()
    circuit.lookup(circuit.input(), 3)
    solution = circuit.optimize()
    _, (variance, _), _ = brute.steps_of(solution)
    assert 4**2 * variance <= 4.0**-5


@st.composite
def circuits(draw):
    """With its readings, its lookups and its terms, which are worked out with dictionaries."""
    circuit, nodes, readings, unread, terms = tfhe.Circuit(), [], [], set(), 0

    def read(weights, bits):
        squares = (sum(w**2 for (kind, _), w in weights.items() if kind == wanted) for wanted in ("input", "lookup"))
        readings.append((*squares, bits))
        unread.difference_update(source for source, weight in weights.items() if weight)

    kinds = [
        "input",
        "lookup",
        *draw(st.lists(st.sampled_from(["input", "sum", "sum", "lookup", "output"]), max_size=9)),
    ]
    for place, kind in enumerate([*kinds, "sum", "lookup"]):
        if kind == "input":
            nodes.append((circuit.input(), {(kind, place): 1}))
        elif kind == "sum":
            parts = draw(st.lists(st.tuples(st.sampled_from(nodes), st.integers(-40, 40)), min_size=1, max_size=3))
            total = Counter()
            for (_, weights), factor in parts:
                total.update({source: factor * weight for source, weight in weights.items()})
            nodes.append((circuit.sum([value for (value, _), _ in parts], [factor for _, factor in parts]), total))
            terms += len(parts)
        else:
            value, weights = draw(st.sampled_from(nodes[::-1]))
            read(weights, bits := draw(st.integers(1, 5)) if kind == "lookup" else 0)
            if bits:
                nodes.append((circuit.lookup(value, bits), {(kind, place): 1}))
                unread.add((kind, place))
            else:
                circuit.output(value)
    greatest = max(bits for *_, bits in readings)
    listed = [(a, b, bits > 0, bits or greatest) for a, b, bits in readings + [(0, 1, 0)] * len(unread)]
    return circuit, listed, sum(switches for _, _, switches, _ in listed), terms


@settings(max_examples=25, deadline=None)
@given(circuits(), failures, st.sampled_from(["lookup", "circuit"]))
def test_answer_is_the_best_of_all(drawn, failure, per):
    circuit, *work = drawn
    free = circuit.optimize(failure=failure, per=per, model="concrete")
    event(f"solved: {free is not None}")
    space = around(free or tfhe.optimize(8, failure=1e-4), 1)
    found = circuit.optimize(failure=failure, per=per, space=space, model="concrete")
    assert found == free
    expected = found and pytest.approx((found.cost, found.failure), rel=1e-9, abs=0)
    assert brute.lookups(space, 128, failure, *work, per == "circuit") == expected


@pytest.mark.parametrize("per", ["lookup", "circuit"])
def test_lookups_that_pull_different_ways_are_all_satisfied(per):
    """One needs a quiet bootstrap, one quiet switches, and one a quiet input."""
    circuit = tfhe.Circuit()
    first = circuit.lookup(circuit.input(), 5)
    circuit.lookup(circuit.sum([first], [3000], terms=0), 1)
    circuit.lookup(circuit.sum([circuit.input()], [2**43], terms=0), 2)
    found = circuit.optimize(per=per, failure=1e-6, model="concrete")
    readings = [(1, 0, 1, 5), (0, 3000**2, 1, 1), (2.0**86, 0, 1, 2), (0, 1, 0, 5), (0, 1, 0, 5)]
    expected = brute.lookups(around(found), 128, 1e-6, readings, 3, 0, per == "circuit")
    assert expected == pytest.approx((found.cost, found.failure), rel=1e-9, abs=0)


def test_whole_circuit_of_10_000_nodes_shares_out_its_failure():
    circuit = tfhe.Circuit()
    value = circuit.input()
    for _ in range(5000):
        value = circuit.lookup(100 * value, 3)
    whole, each = circuit.optimize(failure=0.01, per="circuit"), circuit.optimize(failure=1 - 0.99 ** (1 / 4999))
    assert repr(circuit) == "<Circuit: 10,001 nodes, 5,000 lookups>"
    assert replace(whole, failure=0) == replace(each, failure=0)
    assert whole.failure == pytest.approx(1 - (1 - each.failure) ** 4999, 1e-3)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda c, x: c.optimize(), "the circuit has no lookup"),
        (lambda c, x: c.lookup(x, 17), "precision must be an integer from 1 to 16"),
        (lambda c, x: c.lookup(3, 4), "a value must be Value, not int"),
        (lambda c, x: x + tfhe.Circuit().input(), "belongs to another circuit"),
        (lambda c, x: x * x, "a product needs lookups"),
        (lambda c, x: x * 0.5, "a weight must be an integer"),
        (lambda c, x: x * 2**63, "a weight must be an integer"),
        (lambda c, x: x + 0.5, "the other operand must be"),
        (lambda c, x: c.sum([]), "a sum needs values"),
        (lambda c, x: c.sum(x), "values must be a list, not Value"),
        (lambda c, x: c.sum([x, x], [1]), "a weight for each, not 2 and 1"),
        (lambda c, x: c.optimize(per="gate"), "per must be 'lookup' or 'circuit'"),
        (lambda c, x: (c.lookup(x, 1), c.optimize(per="circuit", failure=0.2)), r"from 2\*\*-128 to 0.1"),
    ],
)
def test_bad_circuit_is_refused(act, message):
    circuit = tfhe.Circuit()
    with pytest.raises(gpukit.ArgumentError, match=message):
        act(circuit, circuit.input())


def test_circuit_at_its_limit_refuses_more_and_stays_whole(monkeypatch):
    monkeypatch.setattr(module, "MAX_NODES", 2)
    circuit = tfhe.Circuit()
    result = circuit.lookup(circuit.input(), 2)
    before = circuit.optimize()
    for act in circuit.input, lambda: 2**20 * result, lambda: circuit.lookup(result, 8):
        with pytest.raises(gpukit.ArgumentError, match="a circuit may have 2 nodes"):
            act()
    assert circuit.optimize() == before
