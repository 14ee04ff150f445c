// Does the work of `deduplicate`, `bucket_index` and the sort for up to 2 * THREADS keys, in one block's shared memory.
// It sorts words of a bucket above an index by a bitonic network. Bound by the latency of its barriers.

#include "probing.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
sort_batch(Table table, const Key* __restrict__ keys, unsigned n, unsigned* buckets, unsigned* key_indices) {
    constexpr unsigned SET_SLOTS = 4 * THREADS;
    __shared__ int last_indices[SET_SLOTS];
    __shared__ unsigned long long words[2 * THREADS];
    for (unsigned i = threadIdx.x; i < SET_SLOTS; i += THREADS) last_indices[i] = -1;
    __syncthreads();
    for (unsigned i = threadIdx.x; i < n; i += THREADS) {
        unsigned slot = hash_of(keys[i]) % SET_SLOTS;
        for (int other; (other = atomicCAS(last_indices + slot, -1, int(i))) >= 0 && keys[other] != keys[i];)
            slot = (slot + 1) % SET_SLOTS;
        atomicMax(last_indices + slot, int(i));
        words[i] = slot;
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < 2 * THREADS; i += THREADS) {
        const bool last = i < n && last_indices[words[i]] == i;
        words[i] = 1ull * (last ? find_guest(table, keys[i]).index : table.buckets) << 32 | i;
    }
    for (unsigned size = 2; size / 2 < n; size *= 2)
        for (unsigned gap = size / 2; gap; gap /= 2) {
            __syncthreads();
            const unsigned low = 2 * threadIdx.x - (threadIdx.x & (gap - 1));
            const auto a = words[low], b = words[low + gap];
            if ((a > b) == !(low & size)) words[low] = b, words[low + gap] = a;
        }
    __syncthreads();
    for (unsigned p = threadIdx.x; p < n; p += THREADS) buckets[p] = words[p] >> 32, key_indices[p] = words[p];
}
