// Carries out a plan, with a lane for each of its positions: first the evicted vectors go out, and then the new ones
// come in. One lane reads a piece of a row and later overwrites it, so program order is all the ordering there is.
// `offsets` is the exclusive sum of `plan.evicts`. Bound by scattered accesses to memory.

#include "placing.cuh"
#include "vectors.cuh"

// Without `evicted.keys`, the evicted are dropped. Their number is added to `count`, unless that is null.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
move(Table table, KeyBatch batch, Plan plan, const unsigned* offsets, Entries evicted, unsigned long long* count) {
    await_previous_kernel();
    const unsigned p = blockIdx.x * THREADS + threadIdx.x;
    char *stored = nullptr, *out = nullptr;
    const char* offered = nullptr;
    const bool evicts = p < batch.n && plan.evicts[p];
    if (p < batch.n) {
        offered = batch.vectors + size_t(plan.key_indices[p]) * table.vector_bytes;
        if (plan.rows[p] != NOWHERE) stored = table.vector(plan.rows[p]);
    }
    const bool may_be_guest = evicts && table.counters->guests;
    const Slot entry = may_be_guest || (evicts && evicted.keys) ? plan.evicted[p] : Slot{};
    const unsigned index = may_be_guest ? plan.buckets[p] : 0;
    if (evicts && evicted.keys) {
        const unsigned at = offsets[p];
        evicted.keys[at] = entry.key;
        evicted.scores[at] = entry.score;
        out = evicted.vectors + size_t(at) * table.vector_bytes;
    }
    const int entered = __syncthreads_count(stored && !evicts), left = __syncthreads_count(evicts);
    if (threadIdx.x == 0 && entered) atomicAdd(&table.counters->entries, entered);
    if (threadIdx.x == 0 && left && count) atomicAdd(count, left);
    copy_vectors(out, stored ? stored : offered, table.vector_bytes);
    copy_vectors(stored, offered, table.vector_bytes);
    if (may_be_guest) forget_if_guest(table, entry.key, index);
}
