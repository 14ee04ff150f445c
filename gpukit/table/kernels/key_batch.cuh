// What one call brings to the table, and how it scores the keys that it uses. The rules are those of scoring.py.

#pragma once
#include "bucket.cuh"

struct KeyBatch {
    const Key* keys;
    const char* vectors;      // null if the call writes none
    const Score* scores;      // for the rule GIVEN
    const int* last_indices;  // from `deduplicate`, or null. At set_slots[i] is the last occurrence of key i.
    const unsigned* set_slots;
    unsigned* repeats;          // or null. At the last occurrence of an absent key, how many others it has.
    const Score* device_stamp;  // from `tick`, or null if the clock is on the host
    Score host_stamp;
    unsigned n;
    int rule;

    __device__ Score current_stamp() const { return device_stamp ? __ldg(device_stamp) : host_stamp; }

    __device__ unsigned last_index(unsigned i) const { return last_indices ? last_indices[set_slots[i]] : i; }

    __device__ Score candidate_score(unsigned i) const {
        if (rule == RULE_GIVEN) return scores[i];
        return current_stamp() + (rule == RULE_STAMP ? 0 : 1 + (repeats ? repeats[i] : 0));
    }

    // For each occurrence i of a key that is present, with the score that it was seen to have. Threads with the same
    // key run at once, so each rule has a result that does not depend on their order. Only GIVEN can lower a score.
    __device__ void rescore(const Bucket& bucket, int slot, Score seen, unsigned i) const {
        Score* const score = &bucket.slots[slot].score;
        const Score stamp = current_stamp();
        if (rule == RULE_STAMP) {
            if (seen != stamp) *score = stamp;
        } else if (rule == RULE_COUNT) {
            atomicAdd(score, 1);
        } else if (rule == RULE_COUNT_IN_EPOCH) {
            // A call has too few keys to carry a count from MAX_USES into the epoch, even for a moment.
            unsigned* const halves = reinterpret_cast<unsigned*>(score);
            if ((seen ^ stamp) >> 32) halves[1] = stamp >> 32;
            if (atomicAdd(halves, 1) >= MAX_USES) atomicMin(halves, MAX_USES);
        } else if (rule == RULE_GIVEN && last_index(i) == i) {
            *score = scores[i];
            if (scores[i] < seen) atomicMin(bucket.header->min_score_bounds + slot / GROUP, scores[i]);
        }
    }
};
