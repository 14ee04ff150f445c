// Carries out a plan, with a lane for each of its positions: first the evicted vectors go out, and then the new ones
// come in. One lane reads a piece of a row and later overwrites it, so program order is all the ordering there is.
// `offsets` is the exclusive sum of `plan.leaves`. Bound by scattered accesses to memory.

#include "placing.cuh"
#include "vectors.cuh"

// Without `evicted.keys`, the evicted are dropped.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
move(Table table, Offer offer, Plan plan, const unsigned* offsets, Entries evicted, long long* count) {
    const unsigned p = blockIdx.x * THREADS + threadIdx.x;
    char *stored = nullptr, *out = nullptr;
    const char* offered = nullptr;
    if (p < offer.n) {
        offered = offer.vectors + size_t(plan.places[p]) * table.vector_bytes;
        if (plan.rows[p] != NOWHERE) stored = table.vector(plan.rows[p]);
    }
    if (p < offer.n && evicted.keys) {
        const unsigned at = offsets[p];
        const bool leaves = plan.leaves[p];
        if (leaves) {
            const Slot leaver = plan.leavers[p];
            evicted.keys[at] = leaver.key;
            evicted.scores[at] = leaver.score;
            out = evicted.vectors + size_t(at) * table.vector_bytes;
        }
        if (p == offer.n - 1) *count = at + leaves;
    }
    copy_vectors(out, stored ? stored : offered, table.vector_bytes);
    copy_vectors(stored, offered, table.vector_bytes);
}
