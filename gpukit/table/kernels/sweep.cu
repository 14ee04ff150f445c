// Counts, erases or copies out the entries whose scores lie between two bounds, with a warp for each bucket of a range.
// Counting all entries reads the digests alone. Bound by reading memory in order.

#include "bucket.cuh"
#include "vectors.cuh"

struct Sweep {
    Score low, high;  // both included
    unsigned first, buckets;
};

// `counts` and `offsets` have an element for each bucket of the range. With `offsets`, the entries go to `out`.
extern "C" __global__ void __launch_bounds__(THREADS)
sweep(Table table, Sweep range, bool erase, unsigned char* counts, const long long* offsets, Entries out) {
    const unsigned b = blockIdx.x * WARPS + warp_id();
    if (b >= range.buckets) return;
    const Bucket bucket = table.bucket(range.first + b);
    const bool reads_slots = offsets || range.low > 0 || range.high < HIGHEST;
    unsigned count = 0;
    for (int slot = lane_id(); slot < SLOTS; slot += WARP) {
        const bool taken = bucket.header->digests[slot] != VACANT;
        const Slot entry = taken && reads_slots ? bucket.slots[slot] : Slot{};
        const bool chosen = taken && range.low <= entry.score && entry.score <= range.high;
        const unsigned votes = __ballot_sync(ALL_LANES, chosen);
        if (chosen && erase) bucket.header->digests[slot] = VACANT;
        if (offsets) {
            const size_t at = offsets[b] + count + __popc(votes & ((1u << lane_id()) - 1));
            if (chosen) out.keys[at] = entry.key, out.scores[at] = entry.score;
            char* const to = chosen ? out.vectors + at * table.vector_bytes : nullptr;
            copy_vectors(to, table.vector(bucket.first_row + slot), table.vector_bytes);
        }
        count += __popc(votes);
    }
    if (counts && lane_id() == 0) counts[b] = count;
}
