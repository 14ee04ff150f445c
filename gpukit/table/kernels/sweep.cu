// Counts, erases or copies out the entries whose scores lie between two bounds, with a warp for each bucket of a range.
// Bound by reading memory in order.

#include "probing.cuh"
#include "vectors.cuh"

struct Sweep {
    Score low, high;  // both included
    unsigned first, buckets;
    bool only_guests, erase;
};

// `counts` and `offsets` have an element for each bucket of the range. With `offsets`, the entries go to `out`.
extern "C" __global__ void __launch_bounds__(THREADS)
sweep(Table table, Sweep range, unsigned char* counts, const long long* offsets, Entries out) {
    const unsigned b = blockIdx.x * WARPS + warp_id();
    if (b >= range.buckets) return;
    const Bucket bucket = table.bucket(range.first + b);
    unsigned count = 0;
    for (int slot = lane_id(); slot < SLOTS; slot += WARP) {
        const bool taken = bucket.header->digests[slot] != VACANT;
        const Slot entry = taken ? bucket.slots[slot] : Slot{};
        const bool skipped = range.only_guests && table.index_of(hash_of(entry.key)) == range.first + b;
        const bool chosen = taken && !skipped && range.low <= entry.score && entry.score <= range.high;
        const unsigned votes = __ballot_sync(ALL_LANES, chosen);
        if (chosen && range.erase) {
            bucket.header->digests[slot] = VACANT;
            forget_if_guest(table, entry.key, range.first + b);
        }
        if (offsets) {
            const size_t at = offsets[b] + count + __popc(votes & lower_lanes());
            if (chosen) out.keys[at] = entry.key, out.scores[at] = entry.score;
            char* const to = chosen && out.vectors ? out.vectors + at * table.vector_bytes : nullptr;
            copy_vectors(to, table.vector(bucket.first_row + slot), table.vector_bytes);
        }
        count += __popc(votes);
    }
    if (counts && lane_id() == 0) counts[b] = count;
    if (range.erase && count && lane_id() == 0) atomicAdd(&table.counters->entries, -static_cast<long long>(count));
}
