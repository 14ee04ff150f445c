"""Parameters, randomness, encryption and the arithmetic that needs no key."""

import os
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gpukit
from gpukit import tfhe
from gpukit.tfhe.randomness import Randomness
from tests.support import python
from tests.tfhe.cases import TOY, keys


def test_named_sets_are_the_published_ones():
    def row(p):
        noises = p.lwe_noise.bound_log, p.glwe_noise.bound_log
        splits = p.bootstrap_base_log, p.bootstrap_levels, p.keyswitch_base_log, p.keyswitch_levels
        return p.message_bits, p.lwe_dimension, p.glwe_dimension, p.polynomial_size, *noises, *splits, p.grouping

    assert {p.name: row(p) for p in tfhe.NAMED.values()} == {
        "2bit": (2, 879, 4, 512, 46, 17, 23, 1, 5, 3, 1),
        "4bit": (4, 918, 1, 2048, 45, 17, 23, 1, 4, 4, 1),
        "6bit": (6, 1077, 1, 8192, 41, 3, 15, 2, 4, 5, 1),
        "4bit-multibit": (4, 920, 1, 2048, 45, 17, 22, 1, 3, 5, 4),
    }
    assert replace(tfhe.NAMED["4bit"], lwe_dimension=10).name == "custom"
    with pytest.raises(gpukit.ArgumentError, match=r"name must be '2bit' or '4bit' or .*, not '5bit'"):
        tfhe.Parameters.named("5bit")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"polynomial_size": 300}, "polynomial_size must be a power of two, not 300"),
        ({"polynomial_size": 8}, "polynomial_size must be an integer from 16 to 16,384"),
        ({"polynomial_size": 16384, "glwe_dimension": 2}, "kernels cover .* k = 1 for N = 16,384"),
        ({"message_bits": 9}, "message_bits must be an integer from 1 to 8, not 9"),
        ({"lwe_dimension": 12.0}, "lwe_dimension must be an integer"),
        ({"lwe_dimension": 13, "grouping": 2}, "lwe_dimension must be a multiple of the grouping, 2"),
        ({"grouping": 6}, "grouping must be an integer from 1 to 4"),
        ({"bootstrap_base_log": 33}, "bootstrap_base_log must be an integer from 1 to 32"),
        ({"keyswitch_levels": 13}, "keyswitch_base_log times keyswitch_levels is 65"),
        ({"failure": 0}, "failure must be a chance"),
        ({"insecure": "no"}, "insecure must be True or False"),
        ({"lwe_noise": 30}, "lwe_noise must be a TUniform or a Gaussian, not 30"),
        ({"polynomial_size": 16384, "lwe_dimension": 4096, "grouping": 4, "bootstrap_levels": 3}, "a key may take"),
    ],
)
def test_impossible_parameters_are_refused(change, message):
    with pytest.raises(gpukit.ArgumentError, match=message):
        replace(TOY, **change)


@pytest.mark.parametrize(
    ("kind", "value"),
    [(tfhe.TUniform, v) for v in (-1, 63, 2.0)] + [(tfhe.Gaussian, v) for v in (0.0, 3.2, np.nan, "1")],
)
def test_impossible_noise_is_refused(kind, value):
    with pytest.raises(gpukit.ArgumentError, match=r"(bound_log|std) must be"):
        kind(value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"lwe_dimension": 449}, "the small key has 449 bits, and needs 450"),
        ({"lwe_dimension": 800}, r"lwe_noise has a deviation of 2\^-19.79, and a key of 800 bits needs 2\^-17.88"),
        ({"polynomial_size": 1024}, "glwe_noise has a deviation .* 1,024 bits"),
        ({"glwe_noise": tfhe.TUniform(14)}, "glwe_noise"),
        ({"polynomial_size": 256, "glwe_noise": tfhe.Gaussian(2.0**-5)}, "the large key has 256 bits"),
    ],
)
def test_weak_set_gets_keys_only_if_it_is_declared_insecure(change, cause, monkeypatch):
    monkeypatch.setattr(tfhe.ClientKey, "server_key", lambda *_: None)
    weak = replace(tfhe.NAMED["4bit"], **change)
    with pytest.raises(gpukit.ArgumentError, match=f"less than 128 bits of security: {cause}.*insecure=True"):
        tfhe.keygen(weak, device="cpu")
    assert "insecure" in repr(tfhe.keygen(replace(weak, insecure=True), device="cpu")[0])


def test_named_sets_and_the_optimisers_answers_are_secure():
    found = [tfhe.optimize(bits, security=level).parameters() for bits in range(1, 7) for level in (128, 132)]
    assert {tfhe.noise.weakness(p) for p in [*tfhe.NAMED.values(), *found]} == {None}


