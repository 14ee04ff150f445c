// Finishes what `place` could not do bucket by bucket, in one cooperative launch, which usually has nothing to do. Its
// threads stride over the positions. Bound by the latency of grid-wide barriers.
//
// Candidates whose home buckets are full become guests. If the table fills up during the call, the candidates are first
// ranked: as many as there is room for take vacancies, and only then do the others evict.

#include <cooperative_groups.h>

#include "placing.cuh"
#include "vectors.cuh"

// Scratch, and the order of the candidates.
struct Ranking {
    const unsigned* order;  // the indices of the keys, or null for 0, 1, 2, ...
    bool* admitted;         // by the index of a key
    unsigned* totals;       // for each block
    unsigned* overflowing;  // the positions whose home buckets are full, in any order
};

__device__ void meet() { cooperative_groups::this_grid().sync(); }

// Whole warps make each turn, so `visit` is also called for up to 31 positions past the end.
template <class Visit>
__device__ void for_each(unsigned n, Visit visit) {
    for (unsigned p = blockIdx.x * THREADS + threadIdx.x; p - lane_id() < n; p += gridDim.x * THREADS) visit(p, p < n);
    meet();
}

// In each round, a candidate goes on to the first bucket with a vacancy, and claims one of them by its hash. The lowest
// key gets the slot. Meanwhile plan.evicted[p].key is the row that position p claims.
__device__ void place_guests(const Table& table, const KeyBatch& batch, const Plan& plan, const Ranking& ranking) {
    const volatile unsigned& waiting = table.counters->waiting;
    const unsigned listed = waiting;
    if (blockIdx.x == 0 && threadIdx.x == 0) table.counters->guests += listed;
    const auto for_each_waiting = [&](auto visit) {
        for_each(listed, [&](unsigned k, bool inside) {
            const unsigned p = inside ? ranking.overflowing[k] : 0;
            inside = inside && plan.rows[p] == WAITING;
            if (inside) visit(p, batch.keys[plan.key_indices[p]], plan.evicted[p].key);
            const unsigned placed = __popc(__ballot_sync(ALL_LANES, inside && plan.rows[p] != WAITING));
            if (placed && lane_id() == 0) atomicSub(&table.counters->waiting, placed);
        });
    };
    for (bool first_round = true; waiting; first_round = false) {
        for_each_waiting([&](unsigned, Key key, Row& claimed) {
            Probe probe(table, key);
            probe.advance(table);
            if (!first_round) probe.index = table.index_of_row(claimed);
            for (;; probe.advance(table)) {
                const Bucket bucket = table.bucket(probe.index);
                SlotSet vacant = bucket.slots_with(VACANT);
                const unsigned vacancies = vacant.count() - (SLOTS - bucket.size);
                if (!vacancies) continue;
                for (unsigned passed = unsigned(probe.hash) % vacancies; passed; --passed) vacant.pop();
                claimed = bucket.first_row + vacant.pop();
                table.slots[claimed].key = ~0ull;
                return;
            }
        });
        for_each_waiting([&](unsigned, Key key, Row claimed) { atomicMin(&table.slots[claimed].key, key); });
        for_each_waiting([&](unsigned p, Key key, Row claimed) {
            const unsigned index = table.index_of_row(claimed);
            const Bucket bucket = table.bucket(index);
            const int slot = claimed - bucket.first_row;
            if (bucket.slots[slot].key != key || !exchange_digest(bucket, slot, digest_of(hash_of(key)))) return;
            const Score score = bucket.slots[slot].score = batch.candidate_score(plan.key_indices[p]);
            atomicMin(bucket.header->min_score_bounds + slot / GROUP, score);
            update_filters(table, key, index, +1);
            plan.rows[p] = claimed;
        });
    }
}

