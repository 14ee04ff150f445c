// The step of `unique` after the sort: gives each run of the `listed` keys its number, and writes its value and count
// there. The number goes to the key's origin, which drop_repeats.cu describes: an element, or a slot of the table.

#include "compact.cuh"

// The length of the run at `keys`, by doubling and then halving.
__device__ __noinline__ long long run_length(const In* keys, long long most) {
    long long inside = 0, step = 1;
    for (; inside + step < most && keys[inside + step] == *keys; step *= 2) inside += step;
    while (step /= 2)
        if (inside + step < most && keys[inside + step] == *keys) inside += step;
    return inside + 1;
}

// `of_slot` holds each slot's tally, and then its number.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    number_runs(const In* keys, const Index* origins, const long long* listed, long long n, Index* of_slot, In* values,
                long long* inverse, long long* counts, long long* count, Word* tile_state) {
    const Ticket ticket = draw_ticket<Index>(tile_state);
    const long long total = *listed, tile = 1ll * ticket.tile * TILE, start = tile + warp_id() * WARP_TILE;
    if (tile >= total) return;
    const int valid = valid_count(start, total, WARP_TILE);
    Vector<In, VECTOR_WIDTH> rows[ROWS];
    Vector<Index, VECTOR_WIDTH> from[ROWS];
    unsigned heads[ROWS];
    int ranks[ROWS];
    load_heads(rows, heads, keys, start, valid);
    if (INVERSE || COUNTS) load_rows(from, origins + start, valid);
    const int own = rank_rows(heads, valid, ranks);
    const long long before = warp_prefix<Sum<Index>>(tile_state, ticket, own);
    if (tile + TILE >= total && threadIdx.x == THREADS - 1) *count = before + own;

#pragma unroll
    for (int r = 0; r < ROWS; ++r)
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j) {
            const bool head = heads[r] >> j & 1;
            const long long number = before + (ranks[r] += head) - 1, i = start + place(r, j);
            if (head) values[number] = rows[r].item[j];
            if (i >= total || !(INVERSE || COUNTS)) continue;
            const long long origin = from[r].item[j];
            if (COUNTS && head) counts[number] = origin < n ? run_length(keys + i, total - i) : of_slot[origin - n];
            if (INVERSE && origin < n) inverse[origin] = number;
            else if (INVERSE) of_slot[origin - n] = number;
        }
}