def test_tuniform_has_half_weight_at_its_ends():
    drawn = Randomness(0).noise(tfhe.TUniform(2), 160_000).view(np.int64)
    assert stats.chisquare(np.bincount(drawn + 4), [10_000, *[20_000] * 7, 10_000]).pvalue > 0.01
    assert drawn.var() == pytest.approx(tfhe.TUniform(2).variance * 2.0**128, 0.01)


@pytest.mark.parametrize("std", [2.0**-50, 2.0**-5])
def test_gaussian_is_normal(std):
    assert (
        stats.kstest(Randomness(0).noise(tfhe.Gaussian(std), 10**5).view(np.int64) / 2**64 / std, "norm").pvalue > 0.01
    )


@pytest.mark.parametrize("std", [2.0**-50, 2.0**-12, 2.0**-5])
def test_gaussian_has_uniform_low_bits_however_large_it_is(std):
    lowest = Randomness(0).noise(tfhe.Gaussian(std), 10**5).view(np.int64) % 64
    assert stats.chisquare(np.bincount(lowest, minlength=64)).pvalue > 0.01


@pytest.mark.parametrize("kind", [tfhe.TUniform(17), tfhe.Gaussian(2.0**-30)])
def test_fresh_ciphertexts_have_uniform_masks_and_the_stated_noise(kind):
    client, _ = keys(replace(TOY, glwe_noise=kind))
    ciphertexts = client.encrypt(np.zeros(5000, int))
    assert stats.chisquare(np.bincount(ciphertexts.words.view(np.uint8).ravel())).pvalue > 0.01
    assert np.unique(ciphertexts.words[:, 0]).size == 5000
    assert np.mean(client.noise(ciphertexts) ** 2) == pytest.approx(kind.variance, rel=0.06, abs=0)


def test_server_key_has_its_noise_and_nothing_of_the_clients():
    client, server = keys(TOY)
    rows = tfhe.Ciphertexts(TOY, client.key_id, server.keyswitch_key[client._large.ravel() == 0], small=True)
    assert np.mean(client.noise(rows) ** 2) == pytest.approx(TOY.lwe_noise.variance, rel=0.2, abs=0)
    zeros = tfhe.encryption.glwe_phases(server.bootstrap_key[client._small == 0], client._large).view(np.int64)
    assert zeros.var() == pytest.approx(TOY.glwe_noise.variance * 2.0**128, 0.1)
    for secret in client._small, client._large:
        assert secret.tobytes() in pickle.dumps(client)
        assert secret.tobytes() not in pickle.dumps(server)


def test_seed_repeats_everything_and_says_that_it_is_for_tests():
    with pytest.warns(tfhe.InsecureSeedWarning, match="for tests only") as caught:
        (a, a_server), (b, b_server), (other, _) = (tfhe.keygen(TOY, seed, "cpu") for seed in (7, 7, 8))
    assert caught[0].filename == __file__
    assert a.key_id == b.key_id != other.key_id
    np.testing.assert_array_equal(a_server.bootstrap_key, b_server.bootstrap_key)
    np.testing.assert_array_equal(a.encrypt(1).words, b.encrypt(1).words)
    assert (a.encrypt(1).words != a.encrypt(1).words).all()
    assert repr(a) == f"<ClientKey: custom, insecure, key {a.key_id[:8]}, from a seed, for tests only>"


@pytest.mark.filterwarnings("error")
def test_without_a_seed_all_comes_from_the_operating_system(monkeypatch):
    np.random.seed(0)
    first, _ = tfhe.keygen(TOY, device="cpu")
    np.random.seed(0)
    assert (tfhe.keygen(TOY, device="cpu")[0]._large != first._large).any()
    monkeypatch.setattr("secrets.token_bytes", bytes)
    np.testing.assert_array_equal(first.encrypt(1).words, first.encrypt(1).words)


def test_forked_process_repeats_no_mask():
    code = f"""
import os
from gpukit.tfhe import *
client, _ = keygen({TOY!r}, device="cpu")
child = os.fork()
os.write(1, b"%d " % client.encrypt(0).words[0])
os.wait() if child else os._exit(0)
"""
    assert len(set(python("-c", code).stdout.split())) == 2


def test_reprs_show_only_what_is_public():
    client, server = tfhe.keygen(TOY, device="cpu")
    ciphertexts, packer = client.encrypt([1, 2]), client.packing_key("cpu")
    things = client, server, packer, server.keyswitch(ciphertexts), packer.pack(ciphertexts)
    assert [str(thing).replace(f": custom, insecure, key {client.key_id[:8]}", "") for thing in things] == [
        "<ClientKey>",
        "<ServerKey, on cpu>",
        "<PackingKey, on cpu>",
        "<Ciphertexts, shape (2,), from 0 to 7, under the small key>",
        "<Packed, shape (2,)>",
    ]


