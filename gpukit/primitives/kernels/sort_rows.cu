// Sorts short rows or segments, each within a block, by a bitonic network on words of 30 bits. A word holds some bits
// of a key above the key's present place in its row, so the network is stable and a comparison is one instruction.
// As in a radix sort, rounds go from the key's low bits to its high ones: one for bfloat16, two for float32.
//
// A row is padded to 2^bits keys. Thread t holds the places from t * ROWS on, and only the words move: the keys stay
// in shared memory until the end. A block reads all its rows before it writes any. Bound by the comparisons.

#include "digits.cuh"
#include "listing.cuh"
#include "network.cuh"

static_assert(ROWS == WARP, "shared memory is padded for this");

__device__ inline unsigned padded(unsigned place) { return place + place / ROWS; }

// Read as floats, words are finite, positive and in the same order. A float's sign is free to change, so the thread
// that is to keep the greater of two words negates them, and both threads take a minimum.
constexpr int WORD_BITS = 30;

// Each word meets that of the thread `mask` away, which is in the same register, or MIRRORED in the opposite one.
template <bool MIRRORED>
__device__ void meet(float (&words)[ROWS], int mask, float* exchange) {
    const float sign = threadIdx.x < (threadIdx.x ^ mask) ? 1 : -1;
#pragma unroll
    for (float& word : words) word = fabsf(word) * sign;
    if (BITS <= 10 || mask < WARP) {
#pragma unroll
        for (int r = 0; r < ROWS / 2; ++r) {
            float &a = words[r], &b = words[ROWS - 1 - r];
            const float for_a = shuffle_xor(MIRRORED ? b : a, mask), for_b = shuffle_xor(MIRRORED ? a : b, mask);
            a = least(a, -for_a), b = least(b, -for_b);
        }
        return;
    }
    __syncthreads();
#pragma unroll
    for (int r = 0; r < ROWS; ++r) exchange[threadIdx.x * (ROWS + 1) + r] = words[r];
    __syncthreads();
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
        words[r] = least(words[r], -exchange[(threadIdx.x ^ mask) * (ROWS + 1) + (MIRRORED ? ROWS - 1 - r : r)]);
}

__device__ inline void sort_each_row(float (&words)[ROWS], int bits, float* exchange) {
    sort_words(words, 1 << bits);
#pragma unroll 1
    for (int threads = 2; threads * ROWS <= 1 << bits; threads *= 2) {
        meet<true>(words, threads - 1, exchange);
#pragma unroll 1
        for (int mask = threads / 4; mask > 0; mask /= 2) meet<false>(words, mask, exchange);
#pragma unroll
        for (float& word : words) word = fabsf(word);
        sort_bitonic(words);
    }
}

// The rows of this block.
struct Tile {
    int bits, count, length;
    long long start;
    const unsigned long long* list;

    // Calls `visit(k, at, column, valid)` for ROWS places, whose keys are `at` from the tile's start in the array.
    // Neighbouring threads get neighbouring places.
    template <int UNROLL, class Visit>
    __device__ void each(Visit visit) const {
        const int in_row = (1 << bits) - 1, own = opaque(threadIdx.x);
        if (!LISTED && length > in_row && count >= THREADS * ROWS >> bits) {
#pragma unroll UNROLL
            for (int k = 0; k < ROWS; ++k) visit(k, 1ll * own + k * THREADS, (own + k * THREADS) & in_row, true);
            return;
        }
#pragma unroll UNROLL
        for (int k = 0; k < ROWS; ++k) {
            const int row = (own >> bits) + (k * THREADS >> bits), column = (own & in_row) + (k * THREADS & in_row);
            if (LISTED) {
                const unsigned long long entry = row < count ? list[row] : 0;
                visit(k, (entry >> LENGTH_BITS) + column, column, column < entry % (1 << LENGTH_BITS));
            } else {
                visit(k, row * length + column, column, row < count && column < length);
            }
        }
    }

    // Stops the compiler from keeping addresses from one call for the next, which would spill.
    __device__ static int opaque(int value) {
        asm volatile("" : "+r"(value));
        __builtin_assume(value >= 0 && value < THREADS);
        return value;
    }
};

