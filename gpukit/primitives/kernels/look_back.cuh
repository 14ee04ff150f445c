// The decoupled look-back (Merrill and Garland, 2016). Each tile posts its own total as `partial`, and later the
// total of everything up to its end as `complete`. What precedes a tile is the nearest complete total, combined
// with the partial ones after it.

#pragma once
#include "tile_state.cuh"

// Rows of 32 tiles that are read at once. At full bandwidth, some 40 tiles start during one round trip to L2.
constexpr int WINDOW = 2;

// Combines `before` with the values of every SIDE-th lane, from lane `first` on.
template <class Op, int SIDE>
__device__ typename Op::Value reduce_lanes(typename Op::Value before, typename Op::Value value, int first) {
    if constexpr (Op::EXACT && SIDE == 1) {
        return Op::combine(before, warp_reduce<Op>(lane_id() >= first ? value : Op::identity()));
    } else {
        // Strictly from left to right, as the complete totals were made. Rounding then cannot depend on which of
        // them happened to be the nearest.
#pragma unroll
        for (int step = 0; step < WARP; step += SIDE) {
            const int lane = step + lane_id() % SIDE;
            const auto next = shuffle(value, lane);
            if (lane >= first) before = Op::combine(before, next);
        }
        return before;
    }
}

// Whether a segment begins `within` a tile, so that its total is complete as it is; and whether one begins `at_start`,
// so that it needs nothing from before.
struct Restart {
    bool within, at_start;
};

// For one warp. Posts the tile's `total`, and returns that of all the tiles before it.
//
// A warp can do this for SIDE sequences at once, with lane l in sequence l % SIDE. Several such groups of sequences can
// share a tile state, if each counts its tiles from an `origin` of its own.
template <class Op, int SIDE = 1>
__device__ typename Op::Value look_back(Word* tile_state, Ticket ticket, typename Op::Value total,
                                        Restart restart = {}, unsigned origin = 0) {
    using Value = typename Op::Value;
    constexpr int DEEP = WARP / SIDE;
    const unsigned own_lanes = unsigned(ALL_LANES / ((1ull << SIDE) - 1)) << lane_id() % SIDE;
    const auto slot = [=](int tile) { return (origin + tile) * SIDE + lane_id() % SIDE; };
    const auto post = [=](Value value, unsigned tag) {
        if (lane_id() < SIDE) write_slot(tile_state, slot(ticket.tile), value, tag);
    };
    post(total, restart.within ? ticket.complete() : ticket.partial());
    if (restart.at_start) return Op::identity();

    Value seen[WINDOW];
    int row = -1, first = 0;  // where the nearest complete total is
    do {
        unsigned tags[WINDOW];
#pragma unroll
        for (int r = 0; r < WINDOW; ++r) {
            const int tile = ticket.tile - DEEP * (r + 1) + lane_id() / SIDE;
            seen[r] = Op::identity();
            tags[r] = tile < 0 ? ticket.complete() : read_slot(tile_state, slot(tile), seen[r]);
        }
#pragma unroll
        for (int r = WINDOW - 1; r >= 0; --r) {
            const unsigned complete = __ballot_sync(ALL_LANES, tags[r] == ticket.complete()) & own_lanes;
            const unsigned absent = __ballot_sync(ALL_LANES, tags[r] != ticket.partial()) & own_lanes & ~complete;
            if (complete > absent) row = r, first = WARP - 1 - __clz(complete);
            else if (absent) row = -1;
        }
    } while (SIDE == 1 ? row < 0 : __any_sync(ALL_LANES, row < 0));

    Value before = Op::identity();
#pragma unroll
    for (int r = WINDOW - 1; r >= 0; --r)
        if (SIDE > 1 || r <= row)
            before = reduce_lanes<Op, SIDE>(before, seen[r], r > row ? WARP : r == row ? first : 0);
    if (!restart.within) post(Op::combine(before, total), ticket.complete());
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
