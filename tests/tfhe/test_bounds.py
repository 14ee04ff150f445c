"""The public bounds on values and on noise, and the lookups and refusals that follow from them."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpukit
from gpukit import tfhe
from gpukit.tfhe import bounds, noise, reference
from tests.tfhe.cases import TOY, keys

ONE = math.sqrt(noise.bootstrap_variance(TOY))


def placed(ciphertexts, device):
    return ciphertexts.to_device() if device == "cuda" else ciphertexts


def looked_up(messages, table=lambda m: m):
    client, server = keys(TOY)
    return server.apply(client.encrypt(messages), table)


def test_sum_past_the_padding_bit_is_looked_up_as_it_decrypts(device):
    client, server = keys(tfhe.NAMED["4bit"], device)
    total = client.encrypt([9]) + client.encrypt([9])
    assert client.decrypt(server.apply(total, lambda m: m)) == client.decrypt(total) == 2
    assert client.decrypt(server.bootstrap(server.keyswitch(total), lambda m: m)) == 2


@pytest.mark.parametrize("grouping", [1, 2])
def test_any_value_gets_the_entry_of_its_remainder(device, grouping):
    (client, server), (a, b) = keys(replace(TOY, grouping=grouping), device), np.indices((8, 8))
    tables = np.random.default_rng(0).integers(0, 8, (8, 8, 8))
    x, y = (placed(client.encrypt(messages), device) for messages in (a, b))
    for hidden, plain in (x + y, a + b), (x - y, a - b), (5 * x - 3 * y - 7, 5 * a - 3 * b - 7):
        for found in server.apply(hidden, tables), server.bootstrap(server.keyswitch(hidden), tables):
            np.testing.assert_array_equal(client.decrypt(found), tables[a, b, plain % 8])
    halves = server.apply(4 * (x - y), [3, 6], precision=1)
    np.testing.assert_array_equal(client.decrypt(halves), np.where((a - b) % 2, 6, 3))


@pytest.mark.parametrize(
    ("compute", "ends", "bootstraps"),
    [
        (lambda a, b: a + b + 1, (1, 7), 1),
        (lambda a, b: a + b + 2, (2, 8), 2),
        (lambda a, b: a - b + 3, (0, 6), 1),
        (lambda a, b: a - b, (-3, 3), 2),
        (lambda a, b: 7 - a * [2, 1], (1, 7), 1),
        (lambda a, b: a * [-1, 2], (-3, 6), 2),
        (lambda a, b: (a * [-1, 2])[1], (0, 6), 1),
        (lambda a, b: 7 * looked_up([0, 1], lambda m: m % 2), (0, 7), 1),
    ],
)
def test_lookup_takes_a_second_bootstrap_only_where_the_bounds_need_it(compute, ends, bootstraps, monkeypatch):
    (client, server), calls, bootstrap = keys(TOY), [], reference.bootstrap
    x = compute(client.encrypt([0, 1], max=3), client.encrypt([0, 0], max=3))
    monkeypatch.setattr(reference, "bootstrap", lambda *arguments: calls.append(1) or bootstrap(*arguments))
    np.testing.assert_array_equal(client.decrypt(server.apply(x, range(8))), client.decrypt(x))
    assert (x.bounds.low, x.bounds.high, len(calls)) == (*ends, bootstraps)


def test_bound_is_declared_and_never_taken_from_the_messages():
    client, _ = keys(TOY)
    assert client.encrypt([0, 0]).bounds == client.encrypt([3, 7]).bounds
    with pytest.raises(gpukit.ArgumentError, match=r"messages\[1\] is 4, .* from 0 to 3 that max allows"):
        client.encrypt([0, 4], max=3)
    with pytest.raises(gpukit.ArgumentError, match="max must be an integer from 0 to 7"):
        client.encrypt(0, max=8)


def test_out_and_the_batch_that_it_is_a_view_of_get_the_new_bounds(device):
    client, server = keys(TOY, device)
    whole = placed(client.encrypt([1, 1, 1], max=1) + client.encrypt([0, 0, 0], max=0), device)
    earlier, copy = whole[1], whole + 0
    server.apply(whole[1:], lambda m: 7 * m % 8, out=whole[1:])
    assert [x.bounds.high for x in (whole[0], earlier, whole, copy)] == [1, 7, 7, 1]
    assert client.decrypt(server.apply(whole + 2, range(8))).tolist() == [3, 1, 1]
    server.apply(copy, [5] * 8, out=copy.words)
    assert copy.bounds.low == 5


@pytest.mark.gpu
def test_table_on_the_gpu_counts_modulo_the_messages():
    client, server = keys(TOY, "cuda")
    first = server.apply(client.encrypt(range(8)), gpukit.to_device(np.arange(8) * 3 - 9))
    np.testing.assert_array_equal(client.decrypt(server.apply(first, range(8))), (np.arange(8) * 3 - 9) % 8)


@pytest.mark.parametrize(
    ("compute", "norm"),
    [
        (lambda a, b: 3 * a - 4 * b, 5),
        (lambda a, b: a + a, 2),
        (lambda a, b: (a + b) - a, 1),
        (lambda a, b: (a + b) + (a - b), 2),
        (lambda a, b: sum(sum(a)), 3),
        (lambda a, b: a[:, 0] + a[:, 1], 2**0.5),
        (lambda a, b: (a + a[::-1])[0], 2**0.5),
        (lambda a, b: (a + a[::-1])[1], 2),
        (lambda a, b: (a + 0)[[1, 1]][0] - a[1], 0),
    ],
)
def test_weights_of_one_source_are_added_before_they_are_squared(compute, norm):
    a, b = looked_up(np.zeros((2, 3, 3), int))
    assert compute(a, b).bounds.std == pytest.approx(norm * ONE, rel=1e-9, abs=0)


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99), st.integers(-2, 2), st.permutations(range(3)))))
def test_bounds_are_those_of_the_weights_on_the_sources(steps):
    client, _ = keys(TOY)
    values = [(client.encrypt([0, 3, 7]), np.eye(3, 6, 3 * i)) for i in range(2)]
    for i, j, factor, order in steps[:12]:
        (a, of_a), (b, of_b) = values[i % len(values)], values[j % len(values)]
        values.append((a + factor * b[order], of_a + factor * of_b[order]))
    for hidden, weights in zip(*values[-1], strict=True):
        assert hidden.bounds.std**2 == pytest.approx(weights @ weights * TOY.glwe_noise.variance, rel=1e-9, abs=1e-50)
        assert hidden.bounds.low <= weights @ [0, 3, 7, 0, 3, 7] <= hidden.bounds.high


@pytest.mark.parametrize("small", [False, True])
def test_words_without_bounds_are_taken_for_a_lookups_result(small):
    _, server = keys(TOY)
    known = server.keyswitch(looked_up(1)) if small else looked_up(1)
    assumed = tfhe.Ciphertexts(TOY, known.key_id, known.words, small=small).bounds
    assert (assumed.low, assumed.high, assumed.std) == (0, 15, pytest.approx(known.bounds.std, rel=1e-9, abs=0))


def test_very_long_sum_is_bounded_in_parts(monkeypatch):
    monkeypatch.setattr(bounds, "MAX_SOURCES", 8)
    assert 18**0.5 * ONE < sum(looked_up([0] * 18)).bounds.std == pytest.approx(6 * ONE, rel=1e-9, abs=0)


def test_bound_on_the_noise_is_what_is_measured():
    client, server = keys(replace(TOY, lwe_noise=tfhe.TUniform(45)))
    a, b = (client.encrypt(np.zeros(2000, int)) for _ in range(2))
    total, packer = 2**30 * (a + a - 3 * b), client.packing_key("cpu", base_log=12, levels=1)
    for x in total, server.keyswitch(total), packer.pack(total[:1000]):
        assert np.mean(client.noise(x) ** 2) ** 0.5 == pytest.approx(x.bounds.std, rel=0.1, abs=0)


def test_noise_that_would_give_rubbish_is_refused_with_a_remedy(device):
    client, server = keys(tfhe.NAMED["4bit"], device)
    one = placed(server.apply(client.encrypt([1]), lambda m: m % 2), device)
    with pytest.raises(gpukit.ArgumentError, match=r"neither decrypted nor looked up: .*allow 2\^-64.*smaller weights"):
        one * 5000
    with pytest.raises(gpukit.ArgumentError, match="cannot be decrypted"):
        client.decrypt(one * 201)
    assert client.decrypt(one * 35) == 3
    with pytest.raises(gpukit.ArgumentError, match="looked up after a bootstrap to clear the padding bit"):
        server.apply(one * 35, abs)
    assert client.decrypt(server.apply(one * 200, [4, 9], precision=1)) == 9


def test_lookup_is_refused_exactly_where_the_model_passes_the_rate_of_its_parameters():
    client, server = keys(replace(TOY, failure=2 ** noise.failure_log2(TOY, 100)))
    zero = server.apply(client.encrypt(0), [0] * 8)
    assert client.decrypt(server.apply(100 * zero + 5, range(8))) == 5
    for look_up in server.apply, lambda x, table: server.bootstrap(server.keyswitch(x), table):
        with pytest.raises(gpukit.ArgumentError, match="cannot be looked up: with its noise"):
            look_up(101 * zero, abs)


def test_answer_of_the_optimiser_allows_the_norm_that_it_was_asked_for():
    client, server = keys(tfhe.optimize(1, norm=5, failure=1e-6).parameters())
    a, b = server.apply(client.encrypt([0, 1]), [0, 0])
    assert client.decrypt(server.apply(3 * a + 4 * b + 1, [1, 0])) == 0
    with pytest.raises(gpukit.ArgumentError, match="allow 1e-06"):
        server.apply(3 * a + 4 * a, [1, 0])


def test_set_or_packing_key_that_is_too_noisy_by_itself_is_named():
    client, server = keys(replace(TOY, message_bits=6))
    with pytest.raises(gpukit.ArgumentError, match="these parameters are too noisy for any such lookup"):
        server.apply(client.encrypt(0), abs)
    with pytest.raises(gpukit.ArgumentError, match="packing key with more levels"):
        client.packing_key("cpu", base_log=4, levels=1).pack(client.encrypt(0))