// There are `count` rows of `length` keys, or as many LISTED segments among `length` keys in all. BITS is that of
// the longest. With INDICES, the payloads are the keys' int64 places in their rows, and `keys_out` may be null.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    sort_rows(const Key* keys, const Payload* payloads, Key* keys_out, Payload* payloads_out, long long length,
              long long count, int begin, int end, Key flip, Key last, const Listing* listing,
              const unsigned long long* lists) {
    constexpr int TILE = THREADS * ROWS, PADDED = TILE + THREADS;
    extern __shared__ __align__(16) unsigned char shared[];
    Key* const staged = reinterpret_cast<Key*>(shared);
    auto* const origins = reinterpret_cast<unsigned short*>(staged + PADDED);
    auto* const exchange = reinterpret_cast<float*>(origins + PADDED);  // only rows that span warps have it
    await_previous_kernel();

    int bits = BITS;
    long long index = blockIdx.x, rows = count;
    for (; LISTED; --bits) {
        if (bits < LEAST_BITS) return;
        rows = listing->short_ones[bits];
        const long long tiles = ((rows << bits) + TILE - 1) / TILE;
        if (index < tiles) break;
        index -= tiles;
    }
    const long long first_row = index * (TILE >> bits);
    const Tile tile = {bits, int(min(rows - first_row, 1ll * TILE)), int(length), LISTED ? 0 : first_row * length,
                       LISTED ? lists + list_start(bits, count, length) + first_row : nullptr};

    Key loaded[ROWS];
    keys += tile.start;
    tile.each<ROWS>([&](int k, auto at, int, bool valid) { loaded[k] = valid ? keys[at] : last; });
#pragma unroll
    for (int k = 0; k < ROWS; ++k) staged[padded(threadIdx.x) + k * padded(THREADS)] = loaded[k];
    __syncthreads();

    const unsigned first = threadIdx.x * ROWS, in_row = (1u << bits) - 1;
    unsigned short* const own_origins = origins + padded(first);
    unsigned places[ROWS];  // where the key for each of this thread's places is staged
#pragma unroll
    for (int r = 0; r < ROWS; ++r) places[r] = padded(first) + r;
#pragma unroll 1
    for (int shift = begin; shift < end; shift += WORD_BITS - bits) {
        const unsigned counted = (1u << min(bits + end - shift, WORD_BITS)) - 1 - in_row;
        float words[ROWS];
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const unsigned word = unsigned(rank_of(staged[places[r]], flip) >> shift) * (in_row + 1);
            words[r] = __uint_as_float((word & counted) + (first & in_row) + (r & in_row));
        }
        sort_each_row(words, bits, exchange);
#pragma unroll
        for (int r = 0; r < ROWS; ++r) places[r] = padded((first + r) & ~in_row | __float_as_uint(words[r]) & in_row);
        if (shift > begin) {
#pragma unroll
            for (unsigned& place : places) place = origins[place];
            __syncthreads();
        }
#pragma unroll
        for (int r = 0; r < ROWS; ++r) own_origins[r] = places[r];
        __syncthreads();
    }

    constexpr bool GATHERS = PAIRS && !INDICES;
    payloads += tile.start, payloads_out += tile.start;
    Key* const sorted = keys_out + tile.start;
    Payload moved[ROWS];
    tile.each<GATHERS ? ROWS : 8>([&](int k, auto at, int column, bool valid) {
        const unsigned origin = origins[padded(threadIdx.x) + k * padded(THREADS)];
        const int old_column = (origin - __umulhi(origin, ~0u / (ROWS + 1) + 1)) & in_row;
        const Key key = staged[origin];
        if (valid && (!INDICES || keys_out)) sorted[at] = key;
        if (valid && INDICES) payloads_out[at] = old_column;
        if (valid && GATHERS) moved[k] = payloads[at - column + old_column];
    });
    if (GATHERS) {
        __syncthreads();
        tile.each<ROWS>([&](int k, auto at, int, bool valid) {
            if (valid) payloads_out[at] = moved[k];
        });
    }
}
