// Gives each key's last occurrence its bucket, to be sorted by, for a `place` that searches the table itself. A guest
// gets the bucket that it is in, so that only one block of `place` ever touches a bucket.

#include "key_batch.cuh"
#include "probing.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
bucket_index(Table table, KeyBatch batch, unsigned* buckets, unsigned* key_indices) {
    const unsigned i = blockIdx.x * THREADS + threadIdx.x;
    if (i >= batch.n) return;
    buckets[i] = batch.last_index(i) == i ? find_guest(table, batch.keys[i]).index : table.buckets;
    key_indices[i] = i;
}
