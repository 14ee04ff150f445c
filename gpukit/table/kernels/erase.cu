// Empties the slots that `lookup` found, with a thread for each key. It is a launch of its own so that every occurrence
// of a repeated key reports it as found. A bound stays true when a key leaves.

#include "bucket.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
erase(Table table, const Key* keys, const Row* rows, unsigned n) {
    const unsigned i = blockIdx.x * THREADS + threadIdx.x;
    if (i >= n || rows[i] == table.capacity) return;
    const Bucket bucket = table.bucket(table.index_of(hash_of(keys[i])));
    bucket.header->digests[rows[i] - bucket.first_row] = VACANT;
}
