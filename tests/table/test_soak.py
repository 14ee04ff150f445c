"""A long run of mixed calls, with every answer checked."""

import numpy as np
import pytest

from gpukit.table import HashTable

SPREAD, GATHER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xF1DE83E19937733D)  # inverses modulo 2^64


def soak(device, batch, operations):
    """Keys come from `batch` ids, and half of them fit. `model` has the number that each id's vector repeats, or 0."""
    table, rng = HashTable(batch // 2 + 1, 2, device=device, device_budget=12 * batch), np.random.default_rng(0)
    model, places = np.zeros(batch, np.float32), np.arange(batch)

    def settle(evicted):
        gone = (evicted.keys * GATHER).view(np.int64)
        assert (evicted.values == model[gone, None]).all()
        count = np.count_nonzero(model)
        model[gone] = 0
        assert count - evicted.count == np.count_nonzero(model) == len(table)  # so none left twice, or unseen

    for step in range(-(-operations // batch)):
        ids = rng.integers(0, batch, batch)
        keys, before = ids.view(np.uint64) * SPREAD, model[ids]
        numbers = (1 + (places + step) % 2**20).astype(np.float32)
        values, last = np.repeat(numbers, 2).reshape(-1, 2), np.zeros_like(model)
        last[ids] = numbers  # NumPy assigns in order
        kind = step % 6
        if kind == 0:
            model = np.where(last > 0, last, model)
            settle(table.insert_and_evict(keys, values))
            continue
        if kind == 1:
            fetched, found = table.find(keys)
            assert (fetched == before[:, None]).all()
        elif kind == 2:
            found = table.accumulate(keys, np.ones_like(values))
            model += (model > 0) * np.bincount(ids, minlength=batch)
        elif kind == 3:
            found = table.assign(keys, values)
            model = np.where((model > 0) & (last > 0), last, model)
        elif kind == 4:
            found = table.erase(keys)
            model[ids] = 0
        else:
            fetched, found, evicted = table.find_or_insert(keys, values)
            model = np.where(model > 0, model, last)
            assert (fetched == model[ids, None]).all()
            settle(evicted)
        assert (found == (before > 0)).all()
    assert (table.find(places.view(np.uint64) * SPREAD)[0] == model[:, None]).all()


def test_short_soak(device):
    soak(device, 2**13, 2**19)


@pytest.mark.gpu
def test_soak_of_a_billion_operations():
    soak("cuda", 2**19, 10**9)
