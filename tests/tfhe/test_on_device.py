"""What holds when keys and ciphertexts are on the GPU."""

import dataclasses

import numpy as np
import pytest

import gpukit
from gpukit import runtime, tfhe
from gpukit.bench import audit
from gpukit.tfhe import tuning
from tests.support import Graph, assert_sanitized, fill_late, overwrite
from tests.tfhe.cases import FOR_INTEGERS, SHAPES, TOY, WOP, keys, random_words, toy
from tests.tfhe.test_bootstrap import every_message_through_random_tables

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("p", [TOY, SHAPES["pairs"]], ids=["classic", "multi-bit"])
@pytest.mark.parametrize("count", [1, 1001])
def test_warm_calls_neither_allocate_nor_synchronise(p, count):
    (client, server), stream, messages = keys(p, "cuda"), gpukit.Stream(), np.arange(count) % 2
    packer, source = client.packing_key(), client.encrypt(messages).to_device()
    table = gpukit.to_device(np.arange(2**p.message_bits) ^ 1)
    small, result, packed = server.keyswitch(source), server.apply(source, table), packer.pack(source)

    wide = source + (2**p.message_bits - 1) + 1  # so that its padding bit must be cleared
    wide_small = server.keyswitch(wide)

    def calls():
        server.apply(wide, table, out=result, stream=stream)
        server.bootstrap(wide_small, table, out=result, stream=stream)
        server.bootstrap(server.keyswitch(source, out=small, stream=stream), table, out=result, stream=stream)
        server.apply(result, table, out=result, stream=stream)
        packer.pack(result, out=packed, stream=stream)

    calls(), calls()
    with audit() as counts:
        calls()
    assert (counts.allocations, counts.frees, counts.syncs, counts.copies) == (0, 0, 0, 0)
    np.testing.assert_array_equal(client.decrypt(packed), messages)


def test_arithmetic_gives_the_hosts_words():
    client, _ = keys(TOY)
    a, b, each = client.encrypt(np.ones((3, 5), int)), client.encrypt(np.ones((3, 5), int)), np.arange(-2, 3)

    def results(a, b):
        return [a + b, b - a, -a, -3 * a, a * each, a + 2, each - a, a[1], a[-2:], a[2][4] + 1, a[3:] * 2, a[::-2] + 1]

    for found, expected in zip(results(a.to_device(), b), results(a, b), strict=True):
        assert found.on_device
        np.testing.assert_array_equal(found.to_host().words, expected.words, strict=True)
    with pytest.raises(gpukit.ArgumentError, match="only an integer or a slice"):
        a.to_device()[[0, 1]]


def test_ciphertexts_are_awaited_on_their_own_stream():
    client, server = keys(TOY, "cuda")
    source = client.encrypt([5, 6]).to_device()
    server.apply(source, abs)
    floats = dataclasses.replace(source.words, shape=(2 * source.words.size,), dtype=np.dtype("f4"), strides=(4,))
    fill_late(floats, 0, gpukit.Stream())
    source.words.stream = floats.stream
    assert client.decrypt(server.apply(source, lambda m: 7 - m, stream=gpukit.Stream())).tolist() == [7, 7]


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_other_libraries_lend_their_arrays(library):
    module = pytest.importorskip(library)
    take = module.asarray if library == "cupy" else lambda array: module.as_tensor(array, device="cuda")
    key, source = random_words(0, 40, 4, 9), random_words(1, 20, 41)
    found = tfhe.keyswitch(take(source), take(key), 4, 4)
    assert found.tolist() == tfhe.keyswitch(source, key, 4, 4, device="cpu").tolist()


@pytest.mark.parametrize("p", [TOY, SHAPES["pairs"]], ids=["classic", "multi-bit"])
def test_batch_that_outgrows_the_scratch_goes_in_turns(p, monkeypatch):
    monkeypatch.setattr(tuning, "SCRATCH_BYTES", 1)
    monkeypatch.setattr(tuning, "BUNDLE_BYTES", 1)
    assert every_message_through_random_tables(*keys(p, "cuda"), 5001).size > 10_000


@pytest.mark.parametrize("p", [TOY, SHAPES["pairs"]], ids=["classic", "multi-bit"])
@pytest.mark.parametrize("count", [1, 301])
def test_graph_is_replayed_with_new_ciphertexts(p, count):
    (client, server), stream, size = keys(p, "cuda"), gpukit.Stream(), 2**p.message_bits
    packer, source = client.packing_key(), client.encrypt(np.zeros(count, int)).to_device()
    result = server.apply(source, abs, stream=stream)
    packed = packer.pack(result, stream=stream)
    with Graph(stream) as graph:
        server.apply(source, lambda m: size - 1 - m, out=result, stream=stream)
        packer.pack(result, out=packed, stream=stream)
    for seed in 1, 2:
        messages = np.random.default_rng(seed).integers(0, size, count)
        overwrite([source.words], [client.encrypt(messages).words])
        graph.replay()
        np.testing.assert_array_equal(client.decrypt(packed), size - 1 - messages)


def exercise():
    """Every kernel, and every way to spread a rotation, briefly enough for a sanitizer."""
    names = "least", "pairs", "five masks", "as 2bit", "as 4bit", "as 6bit", "as multibit"
    for shape in *(SHAPES[name] for name in names), toy(4096):
        p = dataclasses.replace(shape, lwe_dimension=2 * shape.grouping)
        client, server = tfhe.keygen(p, seed=0)
        for count in 1, runtime.device().multiprocessors // 2 + 1, runtime.device().multiprocessors + 1:
            small = server.to("cpu").keyswitch(client.encrypt([1] * count))
            assert client.decrypt(server.bootstrap(small, [1, 0])).tolist() == [0] * count
    client, server = tfhe.keygen(toy(32, 3, keyswitch_levels=3), seed=0)
    for count in 1, 133:
        results = server.apply(client.encrypt([0] * count).to_device() + 1, abs)
        assert client.decrypt(client.packing_key().pack(results)).tolist() == [1] * count
    client, server = tfhe.keygen(toy(16, lwe_dimension=tuning.PIECE_STEPS + 1, failure=1), seed=0)
    server.bootstrap(server.to("cpu").keyswitch(client.encrypt([1] * (runtime.device().multiprocessors + 1))), [1, 0])
    for bits in 2, 8:
        client, server = tfhe.keygen(dataclasses.replace(WOP, message_bits=bits, lwe_dimension=1), seed=0)
        assert client.decrypt(server.apply(client.encrypt([1, 3]), lambda m: m ^ 1)).tolist() == [0, 2]
    client, server = tfhe.keygen(dataclasses.replace(FOR_INTEGERS, lwe_dimension=1), seed=0)
    with server:
        numbers = client.encrypt([200, 7], dtype="uint8").to_device()[[1, 0, 0]]
        assert client.decrypt(numbers + np.array([1, 2, 100], "u1")).tolist() == [8, 202, 44]


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_sanitizer_finds_nothing(tool):
    assert_sanitized(tool, f"from {__name__} import exercise; exercise()")
