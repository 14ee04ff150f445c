"""The strategies, and how well the table chooses what to evict."""

import numpy as np
import pytest

import gpukit
from gpukit.table import HashTable
from gpukit.table.layout import SLOTS
from tests.table.cases import offer, one_bucket, scores_of, vectors
from tools import table_quality

USES = {
    "find": lambda table, keys: table.find(keys),
    "insert": offer,
    "find_or_insert": lambda table, keys: table.find_or_insert(keys, vectors(table, keys)),
    "assign": lambda table, keys: table.assign(keys, vectors(table, keys)),
    "accumulate": lambda table, keys: table.accumulate(keys, vectors(table, keys)),
}


@pytest.mark.parametrize("strategy", ["lru", "lfu", "epoch_lru", "epoch_lfu"])
@pytest.mark.parametrize("use", USES)
def test_key_that_is_not_used_is_evicted(device, strategy, use):
    table = one_bucket(device, strategy)
    USES[use](table, np.delete(np.arange(SLOTS), 77))
    assert offer(table, [-1]).keys.tolist() == [77]


@pytest.mark.parametrize("strategy", ["lru", "lfu"])
def test_looking_without_touching_changes_no_score(device, strategy):
    table = one_bucket(device, strategy)
    before = scores_of(table)
    assert table.contains([1, 2]).all()
    assert table.find([1, 2], touch=False)[1].all()
    assert scores_of(table) == before


def test_lru_evicts_in_order_of_last_use(device):
    table, order = one_bucket(device, "lru"), np.random.default_rng(0).permutation(SLOTS)
    for key in order:
        table.find([key])
    assert [offer(table, [-1 - key]).keys.item() for key in order] == order.tolist()


def test_clock_marks_what_is_used_afterwards(device):
    table = one_bucket(device, "lru")
    mark = table.clock
    table.find([4, 9])
    assert sorted(key for batch in table.export(mark + 1) for key in batch.keys) == [4, 9]


@pytest.mark.parametrize("strategy", ["lfu", "epoch_lfu"])
def test_every_repeat_is_a_use(device, strategy):
    table = HashTable(8, 1, strategy=strategy, device=device)
    offer(table, [1, 2, 1, 1])
    table.find([2] * 5000 + [3])
    offer(table, [1, 3, 1, 3])
    assert scores_of(table) == {1: 5, 2: 5001, 3: 2}


def test_equal_scores_do_not_all_pass_through_one_slot(device):
    table = one_bucket(device, "lfu")
    assert (offer(table, np.arange(1000, 1050)).keys < SLOTS).sum() > 35


def test_epoch_is_the_upper_half_of_the_score(device):
    recent, frequent = (HashTable(8, 1, strategy=name, device=device) for name in ("epoch_lru", "epoch_lfu"))
    for table in recent, frequent:
        offer(table, [1, 2, 2, 2])
        table.epoch = 2**32 - 1
        table.find([1, 1])
        table.epoch = table.epoch
        offer(table, [3])
    late = 2**64 - 2**32
    assert scores_of(recent) == {1: late + 1, 2: 1, 3: late + 2}
    assert scores_of(frequent) == {1: late + 3, 2: 3, 3: late + 1}


def test_epoch_cannot_run_back():
    table = HashTable(8, 1, strategy="epoch_lru", device="cpu")
    table.epoch = 5
    for epoch in 4, 2**32, 5.0:
        with pytest.raises(gpukit.ArgumentError, match="epoch must be an integer from 5 to"):
            table.epoch = epoch
    with pytest.raises(gpukit.ArgumentError, match="the strategy is lru"):
        HashTable(8, 1, device="cpu").epoch = 1


def test_custom_score_changes_only_when_one_is_given(device):
    table = one_bucket(device)
    table.find([120])
    table.assign([120], [[0, 0, 0]])
    table.accumulate([120], [[0, 0, 0]])
    assert scores_of(table)[120] == 220
    table.assign([120], [[0, 0, 0]], [2])
    table.find_or_insert([60], [[0, 0, 0]], [1])
    assert [offer(table, [key], 1000).keys.item() for key in (-1, -2, -3)] == [60, 120, 0]


@pytest.mark.parametrize("slots", [5, SLOTS])
def test_highest_score_is_legal(device, slots):
    table = HashTable(slots, 1, strategy="custom", device=device)
    assert offer(table, np.arange(500), 2**64 - 1).count == 500 - slots
    assert offer(table, [-1], 2**64 - 2).keys.tolist() == [-1]
    assert list(scores_of(table).values()) == [2**64 - 1] * slots


def test_hit_rate_is_within_a_point_of_exact_lru(device):
    own, exact = table_quality.hit_rates(2**12, 0.99, "lru", device)
    assert 0.3 < exact < 0.9
    assert own > exact - 0.01