// Of the keys that are `admitted`, only the first `room` stay so. Each block counts a share of the order.
__device__ void keep_first(const Ranking& ranking, unsigned n, Row room) {
    __shared__ unsigned warp_totals[WARPS];
    const unsigned share = (n + gridDim.x - 1) / gridDim.x;
    const unsigned begin = blockIdx.x * share, end = min(begin + share, n);
    const auto flag = [&](unsigned j) { return ranking.admitted + (ranking.order ? ranking.order[j] : j); };
    // For the whole block: the sum of the values of the lower threads. That of all is added to `total`.
    const auto sum_below = [&](unsigned value, unsigned& total) {
        const unsigned through = warp_scan<Sum<unsigned>>(value);
        unsigned below = through - value;
        __syncthreads();
        if (lane_id() == WARP - 1) warp_totals[warp_id()] = through;
        __syncthreads();
        for (int w = 0; w < WARPS; ++w) below += w < warp_id() ? warp_totals[w] : 0, total += warp_totals[w];
        return below;
    };
    unsigned own = 0, in_share = 0, earlier = 0, before = 0;
    for (unsigned j = begin + threadIdx.x; j < end; j += THREADS) own += *flag(j);
    sum_below(own, in_share);
    if (threadIdx.x == 0) ranking.totals[blockIdx.x] = in_share;
    meet();
    for (unsigned block = threadIdx.x; block < blockIdx.x; block += THREADS) earlier += ranking.totals[block];
    sum_below(earlier, before);
    for (unsigned j = begin + threadIdx.x; before + in_share > room && j - threadIdx.x < end; j += THREADS) {
        const unsigned start = before, rank = start + sum_below(j < end && *flag(j), before);
        in_share -= before - start;
        if (j < end && rank >= room) *flag(j) = false;
    }
    meet();
}

// It zeroes `evicted_count` for `move`.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
overflow(Table table, KeyBatch batch, Plan plan, Ranking ranking, bool oversized, long long* evicted_count) {
    const bool leads = blockIdx.x == 0 && threadIdx.x == 0;
    if (leads && evicted_count) *evicted_count = 0;
    if (!table.counters->deferred) return;
    const unsigned n = batch.n;
    const Row room = table.capacity - table.counters->entries;
    const Queue queue = {nullptr, nullptr, 0, 0, true};

    if (room < n) {
        for_each(n, [&](unsigned p, bool inside) {
            if (inside) ranking.admitted[plan.key_indices[p]] = plan.rows[p] == WAITING;
        });
        keep_first(ranking, n, room);
        for_each(room ? n : 0, [&](unsigned p, bool inside) {
            if (inside && plan.buckets[p] != table.buckets && plan.starts_run(p))
                fill_run(table, batch, plan, queue, p, ranking.admitted);
        });
    }
    for_each(room ? n : 0, [&](unsigned p, bool inside) {
        const bool waits = inside && plan.rows[p] == WAITING && (room >= n || ranking.admitted[plan.key_indices[p]]);
        const unsigned lanes = __ballot_sync(ALL_LANES, waits);
        const unsigned first = lanes && lane_id() == 0 ? atomicAdd(&table.counters->waiting, __popc(lanes)) : 0;
        if (const unsigned k = shuffle(first, 0) + __popc(lanes & lower_lanes()); waits) ranking.overflowing[k] = p;
    });
    if (leads) table.counters->deferred = false;
    place_guests(table, batch, plan, ranking);
    if (room >= n) return;

    // Those that have entered get their vectors now, since the others may evict them. An oversized call is in the order
    // of its scores, so only the last SLOTS of a run could stay.
    const auto has_chance = [&](unsigned p) {
        return !oversized || p + SLOTS >= n || plan.buckets[p + SLOTS] != plan.buckets[p];
    };
    for_each(n, [&](unsigned p, bool inside) {
        const Row row = inside ? plan.rows[p] : NOWHERE;
        const char* const offered = inside ? batch.vectors + size_t(plan.key_indices[p]) * table.vector_bytes : nullptr;
        copy_vectors(row < WAITING ? table.vector(row) : nullptr, offered, table.vector_bytes);
        const unsigned entered = __popc(__ballot_sync(ALL_LANES, row < WAITING));
        if (entered && lane_id() == 0) atomicAdd(&table.counters->entries, entered);
        if (row < WAITING) plan.skip(p);
        if (row == WAITING && !has_chance(p)) plan.turn_away(p, Queue::fetch(batch, plan, p));
    });
    for (unsigned p = blockIdx.x * THREADS + threadIdx.x; p < n; p += gridDim.x * THREADS)
        if (plan.buckets[p] != table.buckets && has_chance(p) && (plan.starts_run(p) || !has_chance(p - 1)))
            evict_run(table, batch, plan, queue, p);
}
