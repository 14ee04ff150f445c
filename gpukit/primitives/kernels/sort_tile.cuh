// One pass of a radix sort over one tile: count the digits, order the keys by digit in shared memory, and write each
// digit's run to its place. Lane l of a warp holds elements l, l + 32, ... of the warp tile. The first RADIX
// threads each also look after one digit.

#pragma once
#include "digits.cuh"
#include "rows.cuh"

static_assert(THREADS >= RADIX, "a thread for each digit");
static_assert(TILE < 65536, "places in a tile fit in 16 bits");

struct Shared {
    unsigned counters[WARPS][RADIX];
    Position shifts[RADIX];  // from a key's place in the tile to its place in the output
    unsigned short ends[RADIX];  // of each digit's run in the tile
    Position warp_totals[RADIX / WARP];
    Key keys[TILE];
    Payload payloads[PAIRS ? TILE : 1];
};

__device__ inline Shared& shared() {
    extern __shared__ __align__(16) unsigned char bytes[];
    return *reinterpret_cast<Shared*>(bytes);
}

__device__ inline bool has_digit() { return THREADS == RADIX || threadIdx.x < RADIX; }

// For the whole block, and a barrier: the sum of `count` over the lower digits.
__device__ inline Position sum_below(Position count) {
    Position sum = 0;
    if (has_digit()) {
        sum = warp_scan<Sum<Position>>(count);
        if (lane_id() == WARP - 1) shared().warp_totals[warp_id()] = sum;
    }
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < RADIX / WARP - 1; ++warp)
        if (warp < warp_id()) sum += shared().warp_totals[warp];
    return sum - count;
}

__constant__ int minus_one = -1;  // in memory, so that the compiler cannot fold it

// The lanes whose digit is this lane's, from a vote on each bit. To spare logic instructions, a multiply-add does the
// inverting, and each AND takes three masks.
__device__ inline unsigned peers_of(unsigned digit) {
    unsigned alike[DIGIT_BITS];
#pragma unroll
    for (int bit = 0; bit < DIGIT_BITS; ++bit)
        asm volatile(
            "{ .reg .pred set; setp.ne.u32 set, %1, 0;"
            "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set mad.lo.s32 %0, %0, %2, %2; }"
            : "=&r"(alike[bit]) : "r"(digit & 1 << bit), "r"(minus_one));
    unsigned peers = alike[0] & alike[1];
#pragma unroll
    for (int bit = 2; bit < DIGIT_BITS; bit += 2)
        asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(peers) : "r"(alike[bit]), "r"(alike[bit + 1]));
    return peers;
}

struct Tile {
    long long start;
    int valid;
    Digit digit;
    Key keys[ROWS];
    Payload payloads[ROWS];

    __device__ explicit Tile(Digit digit) : digit(digit) {}

    __device__ static void clear_counters() {
#pragma unroll
        for (int i = 0; i < RADIX / WARP / 4; ++i)
            reinterpret_cast<uint4*>(shared().counters[warp_id()])[i * WARP + lane_id()] = {};
    }

    template <class T>
    __device__ void load_items(T (&items)[ROWS], const T* from, T padding) const {
        const int first = warp_id() * WARP_TILE + lane_id();
        from += start + first;
        if (valid == TILE) {
#pragma unroll
            for (int r = 0; r < ROWS; ++r) items[r] = from[r * WARP];
        } else {
#pragma unroll
            for (int r = 0; r < ROWS; ++r) items[r] = r * WARP < valid - first ? from[r * WARP] : padding;
        }
    }

    // `last` is a key that sorts after all others, so a short tile's padding ends up behind its keys. Without an
    // array of payloads, a key's payload is its index. Tiles, `n` and indices all count from `origin`.
    __device__ void load(unsigned index, long long n, const Key* all_keys, const Payload* all_payloads, Key last,
                         long long origin = 0) {
        start = origin + 1ll * index * TILE;
        valid = valid_count(1ll * index * TILE, n, TILE);
        load_items(keys, all_keys, last);
        if (INDICES && !all_payloads) {
#pragma unroll
            for (int r = 0; r < ROWS; ++r) payloads[r] = start - origin + warp_id() * WARP_TILE + r * WARP + lane_id();
        } else if (PAIRS) {
            load_items(payloads, all_payloads, Payload());
        }
    }

