// Makes the row of each new id in the call's vectors, at its last occurrence, and points all its occurrences there. A
// lane checks each id, and then the whole warp writes each new row. Without `rows`, all the ids are new; with them, it
// also gives what `lookup` gives an insertion to sort.

#include "embedding.cuh"
#include "key_batch.cuh"
#include "warp.cuh"

struct Initializer {
    const Element* given;  // a vector for each id, or else null for normal numbers that depend on the id and the seed
    unsigned long long seed;
    float deviation;

    // By the Box-Muller transform.
    __device__ float normal(Key key, int column) const {
        const Key bits = hash_of(hash_of(key ^ seed) + (column + 1) * 0x9e3779b97f4a7c15);
        return deviation * sqrtf(-2 * logf(((bits >> 40) + 1) * 0x1p-24f)) * cospif((bits & 0xffffff) * 0x1p-23f);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
initialize(Table table, KeyBatch batch, Initializer initializer, Row* rows, unsigned* buckets, unsigned* key_indices) {
    const unsigned i = blockIdx.x * THREADS + threadIdx.x;
    const bool absent = i < batch.n && (!rows || rows[i] == table.rows);
    const unsigned last = absent ? batch.last_index(i) : 0;
    if (absent && rows) rows[i] = table.rows + 1 + last;
    if (i < batch.n && rows) {
        buckets[i] = absent && last == i ? table.index_of(hash_of(batch.keys[i])) : table.buckets;
        key_indices[i] = i;
    }
    for (unsigned lanes = __ballot_sync(ALL_LANES, absent && last == i); lanes; lanes &= lanes - 1) {
        const size_t at = i - lane_id() + __ffs(lanes) - 1;
        Element* const row = reinterpret_cast<Element*>(const_cast<char*>(batch.vectors) + at * table.vector_bytes);
        for (int column = lane_id(); column < table.vector_bytes / sizeof(Element); column += WARP) {
            if (column >= DIM) row[column] = 0.0f;  // the padding and the optimiser's state
            else if (initializer.given) row[column] = initializer.given[at * DIM + column];
            else row[column] = initializer.normal(batch.keys[at], column);
        }
    }
}
