"""Any sequence of calls agrees with a dictionary."""

import collections
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from gpukit.table import HashTable
from gpukit.table.layout import Layout
from tests.table.cases import DTYPES, EDGES, STRATEGIES, as_dict, contents

KEYS = st.lists(st.integers(0, 12) | st.sampled_from(EDGES), max_size=12) | st.builds(
    lambda seed, n, among: np.random.default_rng(seed).integers(0, among, n).tolist(),
    st.integers(0, 99),
    st.sampled_from([33, 257, 700]),
    st.sampled_from([20, 500, 3000]),
)


class Model(RuleBasedStateMachine):
    """`entries` has a vector and a score for each key. It knows nothing of slots, or of how ties are broken."""

    def __init__(self, device):
        super().__init__()
        self.device, self.entries, self.calls, self.epoch = device, {}, 0, 0
        self.rng = np.random.default_rng(0)

    @initialize(
        capacity=st.sampled_from([1, 5, 128, 129, 600, 1000]),
        dim=st.sampled_from([1, 4, 7]),
        dtype=st.sampled_from(DTYPES),
        strategy=st.sampled_from(STRATEGIES),
        budget=st.sampled_from([None, 20_000]),
    )
    def create(self, capacity, dim, dtype, strategy, budget):
        self.table = HashTable(capacity, dim, dtype, strategy, self.device, device_budget=budget)

    def arguments(self, keys):
        values = self.rng.integers(-2, 3, (len(keys), self.table.dim)).astype(self.table.dtype)
        return keys, values, self.rng.integers(0, 9, len(keys)) if self.table.strategy == "custom" else None

    def use(self, keys, values=None, scores=None, *, inserts=False, overwrites=True):
        """Updates the dictionary, and gives the keys' presence before."""
        found, self.calls = [key in self.entries for key in keys], self.calls + 1
        last = {key: place for place, key in enumerate(keys)}
        for key, uses in collections.Counter(keys).items():
            if key not in self.entries and not inserts:
                continue
            vector, old = self.entries.get(key, (None, 0))
            if values is not None and (overwrites or vector is None):
                vector = values[last[key]].copy()
            rules = {
                "lru": self.calls,
                "lfu": old + uses,
                "epoch_lru": self.epoch * 2**32 + self.calls,
                "epoch_lfu": self.epoch * 2**32 + old % 2**32 + uses,
                "custom": old if scores is None else int(scores[last[key]]),
            }
            self.entries[key] = vector, rules[self.table.strategy]
        return found

    def vectors(self, keys):
        return [self.entries[key][0].tolist() if key in self.entries else [0] * self.table.dim for key in keys]

    def evict(self, gone):
        """No more have left than had to. Of the keys that are known to be at home, each bucket has shed the lowest."""
        layout = Layout(self.table.capacity, self.table.dim, self.table.dtype)
        assert len(gone) == max(len(self.entries) - layout.capacity, 0)
        keys = np.array(list(self.entries), np.int64)
        buckets, leaves = layout.bucket_of(keys.view(np.uint64)), np.isin(keys, np.array(list(gone), np.int64))
        scores = np.array([score for _, score in self.entries.values()])
        at_home = np.isin(keys, self.at_home) | (len(self.held) == layout.capacity) & ~np.isin(keys, self.held)
        for bucket in np.unique(buckets):
            own = (buckets == bucket) & (at_home | (layout.buckets == 1))
            assert sorted(scores[own & leaves]) == sorted(scores[own])[: np.count_nonzero(own & leaves)]
        return {key: self.entries.pop(key) for key in gone}

    def expect(self, evicted):
        evicted = as_dict(evicted)
        assert evicted == frozen(self.evict(evicted))

    @rule(keys=KEYS, unique=st.booleans())
    def insert_and_evict(self, keys, unique):
        arguments = self.arguments(list(dict.fromkeys(keys)) if unique else keys)
        self.use(*arguments, inserts=True)
        self.expect(self.table.insert_and_evict(*arguments, unique=unique))

    @rule(keys=KEYS)
    def insert_or_assign(self, keys):
        arguments = self.arguments(keys)
        self.use(*arguments, inserts=True)
        dropped = self.table.insert_or_assign(*arguments)
        assert dropped == len(self.evict(self.entries.keys() - contents(self.table).keys()))

    @rule(keys=KEYS)
    def find_or_insert(self, keys):
        arguments = self.arguments(keys)
        values, found, evicted = self.table.find_or_insert(*arguments)
        assert found.tolist() == self.use(*arguments, inserts=True, overwrites=False)
        assert values.tolist() == self.vectors(keys)
        self.expect(evicted)

    @rule(keys=KEYS)
    def find(self, keys):
        values, found = self.table.find(keys)
        assert found.tolist() == self.table.contains(keys).tolist() == self.use(keys)
        assert values.tolist() == self.vectors(keys)

    @rule(keys=KEYS)
    def assign(self, keys):
        arguments = self.arguments(keys)
        assert self.table.assign(*arguments).tolist() == self.use(*arguments)

    @rule(keys=KEYS, unique=st.booleans())
    def accumulate(self, keys, unique):
        keys, deltas, _ = self.arguments(list(dict.fromkeys(keys)) if unique else keys)
        assert self.table.accumulate(keys, deltas, unique=unique).tolist() == self.use(keys)
        for key, delta in zip(keys, deltas, strict=True):
            if key in self.entries:
                self.entries[key][0][:] += delta

    @rule(keys=KEYS)
    def erase(self, keys):
        assert self.table.erase(keys).tolist() == [key in self.entries for key in keys]
        for key in keys:
            self.entries.pop(key, None)

    @rule(below=st.integers(0, 6))
    def erase_if(self, below):
        kept = {key: entry for key, entry in self.entries.items() if entry[1] >= below}
        assert self.table.erase_if(below) == len(self.entries) - len(kept)
        self.entries = kept

    @rule(more=st.sampled_from([1, 100]))
    def reserve(self, more):
        self.table.reserve(self.table.capacity + more, device_budget=60 * self.table.capacity + 5000)

    @rule(clear=st.booleans())
    def start_an_epoch_or_clear(self, clear):
        if self.table.strategy.startswith("epoch"):
            self.table.epoch = self.epoch = self.epoch + 1
            self.calls = 0
        elif clear:
            self.table.clear()
            self.entries = {}

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.table.save(Path(folder, "table"))
            self.table = HashTable.load(Path(folder, "table"), self.device)

    @invariant()
    def holds_the_same(self):
        assert contents(self.table) == frozen(self.entries)
        assert len(self.table) == len(self.entries)
        self.held = np.array(list(self.entries), np.int64)
        self.at_home = np.setdiff1d(self.held, self.table._store.guest_keys().view(np.int64))


def frozen(entries):
    return {key: (vector.tobytes(), score) for key, (vector, score) in entries.items()}


def test_table_behaves_as_a_dictionary_that_sheds_its_lowest_scores(device):
    run_state_machine_as_test(lambda: Model(device), settings=settings(max_examples=80, stateful_step_count=25))
