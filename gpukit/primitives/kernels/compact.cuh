// What selecting and run-length encoding share. A warp packs the elements that it keeps into its own part of shared
// memory, and writes them out in whole lines once the look-back has said where they go.
//
// A tile's total is posted only after its elements have reached shared memory, and no output lies beyond its input.
// So the output may be the input.

#pragma once
#include "halves.cuh"
#include "look_back.cuh"
#include "rows.cuh"

// Loads a warp tile. Bit j of `heads[r]` marks an element that differs from the one before it: the head of a run.
template <class T>
__device__ void load_heads(Vector<T, VECTOR_WIDTH> (&rows)[ROWS], unsigned (&heads)[ROWS], const T* x, long long start,
                           int valid) {
    // In place, the tile before may be writing this element. It does so only if nothing has moved: with the same value.
    T last = start && valid ? x[start - 1] : T();
    load_rows(rows, x + start, valid);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
        const T below = shuffle_up(rows[r].item[VECTOR_WIDTH - 1], 1);
        heads[r] = r == 0 && start == 0 && lane_id() == 0;
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j) {
            const T previous = j ? rows[r].item[j ? j - 1 : 0] : lane_id() ? below : last;
            heads[r] |= (widen(rows[r].item[j]) != widen(previous)) << j;
        }
        last = shuffle(rows[r].item[VECTOR_WIDTH - 1], WARP - 1);
    }
}

// Bit j of `kept[r]` marks an element. Sets `ranks[r]` to the number marked before that vector, and returns the total.
__device__ inline int rank_rows(unsigned (&kept)[ROWS], int valid, int (&ranks)[ROWS]) {
    static_assert(ROWS % 2 == 0, "two rows share a scan, in 16 bits each");
    if (valid < WARP_TILE)
#pragma unroll
        for (int r = 0; r < ROWS; ++r) kept[r] &= (1u << max(min(valid - place(r, 0), VECTOR_WIDTH), 0)) - 1;
    int total = 0;
#pragma unroll
    for (int r = 0; r < ROWS; r += 2) {
        const unsigned own = __popc(kept[r]) | __popc(kept[r + 1]) << 16;
        const unsigned inclusive = warp_scan<Sum<unsigned>>(own), both = shuffle(inclusive, WARP - 1);
        ranks[r] = total + ((inclusive - own) & 0xffff);
        total += both & 0xffff;
        ranks[r + 1] = total + ((inclusive - own) >> 16);
        total += both >> 16;
    }
    return total;
}

// Sets `to[i] = item(i)` for i below `count`.
template <class T, class Item>
__device__ void write_lines(T* to, int count, Item item) {
    int i = lane_id() - int(address(to) / sizeof(T) % WARP);
    if (i < 0) i += WARP;
    else if (i < count) to[i] = item(i), i += WARP;  // the first line is a part one
#pragma unroll 4
    for (; i < count; i += WARP) to[i] = item(i);
}
