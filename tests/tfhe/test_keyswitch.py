import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpukit
from gpukit import tfhe
from gpukit.tfhe import cuda_keyswitch, noise, reference, tuning
from tests.support import SHARED
from tests.tfhe.cases import TOY, Q, awkward_words, exact_digits, exact_product, keys, random_words, toy

SPLITS = [(4, 4), (1, 1), (1, 33), (7, 9), (8, 8), (15, 2), (23, 1), (31, 2), (33, 1), (64, 1)]


def exact_rows(ciphertexts, key, base_log):
    """Minus the sum of the digits times the key."""
    digits = [[d for word in row[:-1] for d in exact_digits(word, base_log, key.shape[1])] for row in ciphertexts]
    matrix = key.reshape(key.shape[0] * key.shape[1], -1).astype(object)
    return (-np.array(digits, object).dot(matrix) % Q).astype(np.uint64)


def exact_keyswitch(ciphertexts, key, base_log):
    rows = exact_rows(ciphertexts, key, base_log)
    rows[:, -1] += ciphertexts[:, -1]
    return rows


@pytest.mark.parametrize(("base_log", "levels"), [(4, 4), (15, 2)])
@pytest.mark.parametrize("count", [3, 12])
def test_matches_tfhe_rs_bit_for_bit(device, base_log, levels, count):
    if not (path := SHARED / "data/tfhe/keyswitch.npz").exists():
        pytest.skip("needs the outputs of TFHE-rs")
    with np.load(path) as data:
        key, source, expected = (data[f"base{base_log}_levels{levels}_{name}"] for name in ("key", "input", "output"))
    found = tfhe.keyswitch(source[:count], key, base_log, levels, device=device)
    np.testing.assert_array_equal(found, expected[:count], strict=True)


@given(st.integers(1, 64), st.integers(1, 64), st.integers(0, 2**32))
def test_digits_follow_the_rule_and_add_up_to_the_rounded_word(base_log, levels, seed):
    levels = 1 + (levels - 1) % (64 // base_log)
    words, below = np.append(awkward_words(base_log, levels, 20, seed), random_words(seed, 5)), 64 - base_log * levels
    for word, digits in zip(words.tolist(), reference.decompose(words, base_log, levels).tolist(), strict=True):
        assert digits == [digit % Q for digit in exact_digits(word, base_log, levels)]
        total = sum(digit << (below + base_log * level) for level, digit in enumerate(digits))
        assert total % Q == ((word + 2**below // 2) >> below << below) % Q


@pytest.mark.parametrize(("base_log", "levels"), SPLITS)
def test_any_decomposition_is_exact_at_its_ties(device, base_log, levels):
    key, source = random_words(0, 37, levels, 11), awkward_words(base_log, levels, 19 * 38).reshape(19, 38)
    prepared, expected = tfhe.KeyswitchKey(key, base_log, levels, device), exact_keyswitch(source, key, base_log)
    np.testing.assert_array_equal(prepared(source), expected, strict=True)
    np.testing.assert_array_equal([prepared(row) for row in source], expected)
    np.testing.assert_array_equal(prepared(source[:2]), expected[:2])


@pytest.mark.gpu
@settings(max_examples=60)
@given(
    st.integers(1, 700),
    st.integers(1, 100),
    st.integers(1, 10) | st.integers(1, 300),
    st.sampled_from([(5, 3), (15, 2)]),
)
def test_devices_agree_at_any_size(dimension, columns, count, split):
    key, source = random_words(count, dimension, split[1], columns), random_words(columns, count, dimension + 1)
    np.testing.assert_array_equal(
        tfhe.keyswitch(source, key, *split), tfhe.keyswitch(source, key, *split, device="cpu")
    )


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1, 128, 4099])
def test_devices_agree_at_a_real_size(count):
    key, source = random_words(0, 2048, 4, 919), random_words(1, count, 2049)
    found = tfhe.keyswitch(source, key, 4, 4)
    np.testing.assert_array_equal(found[::7], tfhe.keyswitch(source[::7], key, 4, 4, device="cpu"))


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1, 9])
def test_largest_bytes_do_not_overflow(count, monkeypatch):
    """Each product is -128 * 255, and with one multiprocessor only the bound splits their sum."""
    share, dimension = tuning.stages_per_block, 2**17 + 5
    monkeypatch.setattr(tuning, "stages_per_block", lambda tiles, stages, depth, _: share(tiles, stages, depth, 1))
    key, source = np.full((dimension, 1, 3), Q - 1, np.uint64), np.full((count, dimension + 1), 2**63 - 1, np.uint64)
    assert exact_digits(source[0, 0], 8, 1) == [-128]
    sums = -128 * dimension
    assert tfhe.keyswitch(source, key, 8, 1).tolist() == [[sums % Q, sums % Q, sums + 2**63 - 1]] * count


