// Finds the entry of a bucket that has the lowest score. This is sequential code: its caller has the bucket to itself.

#pragma once
#include "bucket.cuh"

struct Victim {
    int slot;  // SLOTS if there is no entry
    Slot entry;
    Score others;  // the lowest score in the rest of its group
};

// Of two equal scores, that goes first whose number XOR the salt is smaller. With a fixed order, keys of one score
// would all pass through one slot and leave the rest of the bucket stale.
__device__ inline bool goes_first(Score a, int a_number, Score b, int b_number, unsigned salt) {
    return a < b || (a == b && (a_number ^ salt) < (b_number ^ salt));
}

__device__ inline Victim lowest_in_group(const Bucket& bucket, int group, unsigned salt) {
    const int first = group * GROUP;
    const uint2 digests = reinterpret_cast<const uint2*>(bucket.header->digests)[group];
    Slot entries[GROUP];
    for (int k = 0; k < GROUP; ++k) entries[k] = bucket.slots[first + k < bucket.size ? first + k : first];
    const unsigned vacant = matches({digests.x, digests.y, 0, 0}, VACANT);
    Victim victim = {SLOTS, {0, HIGHEST}, HIGHEST};
    for (int k = 0; k < GROUP; ++k) {
        if (vacant >> k & 1) continue;
        // The one that was lowest so far is no higher than any of the others.
        if (victim.slot == SLOTS || goes_first(entries[k].score, first + k, victim.entry.score, victim.slot, salt))
            victim = {first + k, entries[k], victim.entry.score};
        else
            victim.others = min(victim.others, entries[k].score);
    }
    return victim;
}

// If the lowest bound is a real score, no other group can beat it. Otherwise that bound is made exact, or its group is
// found to be empty, which can happen only once for each group.
__device__ inline Victim lowest(const Bucket& bucket, unsigned salt) {
    for (unsigned groups = (1u << (bucket.size + GROUP - 1) / GROUP) - 1; groups;) {
        int group = -1;
        Score bound = 0;
        for (int pair = 0; pair < GROUPS / 2; ++pair) {
            const BoundPair two = bucket.header->pairs[pair];
            for (int half = 0; half < 2; ++half) {
                const int g = 2 * pair + half;
                if (groups >> g & 1 && (group < 0 || goes_first(two.bound[half], g, bound, group, salt / GROUP)))
                    group = g, bound = two.bound[half];
            }
        }
        const Victim victim = lowest_in_group(bucket, group, salt);
        if (victim.slot == SLOTS) groups &= ~(1u << group);
        else if (victim.entry.score == bound) return victim;
        bucket.header->min_score_bounds[group] = victim.entry.score;
    }
    return {SLOTS};
}
