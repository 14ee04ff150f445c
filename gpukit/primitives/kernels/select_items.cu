// Keeps the elements for which PREDICATE, an expression in `x`, holds. With FLAGGED, `x` there is the element's flag.
// With PARTITION, the others follow them; `count` must then hold the number kept already. Bound by memory.

#include "compact.cuh"

__device__ inline bool keeps(const Wide<Flag> x) { return (PREDICATE); }

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    select_items(const In* x, const Flag* flags, In* out, long long* count, long long n, Word* tile_state) {
    extern __shared__ __align__(16) unsigned char shared[];
    In* const stage = reinterpret_cast<In*>(shared) + warp_id() * WARP_TILE;
    prefetch(x, n, TILE);
    if (FLAGGED) prefetch(flags, n, TILE);
    const Ticket ticket = draw_ticket<Count>(tile_state);
    const long long start = 1ll * ticket.tile * TILE + warp_id() * WARP_TILE;
    const int valid = valid_count(start, n, WARP_TILE);

    Vector<In, VECTOR_WIDTH> rows[ROWS];
#if FLAGGED
    Vector<Flag, VECTOR_WIDTH> tested[ROWS];
    load_rows(tested, flags + start, valid);
#else
    const auto& tested = rows;
#endif
    load_rows(rows, x + start, valid);
    unsigned kept[ROWS] = {};
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j) kept[r] |= keeps(tested[r].item[j]) << j;

    int ranks[ROWS];
    const int total = rank_rows(kept, valid, ranks);
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j) {
            if (kept[r] >> j & 1) stage[ranks[r]++] = rows[r].item[j];
            else if (PARTITION) stage[total + place(r, j) - ranks[r]] = rows[r].item[j];
        }

    const long long before = warp_prefix<Sum<Count>>(tile_state, ticket, total);
    write_lines(out + before, total, [=](int i) { return stage[i]; });
    if (PARTITION) write_lines(out + *count + start - before, valid - total, [=](int i) { return stage[total + i]; });
    else if (ticket.tile == gridDim.x - 1 && threadIdx.x == THREADS - 1) *count = before + total;
}
