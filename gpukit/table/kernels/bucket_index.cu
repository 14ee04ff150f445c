// Gives each key's last occurrence its bucket, to be sorted by, for a `place` that searches the table itself.

#include "key_batch.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
bucket_index(Table table, KeyBatch batch, unsigned* buckets, unsigned* key_indices) {
    const unsigned i = blockIdx.x * THREADS + threadIdx.x;
    if (i >= batch.n) return;
    buckets[i] = batch.last_index(i) == i ? table.index_of(hash_of(batch.keys[i])) : table.buckets;
    key_indices[i] = i;
}
