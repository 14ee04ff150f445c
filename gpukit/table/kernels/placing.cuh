// Gives one bucket's candidates their slots, in order. This is sequential code: its caller has the bucket to itself.

#pragma once
#include "key_batch.cuh"

// The candidates, sorted by bucket, and what `place` decides for `move` at each position p of that order.
//
// The vector at key_indices[p] goes to rows[p], unless that is NOWHERE. If evicts[p] is set, evicted[p] leaves,
// with the vector that rows[p] held before the call; or, if there is no such row, with the vector that is offered.
// No row appears twice, so the positions can be carried out in any order.
struct Plan {
    const unsigned* buckets;
    const unsigned* key_indices;
    Row* rows;
    Slot* evicted;
    bool* evicts;

    // For a key that was present, or an occurrence that is not the last.
    __device__ void skip(unsigned p) const { rows[p] = NOWHERE, evicts[p] = false; }
};

// The positions' keys and scores. Those from `first` on are at hand, so that a run need not wait for each in turn.
struct Queue {
    const Slot* staged;
    bool* present;  // null if every position is a candidate's
    unsigned first, size;

    __device__ static Slot fetch(const KeyBatch& batch, const Plan& plan, unsigned p) {
        return {batch.keys[plan.key_indices[p]], batch.candidate_score(plan.key_indices[p])};
    }

    __device__ Slot at(const KeyBatch& batch, const Plan& plan, unsigned p) const {
        return p - first < size ? staged[p - first] : fetch(batch, plan, p);
    }

    // A position that is not at hand keeps its mark in `rows`.
    __device__ void mark(const Plan& plan, unsigned p, bool found) const {
        if (found) plan.skip(p);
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

// Of a full bucket. If the lowest bound is a real score, no other group can beat it. Otherwise that bound is made
// exact, which can happen only once for each group.
__device__ inline Victim lowest(const Bucket& bucket, unsigned salt) {
    for (;;) {
        int group = 0;
        Score bound = 0;
        for (int pair = 0; pair < GROUPS / 2; ++pair) {
            const BoundPair two = bucket.header->pairs[pair];
            for (int half = 0; half < 2; ++half) {
                const int g = 2 * pair + half;
                if (g == 0 || (g * GROUP < bucket.size && goes_first(two.bound[half], g, bound, group, salt / GROUP)))
                    group = g, bound = two.bound[half];
            }
        }
        const Victim victim = lowest_in_group(bucket, group, salt);
        if (victim.entry.score == bound) return victim;
        bucket.header->min_score_bounds[group] = victim.entry.score;
    }
}

// Position p evicts `entry` from `row`. If an earlier position of this call put it there, that one is turned away after
// all, and p takes over its eviction. The searches for one row never overlap, so a run's cost stays linear.
__device__ inline void displace(const Plan& plan, unsigned first, unsigned p, Row row, Slot entry) {
    unsigned loser = p;
    for (unsigned q = p; loser == p && q-- > first;)
        if (plan.rows[q] == row) loser = q;
    if (loser != p) {
        plan.evicts[p] = plan.evicts[loser];
        if (plan.evicts[loser]) plan.evicted[p] = plan.evicted[loser];
        plan.rows[loser] = NOWHERE;
    }
    plan.evicts[loser] = true;
    plan.evicted[loser] = entry;
}

// `first` is the position at which a bucket's run begins.
__device__ inline void place_run(
    const Table& table, const KeyBatch& batch, const Plan& plan, const Queue& queue, unsigned first
) {
    const unsigned index = plan.buckets[first];
    const Bucket bucket = table.bucket(index);
    SlotSet vacant = vacancies(bucket);
    Score least = HIGHEST;  // of the candidates so far; a victim below it is none of them
    for (unsigned p = first; p < batch.n && plan.buckets[p] == index; ++p) {
        if (queue.is_present(plan, p)) continue;
        const Slot candidate = queue.at(batch, plan, p);
        const unsigned digest = digest_of(hash_of(candidate.key));
        int slot = vacant.pop();
        if (slot < bucket.size) {
            // A stamp is no lower than any score, and the first slot of a group is taken before the others.
            if (batch.rule != RULE_STAMP || slot % GROUP == 0)
                atomicMin(bucket.header->min_score_bounds + slot / GROUP, candidate.score);
            // Memory reads a sector before it writes half of one, so a vacant other half is written too.
            if ((bucket.first_row + slot) % 2 == 0 && slot + 1 < bucket.size && SlotSet(vacant).pop() == slot + 1)
                bucket.slots[slot + 1] = {};
            plan.evicts[p] = false;
        } else {
            const Victim victim = lowest(bucket, digest);
            if (candidate.score < victim.entry.score) {
                plan.rows[p] = NOWHERE;
                plan.evicts[p] = true;
                plan.evicted[p] = candidate;
                continue;
            }
            slot = victim.slot;
            bucket.header->min_score_bounds[slot / GROUP] = min(victim.others, candidate.score);
            displace(plan, victim.entry.score < least ? p : first, p, bucket.first_row + slot, victim.entry);
        }
        least = min(least, candidate.score);
        plan.rows[p] = bucket.first_row + slot;
        bucket.slots[slot] = candidate;
        bucket.header->digests[slot] = digest;
    }
}
