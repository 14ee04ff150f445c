// The top k of a row for each block. Level 0 is the keys, and each further level holds the best rank of every 2^shift
// entries below it, from `chunk_best`. Going down from the top level, the block picks the k best entries among those
// below the k that it picked before. Ties go to the lower index at every level, so the picks are exact for any input.
//
// An entry cannot win if it is worse than the k-th best of the level above, which usually leaves few more than k. A
// pick finds the k-th best of those a digit at a time, and then lists the winners in the order of their indices. Each
// warp looks after a range of the entries: the `ranks` and `count` that functions take are of those that it has kept.

#include "digits.cuh"
#include "rows.cuh"

constexpr int PASSES = sizeof(Key), BINS = RADIX / WARP;

// The k-th least of some ranks, and how many of those equal to it are among the k.
struct Threshold {
    Key rank;
    unsigned ties;
};

// For the whole block. The counters start at zero.
__device__ Threshold find_threshold(const Key* ranks, int count, unsigned k, unsigned (&counters)[PASSES][RADIX]) {
    Threshold found = {0, k};
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
        const int shift = (PASSES - 1 - pass) * DIGIT_BITS;
#pragma unroll 4
        for (int i = lane_id(); i < count; i += WARP)
            if (const Key digit = Key(ranks[i] ^ found.rank) >> shift; digit <= RADIX - 1)
                atomicAdd(counters[pass] + digit, 1);
        __syncthreads();

        const auto bins = reinterpret_cast<const Vector<unsigned, BINS>*>(counters[pass])[lane_id()];
        unsigned own = 0;
#pragma unroll
        for (const unsigned bin : bins.item) own += bin;
        const unsigned inclusive = warp_scan<Sum<unsigned>>(own);
        unsigned below = inclusive - own, digit = lane_id() * BINS, running = below;
#pragma unroll
        for (const unsigned bin : bins.item)
            if ((running += bin) < found.ties) below = running, ++digit;
        const int lane = __ffs(__ballot_sync(ALL_LANES, inclusive >= found.ties)) - 1;
        found = {Key(found.rank | Key(shuffle(digit, lane)) << shift), found.ties - shuffle(below, lane)};
    }
    return found;
}

// For the whole block. Calls `put(place, i)` for each winner, in the order of i.
template <class Put>
__device__ void list_winners(const Key* ranks, int count, Threshold threshold, Put put) {
    using Counts = unsigned long long;  // of ties in the upper half, and of better ranks in the lower
    __shared__ Counts of_warp[WARPS];
    unsigned better = 0, ties = 0;
#pragma unroll 4
    for (int i = lane_id(); i < count; i += WARP)
        better += ranks[i] < threshold.rank, ties += ranks[i] == threshold.rank;
    const Counts own = warp_reduce<Sum<Counts>>(Counts(ties) << 32 | better);
    if (lane_id() == 0) of_warp[warp_id()] = own;
    __syncthreads();
    const Counts before = warp_reduce<Sum<Counts>>(lane_id() < warp_id() ? of_warp[lane_id()] : 0);
    better = before, ties = before >> 32;

    for (int i = lane_id(); i - lane_id() < count; i += WARP) {
        const Key rank = ranks[min(i, count - 1)];
        const bool is_better = i < count && rank < threshold.rank, is_tie = i < count && rank == threshold.rank;
        const unsigned betters = __ballot_sync(ALL_LANES, is_better), tying = __ballot_sync(ALL_LANES, is_tie);
        const unsigned ties_before = ties + __popc(tying & lower_lanes());
        if (is_better || is_tie && ties_before < threshold.ties)
            put(better + __popc(betters & lower_lanes()) + min(ties_before, threshold.ties), i);
        better += __popc(betters), ties += __popc(tying);
    }
}

// `levels` lie one after another in `best`, from level 1 on. A block works in `bytes` of shared memory, or of `spill`
// unless it is IN_SHARED: two lists of k indices, and each entry's rank and offset. If `sorts`, the best come first.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    top_in_chunks(const Key* x, const Key* best, Key* values, long long* indices, long long length, int k, int levels,
                  int shift, Key flip, bool sorts, char* spill, long long bytes) {
    extern __shared__ __align__(16) char shared[];
    __shared__ __align__(16) unsigned counters[PASSES][RADIX];
    long long* picked = reinterpret_cast<long long*>(IN_SHARED ? shared : spill + blockIdx.x * bytes);
    long long* parents = picked + k;
    Key* const ranks = reinterpret_cast<Key*>(parents + k);
    auto* const offsets = reinterpret_cast<unsigned short*>(ranks + (bytes - 16 * k) / (sizeof(Key) + 2));
    Threshold threshold = {Key(~Key(0))};
    const auto entries = [=](int level) { return (length - 1 >> level * shift) + 1; };
    x += blockIdx.x * length, values += 1ll * blockIdx.x * k, indices += 1ll * blockIdx.x * k;
    await_previous_kernel();

    for (int level = levels; level >= 0; --level) {
        const Key* row = best + blockIdx.x * entries(level);
        for (int below = 1; below < level; ++below) row += gridDim.x * entries(below);
        if (level == 0) row = x;
        long long* const spare = parents;
        parents = picked, picked = spare;
        const bool top = level == levels;
        const auto index = [=](int i) { return top ? i : (parents[i >> shift] << shift) + (i & (1 << shift) - 1); };
        // Only the last chunk of a row can be short.
        const int count =
            top ? entries(level) : (k << shift) - max((parents[k - 1] + 1 << shift) - entries(level), 0ll);

        for (int i = threadIdx.x; i < PASSES * RADIX; i += THREADS) counters[i / RADIX][i % RADIX] = 0;
        constexpr int BATCH = 8;
        const int each = (count + THREADS - 1) / THREADS * WARP, first = warp_id() * each;
        const int own = min(each, count - first);
        int kept = 0;
        for (int batch = lane_id(); batch - lane_id() < own; batch += BATCH * WARP) {
            Key loaded[BATCH] = {};
#pragma unroll
            for (int b = 0; b < BATCH; ++b)
                if (batch + b * WARP < own) loaded[b] = row[index(first + batch + b * WARP)];
#pragma unroll
            for (int b = 0; b < BATCH; ++b) {
                const Key rank = level ? loaded[b] : rank_of(loaded[b], flip);
                const bool keeps = batch + b * WARP < own && rank <= threshold.rank;
                const unsigned keeping = __ballot_sync(ALL_LANES, keeps);
                const unsigned to = first + kept + __popc(keeping & lower_lanes());
                if (keeps) ranks[to] = rank, offsets[to] = batch + b * WARP;
                kept += __popc(keeping);
            }
        }
        __syncthreads();
        threshold = find_threshold(ranks + first, kept, k, counters);
        const auto pick = [=](unsigned to, int i) { picked[to] = index(first + offsets[first + i]); };
        list_winners(ranks + first, kept, threshold, pick);
        __syncthreads();
    }

    if (!sorts) {
        for (int i = threadIdx.x; i < k; i += THREADS) indices[i] = picked[i], values[i] = x[picked[i]];
        return;
    }
    // Here k is at most THREADS. A winner's place is the number of those that beat it.
    const int own = threadIdx.x;
    const Key value = own < k ? x[picked[own]] : 0, rank = rank_of(value, flip);
    if (own < k) ranks[own] = rank;
    __syncthreads();
    if (own >= k) return;
    int place = 0;
#pragma unroll 8
    for (int i = 0; i < k; ++i) place += i < own ? ranks[i] <= rank : ranks[i] < rank;
    indices[place] = picked[own], values[place] = value;
}
