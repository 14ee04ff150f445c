import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpukit
from gpukit import tfhe
from gpukit.tfhe import noise, parameters, reference, tuning
from tests.tfhe.cases import SHAPES, TOY, keys, random_words, toy


def every_message_through_random_tables(client, server, repeats):
    entries, rng = 2**client.parameters.message_bits, np.random.default_rng(repeats)
    messages = np.tile(np.arange(entries), repeats)
    tables = rng.integers(0, entries, (messages.size, entries))
    results = server.apply(client.encrypt(messages), tables)
    np.testing.assert_array_equal(client.decrypt(results), tables[np.arange(messages.size), messages])
    return results


@pytest.mark.parametrize("name", SHAPES)
def test_any_words_turn_the_table_by_exactly_their_switched_phase(device, name):
    """With an entry for nearly every coefficient, the result says how far the table was turned."""
    size = SHAPES[name].polynomial_size
    p = replace(SHAPES[name], message_bits=min(size.bit_length() - 1, 9), failure=1)
    (client, server), entries = keys(p, device), 2**p.message_bits
    spelt = client._small.reshape(p.steps, p.grouping).astype(int) @ 2 ** np.arange(p.grouping)
    for count in [1, 3, 67, 301] if device == "cuda" else [3]:
        words, table = random_words(count, count, p.lwe_dimension + 1), np.random.default_rng(0).permutation(entries)
        degrees, bodies = reference.switch_modulus(words, p, entries)
        places = (bodies - degrees[:, np.arange(p.steps), spelt].sum(axis=1)) % (2 * size) * entries // size
        unchecked = tfhe.Ciphertexts(p, client.key_id, words, small=True, bounds=tfhe.Bounds(0, 0, 0))
        results = server.bootstrap(unchecked, table)
        expected = np.where(places < entries, 1, -1) * table[places % entries] % entries
        np.testing.assert_array_equal(client.decrypt(results), expected)
        # The first step transforms a table and not random digits, which can err as much as 20 other steps.
        bound = (1 + 20 / p.steps) * noise.bootstrap_variance(p)
        assert np.mean(client.noise(results) ** 2) < (1.5 if count > 100 else 20) * bound


@pytest.mark.parametrize("name", tfhe.NAMED)
@pytest.mark.gpu
def test_named_set_looks_up_every_message_with_the_models_noise(name):
    p = tfhe.Parameters.named(name)
    client, server = tfhe.keygen(p, seed=0)
    every_message_through_random_tables(client, server, 1)
    results = every_message_through_random_tables(client, server, 1 + (4096 >> p.message_bits))
    ratio = np.mean(client.noise(results) ** 2) / noise.bootstrap_variance(p)
    print(f"{name}: {ratio:.3f} of the model's variance")
    assert 0.5 < ratio < 1.15
    assert server.device_bytes < 1.01 * (p.keyswitch_key_bytes + p.bootstrap_key_bytes)

    # The reference has the same keys, and gives the same words until its floats come in.
    on_cpu, small = server.to("cpu"), server.keyswitch(results[:2])
    np.testing.assert_array_equal(small.words, on_cpu.keyswitch(results[:2]).words)
    np.testing.assert_array_equal(*(client.decrypt(key.bootstrap(small, lambda m: m ^ 1)) for key in (server, on_cpu)))


@pytest.mark.parametrize("max_shared", [64 * 1024, 227 * 1024])
def test_every_size_within_the_limits_has_a_block_that_fits(max_shared):
    for size, k, room in itertools.product([2**log for log in range(4, 15)], range(1, 9), tuning.SmsPerCiphertext):
        if parameters.is_covered(k, size):
            shape = tuning.choose(p := toy(size, k), room, max_shared)
            assert shape.threads(p) <= 1024
            assert shape.in_shared == (shape.workspace_bytes(p) <= max_shared)


@pytest.mark.gpu
@pytest.mark.parametrize("tuned", [shape for shape in tuning._TUNED if not shape[-1]], ids=str)
def test_tuned_shape_is_right_for_few_ciphertexts_and_for_many(tuned):
    k, size, levels, bits, _ = tuned
    split = (20, 1) if levels == 1 else (12, 2) if bits == 32 else (16, 2)
    client, server = tfhe.keygen(p := toy(size, k, split, message_bits=2), seed=0)
    assert 8 * tuning.word_type(p).itemsize == bits
    for repeats in 1, 25, 151:
        every_message_through_random_tables(client, server, repeats)


@pytest.mark.gpu
@pytest.mark.parametrize("steps", [tuning.PIECE_STEPS + 1, 3 * tuning.PIECE_STEPS])
def test_rotation_that_is_cut_into_pieces_gives_the_words_of_a_whole_one(steps):
    """Both batches take the same kernel, and only the larger has more than one wave."""
    (client, server), sms = (
        keys(toy(2048, 1, (23, 1), lwe_dimension=steps), "cuda"),
        gpukit.runtime.device().multiprocessors,
    )
    small = server.keyswitch(client.encrypt(np.arange(5 * sms + 1) % 2))
    whole = server.bootstrap(small[-sms - 1 :], [1, 0])
    np.testing.assert_array_equal(server.bootstrap(small, [1, 0]).words[-sms - 1 :], whole.words)


def test_real_parameters_work(device):
    client, server = keys(tfhe.Parameters.named("4bit"), device)
    squares = server.apply(client.encrypt(range(16)), lambda m: m * m % 16)
    assert client.decrypt(squares).tolist() == [m * m % 16 for m in range(16)]


