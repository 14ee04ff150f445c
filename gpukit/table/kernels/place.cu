// Enters the candidates' keys and scores. A block fetches those of its positions in their sorted order, and then gives
// each run that starts among them to one thread. That does the bucket's whole run, so there is no lock and the result
// is always the same. Bound by scattered accesses to memory; or by latency, if a few buckets get all the keys.
//
// It does the two common cases: the table has room for the whole call, or it has none. Otherwise, and if the call is
// `oversized`, it only marks the candidates, and leaves them to `overflow`.
//
// If it SEARCHES, the positions also hold the keys that are present, and the block updates those of its runs first. A
// bucket's digests then come from memory once, not once in each of two kernels. Blocks are STRIDE positions apart, a
// little less than their threads, so that the end of the last run seldom takes a second turn.

#include "placing.cuh"
#include "searching.cuh"
#include "vectors.cuh"

// For the whole block, whose runs are those of the buckets from `low` to `high`. Says if this thread met a candidate.
__device__ bool update_present(
    const Table& table, const KeyBatch& batch, const Plan& plan, const Queue& queue, bool defers
) {
    const unsigned first = queue.first, low = first ? plan.buckets[first - 1] + 1 : 0;
    const unsigned high = min(plan.buckets[min(first + STRIDE, batch.n) - 1], table.buckets - 1);
    bool missed = false;
    for (unsigned turn = first; low <= high && turn < batch.n && plan.buckets[turn] <= high; turn += THREADS) {
        const unsigned p = turn + threadIdx.x, index = p < batch.n ? plan.buckets[p] : table.buckets;
        const bool own = low <= index && index <= high;
        const unsigned i = own ? plan.key_indices[p] : 0;
        const int slot = search(table, batch, own ? index : 0, own ? queue.at(batch, plan, p).key : 0, i, own);
        const bool found = slot < SLOTS;
        if (own) queue.mark(plan, p, found);
        if (own && !found && defers) plan.rows[p] = WAITING;
        missed |= own && !found;
        char* const stored = found ? table.vector(table.bucket(index).first_row + slot) : nullptr;
        copy_vectors(stored, batch.vectors + size_t(i) * table.vector_bytes, table.vector_bytes);
    }
    return missed;
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
place(Table table, KeyBatch batch, Plan plan, bool oversized) {
    __shared__ Slot staged[THREADS];
    __shared__ bool present[THREADS];
    __shared__ unsigned starts[THREADS], runs;
    const unsigned first = blockIdx.x * STRIDE, p = first + threadIdx.x;
    const Queue queue = {staged, present, first, THREADS, SEARCHES};
    await_previous_kernel();
    const Row room = table.capacity - table.counters->entries;
    const bool defers = oversized || (0 < room && room < batch.n);
    bool has_candidate = false;
    if (threadIdx.x == 0) runs = 0;
    __syncthreads();
    if (p < batch.n && plan.buckets[p] == table.buckets) {
        if (threadIdx.x < STRIDE) plan.skip(p);
    } else if (p < batch.n) {
        if (threadIdx.x < STRIDE && plan.starts_run(p)) starts[atomicAdd(&runs, 1)] = p;
        staged[threadIdx.x] = Queue::fetch(batch, plan, p);
        if (!SEARCHES && defers) plan.rows[p] = WAITING;
        has_candidate = true;
    }
    if (!__syncthreads_or(SEARCHES ? update_present(table, batch, plan, queue, defers) : has_candidate)) return;
    const bool has_run = !defers && threadIdx.x < runs;
    if (has_run && !room) evict_run(table, batch, plan, queue, starts[threadIdx.x]);
    const bool overflows = has_run && room && fill_run(table, batch, plan, queue, starts[threadIdx.x]);
    if (__any_sync(ALL_LANES, defers || overflows) && lane_id() == 0) table.counters->deferred = true;
}