@given(st.integers(1, 10**5), st.integers(1, 2**16), st.sampled_from([2, 4]), st.integers(1, 200))
def test_no_block_adds_up_more_than_an_int32_holds(tiles, stages, depth, multiprocessors):
    products = tuning.stages_per_block(tiles, stages, depth, multiprocessors) * depth * cuda_keyswitch.STEP
    assert 0 < 128 * 255 * products < 2**31


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 3)])
def test_batch_keeps_its_shape(device, shape):
    key, source = random_words(0, 5, 4, 3), random_words(1, *shape, 6)
    out = np.zeros((*shape, 3), np.uint64)
    assert tfhe.keyswitch(source, key, 4, 4, device=device, out=out) is out
    assert out.reshape(-1, 3).tolist() == [
        exact_keyswitch(row[None], key, 4)[0].tolist() for row in source.reshape(-1, 6)
    ]


@pytest.mark.parametrize(("count", "size"), [(0, 4), (1, 1), (3, 7), (16, 16), (70, 128)])
def test_packing_adds_up_the_switched_ciphertexts_in_turn(device, count, size):
    key, source = random_words(0, 9, 2, 3, size), random_words(1, count, 10)
    expected = np.zeros((3, size), np.uint64)
    for row, monomial in zip(source, np.eye(size, dtype=np.uint64), strict=False):
        glwe = exact_rows(row[None], key, 15).reshape(3, size)
        glwe[-1, :1] += row[-1]
        expected += np.array([exact_product(polynomial, monomial) for polynomial in glwe])
    np.testing.assert_array_equal(tfhe.packing_keyswitch(source, key, 15, 2, device=device), expected, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (3, 23)])
def test_packed_messages_decrypt_and_unpack(device, shape):
    client, _ = keys(toy(32, 2, message_bits=3))
    messages = np.random.default_rng(0).integers(0, 8, shape)
    packed = client.packing_key(device).pack(client.encrypt(messages))
    assert packed.words.shape == (-(-messages.size // 32), 3, 32)
    np.testing.assert_array_equal(client.decrypt(packed), messages, strict=True)
    np.testing.assert_array_equal(client.decrypt(packed.unpack()), messages, strict=True)
    np.testing.assert_array_equal(client.noise(packed.unpack()), client.noise(packed))


def test_keyswitch_keeps_messages_and_adds_the_models_noise(device):
    client, server = keys(toy(1024, message_bits=3, lwe_noise=tfhe.TUniform(40)), device)
    messages = np.arange(4000) % 8
    switched = server.keyswitch(client.encrypt(messages))
    assert switched.words.shape == (4000, TOY.lwe_dimension + 1)
    np.testing.assert_array_equal(client.decrypt(switched), messages)
    assert np.mean(client.noise(switched) ** 2) / noise.keyswitch_variance(client.parameters) == pytest.approx(1, 0.12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"base_log": 0}, "base_log must be an integer from 1 to 64, not 0"),
        ({"base_log": 33}, "base_log times levels is 66, but a word has 64 bits"),
        ({"levels": 3}, r"key must have the shape \(d, 3, n \+ 1\), with no axis empty; not \(5, 2, 3\)"),
        ({"key": np.zeros((5, 2, 0), "u8")}, "no axis empty"),
        ({"key": np.zeros((5, 2, 3, 4), "u8")}, "key must have the shape"),
        ({"key": np.zeros((5, 2, 3), "i8")}, "key must hold uint64, not int64"),
        ({"key": np.broadcast_to(np.uint64(0), (2**23, 2, 3))}, "may have 8,388,608 rows"),
        ({"key": np.broadcast_to(np.uint64(0), (2**20, 2, 2**20))}, "a key may take 17,179,869,184"),
        ({"ciphertexts": np.zeros((4, 5), "u8")}, r"ciphertexts must have the shape \(\.\.\., 6\), not \(4, 5\)"),
        ({"ciphertexts": np.uint64(1)}, "ciphertexts must have the shape"),
        ({"ciphertexts": np.zeros((4, 6))}, "ciphertexts must hold uint64, not float64"),
        ({"out": np.zeros((4, 4), "u8")}, r"out must be uint64 of shape \(4, 3\)"),
        ({"device": "gpu"}, "device must be 'cuda' or 'cpu'"),
    ],
)
def test_bad_argument_is_refused_before_a_gpu_is_needed(change, message):
    arguments = {"ciphertexts": np.zeros((4, 6), "u8"), "key": np.zeros((5, 2, 3), "u8"), "base_log": 4, "levels": 2}
    with pytest.raises(gpukit.ArgumentError, match=message):
        tfhe.keyswitch(**arguments | change)


def test_more_ciphertexts_than_coefficients_are_refused():
    with pytest.raises(gpukit.ArgumentError, match="ciphertexts has 5, but a polynomial holds only 4"):
        tfhe.packing_keyswitch(np.zeros((5, 3), "u8"), np.zeros((2, 1, 2, 4), "u8"), 4, 1)
