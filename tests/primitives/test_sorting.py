import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import gpukit
from gpukit import primitives, runtime
from gpukit.primitives import tuning
from tests.primitives import kernels
from tests.primitives.cases import HALVES, TYPES, around, assert_same_bits, keys_of, numbers, placed, stable_order

MANY = 700_001  # more than one launch sorts on an H100


@pytest.fixture(params=["one launch", "passes"])
def method(request, device, monkeypatch):
    if request.param == "passes":
        monkeypatch.setattr(tuning, "SINGLE_LAUNCH_SORTS", ())


@pytest.mark.parametrize("dtype", [*TYPES, *HALVES, "bool"])
@pytest.mark.parametrize("descending", [False, True])
def test_keys_sort_as_in_numpy_bit_for_bit(dtype, descending, device):
    for n in 0, 1, 10_001, MANY if device == "cuda" else 2:
        keys = keys_of(n, dtype)
        assert_same_bits(
            primitives.sort(keys, descending=descending, device=device), keys[stable_order(keys, descending)]
        )


def test_nan_infinities_and_zeros(device):
    keys = np.array([np.nan, 0.0, np.inf, -0.0, -np.nan, -np.inf, 0.0, -1.0])
    assert primitives.argsort(keys, device=device).tolist() == [5, 7, 1, 3, 6, 2, 0, 4]
    assert primitives.argsort(keys, True, device=device).tolist() == [0, 4, 2, 1, 3, 6, 7, 5]


@pytest.mark.parametrize(
    ("key", "value"),
    [("uint8", "int64"), ("int16", "bool"), ("float32", "float32"), ("uint64", "uint32"), ("float64", "int64")],
)
@pytest.mark.parametrize("descending", [False, True])
def test_pairs_are_stable(key, value, descending, device, method):
    keys = np.random.default_rng(0).choice(keys_of(12_001, key), 50_001)
    values, order = numbers(keys.size, "int64").astype(value), stable_order(keys, descending)
    found = primitives.sort(keys, values, descending, device=device)
    assert_same_bits(found[0], keys[order])
    assert_same_bits(found[1], values[order])
    assert_same_bits(primitives.argsort(keys, descending, device=device), order)


