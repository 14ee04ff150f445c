// Gives one bucket's candidates their slots, in order. This is sequential code: its caller has the bucket to itself.

#pragma once
#include "key_batch.cuh"
#include "probing.cuh"
#include "victim.cuh"

constexpr Row WAITING = NOWHERE - 1;

// The candidates, sorted by bucket, and what `place` decides for `move` at each position p of that order.
//
// The vector at key_indices[p] goes to rows[p], unless that is NOWHERE. If evicts[p] is set, evicted[p] leaves,
// with the vector that rows[p] held before the call; or, if there is no such row, with the vector that is offered.
// No row appears twice, so the positions can be carried out in any order. Until then, a row of WAITING marks a
// candidate that is still to be placed.
struct Plan {
    const unsigned* buckets;
    const unsigned* key_indices;
    Row* rows;
    Slot* evicted;
    bool* evicts;

    // For a key that was present, or an occurrence that is not the last.
    __device__ void skip(unsigned p) const { rows[p] = NOWHERE, evicts[p] = false; }

    __device__ void turn_away(unsigned p, Slot candidate) const {
        rows[p] = NOWHERE, evicts[p] = true, evicted[p] = candidate;
    }

    __device__ bool starts_run(unsigned p) const { return p == 0 || buckets[p - 1] != buckets[p]; }
};

// The positions' keys and scores. Those from `first` on are at hand, so that a run need not wait for each in turn.
struct Queue {
    const Slot* staged;
    bool* present;
    unsigned first, size;
    bool mixed;  // whether a run also has positions that are not those of candidates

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
        else if (!found) plan.rows[p] = WAITING;
    }

    __device__ bool is_candidate(const Plan& plan, unsigned p) const {
        return !mixed || (p - first < size ? !present[p - first] : plan.rows[p] == WAITING);
    }
};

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

// The candidates of the run that begins at position `first` take its bucket's vacancies, and this says whether any
// are left WAITING. With `admitted`, which goes by the index of a key, the run ends at the first that is not.
__device__ inline bool fill_run(
    const Table& table, const KeyBatch& batch, const Plan& plan, const Queue& queue, unsigned first,
    const bool* admitted = nullptr
) {
    const unsigned index = plan.buckets[first];
    const Bucket bucket = table.bucket(index);
    SlotSet vacant = bucket.slots_with(VACANT);
    bool overflows = false;
    for (unsigned p = first; p < batch.n && plan.buckets[p] == index; ++p) {
        if (!queue.is_candidate(plan, p)) continue;
        if (admitted && !admitted[plan.key_indices[p]]) break;
        plan.evicts[p] = false;
        const int slot = vacant.pop();
        if (slot >= bucket.size) {
            plan.rows[p] = WAITING;
            overflows = true;
            continue;
        }
        const Slot candidate = queue.at(batch, plan, p);
        // A stamp is no lower than any score, and the first slot of a group is taken before the others.
        if (batch.rule != RULE_STAMP || slot % GROUP == 0)
            atomicMin(bucket.header->min_score_bounds + slot / GROUP, candidate.score);
        // Memory reads a sector before it writes half of one, so a vacant other half is written too.
        if ((bucket.first_row + slot) % 2 == 0 && slot + 1 < bucket.size && SlotSet(vacant).pop() == slot + 1)
            bucket.slots[slot + 1] = {};
        plan.rows[p] = bucket.first_row + slot;
        bucket.slots[slot] = candidate;
        bucket.header->digests[slot] = digest_of(hash_of(candidate.key));
    }
    return overflows;
}

// Each candidate of the run, from position `first` on, displaces the lowest score of its bucket or is turned away.
__device__ inline void evict_run(
    const Table& table, const KeyBatch& batch, const Plan& plan, const Queue& queue, unsigned first
) {
    const unsigned index = plan.buckets[first];
    const Bucket bucket = table.bucket(index);
    Score least = HIGHEST;  // of the candidates so far; a victim below it is none of them
    for (unsigned p = first; p < batch.n && plan.buckets[p] == index; ++p) {
        if (!queue.is_candidate(plan, p)) continue;
        const Slot candidate = queue.at(batch, plan, p);
        const unsigned digest = digest_of(hash_of(candidate.key));
        const Victim victim = lowest(bucket, digest);
        if (victim.slot == SLOTS || candidate.score < victim.entry.score) {
            plan.turn_away(p, candidate);
            continue;
        }
        bucket.header->min_score_bounds[victim.slot / GROUP] = min(victim.others, candidate.score);
        displace(plan, victim.entry.score < least ? p : first, p, bucket.first_row + victim.slot, victim.entry);
        least = min(least, candidate.score);
        plan.rows[p] = bucket.first_row + victim.slot;
        bucket.slots[victim.slot] = candidate;
        bucket.header->digests[victim.slot] = digest;
    }
}
