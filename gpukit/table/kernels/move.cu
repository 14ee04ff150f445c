// Carries out a plan, with a lane for each of its positions: first the evicted vectors go out, and then the new ones
// come in. One lane reads a piece of a row and later overwrites it, so program order is all the ordering there is.
// `offsets` is the exclusive sum of `plan.evicts`. Bound by scattered accesses to memory.

#include "placing.cuh"
#include "vectors.cuh"

// Without `evicted.keys`, the evicted are dropped.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
move(Table table, KeyBatch batch, Plan plan, const unsigned* offsets, Entries evicted, long long* count) {
    const unsigned p = blockIdx.x * THREADS + threadIdx.x;
    char *stored = nullptr, *out = nullptr;
    const char* offered = nullptr;
    if (p < batch.n) {
        offered = batch.vectors + size_t(plan.key_indices[p]) * table.vector_bytes;
        if (plan.rows[p] != NOWHERE) stored = table.vector(plan.rows[p]);
    }
    if (p < batch.n && evicted.keys) {
        const unsigned at = offsets[p];
        const bool evicts = plan.evicts[p];
        if (evicts) {
            const Slot entry = plan.evicted[p];
            evicted.keys[at] = entry.key;
            evicted.scores[at] = entry.score;
            out = evicted.vectors + size_t(at) * table.vector_bytes;
        }
        if (p == batch.n - 1) *count = at + evicts;
    }
    copy_vectors(out, stored ? stored : offered, table.vector_bytes);
    copy_vectors(stored, offered, table.vector_bytes);
}