def test_chain_of_100_bootstraps_stays_right(device):
    client, server = keys(tfhe.Parameters.named("4bit") if device == "cuda" else TOY, device)
    entries, rng = 2**client.parameters.message_bits, np.random.default_rng(0)
    messages = np.arange(entries)
    ciphertexts = client.encrypt(messages)
    for _ in range(100):
        table = rng.permutation(entries)
        ciphertexts, messages = server.apply(ciphertexts, table), table[messages]
    np.testing.assert_array_equal(client.decrypt(ciphertexts), messages)


@pytest.mark.gpu
def test_100_000_bootstraps_are_all_right():
    """The second half takes the results of the first, so it starts from their noise."""
    (client, server), rng = keys(tfhe.Parameters.named("4bit"), "cuda"), np.random.default_rng(0)
    messages = rng.integers(0, 16, 50_000)
    ciphertexts = client.encrypt(messages).to_device()
    for _ in range(2):
        tables = rng.integers(0, 16, (messages.size, 16))
        ciphertexts, messages = server.apply(ciphertexts, tables), tables[np.arange(messages.size), messages]
        np.testing.assert_array_equal(client.decrypt(ciphertexts), messages)


@pytest.mark.parametrize(
    "p",
    [
        toy(256, 2, (10, 2), glwe_noise=tfhe.TUniform(34)),
        toy(256, 2, (8, 2), glwe_noise=tfhe.Gaussian(2.0**-29), grouping=3),
        toy(256, 2, (14, 1), lwe_dimension=48, grouping=2),
    ],
    ids=["from the key", "from multi-bit keys", "from rounding"],
)
def test_noise_matches_the_model_where_floats_add_none(device, p):
    """The first step starts from a table, whose digits are small and exact, so it adds next to nothing."""
    client, server = keys(replace(p, message_bits=3, failure=1), device)
    variance = np.mean(client.noise(every_message_through_random_tables(client, server, 150)) ** 2)
    assert variance / noise.bootstrap_variance(p) == pytest.approx(1 - 1 / p.steps, 0.15)


def test_table_may_be_functions_or_values_for_all_or_for_each(device):
    client, server = keys(TOY, device)
    ciphertexts = client.encrypt([5, 5, 2])
    for table, expected in [
        (lambda m: m > 3, [1, 1, 0]),
        (range(7, -1, -1), [2, 2, 5]),
        ([lambda m: m, lambda m: m // 2, [7] * 8], [5, 2, 7]),
        (np.eye(8, dtype=np.uint8)[:, :3].T, [0, 0, 1]),
    ]:
        assert client.decrypt(server.apply(ciphertexts, table)).tolist() == expected


@pytest.mark.parametrize("shape", [(), (0,), (1,), (2, 0), (2, 3)])
def test_batch_keeps_its_shape(device, shape):
    (client, server), rng = keys(TOY, device), np.random.default_rng(0)
    messages, tables = rng.integers(0, 8, shape), rng.integers(0, 8, (*shape, 8))
    found = client.decrypt(server.apply(client.encrypt(messages), tables))
    np.testing.assert_array_equal(found, np.take_along_axis(tables, messages[..., None], -1)[..., 0], strict=True)


def test_result_may_replace_the_input(device):
    client, server = keys(TOY, device)
    ciphertexts = client.encrypt([1, 2])
    assert server.apply(ciphertexts, lambda m: 7 - m, out=ciphertexts).words is ciphertexts.words
    assert client.decrypt(ciphertexts).tolist() == [6, 5]


@settings(max_examples=25)
@given(data=st.data())
def test_lookup_of_a_weighted_sum(device, data):
    client, server = keys(TOY, device)
    a, b = data.draw(st.integers(0, 2)), data.draw(st.integers(0, 1))
    table = data.draw(st.lists(st.integers(0, 7), min_size=8, max_size=8))
    assert client.decrypt(server.apply(3 * client.encrypt(a) - client.encrypt(b) + 1, table)) == table[3 * a - b + 1]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (lambda m: m * m, r"table\[7\] is 49, which is out of the range from 0 to 7 that 3 bits have"),
        (lambda m: m / 2, "table must hold integers, not float64"),
        (lambda m: None, "table must hold integers, not object"),
        ([0] * 7, r"table must be a function, or have the shape \(8,\), or \(2, 8\) to give each .*; not \(7,\)"),
        ([abs] * 3, r"not \(3, 8\)"),
        ([abs, [1]], "table is not an array of numbers"),
        ("table", "table must hold integers"),
    ],
)
def test_bad_table_is_refused(table, message):
    client, server = keys(TOY)
    with pytest.raises(gpukit.ArgumentError, match=message):
        server.apply(client.encrypt([0, 1]), table)


@pytest.mark.parametrize("precision", [1, 2, 3])
def test_lookup_of_fewer_bits_has_the_wider_margin_on_both_sides(device, precision):
    (client, server), entries = keys(TOY, device), 2**precision
    messages, table = np.arange(entries).repeat(2), np.arange(7, 7 - entries, -1)
    ciphertexts = client.encrypt(messages << (3 - precision))
    ciphertexts.words[:, -1] += (np.tile([-0.7, 0.7], entries) * 2.0 ** (62 - precision)).astype(int).view("u8")
    np.testing.assert_array_equal(
        client.decrypt(server.apply(ciphertexts, table, precision=precision)), table[messages]
    )
    with pytest.raises(gpukit.ArgumentError, match="precision must be an integer from 1 to 3"):
        server.apply(ciphertexts, table, precision=4)
