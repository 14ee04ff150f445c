// Finds a key for each lane. A warp reads its 32 buckets' digests together, in whole sectors. Each lane then tries the
// slots whose digests match its own: the right one, and by chance one in 255 of the others.

#pragma once
#include "key_batch.cuh"
#include "warp.cuh"

// For the whole warp: the slots of each lane's bucket that have its digest.
__device__ SlotSet digest_matches(const Table& table, unsigned index, unsigned digest) {
    __shared__ unsigned short bits[WARPS][WARP * CHUNKS];
    // Four lanes take 64 bytes of a bucket at a time, so the warp does eight buckets in a round.
    constexpr int ROUNDS = 4, PARTS = CHUNKS / 4;
    uint4 chunks[ROUNDS][PARTS];
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const Header& header = table.headers[shuffle(index, 8 * round + lane_id() / 4)];
#pragma unroll
        for (int part = 0; part < PARTS; ++part) chunks[round][part] = __ldcg(header.chunks + 4 * part + lane_id() % 4);
    }
    __syncwarp();
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
        const unsigned owner = 8 * round + lane_id() / 4, wanted = shuffle(digest, owner);
#pragma unroll
        for (int part = 0; part < PARTS; ++part)
            bits[warp_id()][owner * CHUNKS + 4 * part + lane_id() % 4] = matches(chunks[round][part], wanted);
    }
    __syncwarp();
    const unsigned short* const own = bits[warp_id()] + lane_id() * CHUNKS;
    SlotSet matching;
#pragma unroll
    for (int w = 0; w < SlotSet::WORDS; ++w) matching.words[w] = own[2 * w] | unsigned(own[2 * w + 1]) << CHUNK;
    return matching;
}

// For the whole warp. Gives the slot that the key at place `i` has in the bucket `index`, or SLOTS if it is not there
// or not `wanted`. Its score is written while its line is in L2.
__device__ int search(const Table& table, const KeyBatch& batch, unsigned index, Key key, unsigned i, bool wanted) {
    SlotSet matching = digest_matches(table, index, digest_of(hash_of(key)));
    if (!wanted) return SLOTS;
    const Bucket bucket = table.bucket(index);
    int slot;
    Slot seen = {};
    // A plain load: nvcc takes a loop around __ldcg for a wait, and lets the warp fall apart there for good.
    while ((slot = matching.pop()) < SLOTS && (seen = bucket.slots[slot]).key != key) {}
    if (slot < SLOTS) batch.rescore(bucket, slot, seen.score, i);
    return slot;
}
