"""What a table accepts, and what it refuses before it changes anything."""

import copy
import pickle

import numpy as np
import pytest

import gpukit
from gpukit.table import HashTable
from tests.support import python
from tests.table.cases import as_dict, assert_holds, contents, one_bucket, vectors

KEYS, VALUES, SCORES = np.array([-1, -2]), np.zeros((2, 3), np.float32), np.array([500, 501])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"capacity": 0}, "capacity must be an integer from 1 to 34,359,738,368, not 0"),
        ({"capacity": 2**35 + 1}, "capacity must be"),
        ({"capacity": 1e6}, "capacity must be an integer"),
        ({"capacity": True}, "capacity must be an integer"),
        ({"dim": 4097}, "dim must be an integer from 1 to 4,096"),
        ({"dim": 0}, "dim must be"),
        ({"dtype": "float64"}, "dtype must be float32, float16, bfloat16 or int8"),
        ({"dtype": ">f4"}, "dtype must be"),
        ({"dtype": "nonsense"}, "dtype must be"),
        ({"strategy": "LRU"}, "strategy must be 'lru' or"),
        ({"device": "gpu"}, "device must be 'cuda' or 'cpu'"),
        ({"device_budget": 1879}, "1,879 bytes, but the keys and scores of 100 entries stay on the GPU and take 1,880"),
        ({"device_budget": "1GB"}, "device_budget must be an integer"),
    ],
)
def test_impossible_table_is_refused(change, message):
    with pytest.raises(gpukit.ArgumentError, match=message):
        HashTable(**{"capacity": 100, "dim": 4} | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"keys": KEYS.astype("i4")}, "keys must hold int64 or uint64, not int32"),
        ({"keys": KEYS.astype("f8")}, "keys must hold int64 or uint64, not float64"),
        ({"keys": KEYS[:, None]}, r"keys must have one dimension, not the shape \(2, 1\)"),
        ({"keys": 5}, "keys must have one dimension"),
        ({"keys": [1, 2.0]}, "keys must be a list of integers"),
        ({"keys": ["a", "b"]}, "keys must be a list of integers"),
        ({"keys": [-1, 2**63]}, "neither int64 nor uint64"),
        ({"keys": [0, 2**64]}, "neither int64 nor uint64"),
        ({"keys": np.ma.array(KEYS, mask=[0, 1])}, "keys has masked values"),
        ({"keys": np.broadcast_to(np.int64(0), 2**30 + 1)}, "a call takes at most 1,073,741,824"),
        ({"keys": range(2**40)}, "a call takes at most 1,073,741,824"),
        ({"values": VALUES.astype("f8")}, r"values must be float32 of shape \(2, 3\), not float64"),
        ({"values": VALUES[:1]}, r"not float32 of shape \(1, 3\)"),
        ({"values": VALUES.ravel()}, r"not float32 of shape \(6,\)"),
        ({"values": [[1, 2, 3], [4]]}, "values is not an array of numbers"),
        ({"values": [[1, 2, 3], [4, 5, 1e39]]}, r"values has 1e\+39, which float32 cannot hold"),
        ({"values": [["1"] * 3] * 2}, "values must hold numbers"),
        ({"scores": None}, "needs scores"),
        ({"scores": SCORES[:1]}, "scores has 1 elements, but keys has 2"),
        ({"scores": SCORES / 2}, "scores must hold int64 or uint64"),
        ({"scores": [5, -3]}, r"scores\[1\] is -3"),
        ({"out": VALUES}, "out must be a tuple of 3"),
        ({"out": (np.empty(1, "i8"), None, None)}, r"out\[0\] must be int64 of shape \(2,\)"),
        ({"out": (None, np.empty((2, 4), "f4"), None)}, r"out\[1\] must be float32 of shape \(2, 3\)"),
        ({"out": (None, VALUES, None)}, r"out\[1\] overlaps values"),
    ],
)
def test_bad_call_changes_nothing(device, change, message):
    table = one_bucket(device)
    before = contents(table), table.clock
    with pytest.raises(gpukit.ArgumentError, match=message):
        table.insert_and_evict(**{"keys": KEYS, "values": VALUES, "scores": SCORES} | change)
    assert (contents(table), table.clock) == before


@pytest.mark.parametrize("number", [128, -129, 0.5, float("nan")])
def test_list_is_not_cut_down_to_int8(number):
    with pytest.raises(gpukit.ArgumentError, match="which int8 cannot hold"):
        HashTable(4, 1, "int8", device="cpu").insert_or_assign([1], [[number]])


def test_list_of_small_and_large_keys_is_exact(device):
    table, keys = HashTable(4, 1, device=device), [1, 2**64 - 1, 2**63 + 1]
    table.insert_or_assign(keys, [[1], [2], [3]])
    assert sorted(contents(table)) == sorted(keys)


def test_host_arrays_may_have_any_strides(device):
    table, keys = HashTable(64, 4, device=device), np.arange(20)[::-2]
    table.insert_or_assign(keys, np.asfortranarray(vectors(table, keys)))
    out = np.zeros((10, 8), np.float32)[:, ::2], np.zeros(20, bool)[::2]
    assert all(result is given for result, given in zip(table.find(keys, out=out), out, strict=True))
    assert (out[0].tolist(), out[1].all()) == (vectors(table, keys).tolist(), True)


def test_room_for_the_evicted_may_be_longer_and_signed(device):
    table, out = one_bucket(device), (np.empty(9, "i8"), np.empty((9, 3), "f4"), np.empty(9, "i8"))
    evicted = table.insert_and_evict(KEYS, VALUES, SCORES, out=out)
    assert_holds(table, as_dict(evicted), [0, 1])
    assert sorted(out[2][:2]) == [100, 101]


def test_misuse_is_named():
    table = HashTable(4, 3, device="cpu")
    for call, message in [
        (lambda: table.insert_or_assign(KEYS, VALUES, SCORES), "lru makes its own"),
        (lambda: table.insert_or_assign([7, 7], VALUES, unique=True), "the key 7 is repeated"),
        (lambda: table.find(KEYS, stream=0), "stream has no meaning"),
        (lambda: table.export(batch_size=0), "batch_size must be"),
        (lambda: table.export(-1), "min_score must be"),
        (lambda: table.erase_if(0.5), "score_below must be"),
        (lambda: table.reserve(2**36), "capacity must be"),
        (lambda: pickle.dumps(table), "use save and load"),
        (lambda: copy.copy(table), "use save and load"),
    ]:
        with pytest.raises(gpukit.ArgumentError, match=message):
            call()
    assert len(table) == 0


def test_cpu_is_not_substituted_for_a_missing_gpu():
    done = python("-c", "import gpukit; gpukit.table.HashTable(8, 1)", CUDA_VISIBLE_DEVICES="")
    assert "NoDeviceError" in done.stderr
