// Looks up a key with each thread, rescores it if it is present, and reads or overwrites its vector. No key enters or
// leaves a slot during this kernel, so it needs no lock.
//
// A warp reads its 32 buckets' digests together, in whole sectors. Each lane then tries the slots whose digests match
// its own: the right one, and by chance one in 255 of the others. Bound by scattered accesses to memory.

#include "offer.cuh"
#include "vectors.cuh"

// Any may be null.
struct Answers {
    char* vectors;  // a key's vector; for an absent key, the one that is offered, or else zeros
    bool* found;
    Row* rows;          // the capacity for an absent key
    unsigned* buckets;  // where a newcomer belongs; one past the last bucket for every other place
    unsigned* places;   // 0, 1, 2, ..., to be sorted by either of those
};

// For the whole warp: the slots of each lane's bucket that have its digest.
__device__ SlotSet candidates_in(const Table& table, unsigned index, unsigned digest) {
    __shared__ unsigned short bits[WARPS][WARP * CHUNKS];
    uint4 chunks[CHUNKS];
#pragma unroll
    for (int round = 0; round < CHUNKS; ++round) {
        const int at = round * WARP + lane_id();
        chunks[round] = __ldcg(table.headers[from_lane(index, at / CHUNKS)].chunks + at % CHUNKS);
    }
#pragma unroll
    for (int round = 0; round < CHUNKS; ++round) {
        const int at = round * WARP + lane_id();
        bits[warp_id()][at] = matches(chunks[round], from_lane(digest, at / CHUNKS));
    }
    __syncwarp();
    const unsigned short* const own = bits[warp_id()] + lane_id() * CHUNKS;
    SlotSet candidates;
#pragma unroll
    for (int w = 0; w < SlotSet::WORDS; ++w) candidates.words[w] = own[2 * w] | unsigned(own[2 * w + 1]) << CHUNK;
    return candidates;
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) lookup(Table table, Offer offer, Answers answers) {
    const unsigned i = blockIdx.x * THREADS + threadIdx.x;
    const Key key = i < offer.n ? offer.keys[i] : 0, hash = hash_of(key);
    const unsigned index = table.index_of(hash);
    SlotSet candidates = candidates_in(table, index, digest_of(hash));

    char* to = nullptr;
    const char* from = nullptr;
    if (i < offer.n) {
        const Bucket bucket = table.bucket(index);
        const unsigned last = offer.last_place(i);
        int slot;
        ulonglong2 seen = {};  // a key and its score
        while ((slot = candidates.pop()) < SLOTS) {
            seen = __ldcg(reinterpret_cast<const ulonglong2*>(bucket.slots + slot));
            if (seen.x == key) break;
        }
        const bool found = slot < SLOTS;
        const Row row = bucket.first_row + slot;
        if (found) offer.rescore(bucket, slot, seen.y, i, last == i);
        if (!found && last != i && offer.repeats) atomicAdd(offer.repeats + last, 1);

        if (answers.found) answers.found[i] = found;
        if (answers.rows) answers.rows[i] = found ? row : table.capacity;
        if (answers.buckets) answers.buckets[i] = !found && last == i ? index : table.buckets;
        if (answers.places) answers.places[i] = i;

        if (offer.vectors) from = offer.vectors + size_t(last) * table.vector_bytes;
        if (answers.vectors) {
            to = answers.vectors + size_t(i) * table.vector_bytes;
            if (found) from = table.vector(row);
        } else if (from && found && last == i) {
            to = table.vector(row);
        }
    }
    copy_vectors(to, from, table.vector_bytes);
}
