// Finds the last occurrence of each key of a call, with a thread for each key. `last_indices` is an open-addressed set,
// at most half full and all -1 at first, whose entries are indices of keys. Once taken, an entry only ever changes to
// another index of the same key, so no thread waits for another. Bound by atomics in L2.

#include "bucket.cuh"

// With `rows`, it does so only for the keys whose row is `absent`.
extern "C" __global__ void __launch_bounds__(THREADS) deduplicate(
    const Key* __restrict__ keys, unsigned n, int* last_indices, unsigned mask, unsigned* __restrict__ set_slots,
    const Row* rows, Row absent
) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x;
    if (thread >= n) return;
    const int i = n - 1 - thread;  // the last occurrences run first, so that most repeats need no atomic
    if (rows && rows[i] != absent) return;
    const Key key = keys[i];
    for (unsigned set_slot = hash_of(key) & mask;; set_slot = (set_slot + 1) & mask) {
        int other = __ldcg(last_indices + set_slot);
        if (other < 0) other = atomicCAS(last_indices + set_slot, -1, i);
        if (other >= 0 && keys[other] != key) continue;
        if (other >= 0 && other < i) atomicMax(last_indices + set_slot, i);
        set_slots[i] = set_slot;
        return;
    }
}
