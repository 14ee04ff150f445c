"""Keys, vectors and comparisons that the table's tests share."""

import numpy as np

from gpukit.table import HashTable
from gpukit.table.layout import SLOTS, Layout

STRATEGIES = ["lru", "lfu", "epoch_lru", "epoch_lfu", "custom"]
DTYPES = ["float32", "float16", "bfloat16", "int8"]
EDGES = [0, 1, -1, -2, 2**63 - 1, -(2**63), 2**32, 2**32 - 1, 0xFF]


def vectors(table, keys, version=0):
    """Every element depends on the key, the column and the version. They are whole numbers, so sums are exact."""
    words = np.asarray(keys).astype(np.uint64)[:, None] * np.uint64(0x9E3779B97F4A7C15) + np.uint64(version)
    columns = 2 * np.arange(table.dim, dtype=np.uint64) + np.uint64(1)
    mixed = (words ^ words >> np.uint64(29)) * columns * np.uint64(0xBF58476D1CE4E5B9)
    bits = {"float32": 20, "float16": 9, "bfloat16": 7, "int8": 8}[table.dtype.name]
    return (mixed.view(np.int64) >> (64 - bits)).astype(table.dtype)


def offer(table, keys, scores=None, version=0, **options):
    keys = np.asarray(keys)
    if scores is not None:
        scores = np.broadcast_to(np.array(scores, np.uint64), keys.shape)
    return table.insert_and_evict(keys, vectors(table, keys, version), scores, **options)


def as_dict(*batches):
    """From each key to its vector's bytes and its score. No key may be there twice."""
    found = {}
    for batch in batches:
        batch = batch.numpy()
        assert len(batch.keys) == len(batch.values) == len(batch.scores) == batch.count
        for key, vector, score in zip(batch.keys.tolist(), batch.values, batch.scores.tolist(), strict=True):
            assert key not in found
            found[key] = vector.tobytes(), score
    return found


def contents(table):
    return as_dict(*table.export())


def scores_of(table):
    return {key: score for key, (_, score) in contents(table).items()}


def assert_holds(table, entries, keys, version=0):
    """`entries`, a dictionary, has exactly these keys with their own vectors."""
    keys = np.asarray(keys)
    expected = {key: vector.tobytes() for key, vector in zip(keys.tolist(), vectors(table, keys, version), strict=True)}
    assert {key: vector for key, (vector, _) in entries.items()} == expected


def one_bucket(device, strategy="custom", slots=SLOTS):
    """A table that is a single bucket, full of the keys 0, 1, ... Under `custom`, key k has the score 100 + k."""
    table, keys = HashTable(slots, 3, strategy=strategy, device=device), np.arange(slots)
    assert offer(table, keys, 100 + keys if strategy == "custom" else None).count == 0
    return table


def filled(device, capacity=1000, dim=3, dtype="float32", strategy="lru", **options):
    """A table at a load of 1.0, whose entries have several scores."""
    table = HashTable(capacity, dim, dtype, strategy, device, **options)
    for keys in np.array_split(np.arange(-capacity, 2 * capacity + 50), 9):
        offer(table, keys, keys % 7 if strategy == "custom" else None)
        table.find(keys[::3])
    assert len(table) == capacity
    return table


def keys_at_home_in(table, bucket, n):
    """The lowest `n` keys with that home bucket."""
    layout = Layout(table.capacity, table.dim, table.dtype)
    keys = np.arange(2 * (n + 50) * layout.buckets)
    return keys[layout.bucket_of(keys.view(np.uint64)) == bucket][:n]
