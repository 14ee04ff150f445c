// The first step of `unique`: a hash table drops most repeats, so that the sort has little left to do. A key has one
// bucket, of one sector. Slots are never freed, so a key either always finds a slot there or never does.
//
// A key with a slot is listed once, with the origin n + slot. Any other is listed each time, with its own index. So a
// full table costs time, but changes no result. Bound by scattered reads of memory.

#include "digits.cuh"
#include "rows.cuh"

constexpr int SLOTS = 32 / sizeof(Slot), CACHED = 2048;
constexpr Slot EMPTY = Slot(0x0101010101010101ull * EMPTY_BYTE);
constexpr Index NONE = ~Index(0);

// The one key that stands for all NaNs, and that for both zeros.
__device__ inline Key canonical(Key key) {
    const Key size = key & ~SIGN;
    return !FLOATING ? key : size > INFINITE ? Key(SIGN - 1) : size ? key : 0;
}

__device__ inline Index bucket_of(unsigned long long key, unsigned buckets) {
    key = (key ^ key >> 32) * 0x9e3779b97f4a7c15;
    return __umulhi((key ^ key >> 32) * 0xbf58476d1ce4e5b9 >> 32, buckets);
}

// Tallies a block's first slots in shared memory, or else all the blocks would queue for a common key's counter.
struct Tallies {
    Index slots[CACHED];
    unsigned counts[CACHED];

    __device__ void add(Index slot, Index* totals) {
        const Index holder = atomicCAS(slots + slot / SLOTS % CACHED, NONE, slot);
        if (holder == NONE || holder == slot) atomicAdd(counts + slot / SLOTS % CACHED, 1);
        else atomicAdd(totals + slot, 1);
    }
};

// `table` starts EMPTY, and `listed` and `tallies` at zero. With INVERSE, `slots` gets each element's slot, or NONE.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    drop_repeats(const Key* x, long long n, Slot* table, unsigned buckets, Key* keys, Index* origins,
                 unsigned long long* listed, Index* slots, Index* tallies) {
    __shared__ unsigned in_tile;
    __shared__ unsigned long long tile_start;
#if COUNTS
    __shared__ Tallies cache;
    for (int i = threadIdx.x; i < CACHED; i += THREADS) cache.slots[i] = NONE, cache.counts[i] = 0;
#endif
    if (threadIdx.x == 0) in_tile = 0;
    __syncthreads();

    for (long long start = 1ll * blockIdx.x * TILE; start < n; start += 1ll * gridDim.x * TILE) {
        const long long first = start + threadIdx.x;
        Key own[ROWS];
        Vector<Slot, SLOTS> seen[ROWS];  // a stale copy only shows a slot as empty, which the swap below puts right
#pragma unroll
        for (int r = 0; r < ROWS; ++r) own[r] = canonical(__ldcs(x + min(first + r * THREADS, n - 1)));
#pragma unroll
        for (int r = 0; r < ROWS; ++r)
            seen[r] = reinterpret_cast<Vector<Slot, SLOTS>*>(table)[bucket_of(own[r], buckets)];

        Index origin[ROWS];
        unsigned count = 0;
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const long long i = first + r * THREADS;
            const Slot key = own[r];
            const Index bucket = bucket_of(key, buckets) * SLOTS;
            int at = SLOTS;
            bool found = false, inserted = false;
#pragma unroll
            for (int s = SLOTS - 1; s >= 0; --s)
                if (seen[r].item[s] == key || seen[r].item[s] == EMPTY) at = s, found = seen[r].item[s] == key;
            if (key == EMPTY || i >= n) at = SLOTS;
            if (const unsigned inserting = __ballot_sync(ALL_LANES, at < SLOTS && !found); inserting >> lane_id() & 1) {
                const int leader = __ffs(__match_any_sync(inserting, key)) - 1;
                for (; lane_id() == leader && at < SLOTS; ++at) {
                    const Slot holder = atomicCAS(table + bucket + at, EMPTY, key);
                    if ((inserted = holder == EMPTY) || holder == key) break;
                }
                at = __shfl_sync(inserting, at, leader);
            }
            origin[r] = inserted ? n + bucket + at : i < n && at == SLOTS ? i : NONE;
            count += origin[r] != NONE;
            if (INVERSE && i < n) __stcs(slots + i, at < SLOTS ? bucket + at : NONE);
#if COUNTS
            if (at < SLOTS) cache.add(bucket + at, tallies);
#endif
        }

        const unsigned inclusive = warp_scan<Sum<unsigned>>(count);
        unsigned place = lane_id() == WARP - 1 && inclusive ? atomicAdd(&in_tile, inclusive) : 0;
        place = shuffle(place, WARP - 1);
        if (!__syncthreads_or(count)) continue;
        if (threadIdx.x == 0) tile_start = atomicAdd(listed, in_tile), in_tile = 0;
        __syncthreads();
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const unsigned listing = __ballot_sync(ALL_LANES, origin[r] != NONE);
            const unsigned long long to = tile_start + place + __popc(listing & lower_lanes());
            if (origin[r] != NONE) keys[to] = own[r];
            if (origin[r] != NONE && (INVERSE || COUNTS)) origins[to] = origin[r];
            place += __popc(listing);
        }
    }
#if COUNTS
    __syncthreads();
    for (int i = threadIdx.x; i < CACHED; i += THREADS)
        if (cache.counts[i]) atomicAdd(tallies + cache.slots[i], cache.counts[i]);
#endif
}
