// What one call brings to the table, and how it scores the keys that it uses. The rules are those of scoring.py.

#pragma once
#include "bucket.cuh"

struct Offer {
    const Key* keys;
    const char* vectors;  // null if the call writes none
    const Score* scores;  // for the rule GIVEN
    const int* lasts;     // from `collapse`, or null: lasts[homes[i]] is the last place of the key at place i
    const unsigned* homes;
    unsigned* repeats;  // or null. At the last place of an absent key, how many other places have it.
    Score stamp;
    unsigned n;
    int rule;

    __device__ unsigned last_place(unsigned i) const { return lasts ? lasts[homes[i]] : i; }

    __device__ Score newcomers_score(unsigned i) const {
        if (rule == RULE_GIVEN) return scores[i];
        return rule == RULE_STAMP ? stamp : stamp + 1 + (repeats ? repeats[i] : 0);
    }

    // For each place i of a key that is present, with the score that it was seen to have. Threads with the same key
    // run at once, so each rule has a result that does not depend on their order. Only GIVEN can lower a score.
    __device__ void rescore(const Bucket& bucket, int slot, Score seen, unsigned i) const {
        Score* const score = &bucket.slots[slot].score;
        if (rule == RULE_STAMP) {
            if (seen != stamp) *score = stamp;
        } else if (rule == RULE_COUNT) {
            atomicAdd(score, 1);
        } else if (rule == RULE_COUNT_IN_EPOCH) {
            // A call has too few keys to carry a count from MAX_USES into the epoch, even for a moment.
            unsigned* const halves = reinterpret_cast<unsigned*>(score);
            if ((seen ^ stamp) >> 32) halves[1] = stamp >> 32;
            if (atomicAdd(halves, 1) >= MAX_USES) atomicMin(halves, MAX_USES);
        } else if (rule == RULE_GIVEN && last_place(i) == i) {
            *score = scores[i];
            if (scores[i] < seen) atomicMin(bucket.header->floors + slot / GROUP, scores[i]);
        }
    }
};
