// Where a key goes whose home bucket is full while the table has room: to a second bucket, from a second hash, or to
// the first one after that with a vacancy. It is then a guest, which ages and is evicted like any entry of that bucket.
//
// Each bucket has a counting Bloom filter of the guests that passed it by, so nearly every search ends at home. A key
// has two 4-bit counters in one word of it. A counter that reaches 15 stays there, which costs only needless probes.

#pragma once
#include "bucket.cuh"

constexpr int FILTER_WORDS = FILTER_BYTES / 8;

// A key's way through the buckets.
struct Probe {
    Key hash;
    unsigned index;
    bool left_home = false;

    __device__ Probe(const Table& table, Key key) : hash(hash_of(key)), index(table.index_of(hash)) {}

    __device__ void advance(const Table& table) {
        index = !left_home ? table.index_of(hash_of(hash)) : index + 1 < table.buckets ? index + 1 : 0;
        left_home = true;
    }

    // These take bits of the hash that neither the bucket nor the digest does.
    __device__ unsigned long long* filter(const Table& table) const {
        return table.filters + size_t(index) * FILTER_WORDS + (hash >> 24) % FILTER_WORDS;
    }

    __device__ unsigned long long counters() const {
        return 1ull << 4 * (hash >> 16 & 15) | 1ull << 4 * (hash >> 20 & 15);
    }

    __device__ bool may_have_passed(const Table& table) const {
        const unsigned long long word = *filter(table), nonzero = word | word >> 1 | word >> 2 | word >> 3;
        return (nonzero & counters()) == counters();
    }
};

struct Location {
    unsigned index;
    int slot;
};

// For one thread by itself. If the key is not a guest anywhere, this gives its home bucket and the slot SLOTS.
__device__ inline Location find_guest(const Table& table, Key key) {
    Probe probe(table, key);
    const Location home = {probe.index, SLOTS};
    if (!table.counters->guests) return home;
    for (unsigned left = table.buckets; left && probe.may_have_passed(table); --left) {
        probe.advance(table);
        const Bucket bucket = table.bucket(probe.index);
        SlotSet matching = bucket.slots_with(digest_of(probe.hash));
        for (int slot; (slot = matching.pop()) < SLOTS;)
            if (bucket.slots[slot].key == key) return {probe.index, slot};
    }
    return home;
}

// Keeps the filters true when a key enters (+1) or leaves (-1) the bucket `index`. Neither a search nor a change of
// the other sign may run meanwhile.
__device__ inline void update_filters(const Table& table, Key key, unsigned index, long long change) {
    for (Probe probe(table, key); probe.index != index; probe.advance(table)) {
        unsigned long long* const word = probe.filter(table);
        const auto step = [&](unsigned long long old) {
            return change * (probe.counters() & ~(old & old >> 1 & old >> 2 & old >> 3));
        };
        // While keys only leave, no counter can come to be stuck.
        if (change < 0) atomicAdd(word, step(*word));
        else for (auto old = *word, seen = old; (seen = atomicCAS(word, old, old + step(old))) != old;) old = seen;
    }
}

// For an entry that leaves the bucket `index`.
__device__ inline void forget_if_guest(const Table& table, Key key, unsigned index) {
    if (table.index_of(hash_of(key)) == index) return;
    atomicAdd(&table.counters->guests, 0 - 1ull);
    update_filters(table, key, index, -1);
}

// Changes a digest to or from VACANT. Of several threads that do so to one slot, this is true for just one.
__device__ inline bool exchange_digest(const Bucket& bucket, int slot, unsigned digest) {
    unsigned* const word = reinterpret_cast<unsigned*>(bucket.header->digests) + slot / 4;
    const int shift = 8 * (slot % 4);
    if (digest == VACANT) return (atomicOr(word, VACANT << shift) >> shift & VACANT) != VACANT;
    return (atomicAnd(word, ~((VACANT ^ digest) << shift)) >> shift & VACANT) == VACANT;
}