    template <class T, class To>
    __device__ void store_items(const T (&items)[ROWS], To* to) const {
        const int first = warp_id() * WARP_TILE + lane_id();
        to += start + first;
#pragma unroll
        for (int r = 0; r < ROWS; ++r)
            if (r * WARP < valid - first) to[r * WARP] = items[r];
    }

    // A barrier. Returns the number of keys that have this thread's digit.
    __device__ unsigned count() const {
#pragma unroll
        for (int r = 0; r < ROWS; ++r) atomicAdd(&shared().counters[warp_id()][digit(keys[r])], 1);
        __syncthreads();
        if (!has_digit()) return 0;
        unsigned sum = threadIdx.x == digit.mask ? valid - TILE : 0;
#pragma unroll
        for (const auto& of_warp : shared().counters) sum += of_warp[threadIdx.x];
        return sum;
    }

    // Turns the counters into the place of each warp's first key of each digit. Returns the digit's first place.
    __device__ unsigned scan_counters(unsigned count) const {
        const unsigned first = sum_below(count);
        if (has_digit()) {
            unsigned next = first;
#pragma unroll
            for (auto& of_warp : shared().counters) {
                const unsigned own = of_warp[threadIdx.x];
                of_warp[threadIdx.x] = next;
                next += own;
            }
        }
        return first;
    }

    // A sort of bare keys on all their bits need only keep the order of those that earlier passes told apart. They
    // are sorted by the earlier bits, so if a warp's first and last keys agree in those, its order is free.
    __device__ bool order_is_free(int begin) const {
        const Key earlier = (Key(1) << digit.shift) - (Key(1) << begin);
        const Key differing = ordered(shuffle(keys[0], 0)) ^ ordered(shuffle(keys[ROWS - 1], WARP - 1));
        // But 0.0 and -0.0 sort as equal, as do all NaNs, and their order shows. Zero wraps around here.
        Key greatest = 0;
#pragma unroll
        for (int r = 0; r < ROWS; ++r) greatest = max(greatest, Key((keys[r] & ~SIGN) - 1));
        return __all_sync(ALL_LANES, valid == TILE && !(differing & earlier) && !(FLOATING && greatest >= INFINITE));
    }

    // Where the order is free, an atomic add gives a key its place. Otherwise lanes vote to find their peers, and
    // the highest moves the counter on.
    template <bool FREE>
    __device__ void scatter() {
        constexpr int BATCH = ROWS % 4 ? 2 : 4;
        unsigned* const counters = shared().counters[warp_id()];
        digit.forget();
#pragma unroll
        for (int first = 0; first < ROWS; first += BATCH) {
            unsigned places[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                const unsigned own = digit(keys[first + i]);
                if (FREE) {
                    places[i] = atomicAdd(counters + own, 1);
                } else {
                    const unsigned peers = peers_of(own);
                    places[i] = counters[own] + __popc(peers & lower_lanes());
                    __syncwarp();
                    if (peers <= 2 * lower_lanes() + 1) counters[own] = places[i] + 1;
                    __syncwarp();
                }
            }
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                shared().keys[places[i]] = keys[first + i];
                if (PAIRS) shared().payloads[places[i]] = payloads[first + i];
            }
        }
    }

    // `put(position, i)` stores the i-th key and payload in shared memory, of which there are `count`.
    template <class Put>
    __device__ void write_evenly(int count, Put put) const {
#pragma unroll 4
        for (int i = threadIdx.x; i < count; i += THREADS) put(shared().shifts[digit(shared().keys[i])] + i, i);
    }

    // The same with a warp for each run, whose stores start on a sector. Only a run's ends then write part of one,
    // which costs L2 much more than a whole one. It is slow if one run is much longer than the rest.
    template <class Put>
    __device__ static void write_runs(Put put) {
        constexpr int SECTOR = 8;  // in elements of 4 bytes
        for (int run = warp_id(); run < RADIX; run += WARPS) {
            const int from = run ? shared().ends[run - 1] : 0, to = shared().ends[run];
            const Position shift = shared().shifts[run];
#pragma unroll 1
            for (int i = from - int((shift + from) % SECTOR) + lane_id(); i < to; i += WARP)
                if (i >= from) put(shift + i, i);
        }
    }
};
