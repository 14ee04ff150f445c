// Empties the slots that `lookup` found, with a thread for each key. It is a launch of its own so that every occurrence
// of a repeated key reports it as found. A bound stays true when a key leaves.

#include "probing.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
erase(Table table, const Key* keys, const Row* rows, unsigned n) {
    const unsigned i = blockIdx.x * THREADS + threadIdx.x;
    bool erased = false;
    if (i < n && rows[i] != table.rows) {
        const unsigned index = table.index_of_row(rows[i]);
        const Bucket bucket = table.bucket(index);
        erased = exchange_digest(bucket, rows[i] - bucket.first_row, VACANT);
        if (erased) forget_if_guest(table, keys[i], index);
    }
    const long long count = __syncthreads_count(erased);
    if (count && threadIdx.x == 0) atomicAdd(&table.counters->entries, -count);
}
