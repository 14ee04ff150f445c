"""How well the hash table chooses what to evict: its hit rate beside exact LRU.

Run it from the repository's root, as `python -m tools.table_quality [cuda|cpu]`.
"""

import collections
import sys

import numpy as np

from gpukit.table import HashTable

POPULATION, REQUESTS, CALLS_PER_FILL = 16, 32, 16
"""For each slot, the keys of a trace and its requests; and the calls that it takes to offer a key for every slot."""


def zipf_trace(population: int, requests: int, exponent: float) -> np.ndarray:
    weights = np.arange(1, population + 1) ** -exponent
    return np.random.default_rng(0).choice(population, requests, p=weights / weights.sum())


def hit_rates(capacity: int, exponent: float, strategy: str, device: str) -> tuple[float, float]:
    """The table's and that of exact LRU, on the second half of a trace. A hit was there before its call."""
    calls = zipf_trace(POPULATION * capacity, REQUESTS * capacity, exponent).reshape(-1, capacity // CALLS_PER_FILL)
    table, exact = HashTable(capacity, 1, "int8", strategy, device), collections.OrderedDict()
    hits = []
    for keys in calls:
        found = table.find_or_insert(keys, np.zeros((keys.size, 1), np.int8))[1]
        hits.append((found.mean(), np.mean([key in exact for key in keys.tolist()])))
        for key in keys.tolist():
            exact[key] = None
            exact.move_to_end(key)
        while len(exact) > capacity:
            exact.popitem(last=False)
    own, best = np.mean(hits[len(hits) // 2 :], axis=0)
    return own, best


def main(device: str = "cuda") -> None:
    for exponent in 0.8, 0.99, 1.2:
        (lru, exact), (lfu, _) = (hit_rates(2**16, exponent, strategy, device) for strategy in ("lru", "lfu"))
        print(f"Zipf {exponent}: exact LRU {exact:.2%}, lru {lru:.2%}, lfu {lfu:.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