def test_cuda_is_never_replaced_by_the_cpu():
    code = "from gpukit import tfhe; tfhe.keygen(tfhe.Parameters.named('4bit'))"
    assert "NoDeviceError" in python("-c", code, **os.environ | {"CUDA_VISIBLE_DEVICES": ""}).stderr


@given(st.lists(st.tuples(*[st.integers(0, 7)] * 2, st.integers(-7, 7)), max_size=5), st.integers(-1000, 1000))
def test_arithmetic_is_that_of_the_messages(rows, factor):
    client, _ = keys(TOY)
    a, b, plain = np.array(rows, int).reshape(-1, 3).T

    def results(a, b):
        return [a + b, a - b, -a, a * factor, np.int64(factor) * a, plain * a, a + plain, plain - a, sum([a, b]) - 7]

    for found, expected in zip(results(client.encrypt(a), client.encrypt(b)), results(a, b), strict=True):
        np.testing.assert_array_equal(client.decrypt(found), expected % 8, strict=True)


@pytest.mark.parametrize("index", [1, -1, np.s_[::2], np.s_[..., 1], np.s_[1, 2], [2, 0], np.eye(3, dtype=bool), None])
def test_batch_is_indexed_as_its_messages_are(index):
    (client, _), messages = keys(TOY), np.arange(9).reshape(3, 3) % 8
    np.testing.assert_array_equal(client.decrypt(client.encrypt(messages)[index]), messages[index], strict=True)


def test_single_ciphertexts_add_up():
    client, _ = keys(TOY)
    assert client.decrypt(2 * sum(client.encrypt([1, 0, 2])) - 1) == 5


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ([[0, 8]], r"messages\[0, 1\] is 8, which is out of the range from 0 to 7 that 3 bits have"),
        (-1, "messages is -1, which is out of the range"),
        ([2**70], r"messages\[0\] is 1180591620717411303424, which is out"),
        (np.uint64([2**64 - 1]), "is 18446744073709551615, which is out"),
        ([1.0], "messages must hold integers, not float64"),
        ("1", "messages must hold integers"),
        (np.ma.masked_array([1], [True]), "masked"),
    ],
)
def test_bad_message_is_refused(messages, message):
    with pytest.raises(gpukit.ArgumentError, match=message):
        keys(TOY)[0].encrypt(messages)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda c, s, x: x + 8, "the plain operand is 8, which is out of the range from -7 to 7"),
        (lambda c, s, x: x * 0.5, "the factor must hold integers"),
        (lambda c, s, x: x * x, "only by plain integers"),
        (lambda c, s, x: x * [1, 2, 3], r"the factor has the shape \(3,\), but the ciphertexts \(2,\)"),
        (lambda c, s, x: x + x[:1], r"the shapes \(2,\) and \(1,\)"),
        (lambda c, s, x: x + s.keyswitch(x), "one operand is under the small key"),
        (lambda c, s, x: x == x, "cannot be compared"),
        (lambda c, s, x: bool(x[0]), "no truth value"),
        (lambda c, s, x: s.bootstrap(x, abs), "ciphertexts must be under the small key"),
        (lambda c, s, x: s.apply(s.keyswitch(x), abs), "ciphertexts must be under the large key"),
        (lambda c, s, x: s.keyswitch(x, out=x), "out must be under the small key"),
        (lambda c, s, x: s.apply(x, abs, out=x[:1]), "out must be uint64 of shape"),
        (lambda c, s, x: s.apply(x.words, abs), "ciphertexts must be Ciphertexts, not ndarray"),
        (lambda c, s, x: c.decrypt([1]), "ciphertexts must be Ciphertexts or Packed or Integers, not list"),
        (lambda c, s, x: tfhe.keygen("4bit"), "parameters must be Parameters, not str"),
        (lambda c, s, x: tfhe.keygen(TOY, -1, "cpu"), "seed must be an integer"),
    ],
)
def test_misuse_is_refused_with_the_cause(use, message):
    client, server = keys(TOY)
    with pytest.raises(gpukit.ArgumentError, match=message):
        use(client, server, client.encrypt([1, 2]))


@pytest.mark.parametrize(
    ("p", "message"),
    [(TOY, "the keys differ"), (replace(TOY, message_bits=2), "the parameter sets differ: .* with message_bits 2")],
)
def test_anothers_ciphertexts_are_refused_everywhere(p, message):
    (client, server), (stranger, _) = keys(TOY), tfhe.keygen(p, device="cpu")
    own, foreign = client.encrypt([1]), stranger.encrypt([1])
    for use in [
        lambda: own + foreign,
        lambda: client.decrypt(foreign),
        lambda: client.decrypt(stranger.packing_key("cpu").pack(foreign)),
        lambda: server.apply(foreign, abs),
        lambda: server.apply(own, abs, out=foreign),
        lambda: server.keyswitch(foreign),
        lambda: client.packing_key("cpu").pack(foreign),
    ]:
        with pytest.raises(gpukit.ArgumentError, match=message):
            use()
