"""What each operation does, and the cases in which an evicting table could lose an entry."""

import signal
import threading

import numpy as np
import pytest

import gpukit
from gpukit.table import HashTable, tuning
from gpukit.table.layout import SLOTS, Layout
from tests.table.cases import (
    DTYPES,
    EDGES,
    as_dict,
    assert_holds,
    contents,
    filled,
    offer,
    one_bucket,
    scores_of,
    vectors,
)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [1, 2, 3, 8, 33, 100, 1023, 4096])
def test_every_key_is_kept_or_evicted_with_its_whole_vector(device, dtype, dim):
    table, keys = HashTable(401, dim, dtype, device=device), np.arange(-300, 703)
    evicted = [offer(table, some) for some in np.split(keys, [1, 34, 291])]
    assert len(table) == 401
    assert_holds(table, as_dict(*evicted, *table.export()), keys)
    values, found = table.find(keys)
    assert (values.dtype, found.dtype, set(keys[found])) == (dtype, bool, set(contents(table)))
    np.testing.assert_array_equal(values, np.where(found[:, None], vectors(table, keys), 0))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_no_key_is_reserved(device, dtype):
    table, keys = HashTable(64, 2, device=device), np.array(EDGES).view(dtype)
    assert not table.contains(keys).any()
    table.insert_or_assign(keys, vectors(table, keys))
    assert_holds(table, contents(table), keys)
    assert table.contains(keys.view("int64")).all()
    assert table.contains(keys.view("uint64")).all()
    assert table.erase(keys).all()
    assert not table.contains(keys).any()
    assert len(table) == 0


def test_vectors_are_moved_bit_for_bit(device):
    bits = np.array([[0x7FC01234, 0x80000000, 1, 0xFF800001]], np.uint32)
    table = HashTable(1, 4, device=device)
    table.insert_or_assign([5], bits.view(np.float32))
    assert table.find([5])[0].tobytes() == offer(table, [6]).values.tobytes() == bits.tobytes()


def test_empty_input_works(device):
    table, keys, values = filled(device), np.empty(0, np.int64), np.empty((0, 3), np.float32)
    before = contents(table)
    evicted = table.insert_and_evict(keys, values)
    assert (evicted.count, evicted.keys.shape, evicted.values.shape) == (0, (0,), (0, 3))
    assert table.find([])[0].shape == table.find_or_insert([], [])[0].shape == (0, 3)
    for found in table.contains(keys), table.erase(keys), table.assign(keys, values), table.accumulate(keys, values):
        assert found.shape == (0,)
    assert contents(table) == before


def test_refused_key_is_returned_as_evicted(device):
    table = one_bucket(device)
    before = contents(table)
    evicted = offer(table, [-7], 99)
    assert (evicted.count, evicted.scores.tolist(), contents(table)) == (1, [99], before)
    assert_holds(table, as_dict(evicted), [-7])


def test_newcomer_wins_a_tie(device):
    table = one_bucket(device)
    assert offer(table, [-7], 100).keys.tolist() == [0]


def test_last_of_repeated_keys_wins(device):
    table = HashTable(500, 1, strategy="custom", device=device)
    keys = np.random.default_rng(0).integers(0, 50, 20_001)
    for start in 0, 7:  # as candidates, and then as keys that are present
        places = start + np.arange(keys.size)
        assert table.insert_and_evict(keys, places[:, None].astype("f4"), 10**6 - places).count == 0
        last = dict(zip(keys.tolist(), places.tolist(), strict=True))
        assert contents(table) == {key: (np.float32(place).tobytes(), 10**6 - place) for key, place in last.items()}


def test_repeated_key_that_is_refused_comes_back_once(device):
    table = one_bucket(device)
    evicted = table.insert_and_evict([-7, -7, -7], [[1] * 3, [2] * 3, [3] * 3], [500, 500, 5])
    assert (evicted.keys.tolist(), evicted.values.tolist(), evicted.scores.tolist()) == ([-7], [[3] * 3], [5])


@pytest.mark.parametrize("slots", [1, 7, 8, 9, SLOTS - 1, SLOTS])
@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
def test_more_newcomers_than_slots_leave_the_highest_scores(device, slots, order):
    table, keys = one_bucket(device, slots=slots), np.arange(1000, 2000)
    scores = {"rising": keys, "falling": keys[::-1], "shuffled": np.random.default_rng(0).permutation(keys)}[order]
    evicted = offer(table, keys, scores)
    assert sorted(scores_of(table).values()) == list(range(2000 - slots, 2000))
    assert_holds(table, as_dict(evicted, *table.export()), [*range(slots), *keys])


