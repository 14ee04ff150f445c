// The decoupled look-back (Merrill and Garland, 2016). Each tile posts its own total as `partial`, and later the
// total of everything up to its end as `complete`. What precedes a tile is the nearest complete total, combined
// with the partial ones after it.

#pragma once
#include "tile_state.cuh"

// Rows of 32 tiles that are read at once. At full bandwidth, some 40 tiles start during one round trip to L2.
constexpr int WINDOW = 2;

// Combines `before` with the values of lane `first` and above.
template <class Op>
__device__ typename Op::Value reduce_lanes(typename Op::Value before, typename Op::Value value, int first) {
    if constexpr (Op::EXACT) {
        return Op::combine(before, warp_reduce<Op>(lane_id() >= first ? value : Op::identity()));
    } else {
        // Strictly from left to right, as the complete totals were made. Rounding then cannot depend on which of
        // them happened to be the nearest.
#pragma unroll
        for (int lane = 0; lane < WARP; ++lane) {
            const auto next = shuffle(value, lane);
            if (lane >= first) before = Op::combine(before, next);
        }
        return before;
    }
}

// For one warp. Posts the tile's `total`, and returns that of all the tiles before it.
template <class Op>
__device__ typename Op::Value look_back(Word* tile_state, Ticket ticket, typename Op::Value total) {
    using Value = typename Op::Value;
    if (lane_id() == 0) write_slot(tile_state, ticket.tile, total, ticket.partial());

    Value seen[WINDOW];
    int row = -1, first = 0;  // where the nearest complete total is
    while (true) {
        unsigned tags[WINDOW];
#pragma unroll
        for (int r = 0; r < WINDOW; ++r) {
            const int tile = ticket.tile - WARP * (r + 1) + lane_id();
            seen[r] = Op::identity();
            tags[r] = tile < 0 ? ticket.complete() : read_slot(tile_state, tile, seen[r]);
        }
#pragma unroll
        for (int r = WINDOW - 1; r >= 0; --r) {
            const unsigned complete = __ballot_sync(ALL_LANES, tags[r] == ticket.complete());
            const unsigned absent = __ballot_sync(ALL_LANES, tags[r] != ticket.partial()) & ~complete;
            if (complete > absent) row = r, first = WARP - 1 - __clz(complete);
            else if (absent) row = -1;
        }
        if (row >= 0) break;
    }

    Value before = Op::identity();
#pragma unroll
    for (int r = WINDOW - 1; r >= 0; --r)
        if (r <= row) before = reduce_lanes<Op>(before, seen[r], r == row ? first : 0);
    if (lane_id() == 0) write_slot(tile_state, ticket.tile, Op::combine(before, total), ticket.complete());
    return before;
}

// For the whole block. Takes each warp's total, and returns that of all the warps before it in the grid.
template <class Op>
__device__ typename Op::Value warp_prefix(Word* tile_state, Ticket ticket, typename Op::Value total) {
    __shared__ typename Op::Value of_warp[WARPS];
    if (lane_id() == 0) of_warp[warp_id()] = total;
    __syncthreads();
    if (warp_id() == 0) {
        const auto inclusive = warp_scan<Op>(lane_id() < WARPS ? of_warp[lane_id()] : Op::identity());
        const auto in_tile = exclusive<Op>(inclusive);
        const auto before = look_back<Op>(tile_state, ticket, shuffle(inclusive, WARPS - 1));
        if (lane_id() < WARPS) of_warp[lane_id()] = Op::combine(before, in_tile);
    }
    __syncthreads();
    return of_warp[warp_id()];
}
