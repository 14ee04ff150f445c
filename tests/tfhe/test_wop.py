"""The lookup without padding."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpukit
from gpukit import tfhe
from gpukit.bench import audit
from gpukit.tfhe import encryption, noise, tuning
from gpukit.tfhe.parameters import MODULI
from gpukit.tfhe.randomness import Randomness
from gpukit.tfhe.wop import residues
from tests.support import Graph, overwrite
from tests.tfhe.cases import TOY, WOP, keys


def random_lookups(client, server, count, seed=0, shared=True):
    """The first messages are the two ends."""
    entries, rng = 2**client.parameters.message_bits, np.random.default_rng(seed)
    messages, tables = rng.integers(0, entries, count), rng.integers(0, entries, (1 if shared else count, entries))
    messages[:2] = [entries - 1, 0][:count]
    results = server.apply(client.encrypt(messages), tables[0] if shared else tables)
    np.testing.assert_array_equal(client.decrypt(results), tables[np.arange(count) % len(tables), messages])
    return results


@pytest.mark.parametrize("bits", MODULI)
def test_every_precision_looks_up(device, bits):
    client, server = keys(replace(WOP, message_bits=bits), device)
    random_lookups(client, server, 1 if device == "cpu" and bits > 9 else 5, shared=bits % 2)


@pytest.mark.parametrize("modulus", sorted({q for moduli in MODULI.values() for q in moduli}))
def test_residue_is_read_despite_an_error_of_twice_the_models_margin(modulus):
    """The error is that of the lowest bit, which has been multiplied up to the top of the word."""
    p = replace(WOP, message_bits=next(bits for bits in MODULI if modulus in MODULI[bits]))
    place = p.moduli.index(modulus)
    bits, below = p.residue_bits[place], sum(p.residue_bits[:place])
    scaled = np.arange(modulus)[:, None] * 2**bits / modulus + 2 * np.linspace(-0.99, 0.99, 9) / (2 * modulus)
    indices = (np.rint(scaled) if modulus == 2**bits else np.floor(scaled)).astype(int) % 2**bits
    assert (residues.classes(p)[indices << below] % modulus == np.arange(modulus)[:, None]).all()


def test_every_message_is_read_at_the_edge_of_the_models_margin(device):
    (client, server), messages = keys(replace(WOP, polynomial_size=256), device), np.arange(32) // 2
    ciphertexts = client.encrypt(messages)
    ciphertexts.words[..., -1] += (np.tile([-1, 1], 16)[:, None] * 2.0**64 / 28 / [1, 2, 4]).astype("i8").view("u8")
    assert client.decrypt(server.apply(ciphertexts, lambda m: 15 - m)).tolist() == (15 - messages).tolist()


@settings(max_examples=15)
@given(data=st.data())
def test_lookup_of_a_weighted_sum_wraps_as_any_other(device, data):
    client, server = keys(WOP, device)
    a, b, plain = data.draw(st.integers(0, 7)), data.draw(st.integers(0, 15)), data.draw(st.integers(-15, 15))
    table = data.draw(st.lists(st.integers(0, 15), min_size=16, max_size=16))
    x, y = client.encrypt([a, 7], max=7), client.encrypt([b, 0])
    total = np.array([3, -3]) * (x.to_device() if device == "cuda" else x) - y + plain
    for each, expected in zip(total, [3 * a - b + plain, -21 + plain], strict=True):
        assert client.decrypt(each) == expected % 16
        assert client.decrypt(server.apply(each, table)) == table[expected % 16]


def test_results_are_looked_up_again_in_place_and_go_through_files(device, tmp_path):
    client, server = keys(WOP, device)
    server.save(tmp_path / "server")
    client.encrypt([[3, 4]]).save(tmp_path / "question")
    server, x = tfhe.ServerKey.load(tmp_path / "server", "cpu").to(device), tfhe.Ciphertexts.load(tmp_path / "question")
    for _ in range(3):
        server.apply(x, lambda m: (5 * m + 1) % 16, out=x)
    assert client.decrypt(x[..., ::-1]).tolist() == [[3, 6]]
    assert client.decrypt(server.apply(x[:0], abs)).shape == (0, 2)


@pytest.mark.parametrize(
    ("change", "least"),
    [
        ({"circuit_levels": 3, "circuit_base_log": 4}, 0.7),
        ({"packing_base_log": 12}, 0.4),
        ({"bootstrap_levels": 2}, 0.3),
    ],
    ids=["from rounding", "from packing", "from bootstraps"],
)
def test_noise_matches_the_model(device, change, least):
    """The model gives every row of a selector the noise of those of the mask. And the first products, of a table with
    no mask, add less."""
    client, server = keys(p := replace(WOP, failure=1, **change), device)
    ratio = np.mean(client.noise(random_lookups(client, server, 100)) ** 2) / noise.lookup_variance(p)
    assert least < ratio < 1.15


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda c, s, x: s.apply(x + x + x, abs), "may be from 0 to 45, and the residues tell only 42 values apart"),
        (lambda c, s, x: c.decrypt(x - 2 * x), "cannot be decrypted: their values may be from -30 to 15"),
        (lambda c, s, x: s.apply(s.apply(x, [0] * 16) * 20, abs), "cannot be looked up: with its noise"),
        (lambda c, s, x: s.keyswitch(x), "WoP-PBS, which has `apply` but no separate keyswitch"),
        (lambda c, s, x: s.bootstrap(x, abs), "no separate bootstrap"),
        (lambda c, s, x: s.apply(x, abs, precision=2), "no precision="),
        (lambda c, s, x: c.packing_key("cpu"), "no packing"),
        (lambda c, s, x: replace(TOY, circuit_levels=2), "circuit_base_log must be an integer from 1 to 32, not None"),
        (lambda c, s, x: replace(WOP, grouping=3), "WoP-PBS needs a grouping of 1"),
        (lambda c, s, x: replace(WOP, message_bits=17), "message_bits must be an integer from 1 to 16"),
        (lambda c, s, x: tfhe.ServerKey(WOP, c.key_id, s.keyswitch_key, s.bootstrap_key, "cpu"), "circuit_key must be"),
    ],
)
def test_mistake_is_named(mistake, message):
    client, server = keys(WOP)
    with pytest.raises(gpukit.ArgumentError, match=message):
        mistake(client, server, client.encrypt(1))


def test_every_row_of_the_table_gives_parameters_that_allow_its_lookup():
    rows = {case: row for case, row in tfhe.parameter_table("wop").items() if row}
    assert {bits for bits, _ in rows} == set(MODULI)
    for (_, log2_norm), row in rows.items():
        p = row.parameters()
        assert noise.weakness(p) is None
        assert noise.failure_log2(p, 2**log2_norm) <= math.log2(row.failure)


@pytest.mark.gpu
@pytest.mark.parametrize("levels", [*itertools.pairwise([1, 4, 5, 6, 7, 8, 9, 14, 21, 23, 44, 45, 65])], ids=str)
def test_every_row_of_the_table_runs_a_lookup_at_its_norm(levels):
    """The rows are shared out by their bootstrap's levels. They take their small secrets from the start of one, so that
    the large keys are made once for each decomposition. The input is a message, plus the norm times a looked-up 0."""
    random, rng = Randomness(0), np.random.default_rng(0)
    table = tfhe.parameter_table("wop").items()
    rows = [(w, row.parameters()) for (_, w), row in table if row and levels[0] <= row.bootstrap_levels < levels[1]]
    [(k, size)] = {(p.glwe_dimension, p.polynomial_size) for _, p in rows}
    small, large, made = random.bits(max(p.lwe_dimension for _, p in rows)), random.bits(k, size), {}

    def ggsws(bits, *split):
        if (len(bits), split) not in made:
            made[len(bits), split] = encryption.ggsw(encryption.gadget(bits, *split), large, p.glwe_noise, random)
        return made[len(bits), split]

    for log2_norm, p in rows:
        own, entries = small[: p.lwe_dimension], 2**p.message_bits
        client = tfhe.ClientKey(p, "00" * 16, own, large)
        rotating = ggsws(small, p.bootstrap_base_log, p.bootstrap_levels)[: len(own), None]
        packing = ggsws(large.ravel(), p.packing_base_log, p.packing_levels)
        server = tfhe.ServerKey(
            p, "00" * 16, encryption.keyswitch_key(p, own, large, random), rotating, circuit_key=packing
        )
        messages, values = rng.integers(0, entries, 2), rng.permutation(entries)
        noisy = 2**log2_norm * server.apply(client.encrypt(messages), np.zeros(entries, int)) + messages
        np.testing.assert_array_equal(client.decrypt(server.apply(noisy, values)), values[messages], err_msg=repr(p))
    print(f"{len(rows)} rows")


@pytest.mark.gpu
@pytest.mark.parametrize("bits", [2, 8, 16])
def test_default_answer_has_the_models_noise(bits):
    p = tfhe.optimize(bits, kind="wop").parameters()
    assert noise.failure_log2(p) <= -128
    client, server = tfhe.keygen(p, seed=0)
    errors = client.noise(results := random_lookups(client, server, 1000))
    ratio, kurtosis = np.mean(errors**2) / noise.lookup_variance(p), np.mean(errors**4) / np.mean(errors**2) ** 2
    print(f"{bits} bits: {ratio:.2f} of the model's variance, and a kurtosis of {kurtosis:.1f}")
    assert 0.25 < ratio < 1.15
    again = server.apply(results.to_device(), lambda m: m // 2)
    np.testing.assert_array_equal(client.decrypt(again), client.decrypt(results) // 2)


@pytest.mark.gpu
@pytest.mark.parametrize("shared", [True, False])
def test_batch_that_outgrows_the_scratch_goes_in_rounds(shared, monkeypatch):
    monkeypatch.setattr(tuning, "PROGRAM_BYTES", 2**22)
    assert random_lookups(*keys(replace(WOP, message_bits=9), "cuda"), 301, shared=shared).size == 301


@pytest.mark.gpu
def test_warm_call_neither_allocates_nor_synchronises_and_can_be_replayed():
    (client, server), stream = keys(replace(WOP, message_bits=8), "cuda"), gpukit.Stream()
    source, table = client.encrypt([0] * 3).to_device(), gpukit.to_device(np.arange(256) ^ 0x155)
    result = server.apply(source, table, stream=stream)
    with audit() as counts:
        server.apply(source, table, out=result, stream=stream)
    assert (counts.allocations, counts.frees, counts.syncs) == (0, 0, 0)
    with Graph(stream) as graph:
        server.apply(source, table, out=result, stream=stream)
    overwrite([source.words], [client.encrypt([0, 7, 255]).words])
    graph.replay()
    assert client.decrypt(result).tolist() == [0x55, 0x52, 0xAA]
