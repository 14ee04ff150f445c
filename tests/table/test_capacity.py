"""A table holds as many keys as it says, whatever they are and however they come."""

import numpy as np
import pytest

from gpukit.table import HashTable
from gpukit.table.layout import SLOTS, Layout
from tests.table.cases import STRATEGIES, as_dict, assert_holds, contents, keys_at_home_in, offer, scores_of, vectors

PATTERNS = {
    "random": lambda n: np.random.default_rng(n).integers(-(2**63), 2**63, n),
    "sequential": np.arange,
    "by 128": lambda n: np.arange(n) * 128,
    "by 2^32": lambda n: np.arange(n) << 32,
    "by 2^47": lambda n: np.arange(n) << 47,
}


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(("capacity", "calls"), [(1, 1), (129, 1), (384, 384), (625, 3), (4096, 1), (2**16 - 1, 9)])
def test_nothing_is_evicted_until_the_table_is_full(device, pattern, capacity, calls):
    table, keys = HashTable(capacity, 1, device=device), PATTERNS[pattern](capacity + 1)
    for some in np.array_split(keys[:-1], calls):
        assert table.insert_or_assign(some, vectors(table, some)) == 0
    values, found = table.find(keys)
    assert (found[:-1].all(), found[-1], len(table)) == (True, False, capacity)
    np.testing.assert_array_equal(values[:-1], vectors(table, keys[:-1]))
    assert (offer(table, keys[-1:]).count, len(table)) == (1, capacity)


@pytest.mark.parametrize("capacity", [1000, 3001])
def test_keys_with_one_home_fill_the_whole_table(device, capacity):
    table = HashTable(capacity, 2, device=device)
    keys = keys_at_home_in(table, 3, capacity + 10)
    assert [offer(table, some).count for some in np.split(keys[:-10], [250, 700])] == [0, 0, 0]
    assert table.erase(keys[::2]).sum() == (capacity + 1) // 2
    assert table.contains(keys[:-10]).tolist() == (np.arange(capacity) % 2 == 1).tolist()
    evicted = offer(table, keys, version=1)
    assert evicted.count == 10
    assert_holds(table, as_dict(evicted, *table.export()), keys, version=1)


def test_key_is_turned_away_if_a_full_table_has_nothing_in_its_bucket(device):
    table = HashTable(2**13, 1, device=device)
    layout, keys = table._store.layout, np.arange(2**14)
    homes = layout.bucket_of(keys.view(np.uint64))
    even = [keys[homes == bucket][: layout.sizes[0]] for bucket in range(1, layout.buckets)]
    assert offer(table, np.concatenate(even)[: 2**13]).count == 0
    assert offer(table, keys[homes == 0][:1]).keys.tolist() == keys[homes == 0][:1].tolist()


def test_full_table_whose_keys_are_replaced_one_for_one_never_evicts(device):
    table, rng = HashTable(5000, 1, device=device), np.random.default_rng(0)
    offer(table, keys := np.arange(5000))
    for turn in range(1, 60):
        places = rng.choice(5000, 500, replace=False)
        assert table.erase(keys[places]).all()
        keys[places] = turn * 5000 + places
        assert offer(table, keys[places]).count == 0
    assert table.contains(keys).all()
    assert_holds(table, contents(table), keys)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("n", [1500, 2100, 30_000])
def test_call_that_fills_the_table_drops_only_the_excess(device, strategy, n):
    table, keys = HashTable(2000, 3, strategy=strategy, device=device), np.arange(1000 + n)
    scores = keys * 7919 % 1009 if strategy == "custom" else None
    offer(table, keys[:1000], None if scores is None else scores[:1000])
    evicted = offer(table, keys[900:], None if scores is None else scores[900:])
    assert (evicted.count, len(table)) == (n - 1000, 2000)
    assert_holds(table, as_dict(evicted, *table.export()), keys)


@pytest.mark.parametrize("capacity", [100, 4096])
def test_call_far_larger_than_the_table_leaves_its_best_keys(device, capacity):
    keys = np.arange(2**17)
    recent, custom = (HashTable(capacity, 1, strategy=name, device=device) for name in ("lru", "custom"))
    offer(recent, -1 - keys[:capacity])
    assert recent.insert_or_assign(keys, vectors(recent, keys)) == keys.size
    assert min(contents(recent)) > keys.size - 3 * max(capacity, SLOTS)
    assert offer(custom, keys, np.random.default_rng(0).permutation(keys)).count == keys.size - capacity
    assert min(scores_of(custom).values()) > keys.size - 1.5 * capacity


def test_number_of_dropped_keys_can_go_to_out(device):
    table, out = HashTable(3, 1, device=device), np.full((), -1)
    assert table.insert_or_assign([1, 2, 3, 4, 5, 5], [[0]] * 6, out=out) is out
    assert (out, table.insert_or_assign([], [])) == (2, 0)
    assert type(table.insert_or_assign([6], [[0]])) is int


def test_export_gives_no_key_twice_though_keys_change_their_buckets_meanwhile(device):
    table, keys, rng = HashTable(5000, 1, device=device), np.arange(5000), np.random.default_rng(0)
    offer(table, keys)
    guests, batches = set(table._store.guest_keys().tolist()), []
    for batch in table.export(batch_size=SLOTS):
        batches.append(batch)
        table.erase(keys[1::2])
        offer(table, rng.permutation(keys[1::2]))
    assert guests != set(table._store.guest_keys().tolist())
    assert as_dict(*batches).keys() >= set(keys[::2].tolist())


def test_spare_slots_and_filters_take_at_most_a_twentieth_more_memory():
    """The measure is the released table, with 384 bytes for every 192 slots. The smallest vectors are the worst."""
    for capacity in [*range(193, 12_000), 2**20 + 1, 2**27, 2**35]:
        layout = Layout.checked(capacity, 1, "int8", None)
        size, larger = layout.sizes
        assert size * layout.buckets + larger == layout.slots >= capacity
        assert size + bool(larger) <= SLOTS
        assert layout.device_bytes <= 1.05 * (-(-capacity // 192) * 384 + 17 * capacity)
