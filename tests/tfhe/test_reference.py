"""The NumPy path, which is the oracle of the other tests, against exact integers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpukit.tfhe import NAMED, encryption, noise, polynomials, reference
from tests.tfhe.cases import Q, distance, exact_digits, exact_product, keys, random_words, toy


def monomial(degree, size):
    return np.eye(size, dtype=np.int64)[degree % size].dot(-1 if degree & size else 1).view(np.uint64)


@given(st.sampled_from([2, 16, 64]), st.integers(-300, 300), st.integers(0, 100))
def test_turning_is_a_product_with_a_monomial(size, degree, seed):
    words = random_words(seed, size)
    np.testing.assert_array_equal(polynomials.turn(words, degree), exact_product(words, monomial(degree, size)))


@pytest.mark.parametrize(("k", "size"), [(1, 16), (3, 64), (7, 4096), (1, 16384)])
@pytest.mark.parametrize("worst", [False, True])
def test_product_with_a_secret_is_exact(k, size, worst):
    masks, secret = random_words(0, k, size), random_words(1, k, size) % np.uint64(2)
    if worst:
        masks[:], secret[:] = 0x7FFFFFFF7FFFFFFF, 1
    expected = sum(map(exact_product, masks, secret))
    np.testing.assert_array_equal(polynomials.times_secret(masks, secret), expected, strict=True)


@pytest.mark.parametrize("p", [toy(16, 2, (10, 2), lwe_dimension=4), toy(32, 1, (20, 1), lwe_dimension=4, grouping=2)])
def test_bootstrap_agrees_with_exact_products_at_every_step(p):
    client, server = keys(p)
    spectra, size, steps = polynomials.transform(server.bootstrap_key), p.polynomial_size, []

    def exactly(glwes, step, degrees):
        sums = np.zeros_like(glwes)
        for c, term, level, row, column in np.ndindex(len(glwes), *p.bootstrap_key_shape[1:-1]):
            digits = [exact_digits(word, p.bootstrap_base_log, p.bootstrap_levels)[level] % Q for word in glwes[c, row]]
            factor = exact_product(
                server.bootstrap_key[step, term, level, row, column], monomial(degrees[c, term], size)
            )
            sums[c, column] += exact_product(digits, factor)
        steps.append(distance(reference.multiplier(spectra, p)(glwes, step, degrees), sums))
        return sums

    messages, tables = [0, 1, 1], np.uint64([[1, 0], [1, 0], [0, 1]])
    small = server.keyswitch(client.encrypt(messages))
    exact = encryption.lwe_phases(
        reference.extract(reference.blind_rotate(small.words, tables << 62, p, exactly)), client._large.ravel()
    )
    assert len(steps) == p.steps
    assert max(steps) < 2.0 ** (p.bootstrap_base_log - 47)
    found = encryption.lwe_phases(server.bootstrap(small, tables).words, client._large.ravel())
    for phases in exact, found:
        assert distance(phases, np.uint64([1, 0, 1]) << np.uint64(62)) < 5 * noise.bootstrap_variance(p) ** 0.5


@pytest.mark.parametrize("name", ["4bit", "4bit-multibit"])
def test_centred_modulus_switch_has_no_bias_and_the_models_variance(name):
    p, count = NAMED[name], 2000
    words, secret = random_words(0, count, p.lwe_dimension + 1), random_words(1, p.lwe_dimension) % np.uint64(2)
    degrees, bodies = reference.switch_modulus(words, p, 2**p.message_bits)
    spelt = secret.reshape(p.steps, p.grouping).astype(int) @ 2 ** np.arange(p.grouping)
    switched = (bodies - degrees[:, np.arange(p.steps), spelt].sum(axis=1) + 0.5) / (2 * p.polynomial_size)
    errors = (switched - 2.0**-6 - encryption.lwe_phases(words, secret) / Q + 0.5) % 1 - 0.5
    variance = noise.modulus_switch_variance(p)
    assert abs(errors.mean()) < 3 * (variance / count) ** 0.5
    assert errors.var() / variance == pytest.approx(1, 0.1)


@pytest.mark.parametrize("name", NAMED)
def test_named_set_fails_less_often_than_published(name):
    assert -160 < noise.failure_log2(NAMED[name]) < noise.failure_log2(NAMED[name], norm=2)
    assert noise.failure_log2(NAMED[name]) < -128


def test_failure_is_finite_where_its_chance_is_too_small_for_a_float():
    assert -1e9 < noise.failure_log2(toy(2048)) < -1074
