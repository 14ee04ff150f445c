"""Integers under real keys, on both devices."""

import dataclasses
import threading

import numpy as np
import pytest

import gpukit
from gpukit import tfhe
from gpukit.bench import audit
from gpukit.tfhe import noise, tuning
from tests.support import Graph, overwrite
from tests.tfhe.cases import FOR_INTEGERS, TOY, WOP, keys
from tests.tfhe.integers.cases import BINARY, DTYPES, UNARY, assert_same, extremes, random_integers


@pytest.fixture
def client(device):
    client, server = keys(FOR_INTEGERS, device)
    with server:
        yield client


@pytest.mark.parametrize("name", ["add", "mul", "lt", "xor", "rshift", "maximum"])
def test_operation_with_an_encrypted_or_a_plain_operand(client, name):
    x, y = np.array([[-128], [127], [-1]], "int8"), np.array([3, -128], "int8")
    a, b = client.encrypt(x, dtype="int8"), client.encrypt(y, dtype="int8")
    for hidden, plain in (b, y), (y, y), (5, 5):
        assert_same(client, BINARY[name](a, hidden), BINARY[name](x, plain))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["4bit-multibit", "4bit"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_named_set_agrees_with_numpy_on_the_extremes(name, dtype):
    client, server = keys(tfhe.NAMED[name], "cuda")
    x = np.concatenate([extremes(dtype)[[0, 1, 8, 9, 13, 13]], random_integers(dtype, 1)])
    y = np.concatenate([extremes(dtype)[[13, 8, 9, 9, 1, 13]], random_integers(dtype, 1, seed=1)])
    a, b = (client.encrypt(each, dtype=dtype).to_device() for each in (x, y))
    with server:
        for function in BINARY.values():
            assert_same(client, function(a, b), function(x, y))
        for function in UNARY.values():
            assert_same(client, function(a), function(x))
        assert_same(client, tfhe.where(a < b, a * 3, (a >> 3) + y), np.where(x < y, x * 3, (x >> 3) + y))
        assert_same(client, (a * a).sum(), np.asarray((x * x).sum()))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["4bit-multibit", "6bit"])
def test_result_has_the_noise_of_one_lookup(name):
    (client, server), x = keys(p := tfhe.NAMED[name], "cuda"), random_integers("uint64", 37)
    a = client.encrypt(x, dtype="uint64").to_device()
    with server:
        for _ in range(3):
            a, x = a + a[::-1], x + x[::-1]
    assert_same(client, a, x)
    assert 0.4 < np.mean(client.noise(a) ** 2) / noise.bootstrap_variance(p) < 1.15


def test_blocks_of_a_result_have_independent_noises(client):
    """Sign extension looks up one ciphertext in one table, 28 times."""
    errors = client.noise(client.encrypt([-5] * 4, dtype="int8").astype("int64"))[:, 4:]
    assert all(len(set(row)) > 25 for row in errors)
    assert np.mean(errors.mean(axis=1) ** 2) < np.mean(errors**2) / 4


def test_sum_of_more_terms_than_a_program_takes(client):
    x = random_integers("int8", (67, 1)) > 0
    assert_same(client, client.encrypt(x, dtype=bool).sum(axis=0, dtype="uint8"), x.sum(axis=0, dtype="uint8"))


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (1, 3)])
def test_batch_keeps_its_shape(client, shape):
    x = random_integers("uint8", shape)
    a = client.encrypt(x, dtype="uint8")
    assert (a.shape, a.size, np.ndim(a), client.noise(a).shape) == (shape, x.size, x.ndim, (*shape, 4))
    assert_same(client, a ^ a[..., ::-1] if shape else a ^ a, np.asarray(x ^ x[..., ::-1] if shape else x ^ x))
    assert_same(client, a.sum(dtype="uint8"), np.asarray(x.sum(dtype="uint8")))


def test_indexing_is_numpys(client, device):
    x = random_integers("int16", (3, 4))
    a = client.encrypt(x, dtype="int16")
    a = a.to_device() if device == "cuda" else a
    for index in 1, np.s_[::-2], np.s_[1, 2], np.s_[..., 1], np.s_[:, None], [2, 2, 0], x > 0, np.s_[[0, 1], [3, 2]]:
        assert a[index].on_device == a.on_device
        assert_same(client, a[index], np.asarray(x[index]))
    assert_same(client, a.reshape(2, -1), x.reshape(2, -1))
    assert_same(client, np.reshape(a[::2], 8) >> 2, x[::2].ravel() >> 2)
    assert_same(client, a[1, 2:3].reshape(()), np.asarray(x[1, 2]))
    assert [client.decrypt(row).tolist() for row in a] == x.tolist()


def test_out_is_filled_and_may_not_be_an_operand(client):
    a, out = client.encrypt([1, 200], dtype="uint8"), client.encrypt([0, 0], dtype="uint8")
    assert np.add(a, 100, out=out) is out
    assert client.decrypt(out).tolist() == [101, 44]
    with pytest.raises(gpukit.ArgumentError, match="out overlaps operand 1"):
        tfhe.minimum(a, 3, out=a)


def test_integers_go_through_a_file(client, tmp_path):
    client.encrypt([[1, 2**64 - 1]], dtype="uint64").save(tmp_path / "question")
    (tfhe.Integers.load(tmp_path / "question") > 1).save(tmp_path / "answer")
    assert_same(client, tfhe.Integers.load(tmp_path / "answer"), np.array([[False, True]]))
    with pytest.raises(gpukit.FileError, match="holds integers, not ciphertexts"):
        tfhe.Ciphertexts.load(tmp_path / "answer")


