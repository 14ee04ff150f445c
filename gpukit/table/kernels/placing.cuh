// Gives one bucket's newcomers their slots, in order. This is sequential code: its caller has the bucket to itself.

#pragma once
#include "offer.cuh"

// The newcomers, sorted by bucket, and what `place` decides for `move` at each position p of that order.
//
// The vector of place places[p] goes to rows[p], unless that is NOWHERE. If leaves[p] is set, leavers[p] is evicted,
// with the vector that rows[p] held before the call; or, if there is no such row, with the vector that is offered.
// No row appears twice, so the positions can be carried out in any order.
struct Plan {
    const unsigned* buckets;
    const unsigned* places;
    Row* rows;
    Slot* leavers;
    bool* leaves;

    // For a key that was present, or a place that is not its key's last.
    __device__ void pass_over(unsigned p) const { rows[p] = NOWHERE, leaves[p] = false; }
};

// The positions' keys and scores. Those from `first` on are at hand, so that a run need not wait for each in turn.
struct Queue {
    const Slot* staged;
    bool* present;  // null if every position is a newcomer's
    unsigned first, size;

    __device__ static Slot fetch(const Offer& offer, const Plan& plan, unsigned p) {
        return {offer.keys[plan.places[p]], offer.newcomers_score(plan.places[p])};
    }

    __device__ Slot at(const Offer& offer, const Plan& plan, unsigned p) const {
        return p - first < size ? staged[p - first] : fetch(offer, plan, p);
    }

    // A position that is not at hand keeps its mark in `rows`.
    __device__ void mark(const Plan& plan, unsigned p, bool found) const {
        if (found) plan.pass_over(p);
        if (p - first < size) present[p - first] = found;
        else if (!found) plan.rows[p] = 0;
    }

    __device__ bool is_present(const Plan& plan, unsigned p) const {
        return present && (p - first < size ? present[p - first] : plan.rows[p] == NOWHERE);
    }
};

struct Victim {
    int slot;
    Slot entry;
    Score others;  // the lowest score in the rest of its group
};

// Of two equal scores, that goes first whose number XOR the salt is smaller. With a fixed order, keys of one score
// would all pass through one slot and leave the rest of the bucket stale.
__device__ inline bool goes_first(Score a, int a_number, Score b, int b_number, unsigned salt) {
    return a < b || (a == b && (a_number ^ salt) < (b_number ^ salt));
}

// This may hold slots past the bucket's size.
__device__ inline SlotSet vacancies(const Bucket& bucket) {
    const uint4* const chunks = bucket.header->chunks;
    SlotSet vacant;
    for (int w = 0; w < SlotSet::WORDS; ++w)
        vacant.words[w] = matches(chunks[2 * w], VACANT) | matches(chunks[2 * w + 1], VACANT) << CHUNK;
    return vacant;
}

__device__ inline Victim lowest_in_group(const Bucket& bucket, int group, unsigned salt) {
    const int first = group * GROUP;
    Slot entries[GROUP];
    for (int k = 0; k < GROUP; ++k) entries[k] = bucket.slots[first + k < bucket.size ? first + k : first];
    Victim victim = {first, entries[0], HIGHEST};
    for (int k = 1; k < GROUP; ++k) {
        if (first + k >= bucket.size) continue;
        // The one that was lowest so far is no higher than any of the others.
        if (goes_first(entries[k].score, first + k, victim.entry.score, victim.slot, salt))
            victim = {first + k, entries[k], victim.entry.score};
        else
            victim.others = min(victim.others, entries[k].score);
    }
    return victim;
}

// Of a full bucket. If the lowest floor is a real score, no other group can beat it. Otherwise that floor is made
// exact, which can happen only once for each group.
__device__ inline Victim lowest(const Bucket& bucket, unsigned salt) {
    for (;;) {
        int group = 0;
        Score floor = 0;
        for (int pair = 0; pair < GROUPS / 2; ++pair) {
            const FloorPair two = bucket.header->pairs[pair];
            for (int half = 0; half < 2; ++half) {
                const int g = 2 * pair + half;
                if (g == 0 || (g * GROUP < bucket.size && goes_first(two.floor[half], g, floor, group, salt / GROUP)))
                    group = g, floor = two.floor[half];
            }
        }
        const Victim victim = lowest_in_group(bucket, group, salt);
        if (victim.entry.score == floor) return victim;
        bucket.header->floors[group] = victim.entry.score;
    }
}

// Position p evicts `entry` from `row`. If an earlier position of this call put it there, that one is turned away after
// all, and p takes over its eviction. The searches for one row never overlap, so a run's cost stays linear.
__device__ inline void displace(const Plan& plan, unsigned first, unsigned p, Row row, Slot entry) {
    unsigned loser = p;
    for (unsigned q = p; loser == p && q-- > first;)
        if (plan.rows[q] == row) loser = q;
    if (loser != p) {
        plan.leaves[p] = plan.leaves[loser];
        if (plan.leaves[loser]) plan.leavers[p] = plan.leavers[loser];
        plan.rows[loser] = NOWHERE;
    }
    plan.leaves[loser] = true;
    plan.leavers[loser] = entry;
}

// `first` is the position at which a bucket's run begins.
__device__ inline void place_run(
    const Table& table, const Offer& offer, const Plan& plan, const Queue& queue, unsigned first
) {
    const unsigned index = plan.buckets[first];
    const Bucket bucket = table.bucket(index);
    SlotSet vacant = vacancies(bucket);
    Score least = HIGHEST;  // of the newcomers so far; a victim below it is none of them
    for (unsigned p = first; p < offer.n && plan.buckets[p] == index; ++p) {
        if (queue.is_present(plan, p)) continue;
        const Slot newcomer = queue.at(offer, plan, p);
        const unsigned digest = digest_of(hash_of(newcomer.key));
        int slot = vacant.pop();
        if (slot < bucket.size) {
            // A stamp is no lower than any score, and the first slot of a group is taken before the others.
            if (offer.rule != RULE_STAMP || slot % GROUP == 0)
                atomicMin(bucket.header->floors + slot / GROUP, newcomer.score);
            // Memory reads a sector before it writes half of one, so a vacant other half is written too.
            if ((bucket.first_row + slot) % 2 == 0 && slot + 1 < bucket.size && SlotSet(vacant).pop() == slot + 1)
                bucket.slots[slot + 1] = {};
            plan.leaves[p] = false;
        } else {
            const Victim victim = lowest(bucket, digest);
            if (newcomer.score < victim.entry.score) {
                plan.rows[p] = NOWHERE;
                plan.leaves[p] = true;
                plan.leavers[p] = newcomer;
                continue;
            }
            slot = victim.slot;
            bucket.header->floors[slot / GROUP] = min(victim.others, newcomer.score);
            displace(plan, victim.entry.score < least ? p : first, p, bucket.first_row + slot, victim.entry);
        }
        least = min(least, newcomer.score);
        plan.rows[p] = bucket.first_row + slot;
        bucket.slots[slot] = newcomer;
        bucket.header->digests[slot] = digest;
    }
}