@pytest.mark.gpu
@pytest.mark.parametrize("payload", [0, 4])
def test_every_tile_edge(payload):
    gpu = runtime.device()
    small, large = (tuning.sorting(4, payload, is_small, gpu.max_shared_bytes).size for is_small in (True, False))
    at_once = [shape.size * tiles for shape in tuning.SINGLE_LAUNCH_SORTS for tiles in (1, 33, gpu.multiprocessors)]
    sizes = around(32, *at_once, (max(at_once) // small + 1) * small, gpu.multiprocessors * large)
    keys = numbers(max(sizes), "uint32")
    order = np.argsort(keys, kind="stable").astype(np.uint32)
    for n in sizes:
        expected = order[order < n]
        if payload:
            assert np.array_equal(primitives.sort(keys[:n], np.arange(n, dtype=np.uint32))[1], expected), n
        else:
            assert np.array_equal(primitives.sort(keys[:n]), keys[expected]), n


@pytest.mark.parametrize("kind", ["equal", "greatest", "sorted", "reversed", "two", "few bits", "equal low bits"])
def test_keys_with_little_entropy(kind, device, method):
    n = 200_003 if device == "cuda" else 2003
    random = numbers(n, "uint32")
    keys = {
        "equal": np.full(n, 77, np.uint32),
        "greatest": np.full(n, 2**32 - 1, np.uint32),
        "sorted": np.sort(random),
        "reversed": np.sort(random)[::-1],
        "two": (random & 1) * np.uint32(2**32 - 1),
        "few bits": random & numbers(n, "uint32", 1) & numbers(n, "uint32", 2),
        "equal low bits": random & np.uint32(0xFF010101),
    }[kind]
    assert np.array_equal(primitives.sort(keys, device=device), np.sort(keys))
    assert np.array_equal(primitives.argsort(keys, device=device), np.argsort(keys, kind="stable"))


@pytest.mark.parametrize("bits", [(0, 1), (3, 11), (5, 24), (20, 32), (31, 32)])
@pytest.mark.parametrize("descending", [False, True])
def test_only_the_bit_range_counts(bits, descending, device, method):
    keys = numbers(30_001, "int32")
    begin, end = bits
    field = keys.astype(np.int64) % 2**end >> begin if end < 32 else keys >> begin  # the top bit is still the sign
    order = stable_order(field, descending)
    assert_same_bits(primitives.sort(keys, descending=descending, bits=bits, device=device), keys[order])
    assert_same_bits(primitives.argsort(keys, descending, bits=bits, device=device), order)


@pytest.mark.parametrize("end", [8, 16, 24, 32])
@pytest.mark.parametrize("own_values", [False, True])
def test_in_place_after_any_number_of_passes(end, own_values, device, method):
    host = numbers(60_001, "uint32")
    keys, values = placed(host, device), placed(np.arange(host.size, dtype=np.uint32), device)
    out = keys, placed(host, device) if own_values else values
    primitives.sort(keys, values, bits=(0, end), out=out, device=device)
    order = np.argsort(host.astype(np.int64) % 2**end, kind="stable")
    assert np.array_equal(keys, host[order])
    assert np.array_equal(out[1], order)


def test_input_is_left_as_it_was(device, method):
    host = numbers(60_001, "uint32")
    keys = placed(host, device)
    primitives.sort(keys, device=device), primitives.argsort(keys, device=device)
    assert np.array_equal(keys, host)


def wide_keys(kind, n):
    keys, rng = numbers(n, "uint64"), np.random.default_rng(1)
    upper, lower = keys >> np.uint64(32), keys & np.uint64(2**32 - 1)
    if kind == "small":
        upper[:] = 0
    elif kind == "repeated":
        return rng.choice(keys[: n // 100], n)
    elif kind != "random":  # so few groups that the sample is unlikely to see one
        places = rng.choice(n, (20, kind), replace=False)
        upper[places] = upper[places[:, :1]]
        upper[places[0]], upper[places[1]] = 0, 2**32 - 1
        lower[places] %= np.uint64(20)
    return upper << np.uint64(32) | lower


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["random", "small", "repeated", 2, 16, 17, 32, 33, 300])
@pytest.mark.parametrize(("dtype", "descending"), [("uint64", False), ("int64", True), ("float64", False)])
def test_wide_keys_with_groups_of_any_length_in_their_upper_halves(kind, dtype, descending):
    host = wide_keys(kind, MANY).view(dtype)
    order = stable_order(host, descending)
    assert_same_bits(primitives.sort(host, descending=descending), host[order])
    for in_place in [True, True], [True, False], [False, False]:
        arrays = placed(host, "cuda"), placed(np.arange(MANY, dtype=np.uint32), "cuda")
        out = [array if own else gpukit.empty(MANY, array.dtype) for array, own in zip(arrays, in_place, strict=True)]
        primitives.sort(*arrays, descending, out=out)
        assert_same_bits(out[0], host[order])
        assert np.array_equal(out[1], order)


@pytest.mark.gpu
@pytest.mark.parametrize(("kind", "passes"), [("random", 4), ("repeated", 4), (16, 4), ("small", 8), (33, 12)])
def test_shortcut_is_taken_where_it_pays(kind, passes, monkeypatch):
    reserve, taken = runtime.Call.reserve, []
    monkeypatch.setattr(runtime.Call, "reserve", lambda *a, **k: taken.append(reserve(*a, **k)) or taken[-1])
    keys = gpukit.to_device(wide_keys(kind, MANY))
    primitives.sort(keys, out=keys)
    tickets = gpukit.DeviceArray(taken[-1], (12,), np.dtype("u4"), (), None).numpy()
    assert np.count_nonzero(tickets) == passes


@pytest.mark.gpu
def test_short_ring_makes_tiles_wait_but_not_err(monkeypatch):
    monkeypatch.setattr(tuning, "RING", 64)
    keys = numbers(6_000_001, "uint32")
    assert np.array_equal(primitives.sort(keys), np.sort(keys))


@settings(max_examples=40)
@given(keys=arrays(np.float32, st.integers(0, 5000)), descending=st.booleans())
def test_order_is_that_of_pythons_sorted(keys, descending, device):
    ranks = [(1, 0) if key != key else (0, key) for key in keys.tolist()]
    expected = sorted(range(keys.size), key=ranks.__getitem__, reverse=descending)
    assert primitives.argsort(keys, descending, device=device).tolist() == expected


@pytest.mark.parametrize("limit", kernels.SHARED_BYTES.values())
def test_tiles_fit_the_shared_memory_of_every_gpu(limit):
    for key, payload, small in itertools.product([1, 2, 4, 8], [0, 1, 2, 4, 8], [False, True]):
        shape = tuning.sorting(key, payload, small, limit)
        assert shape.rows > 0
        assert shape.rows % 2 == 0
        assert tuning.sorting_shared(shape, key + payload) <= limit
