// The top k of short rows, for k up to KEPT. A few lanes share a row. Each keeps its best KEPT in order, and merges in
// the next KEPT by a sorting network; then the lanes merge theirs. An Entry is a key's rank above its index, so the
// least is the best, and no two are equal. Bound by the comparisons.

#include "digits.cuh"
#include "network.cuh"
#include "rows.cuh"

template <int BYTES> struct Room { using Type = unsigned; };
template <> struct Room<4> { using Type = unsigned long long; };
template <> struct Room<8> { using Type = unsigned __int128; };
using Entry = Room<sizeof(Key)>::Type;
constexpr int INDEX_BITS = 4 * sizeof(Entry), STEP = ROWS * VECTOR_WIDTH;
static_assert(STEP % KEPT == 0);

// Both are in order, so the lesser of each opposite pair are the best of all.
template <class Other>
__device__ void merge(Entry (&best)[KEPT], Other other) {
    Entry theirs[KEPT];
#pragma unroll
    for (int i = 0; i < KEPT; ++i) theirs[i] = other(KEPT - 1 - i);
#pragma unroll
    for (int i = 0; i < KEPT; ++i) best[i] = least(best[i], theirs[i]);
    sort_bitonic(best);
}

// Takes STEP keys from column `first` on, in vectors that are `stride` apart.
template <bool WHOLE>
__device__ void take(Entry (&best)[KEPT], const Key* row, int first, int stride, int length, Key flip) {
    using Keys = Vector<Key, VECTOR_WIDTH>;
    Words<Keys> loaded[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
        Keys keys = {};
        if (WHOLE) keys = *reinterpret_cast<const Keys*>(row + first + r * stride);
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j)
            if (!WHOLE && first + r * stride + j < length) keys.item[j] = row[first + r * stride + j];
        loaded[r] = as_words(keys);
    }
#pragma unroll
    for (int batch = 0; batch < STEP; batch += KEPT) {
        Entry next[KEPT];
#pragma unroll
        for (int i = 0; i < KEPT; ++i) {
            const int r = (batch + i) / VECTOR_WIDTH, j = (batch + i) % VECTOR_WIDTH, column = first + r * stride + j;
            const Entry rank = rank_of(from_bits<Keys>(loaded[r]).item[j], flip);
            next[i] = WHOLE || column < length ? (rank << INDEX_BITS) + unsigned(column) : ~Entry(0);
        }
        sort_words(next);
        merge(best, [&](int i) { return next[i]; });
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    top_in_registers(const Key* x, Key* values, long long* indices, long long rows, int length, int k, Key flip) {
    const long long number = (1ll * blockIdx.x * THREADS + threadIdx.x) / LANES;
    const Key* const row = x + min(number, rows - 1) * length;
    const int lane = threadIdx.x % LANES, stride = LANES * VECTOR_WIDTH;
    const bool aligned = (address(x) | length * sizeof(Key)) % sizeof(Vector<Key, VECTOR_WIDTH>) == 0;
    Entry best[KEPT];
#pragma unroll
    for (Entry& entry : best) entry = ~Entry(0);
    int column = 0;
    for (; aligned && column + LANES * STEP <= length; column += LANES * STEP)
        take<true>(best, row, column + lane * VECTOR_WIDTH, stride, length, flip);
    for (; column < length; column += LANES * STEP)
        take<false>(best, row, column + lane * VECTOR_WIDTH, stride, length, flip);
#pragma unroll 1
    for (int mask = 1; mask < LANES; mask *= 2) merge(best, [&](int i) { return shuffle_xor(best[i], mask); });

#pragma unroll
    for (int from = 0; from < KEPT; from += LANES) {
        unsigned short index = 0;
#pragma unroll
        for (int i = from; i < from + LANES && i < KEPT; ++i) index |= i == from + lane ? best[i] : 0;
        if (number < rows && from + lane < k)
            indices[number * k + from + lane] = index, values[number * k + from + lane] = row[index];
    }
}
