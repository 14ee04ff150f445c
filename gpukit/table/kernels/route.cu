// Gives each key's last place its bucket, to be sorted by, for a `place` that searches the table itself.

#include "offer.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
route(Table table, Offer offer, unsigned* buckets, unsigned* places) {
    const unsigned i = blockIdx.x * THREADS + threadIdx.x;
    if (i >= offer.n) return;
    buckets[i] = offer.last_place(i) == i ? table.index_of(hash_of(offer.keys[i])) : table.buckets;
    places[i] = i;
}
