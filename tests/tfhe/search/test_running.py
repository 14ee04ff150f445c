"""Answers, on the kernels."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest

from gpukit import tfhe
from gpukit.tfhe import noise
from gpukit.tfhe.search import measuring
from tests.tfhe.cases import toy


def wrong_lookups(p, norm, count, device="cuda"):
    """Each looks up a plain message plus `norm` times a bootstrapped 0. Any error changes an identity's result."""
    (client, server), rng = tfhe.keygen(p, seed=0, device=device), np.random.default_rng(0)
    entries, wrong = 2**p.message_bits, 0
    flat_at_one = [0, 0, 0, *rng.integers(1, entries, entries - 3)]  # so that this first lookup is never wrong
    for messages in np.array_split(rng.integers(0, entries, count), -(-count // 20_000)):
        ones = client.encrypt(np.ones_like(messages))
        zeros = server.apply(ones.to_device() if device == "cuda" else ones, flat_at_one)
        noisy = norm * zeros + messages
        sums = tfhe.Ciphertexts(p, client.key_id, noisy.words, bounds=tfhe.Bounds(0, entries - 1, noisy.bounds.std))
        wrong += np.count_nonzero(client.decrypt(server.apply(sums, range(entries))) != messages)
    return wrong


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "norm", "model"), [(2, 1, "gpukit"), (4, 3, "gpukit"), (4, 3, "concrete")])
def test_observed_rate_of_failure_agrees_with_the_model(precision, norm, model):
    """Chance moves the count by 3%, and the key by as much. The FFT errs less than the model allows."""
    solution = tfhe.optimize(precision, norm, failure=0.01, model=model)
    p = solution.parameters()
    wrong, expected = wrong_lookups(p, norm, 100_000), 100_000 * 2 ** noise.failure_log2(p, norm)
    print(f"{solution}: {wrong} wrong of 100,000, and {expected:.0f} expected")
    assert 0.009 < solution.failure <= 0.01
    assert 0.85 * expected - 3 * expected**0.5 < wrong < 1.05 * expected + 3 * expected**0.5


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "log2_norm"), [(2, 2), (2, 24), (3, 8), (5, 12), (6, 0)])
def test_rows_of_the_table_run_at_their_norm(precision, log2_norm):
    """At four sigma, fewer than one of these lookups should be wrong."""
    row = tfhe.parameter_table(precision=precision)[precision, log2_norm]
    assert wrong_lookups(row.parameters(), 2**log2_norm, 5000) <= 2


def test_rate_of_failure_can_be_seen_on_the_cpu():
    p = toy(64, 2, (12, 3), message_bits=4, lwe_dimension=30, lwe_noise=tfhe.Gaussian(2.0**-12), keyswitch_base_log=3)
    p = replace(p, failure=1)
    expected = 3000 * 2 ** noise.failure_log2(p)
    assert expected > 300
    assert wrong_lookups(p, 1, 3000, "cpu") == pytest.approx(expected, 0.2)


@pytest.mark.gpu
@pytest.mark.parametrize(("k", "log"), [*itertools.product(range(1, 7), range(8, 14))])
def test_kernels_cover_the_default_space_up_to_8192(k, log):
    p = toy(2**log, k, [(22, 1), (15, 2), (11, 3)][(k + log) % 3], message_bits=3, lwe_dimension=5)
    (client, server), rng = tfhe.keygen(p, seed=0), np.random.default_rng(0)
    messages, tables = rng.integers(0, 8, 141), rng.integers(0, 8, (141, 8))
    results = server.apply(client.encrypt(messages), tables)
    np.testing.assert_array_equal(client.decrypt(results), tables[np.arange(141), messages])
    # The first step's digits are a table, all at a few frequencies. At N = 8,192 it errs as much as 10 to 40 others.
    assert np.mean(client.noise(results) ** 2) < 1.5 * (1 + 30 / p.steps) * noise.bootstrap_variance(p)


def test_circuit_of_mixed_precisions_runs_with_its_answer(device):
    """The sum is too noisy to be read at the 3 bits of the other lookups."""
    circuit = tfhe.Circuit()
    bit = circuit.lookup(circuit.input(), 3)
    circuit.lookup(circuit.lookup(4 * 1025 * bit, 1), 3)
    client, server = tfhe.keygen(circuit.optimize(failure=1e-7).parameters(), seed=0, device=device)
    messages = np.arange(8).repeat(50 if device == "cuda" else 1)
    odd = server.apply(client.encrypt(messages), lambda m: m % 2)
    chosen = server.apply(4 * 1025 * odd, [2, 5], precision=1)
    assert client.decrypt(server.apply(chosen, lambda m: 7 - m)).tolist() == np.where(messages % 2, 2, 5).tolist()


@pytest.mark.gpu
def test_measured_answer_is_valid_and_no_slower():
    asked = {"failure": 1e-6, "space": tfhe.Space(log2_size=(9, 10), glwe_dimension=(2, 3))}
    counted, measured = tfhe.optimize(2, **asked), tfhe.optimize(2, cost="measured", batch=300, **asked)
    assert counted.cost <= measured.cost <= measuring.SLACK * counted.cost
    assert measured.seconds > 0
    assert measured.speedup >= 1
    assert measured.failure <= 1e-6
    assert wrong_lookups(measured.parameters(), 1, 300) == 0


@pytest.fixture
def clock(monkeypatch):
    """A GPU on which N = 1,024 is ten times as fast as its operations suggest, and keyswitches are next to free."""

    def time_of(p, method):
        each = p.large_dimension * (p.bootstrap_levels + 1) / (10 if p.polynomial_size == 1024 else 1)
        return (method != "keyswitch") * p.steps * each + (method != "bootstrap") * p.keyswitch_key_bytes * 1e-9

    monkeypatch.setattr(measuring, "seconds", lambda trials, batch: [time_of(*trial) for trial in trials])
    monkeypatch.setattr("gpukit.tfhe.search.solver.find_gpu", lambda device: None)
    return lambda solution: time_of(solution.parameters(), "apply")


def test_measuring_ranks_by_the_clock(clock):
    optimize = functools.partial(tfhe.optimize, 2, failure=6.4e-5, model="concrete")
    counted, measured = optimize(), optimize(cost="measured")
    among_the_fast = optimize(space=tfhe.Space(log2_size=10))
    assert (counted.polynomial_size, measured.polynomial_size) == (256, 1024)
    assert measured.lwe_dimension < among_the_fast.lwe_dimension
    assert measured.failure <= 6.4e-5
    assert (measured.seconds, measured.speedup) == (clock(measured), clock(counted) / clock(measured))


def test_measuring_keeps_to_the_demand_of_a_whole_circuit(clock):
    circuit = tfhe.Circuit()
    value = circuit.input()
    for precision in 1, 3, 2, 3:
        value = circuit.lookup(2 ** (7 - precision) * value, precision)
    measured = circuit.optimize(per="circuit", failure=1e-4, cost="measured")
    exactly = tfhe.Space(log2_size=10, glwe_dimension=measured.glwe_dimension, lwe_dimension=measured.lwe_dimension)
    assert replace(measured, seconds=None, speedup=None) == circuit.optimize(per="circuit", failure=1e-4, space=exactly)


def test_measuring_finds_nothing_where_nothing_runs(clock):
    assert tfhe.optimize(10, failure=1e-4) is not None
    assert tfhe.optimize(10, failure=1e-4, cost="measured") is None