def test_newcomer_that_fills_a_hole_and_is_then_displaced_comes_back(device):
    table = one_bucket(device)
    table.erase([17])
    assert_holds(table, as_dict(offer(table, [-1, -2, -3], [1, 2, 3])), [-1, -2])


@pytest.mark.parametrize("keys", [[50, -7], [-7, 50]])
def test_key_updated_and_displaced_in_one_call_leaves_with_its_new_vector(device, keys):
    table = one_bucket(device)
    evicted = offer(table, keys, [3 if key == 50 else 4 for key in keys], version=1)
    assert_holds(table, as_dict(evicted), [50], version=1)
    assert evicted.scores.tolist() == [3]


def test_key_updated_in_a_call_is_not_displaced_for_its_old_score(device):
    table = one_bucket(device)
    assert offer(table, [-7, 0], 1000).keys.tolist() == [1]


def test_erased_slots_of_a_full_table_are_filled_without_eviction(device):
    table = filled(device)
    erased = np.array(list(contents(table)))[::3]
    assert table.erase(erased).all()
    assert len(table) == 1000 - erased.size
    assert offer(table, erased).count == 0
    assert len(table) == 1000


def test_evictions_mixed_with_updates_and_erased_slots_leave_no_holes(device):
    table = filled(device)
    present = np.array(list(contents(table)))
    table.erase(present[:100])
    keys = np.random.default_rng(0).permutation([*present[100:300], *range(5000, 5900)])
    evicted = offer(table, keys)
    assert evicted.count == 900 - (len(table) - 900)
    assert_holds(table, as_dict(evicted, *table.export()), [*present[100:], *range(5000, 5900)])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("hot", [1, tuning.SEGMENT - 1, tuning.SEGMENT, tuning.SEGMENT + 1, 5000])
def test_accumulate_adds_every_repeat(device, dtype, hot):
    table, rng = HashTable(64, 5, dtype, device=device), np.random.default_rng(hot)
    expected = rng.integers(-9, 9, (12, 5))
    table.insert_or_assign(np.arange(10), expected[:10].astype(dtype))
    keys = rng.permutation(np.repeat(np.arange(12), [hot, 0, 1, 2, hot, hot, 3, 700, 1, hot, 2, hot]))
    deltas = rng.integers(-3, 4, (keys.size, 5))
    np.add.at(expected, keys, deltas)
    assert table.accumulate(keys, deltas.astype(dtype)).tolist() == (keys < 10).tolist()
    np.testing.assert_array_equal(table.find(np.arange(10))[0], expected[:10].astype(dtype))
    assert len(table) == 10


def test_float16_deltas_are_summed_before_they_are_rounded(device):
    table = HashTable(8, 1, "float16", device=device)
    table.insert_or_assign([1], [[2048]])
    table.accumulate([1] * 8, [[0.5]] * 8)
    assert table.find([1])[0].item() == 2052


def test_assign_changes_only_the_keys_that_are_present(device):
    table = HashTable(8, 1, device=device)
    table.insert_or_assign([1, 2], [[10], [20]])
    assert table.assign([2, 3, 2], [[21], [30], [22]]).tolist() == [True, False, True]
    assert table.find([1, 2, 3])[0].tolist() == [[10], [22], [0]]


def test_find_or_insert_keeps_what_is_there_and_gives_repeats_one_vector(device):
    table = HashTable(2, 1, device=device)
    table.insert_or_assign([1, 2], [[10], [20]])
    values, found, evicted = table.find_or_insert([3, 1, 3], [[31], [11], [32]])
    assert (values.tolist(), found.tolist()) == ([[32], [10], [32]], [False, True, False])
    assert (evicted.keys.tolist(), evicted.values.tolist()) == ([2], [[20]])
    assert table.find([1, 3])[0].tolist() == [[10], [32]]


def test_erase_reports_every_place_of_a_repeated_key(device):
    table = one_bucket(device)
    assert table.erase([5] * 999 + [-5]).tolist() == [True] * 999 + [False]
    assert len(table) == SLOTS - 1