def test_innermost_server_of_this_thread_is_used():
    (client, server), (_, other), errors = keys(FOR_INTEGERS), keys(TOY), []
    a = client.encrypt(1, dtype="uint8")

    def elsewhere():
        with pytest.raises(gpukit.ArgumentError, match="needs a server key: put it in `with server:`") as caught:
            a << 2
        errors.append(caught)

    with server:
        with other, pytest.raises(gpukit.ArgumentError, match="the parameter sets differ"):
            a << 2
        assert client.decrypt(a << 2) == 4
        thread = threading.Thread(target=elsewhere)
        thread.start(), thread.join()
    elsewhere()
    assert len(errors) == 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda a, c: a + 256, "256 is out of the range of uint8, which is from 0 to 255"),
        (lambda a, c: a * 0.5, "operand 2 of multiply must hold integers of one NumPy type, not float64"),
        (lambda a, c: a + [1, 2, 3], r"the shapes \(2,\) and \(3,\) cannot be broadcast"),  # noqa: RUF005
        (lambda a, c: c.encrypt(1, dtype="uint64") + np.arange(2), "no integer type holds both uint64 and int64"),
        (lambda a, c: a + c.encrypt(1), "operand 2 of add is Ciphertexts, not Integers"),
        (lambda a, c: c.encrypt([1, 1]) + a, "encrypted integers cannot become a NumPy array"),
        (lambda a, c: -c.encrypt(True, dtype=bool), "bools have no negative"),
        (lambda a, c: a // 2, "encrypted integers have no floor_divide; they have absolute, add,"),
        (lambda a, c: np.cumsum(a), "encrypted integers have no cumsum"),
        (lambda a, c: np.add.reduce(a), "np.add takes only its operands and out="),
        (lambda a, c: np.where(a), "where takes 3 operands, not 1"),
        (lambda a, c: tfhe.where(True, 1, 2), "no operand of where is encrypted"),
        (lambda a, c: max(a), "no truth value; decrypt it, or choose with tfhe.where"),
        (lambda a, c: a.sum(axis=1), "axis 1 is out of bounds"),
        (lambda a, c: a.reshape(3), "cannot reshape array of size 2"),
        (lambda a, c: np.less(a, 1, out=a[::-1]), r"out must be bool of shape \(2,\), not uint8"),
        (lambda a, c: c.encrypt([0, -1], dtype="uint8"), r"messages\[1\] is -1, which is out of the range from 0 to"),
        (lambda a, c: c.encrypt([1, 2**64], dtype="uint64"), r"messages\[1\] is 18446744073709551616"),
        (lambda a, c: c.encrypt([1.0], dtype="uint8"), "messages must hold integers, not float64"),
        (lambda a, c: c.encrypt(1, dtype="float32"), "dtype must be bool, or int8 to int64"),
        (lambda a, c: c.encrypt(1, dtype="uint8", max=3), "max is for single messages"),
        (lambda a, c: keys(TOY)[0].encrypt(1, dtype="uint8"), "need parameters with 4 message bits or more"),
        (lambda a, c: keys(WOP)[0].encrypt(1, dtype="uint8"), "these are for WoP-PBS"),
    ],
)
def test_mistake_is_named(mistake, message):
    client, server = keys(FOR_INTEGERS)
    with server, pytest.raises(gpukit.ArgumentError, match=message):
        mistake(client.encrypt([1, 2], dtype="uint8"), client)


def test_set_that_is_too_noisy_is_refused():
    client, server = keys(dataclasses.replace(FOR_INTEGERS, bootstrap_base_log=13))
    with server, pytest.raises(gpukit.ArgumentError, match="too noisy for integers"):
        client.encrypt(1, dtype="uint8") + 1


@pytest.mark.gpu
def test_batch_that_outgrows_the_scratch_goes_in_rounds(monkeypatch):
    monkeypatch.setattr(tuning, "PROGRAM_BYTES", 2**20)
    (client, server), x = keys(FOR_INTEGERS, "cuda"), random_integers("int16", (3, 101))
    a = client.encrypt(x, dtype="int16").to_device()
    with server:
        assert_same(client, a[0] + a * x[1], x[0] + x * x[1])
        assert_same(client, a.sum(axis=1), x.sum(axis=1))


@pytest.mark.gpu
def test_warm_call_neither_allocates_nor_synchronises_and_can_be_replayed():
    (client, server), stream = keys(dataclasses.replace(FOR_INTEGERS, grouping=2), "cuda"), gpukit.Stream()
    a, product, total = (client.encrypt(x, dtype="uint16").to_device() for x in ([0] * 70, [0] * 70, 0))

    def calls():
        tfhe.compute(np.multiply, a, a, out=product, stream=stream)
        product.sum(dtype="uint16", out=total, stream=stream)

    with server:
        calls(), calls()
        with audit() as counts:
            calls()
        with Graph(stream) as graph:
            calls()
    assert (counts.allocations, counts.frees, counts.syncs) == (0, 0, 0)
    for seed in 1, 2:
        x = random_integers("uint16", 70, seed)
        overwrite([a.words], [client.encrypt(x, dtype="uint16").words])
        graph.replay()
        assert client.decrypt(total) == (x * x).sum(dtype="uint16")
