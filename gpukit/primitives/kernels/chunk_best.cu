// The first half of a top-k of long rows: the rank of the best key in each chunk of 2^shift keys. The top k keys lie
// in the k best chunks, so `top_in_chunks` need read no others. A warp takes one warp tile of a row. Bound by memory.

#include "digits.cuh"
#include "halves.cuh"
#include "network.cuh"
#include "rows.cuh"

// NaN is the greatest of all. It is a template so that only the branch for T need compile.
template <class T, int N>
__device__ T best_of(Vector<T, N> keys) {
    if constexpr (sizeof(Wide<T>) > sizeof(T)) {
        using Pair = typename Widened<T>::Pair;
        auto pairs = from_bits<Vector<Pair, N / 2>>(keys);
        Pair best = pairs.item[0];
#pragma unroll
        for (int j = 1; j < N / 2; ++j)
            best = LARGEST ? __hmax2_nan(best, pairs.item[j]) : __hmin2(best, pairs.item[j]);
        return LARGEST ? __hmax_nan(best.x, best.y) : __hmin(best.x, best.y);
    } else {
        T best = keys.item[0];
#pragma unroll
        for (const T key : keys.item)
            if (LARGEST ? key > best || key != key : key < best || best != best) best = key;
        return best;
    }
}

template <bool WHOLE>
__device__ void rank_vectors(Key (&best)[ROWS], const In* x, int valid, Key flip) {
    Vector<In, VECTOR_WIDTH> rows[ROWS];
    load_rows(rows, x, valid);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
#pragma unroll
        for (int j = 1; j < VECTOR_WIDTH; ++j)
            if (!WHOLE && place(r, j) >= valid) rows[r].item[j] = rows[r].item[0];
        best[r] = WHOLE || place(r, 0) < valid ? rank_of(from_bits<Key>(best_of(rows[r])), flip) : Key(~Key(0));
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    chunk_best(const In* x, Key* ranks, long long rows, long long length, int shift, Key flip) {
    await_previous_kernel();
    const unsigned tiles = (length + WARP_TILE - 1) / WARP_TILE, warp = blockIdx.x * WARPS + warp_id();
    const long long row = warp / tiles, start = 1ll * (warp % tiles) * WARP_TILE;
    if (row >= rows) return;
    const int valid = valid_count(start, length, WARP_TILE), lanes = (1 << shift) / VECTOR_WIDTH;
    Key best[ROWS];
    if (valid == WARP_TILE) rank_vectors<true>(best, x + row * length + start, WARP_TILE, flip);
    else rank_vectors<false>(best, x + row * length + start, valid, flip);
    for (int mask = 1; mask < lanes; mask *= 2)
#pragma unroll
        for (Key& rank : best) rank = least(rank, shuffle_xor(rank, mask));
    ranks += row * ((length - 1 >> shift) + 1) + (start >> shift);
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
        if ((lane_id() & lanes - 1) == 0 && place(r, 0) < valid) ranks[place(r, 0) >> shift] = best[r];
}