def test_erase_if_and_export_split_the_table_at_a_score(device):
    table = filled(device, strategy="custom")
    before = contents(table)
    high = {key: entry for key, entry in before.items() if entry[1] >= 5}
    assert 0 < len(high) < len(before)
    assert as_dict(*table.export(min_score=5)) == high
    assert (table.erase_if(0), table.erase_if(5)) == (0, len(before) - len(high))
    assert contents(table) == high
    assert (table.erase_if(2**64), list(table.export())) == (len(high), [])


@pytest.mark.parametrize("size", [1, 50, SLOTS, 2 * SLOTS + 1, 10**6])
def test_export_comes_in_batches(device, size):
    table = filled(device)
    batches = list(table.export(batch_size=size))
    assert all(0 < batch.count <= size for batch in batches)
    assert len(as_dict(*batches)) == 1000


def test_table_may_be_used_during_an_export_but_not_grown(device):
    table = filled(device)
    for batch in table.export(batch_size=100):
        assert table.erase(batch.keys).all()
    assert len(table) == 0
    table = filled(device)
    batches = table.export(batch_size=SLOTS)
    next(batches)
    table.reserve(2000)
    with pytest.raises(gpukit.ArgumentError, match="grew during the export"):
        next(batches)


def test_cleared_table_is_as_new(device):
    table = filled(device, strategy="custom")
    table.clear()
    assert (len(table), table.contains(np.arange(2000)).any()) == (0, False)
    assert offer(table, np.arange(500), 0).count == 0


@pytest.mark.parametrize("capacity", [1, 1000, 1001, 1200, 2000, 10_007])
def test_reserve_keeps_every_entry_and_score(device, capacity):
    table = filled(device)
    before = contents(table)
    table.reserve(capacity)
    assert contents(table) == before
    assert table.capacity == max(capacity, 1000)
    offer(table, np.arange(10**6, 10**6 + 3 * table.capacity))
    assert len(table) == table.capacity


def test_reserve_that_runs_out_of_memory_leaves_the_table_whole(device):
    table = filled(device, dim=1024)
    before = contents(table)
    with pytest.raises(gpukit.OutOfMemoryError, match="wanted"):
        table.reserve(2**35)
    assert (table.capacity, contents(table)) == (1000, before)


def test_reserve_that_fails_half_way_leaves_the_table_whole(device, monkeypatch):
    table = filled(device)
    before, kind = contents(table), type(table._store)
    insert, allowed = kind.insert, iter([True, True, False])

    def failing(*arguments):
        if not next(allowed):
            raise gpukit.OutOfMemoryError(2, 1)
        return insert(*arguments)

    monkeypatch.setattr("gpukit.table.file.CHUNK_BYTES", 1)
    monkeypatch.setattr(kind, "insert", failing)
    with pytest.raises(gpukit.OutOfMemoryError):
        table.reserve(4000)
    assert (table.capacity, contents(table)) == (1000, before)


def test_interrupt_waits_until_an_insertion_is_complete(device, monkeypatch):
    table = HashTable(100, 2, device=device)
    insert, handler = table._store.insert, signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(table._store, "insert", lambda *given: (signal.raise_signal(signal.SIGINT), insert(*given))[1])
    with pytest.raises(KeyboardInterrupt):
        offer(table, np.arange(50))
    assert_holds(table, contents(table), np.arange(50))
    assert signal.getsignal(signal.SIGINT) is handler


def test_threads_lose_nothing(device):
    table, keys, evicted = HashTable(2000, 4, device=device), np.arange(12_000), []

    def work(own):
        for some in np.split(own, 20):
            evicted.append(offer(table, some))

    threads = [threading.Thread(target=work, args=(own,)) for own in np.split(keys, 4)]
    for step in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            step(thread)
    assert_holds(table, as_dict(*evicted, *table.export()), keys)


@pytest.mark.parametrize(("spare", "near"), [(0, 0), (31, 0), (32, 1), (32_799, 1024), (32_800, 1025), (10**9, 1025)])
def test_budget_keeps_as_many_vectors_on_the_device_as_fit(spare, near):
    budget = Layout.checked(1000, 8, "float32", None).index_bytes + spare
    layout = Layout.checked(1000, 8, "float32", budget)
    assert (layout.device_rows, layout.pinned_bytes) == (near, 32 * (1025 - near))
    assert layout.device_bytes <= budget
